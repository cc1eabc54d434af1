package server_test

import (
	"net/http"
	"strings"
	"testing"
)

func TestLayoutPlacesBoxesAndLanes(t *testing.T) {
	alice := serve(t, twoUsers).as("alice")
	arrange := func(boxes string) answer {
		return alice.send("POST", "/api/layout", "application/json", `{"spacing": {"across": 4, "down": 5, "lane": 2, "header": 3, "padding": 1}, "boxes": `+boxes+"}")
	}
	arrange(`[{"id": "a", "width": 10, "height": 10},
		{"id": "frame", "inside": [{"id": "b", "width": 10, "height": 10, "in": [{"from": "a"}]}]},
		{"id": "c", "width": 10, "height": 10, "in": [{"from": "b"}, {"from": "a"}]}]`).
		has(http.StatusOK, `{"id":"b","x":1,"y":18,"width":10,"height":10,`).
		has(http.StatusOK, `{"from":"a","lanes":[{"x":16,"y":15,"width":2,"height":14}]}`)
	arrange(`[{"id": "a", "in": [{"from": "b"}, {"from": "nobody"}]}, {"id": "b", "in": [{"from": "a"}]}]`).has(http.StatusOK, `"id":"b"`)
	arrange(`[{"inside": [null]}]`).has(http.StatusBadRequest, "a list of boxes")
	arrange(`[{"id": "`+strings.Repeat("a", 1<<19)+`"}]`).has(http.StatusRequestEntityTooLarge, "too large")
}
