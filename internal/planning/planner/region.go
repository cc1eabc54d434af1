package planner

import (
	"maps"
	"slices"
)

// A region is vertices that must see their sources at one and the same position, so that no result is half done: changing
// tables that read one another, and whatever lies on two paths to them. It is one service, and so one step is one answer.
type region struct{ members map[*vertex]bool }

// findRegions gives each vertex that is in one its region.
func findRegions(vertices []*vertex) {
	for _, v := range vertices {
		v.region = nil
		if v.inRegion {
			v.region = &region{map[*vertex]bool{v: true}}
		}
		for _, input := range v.inputs {
			if v.inRegion && input.region != nil && (input.Output.Changing || input.def == v.def) {
				input.region.take(v)
			}
		}
		if v.catchesUp != nil { // only its own service knows that a source has caught up
			for ancestor := range ancestors(map[*vertex]bool{v.catchesUp: true}) {
				v.region.take(ancestor)
			}
		}
	}
	for grown := true; grown; {
		grown = false
		done := map[*region]bool{nil: true}
		for _, v := range vertices {
			if r := v.region; !done[r] {
				done[r], grown = true, r.takePaths(vertices) || grown
			}
		}
	}
}

// take adds a vertex, with all of the region that it is in.
func (r *region) take(v *vertex) {
	taken := map[*vertex]bool{v: true}
	if v.region != nil {
		taken = v.region.members
	}
	for member := range maps.Clone(taken) {
		r.members[member], member.region = true, r
	}
}

// upstream lists the vertices that a vertex reads or waits for.
func (v *vertex) upstream() []*vertex {
	if v.trigger != nil {
		return append(slices.Clip(v.inputs), v.trigger)
	}
	return v.inputs
}

// ancestors is some vertices and all that they depend on. As a region is one service, it counts whole.
func ancestors(of map[*vertex]bool) map[*vertex]bool {
	found := map[*vertex]bool{}
	var visit func(*vertex)
	visit = func(v *vertex) {
		if found[v] {
			return
		}
		found[v] = true
		for _, input := range v.upstream() {
			visit(input)
		}
		if v.region != nil {
			for member := range v.region.members {
				visit(member)
			}
		}
	}
	for v := range of {
		visit(v)
	}
	return found
}

// takePaths adds what lies between the region and anything from which two paths lead to it, and says whether there was any.
func (r *region) takePaths(vertices []*vertex) (grown bool) {
	unit := func(v *vertex) any {
		if v.region != nil {
			return v.region
		}
		return v
	}
	above, readers := ancestors(r.members), map[any]map[any]bool{}
	for v := range above {
		for _, input := range v.upstream() {
			if from := unit(input); from != unit(v) && readers[from] == nil {
				readers[from] = map[any]bool{unit(v): true}
			} else if from != unit(v) {
				readers[from][unit(v)] = true
			}
		}
	}
	for _, v := range vertices {
		follows := func(input *vertex) bool {
			return input.region == r || unit(input) != unit(v) && len(readers[unit(input)]) > 1
		}
		if above[v] && v.region != r && slices.ContainsFunc(v.upstream(), follows) {
			r.take(v)
			grown = true
		}
	}
	return grown
}

// byRegion reorders vertices so that those of a region follow one another, after all that any of them reads.
func byRegion(vertices []*vertex) (ordered []*vertex) {
	placed := map[*vertex]bool{}
	var place func(*vertex)
	place = func(v *vertex) {
		if placed[v] {
			return
		}
		together := []*vertex{v}
		if v.region != nil {
			together = v.region.list(vertices)
		}
		for _, member := range together {
			placed[member] = true
		}
		for _, member := range together {
			for _, input := range member.upstream() {
				place(input)
			}
		}
		ordered = append(ordered, together...)
	}
	for _, v := range vertices {
		place(v)
	}
	return ordered
}

// list has the members in the order of vertices.
func (r *region) list(vertices []*vertex) []*vertex {
	return slices.DeleteFunc(slices.Clone(vertices), func(v *vertex) bool { return v.region != r })
}
