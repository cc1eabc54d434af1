package diagram

import (
	"bytes"
	"encoding/xml"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestRandomGraphsAreValidSVGWithoutOverlaps(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		frames := []*Frame{{Title: "top"}}
		var nodes []*Node
		for range 1 + random.IntN(25) {
			frame := frames[random.IntN(len(frames))]
			if random.IntN(5) == 0 {
				frames = append(frames, &Frame{Title: "</text>"})
				frame.Frames = append(frame.Frames, frames[len(frames)-1])
				frame = frames[len(frames)-1]
			}
			node := &Node{Title: "a<b & \x00\xff", Text: strings.Repeat("表", random.IntN(20)), Notes: make([]string, random.IntN(3))}
			for range min(len(nodes), random.IntN(3)) {
				node.In = append(node.In, Edge{From: nodes[random.IntN(len(nodes))]})
			}
			frame.Nodes, nodes = append(frame.Nodes, node), append(nodes, node)
		}
		var svg bytes.Buffer
		if err := WriteSVG(&svg, frames[0]); err != nil || xml.Unmarshal(svg.Bytes(), new(struct{})) != nil {
			t.Fatalf("seed %d: %v\n%s", seed, err, &svg)
		}
		for _, frame := range frames {
			for _, n := range frame.all() {
				if n.x < frame.x || n.y < frame.y || n.x+n.width > frame.x+frame.width || n.bottom() > frame.bottom() {
					t.Fatalf("seed %d: %v is outside its frame %v", seed, n.block, frame.block)
				}
			}
		}
		for i, a := range nodes {
			for _, b := range nodes[:i] {
				if a.x < b.x+b.width && b.x < a.x+a.width && a.y < b.bottom() && b.y < a.bottom() {
					t.Fatalf("seed %d: %v overlaps %v", seed, a.block, b.block)
				}
			}
		}
	}
}
