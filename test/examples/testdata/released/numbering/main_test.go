package main

import (
	"slices"
	"testing"

	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/optest"
)

func TestNumbersGoOnAfterACrash(t *testing.T) {
	h := optest.New(t, spec, optest.Config{Inputs: []operator.Table{optest.Table("shop string")}})
	h.Feed("select unnest(['north', 'south']) as shop")
	h.Crash()
	if got := h.Feed("select 'east' as shop").Rows; !slices.Equal(got, []string{`{"shop":"east","number":3}`}) {
		t.Fatalf("got %v", got)
	}
}
