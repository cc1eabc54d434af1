package diagram

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/rivo/uniseg"
)

// Label is what [WriteSVG] shows of a box. A frame has only a title.
type Label struct {
	Title, Text string
	// Notes are smaller lines. A node that has some stands out in colour.
	Notes []string
	// Square corners are for where rows come in or go out.
	Square bool
}

const (
	edgeColor, dashedColor, noteColor = "#4a5261", "#c4571f", "#1f62c4"
	fontSize, noteSize                = 13.0, 11.0
	lineHeight, padding               = 17.0, 14.0
)

// textWidth holds for any monospaced font, which is why the picture uses one.
func textWidth(text string, size float64) float64 {
	return 0.61 * size * float64(uniseg.StringWidth(text))
}

// measure sizes a box and those inside it to fit their labels.
func (p *picture) measure(b *Box) {
	b.Width = max(textWidth(b.Title, fontSize), textWidth(b.Text, fontSize))
	for _, note := range b.Notes {
		b.Width = max(b.Width, textWidth(note, noteSize))
	}
	b.Width, b.Height = b.Width+2*padding, float64(2+len(b.Notes))*lineHeight+padding
	p.boxes[b.ID] = b
	for _, inner := range b.Inside {
		p.measure(inner)
	}
}

// WriteSVG lays out and draws a frame, which is the picture's own edge.
func WriteSVG(w io.Writer, top *Box) error {
	p := picture{boxes: map[string]*Box{}}
	p.measure(top)
	Arrange([]*Box{top}, Spacing{Across: 24, Down: 40, Header: 44, Padding: padding})
	p.add(`<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" viewBox="0 0 %.0[1]f %.0[2]f" font-family="monospace">`, top.Width, top.Height)
	for _, color := range []string{edgeColor, dashedColor} {
		p.add(`<marker id="to%s" refX="7" refY="3" markerWidth="7" markerHeight="6" orient="auto"><path d="M0 0L7 3L0 6z" fill="%s"/></marker>`, color[1:], color)
	}
	frames(top, 0, func(f *Box, fill string) { p.rect(&f.Rect, 8, fill, "#b9b49f") })
	nodes := top.nodes()
	for _, node := range nodes {
		slices.SortStableFunc(node.In, func(a, b Edge) int { return cmp.Compare(p.approach(a), p.approach(b)) })
		for i, edge := range node.In {
			p.edge(edge, node, node.X+node.Width*float64(i+1)/float64(len(node.In)+1))
		}
	}
	// Titles lie over the edges that come into their frame.
	frames(top, 0, func(f *Box, fill string) {
		p.rect(&Rect{f.X + padding, f.Y + 8, textWidth(f.Title, fontSize), lineHeight}, 0, fill, "none")
		p.write(f.Title, f.X+padding, f.Y+21, fontSize, `font-weight="bold" fill="#5c5430"`)
	})
	for _, node := range nodes {
		p.node(node)
	}
	p.add("</svg>")
	_, err := io.WriteString(w, p.text.String())
	return err
}

type picture struct {
	boxes map[string]*Box // by ID
	text  strings.Builder
}

func (p *picture) add(format string, args ...any) { fmt.Fprintf(&p.text, format+"\n", args...) }

// frames visits the frames from the outside in, each with a fill that differs from the one around it.
func frames(b *Box, depth int, visit func(f *Box, fill string)) {
	if len(b.Inside) > 0 {
		visit(b, []string{"#ffffff", "#fffbea"}[depth%2])
	}
	for _, inner := range b.Inside {
		frames(inner, depth+1, visit)
	}
}

func (p *picture) rect(b *Rect, corner float64, fill, stroke string) {
	p.add(`<rect x="%.0f" y="%.0f" width="%.0f" height="%.0f" rx="%.0f" fill="%s" stroke="%s"/>`, b.X, b.Y, b.Width, b.Height, corner, fill, stroke)
}

func (p *picture) write(text string, x, y, size float64, attributes string) {
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, []byte(text)) // a Builder does not fail
	p.add(`<text x="%.0f" y="%.0f" font-size="%.0f" %s>%s</text>`, x, y, size, attributes, &escaped)
}

func (p *picture) node(n *Box) {
	const centered = `text-anchor="middle" `
	corner, fill, stroke := 12.0, "#f4f5f7", "#7b8494"
	if n.Square {
		corner = 0
	}
	if len(n.Notes) > 0 {
		fill, stroke = "#dcebff", noteColor
	}
	p.rect(&n.Rect, corner, fill, stroke)
	y := n.Y + lineHeight + 3
	p.write(n.Title, n.middle(), y, fontSize, centered+`font-weight="bold"`)
	p.write(n.Text, n.middle(), y+lineHeight, fontSize, centered)
	for i, note := range n.Notes {
		p.write(note, n.middle(), y+float64(2+i)*lineHeight, noteSize, centered+`fill="`+noteColor+`"`)
	}
}

// approach is where an edge comes from, for its last bend.
func (p *picture) approach(e Edge) float64 {
	if len(e.Lanes) > 0 {
		return e.Lanes[len(e.Lanes)-1].X
	}
	return p.boxes[e.From].middle()
}

// edge goes straight down its lanes, and bends in the gaps between rows.
func (p *picture) edge(e Edge, to *Box, arrival float64) {
	x, y := p.boxes[e.From].middle(), p.boxes[e.From].bottom()
	path := fmt.Sprintf("M%.0f %.0f", x, y)
	bendTo := func(nextX, nextY float64) {
		half := (y + nextY) / 2
		path += fmt.Sprintf("C%.0f %.0f %.0f %.0f %.0f %.0f", x, half, nextX, half, nextX, nextY)
	}
	for _, lane := range e.Lanes {
		bendTo(lane.X, lane.Y)
		x, y = lane.X, lane.bottom()
		path += fmt.Sprintf("V%.0f", y)
	}
	bendTo(arrival, to.Y-9)
	color, dashes := edgeColor, ""
	if e.Dashed {
		color, dashes = dashedColor, ` stroke-dasharray="6 4"`
	}
	p.add(`<path d="%sV%.0f" fill="none" stroke="%s" stroke-width="1.3"%s marker-end="url(#to%s)"/>`, path, to.Y, color, dashes, color[1:])
}
