package diagram

import (
	"bytes"
	"encoding/xml"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

func TestRandomGraphsAreValidSVGWithoutOverlaps(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		frames := []*Box{{Label: Label{Title: "top"}}}
		var nodes []*Box
		for i := range 1 + random.IntN(25) {
			frame := frames[random.IntN(len(frames))]
			if random.IntN(5) == 0 {
				frames = append(frames, &Box{Label: Label{Title: "</text>"}})
				frame.Inside = append(frame.Inside, frames[len(frames)-1])
				frame = frames[len(frames)-1]
			}
			label := Label{Title: "a<b & \x00\xff", Text: strings.Repeat("表", random.IntN(20)), Notes: make([]string, random.IntN(3))}
			node := &Box{ID: strconv.Itoa(i), Label: label}
			for range min(len(nodes), random.IntN(3)) {
				node.In = append(node.In, Edge{From: nodes[random.IntN(len(nodes))].ID})
			}
			frame.Inside, nodes = append(frame.Inside, node), append(nodes, node)
		}
		var svg bytes.Buffer
		if err := WriteSVG(&svg, frames[0]); err != nil || xml.Unmarshal(svg.Bytes(), new(struct{})) != nil {
			t.Fatalf("seed %d: %v\n%s", seed, err, &svg)
		}
		for _, frame := range frames {
			for _, n := range frame.nodes() {
				if n.X < frame.X || n.Y < frame.Y || n.X+n.Width > frame.X+frame.Width || n.bottom() > frame.bottom() {
					t.Fatalf("seed %d: %v is outside its frame %v", seed, n.Rect, frame.Rect)
				}
			}
		}
		for i, a := range nodes {
			for _, b := range nodes[:i] {
				if a.X < b.X+b.Width && b.X < a.X+a.Width && a.Y < b.bottom() && b.Y < a.bottom() {
					t.Fatalf("seed %d: %v overlaps %v", seed, a.Rect, b.Rect)
				}
			}
		}
	}
}
