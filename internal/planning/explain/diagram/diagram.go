// Package diagram draws a directed graph without cycles as SVG, from top to bottom, with frames around groups of nodes.
package diagram

import "github.com/rivo/uniseg"

// Node is a box of text.
type Node struct {
	Title, Text string
	// Notes are smaller lines. A node that has some stands out in colour.
	Notes []string
	// Square corners are for where rows come in or go out.
	Square bool
	In     []Edge

	block
}

// Edge leads from an earlier node.
type Edge struct {
	From   *Node
	Dashed bool
}

// Frame is a titled box around nodes and further frames.
type Frame struct {
	Title  string
	Nodes  []*Node
	Frames []*Frame

	block
}

// block is a node or a frame once it has a place.
type block struct{ x, y, width, height float64 }

func (b *block) middle() float64 { return b.x + b.width/2 }
func (b *block) bottom() float64 { return b.y + b.height }

const (
	fontSize, noteSize = 13.0, 11.0
	lineHeight         = 17.0
	padding            = 14.0
	titleHeight        = 30.0
	gapAcross, gapDown = 24.0, 40.0
)

// textWidth holds for any monospaced font, which is why the picture uses one.
func textWidth(text string, size float64) float64 {
	return 0.61 * size * float64(uniseg.StringWidth(text))
}

func (n *Node) measure() {
	n.width = max(textWidth(n.Title, fontSize), textWidth(n.Text, fontSize))
	for _, note := range n.Notes {
		n.width = max(n.width, textWidth(note, noteSize))
	}
	n.width, n.height = n.width+2*padding, float64(2+len(n.Notes))*lineHeight+padding
}

// all lists the frame's nodes at any depth.
func (f *Frame) all() []*Node {
	nodes := append([]*Node{}, f.Nodes...)
	for _, inner := range f.Frames {
		nodes = append(nodes, inner.all()...)
	}
	return nodes
}
