// Package diagram lays out a directed graph in rows from top to bottom, with frames around groups of boxes,
// and draws it as SVG. The web console uses the layout alone, and draws for itself.
package diagram

import (
	"cmp"
	"slices"
)

// Rect is a place in the picture.
type Rect struct {
	X      float64 `json:"x"`
	Y      float64 `json:"y"`
	Width  float64 `json:"width"`
	Height float64 `json:"height"`
}

func (r *Rect) middle() float64 { return r.X + r.Width/2 }
func (r *Rect) bottom() float64 { return r.Y + r.Height }

// Box is a node of the graph or, if it has boxes inside, a frame.
type Box struct {
	ID string `json:"id"`
	// Rect comes with the size of a node, or the least size of a frame. [Arrange] sets the rest.
	Rect
	Inside []*Box `json:"inside,omitempty"`
	// In is the edges that lead to a node.
	In    []Edge `json:"in,omitempty"`
	Label `json:"-"`
}

// Edge leads from the node with an ID.
type Edge struct {
	From   string `json:"from"`
	Dashed bool   `json:"-"`
	// Lanes is set by [Arrange]: the room kept free for the edge in each row that it passes, from the top.
	Lanes []*Rect `json:"lanes,omitempty"`
}

// Spacing is the distances of a layout.
type Spacing struct {
	// Across and Down are the gaps between neighbours and between rows. Lane is the width of a lane.
	Across, Down, Lane float64
	// Header is the room above a frame's content, and Padding that on its other sides.
	Header, Padding float64
}

// mostLanes bounds the work, as lanes grow with edges times rows. Further edges get none, and may cross boxes.
const mostLanes = 100_000

// Arrange places boxes and all that is inside them, and returns the size of the picture.
func Arrange(boxes []*Box, spacing Spacing) Rect {
	size, _ := (&layout{Spacing: spacing}).arrange(boxes)
	return size
}

type layout struct {
	Spacing
	lanes int
}

// member is a box among its siblings. One without nodes is a lane.
type member struct {
	*Rect
	nodes []*Box
	// content is all that lies within a frame, and moves with it.
	content []*Rect
	above   []*member
	row     int
}

// nodes lists the boxes at any depth that are not frames.
func (b *Box) nodes() (nodes []*Box) {
	if len(b.Inside) == 0 {
		return []*Box{b}
	}
	for _, inner := range b.Inside {
		nodes = append(nodes, inner.nodes()...)
	}
	return nodes
}

// arrange places siblings with their corner at the origin. It returns their extent, and all that it placed.
func (l *layout) arrange(boxes []*Box) (size Rect, placed []*Rect) {
	var members []*member
	for _, box := range boxes {
		m := &member{Rect: &box.Rect, nodes: box.nodes()}
		if len(box.Inside) > 0 {
			var inner Rect
			inner, m.content = l.arrange(box.Inside)
			box.Width, box.Height = max(box.Width, inner.Width+2*l.Padding), inner.Height+l.Header+l.Padding
		}
		members = append(members, m)
	}
	rows, top, left := l.rows(members), 0.0, 0.0
	for _, row := range rows {
		size.Height = top + l.placeRow(row, top)
		top = size.Height + l.Down
	}
	members = slices.Concat(rows...)
	for _, m := range members {
		left = min(left, m.X)
	}
	for _, m := range members {
		m.X -= left
		size.Width = max(size.Width, m.X+m.Width)
		for _, r := range m.content {
			r.X, r.Y = r.X+m.X+l.Padding, r.Y+m.Y+l.Header
		}
		placed = append(append(placed, m.Rect), m.content...)
	}
	return size, placed
}

// rows puts each member below those that lead to it, and adds the lanes.
func (l *layout) rows(members []*member) (rows [][]*member) {
	owner := map[string]*member{}
	for _, m := range members {
		for _, node := range m.nodes {
			owner[node.ID] = m
		}
	}
	eachEdge := func(m *member, visit func(from *member, edge *Edge)) {
		for _, node := range m.nodes {
			for i, edge := range node.In {
				if from := owner[edge.From]; from != nil && from != m {
					visit(from, &node.In[i])
				}
			}
		}
	}
	// Frames can lead to each other in a circle, where their nodes do not; that edge then points up.
	seen := map[*member]bool{}
	var rank func(*member)
	rank = func(m *member) {
		if !seen[m] {
			seen[m] = true
			eachEdge(m, func(from *member, _ *Edge) { rank(from); m.row = max(m.row, from.row+1) })
		}
	}
	for _, m := range members {
		rank(m)
		for len(rows) <= m.row {
			rows = append(rows, nil)
		}
		rows[m.row] = append(rows[m.row], m)
	}
	for _, m := range members {
		eachEdge(m, func(from *member, edge *Edge) {
			edge.Lanes = nil
			for row := from.row + 1; row < m.row && l.lanes < mostLanes; row++ {
				from = &member{Rect: &Rect{Width: l.Lane}, above: []*member{from}}
				rows[row], edge.Lanes = append(rows[row], from), append(edge.Lanes, from.Rect)
				l.lanes++
			}
			m.above = append(m.above, from)
		})
	}
	return rows
}

// placeRow puts each member as near as it can below those that lead to it, and returns the row's height.
func (l *layout) placeRow(row []*member, top float64) (height float64) {
	wish := map[*member]float64{}
	for _, m := range row {
		for _, from := range m.above {
			wish[m] += from.middle() / float64(len(m.above))
		}
		height = max(height, m.Height)
	}
	slices.SortStableFunc(row, func(a, b *member) int { return cmp.Compare(wish[a], wish[b]) })
	pushed := 0.0
	for i, m := range row {
		m.X, m.Y = wish[m]-m.Width/2, top
		if i > 0 {
			m.X = max(m.X, row[i-1].X+row[i-1].Width+l.Across)
		}
		pushed += m.middle() - wish[m]
	}
	for _, m := range row {
		m.X -= pushed / float64(len(row))
		if m.nodes == nil {
			m.Height = height
		}
	}
	return height
}
