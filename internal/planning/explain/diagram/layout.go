package diagram

import (
	"cmp"
	"slices"
)

// member is a node or an inner frame, as the frame around it lays it out. One without nodes only
// keeps a lane free in a row that an edge passes.
type member struct {
	*block
	nodes []*Node
	above []*member
	row   int
}

// layout has the lanes that each edge passes, from the top.
type layout struct{ lanes map[[2]*Node][]*block }

// arrange sizes a frame and places its content, relative to the frame's corner. It returns all that it placed.
func (l *layout) arrange(f *Frame) (placed []*block) {
	var members []*member
	inside := map[*block][]*block{}
	for _, inner := range f.Frames {
		inside[&inner.block] = l.arrange(inner)
		members = append(members, &member{block: &inner.block, nodes: inner.all()})
	}
	for _, node := range f.Nodes {
		node.measure()
		members = append(members, &member{block: &node.block, nodes: []*Node{node}})
	}
	rows := l.rows(members)
	f.width, f.height = textWidth(f.Title, fontSize)+2*padding, titleHeight+padding
	for _, row := range rows {
		f.height += placeRow(row, f.height) + gapDown
	}
	f.height += padding - gapDown
	members = slices.Concat(rows...)
	left := 0.0
	for _, m := range members {
		left = min(left, m.x)
	}
	for _, m := range members {
		m.x += padding - left
		f.width = max(f.width, m.x+m.width+padding)
		for _, b := range inside[m.block] {
			b.x, b.y = b.x+m.x, b.y+m.y
		}
		placed = append(append(placed, m.block), inside[m.block]...)
	}
	return placed
}

// rows puts each member below those that lead to it, and adds the lanes.
func (l *layout) rows(members []*member) [][]*member {
	owner := map[*Node]*member{}
	for _, m := range members {
		for _, node := range m.nodes {
			owner[node] = m
		}
	}
	eachEdge := func(m *member, visit func(from *member, edge [2]*Node)) {
		for _, node := range m.nodes {
			for _, edge := range node.In {
				if from := owner[edge.From]; from != nil && from != m {
					visit(from, [2]*Node{edge.From, node})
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
			eachEdge(m, func(from *member, _ [2]*Node) { rank(from); m.row = max(m.row, from.row+1) })
		}
	}
	var rows [][]*member
	for _, m := range members {
		for rank(m); len(rows) <= m.row; {
			rows = append(rows, nil)
		}
		rows[m.row] = append(rows[m.row], m)
	}
	for _, m := range members {
		eachEdge(m, func(from *member, edge [2]*Node) {
			for row := from.row + 1; row < m.row; row++ {
				from = &member{block: &block{}, above: []*member{from}}
				rows[row], l.lanes[edge] = append(rows[row], from), append(l.lanes[edge], from.block)
			}
			m.above = append(m.above, from)
		})
	}
	return rows
}

// placeRow puts each member as near as it can below those that lead to it, and returns the row's height.
func placeRow(row []*member, top float64) (height float64) {
	wish := map[*member]float64{}
	for _, m := range row {
		for _, from := range m.above {
			wish[m] += from.middle() / float64(len(m.above))
		}
		height = max(height, m.height)
	}
	slices.SortStableFunc(row, func(a, b *member) int { return cmp.Compare(wish[a], wish[b]) })
	pushed := 0.0
	for i, m := range row {
		if m.x, m.y = wish[m]-m.width/2, top; i > 0 {
			m.x = max(m.x, row[i-1].x+row[i-1].width+gapAcross)
		}
		pushed += m.middle() - wish[m]
	}
	for _, m := range row {
		if m.x -= pushed / float64(len(row)); m.nodes == nil {
			m.height = height
		}
	}
	return height
}
