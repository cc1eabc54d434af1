package diagram

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	edgeColor, dashedColor = "#4a5261", "#c4571f"
	noteColor              = "#1f62c4"
)

// WriteSVG draws a frame, which is the picture's own edge.
func WriteSVG(w io.Writer, top *Frame) error {
	p := picture{layout: layout{lanes: map[[2]*Node][]*block{}}}
	p.arrange(top)
	p.add(`<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" viewBox="0 0 %.0[1]f %.0[2]f" font-family="monospace">`, top.width, top.height)
	for _, color := range []string{edgeColor, dashedColor} {
		p.add(`<marker id="to%s" refX="7" refY="3" markerWidth="7" markerHeight="6" orient="auto"><path d="M0 0L7 3L0 6z" fill="%s"/></marker>`, color[1:], color)
	}
	p.frames(top, func(f *Frame, fill string) { p.rect(&f.block, 8, fill, "#b9b49f") })
	nodes := top.all()
	for _, node := range nodes {
		slices.SortStableFunc(node.In, func(a, b Edge) int { return cmp.Compare(p.approach(a, node), p.approach(b, node)) })
		for i, edge := range node.In {
			p.edge(edge, node, node.x+node.width*float64(i+1)/float64(len(node.In)+1))
		}
	}
	// Titles lie over the edges that come into their frame.
	p.frames(top, func(f *Frame, fill string) {
		p.rect(&block{f.x + padding, f.y + 8, textWidth(f.Title, fontSize), lineHeight}, 0, fill, "none")
		p.write(f.Title, f.x+padding, f.y+21, fontSize, `font-weight="bold" fill="#5c5430"`)
	})
	for _, node := range nodes {
		p.node(node)
	}
	p.add("</svg>")
	_, err := io.WriteString(w, p.text.String())
	return err
}

type picture struct {
	layout
	text strings.Builder
}

func (p *picture) add(format string, args ...any) { fmt.Fprintf(&p.text, format+"\n", args...) }

// frames visits the frames from the outside in, each with a fill that differs from the one around it.
func (p *picture) frames(top *Frame, visit func(f *Frame, fill string)) {
	for depth, level := 0, []*Frame{top}; len(level) > 0; depth++ {
		var next []*Frame
		for _, f := range level {
			visit(f, []string{"#ffffff", "#fffbea"}[depth%2])
			next = append(next, f.Frames...)
		}
		level = next
	}
}

func (p *picture) rect(b *block, corner float64, fill, stroke string) {
	p.add(`<rect x="%.0f" y="%.0f" width="%.0f" height="%.0f" rx="%.0f" fill="%s" stroke="%s"/>`, b.x, b.y, b.width, b.height, corner, fill, stroke)
}

func (p *picture) write(text string, x, y, size float64, attributes string) {
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, []byte(text)) // a Builder does not fail
	p.add(`<text x="%.0f" y="%.0f" font-size="%.0f" %s>%s</text>`, x, y, size, attributes, &escaped)
}

func (p *picture) node(n *Node) {
	const centered = `text-anchor="middle" `
	corner, fill, stroke := 12.0, "#f4f5f7", "#7b8494"
	if n.Square {
		corner = 0
	}
	if len(n.Notes) > 0 {
		fill, stroke = "#dcebff", noteColor
	}
	p.rect(&n.block, corner, fill, stroke)
	y := n.y + lineHeight + 3
	p.write(n.Title, n.middle(), y, fontSize, centered+`font-weight="bold"`)
	p.write(n.Text, n.middle(), y+lineHeight, fontSize, centered)
	for i, note := range n.Notes {
		p.write(note, n.middle(), y+float64(2+i)*lineHeight, noteSize, centered+`fill="`+noteColor+`"`)
	}
}

// approach is where an edge comes from, for its last bend.
func (p *picture) approach(e Edge, to *Node) float64 {
	if lanes := p.lanes[[2]*Node{e.From, to}]; len(lanes) > 0 {
		return lanes[len(lanes)-1].x
	}
	return e.From.middle()
}

// edge goes straight down its lanes, and bends in the gaps between rows.
func (p *picture) edge(e Edge, to *Node, arrival float64) {
	x, y := e.From.middle(), e.From.bottom()
	path := fmt.Sprintf("M%.0f %.0f", x, y)
	bendTo := func(nextX, nextY float64) {
		half := (y + nextY) / 2
		path += fmt.Sprintf("C%.0f %.0f %.0f %.0f %.0f %.0f", x, half, nextX, half, nextX, nextY)
	}
	for _, lane := range p.lanes[[2]*Node{e.From, to}] {
		bendTo(lane.x, lane.y)
		x, y = lane.x, lane.bottom()
		path += fmt.Sprintf("V%.0f", y)
	}
	bendTo(arrival, to.y-9)
	color, dashes := edgeColor, ""
	if e.Dashed {
		color, dashes = dashedColor, ` stroke-dasharray="6 4"`
	}
	p.add(`<path d="%sV%.0f" fill="none" stroke="%s" stroke-width="1.3"%s marker-end="url(#to%s)"/>`, path, to.y, color, dashes, color[1:])
}
