package planner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/query"
)

// longestChain bounds the selects in one query, as DuckDB's planning time grows faster than they do.
const longestChain = 50

// fuse makes one query of each chain of row-by-row selects.
func fuse(vertices []*vertex) {
	rowByRow := func(v *vertex) bool { return v.selection != nil && v.selection.Mode == query.RowByRow }
	for _, v := range vertices {
		if !rowByRow(v) || len(v.inputs) != 1 {
			continue
		}
		first := v.inputs[0]
		if !rowByRow(first) || len(first.readers) > 1 || first.awaited || first.def.Process != v.def.Process ||
			first.Strict != v.Strict || first.Output.Changing != v.Output.Changing || first.isCollated || first.selection.Remembers || v.selection.Remembers ||
			len(first.selection.before) >= longestChain {
			continue
		}
		s := v.selection
		s.before = append(slices.Clip(first.selection.before), operator.Ident(first.relation())+" as ("+first.selection.SQL+")")
		v.Logical = logical.Chain(v.Logical, first.relation(), first.Logical)
		for i, place := range s.Picks {
			if first.selection.Picks == nil {
				s.Picks = nil
				break
			}
			s.Picks[i] = first.selection.Picks[place]
		}
		s.Inputs, s.Reorders = first.selection.Inputs, s.Reorders || first.selection.Reorders
		if v.Tables = slices.Clip(first.Tables); v.Tables == nil {
			v.Tables = []string{first.Name}
		}
		v.Tables, v.StateIdentity = slices.Compact(append(v.Tables, v.Name)), first.StateIdentity
		v.inputs, v.Inputs, v.Lookups = first.inputs, first.Inputs, slices.Concat(first.Lookups, v.Lookups)
	}
}

// packing is a service while it is being filled.
type packing struct {
	*plan.Service
	// needs has every service that this one reads, directly or not.
	needs     map[*packing]bool
	hasSource bool
}

// pack puts vertices into services. Each has one of its own, but for a chain of selects, a
// row-by-row select that has a source to itself, the routing of rows to partitions, and the operators of a serial process.
func pack(vertices []*vertex, flow *catalog.Flow) []*plan.Service {
	var all []*packing
	home := map[*vertex]*packing{}
	serial := map[*catalog.Process]*packing{}
	names, shared := map[string]bool{}, map[string]*packing{}
	for _, v := range vertices {
		if home[v] != nil {
			continue
		}
		members := []*vertex{v}
		if v.region != nil {
			members = v.region.list(vertices)
		}
		var reads []*packing
		process, isSerial := serialProcess(v, flow)
		for _, member := range members {
			for _, input := range member.upstream() {
				if home[input] != nil {
					reads = append(reads, home[input])
				}
			}
			around, inSerial := serialProcess(member, flow)
			isSerial = isSerial && inSerial && around == process
		}
		if isSerial && v.IsSink() {
			isSerial = !v.savesApart(vertices, flow)
		} else if isSerial && v.hostsSink {
			isSerial = !v.readers[0].savesApart(vertices, flow)
		}
		name, into := v.ID, (*packing)(nil)
		if len(v.inputs) > 0 && v.inputs[0].hostsSink {
			into = home[v.inputs[0]]
		} else if isSerial {
			name, into = flow.Name, serial[process]
			if process != nil {
				name = callPath(process)
			}
		} else if v.region != nil {
			name = regionName(members)
		} else if v.hostsSink {
			name = v.readers[0].ID
		} else if v.picksPartition || v.joinsInput(flow) && (!home[v.inputs[0]].hasSource || v.selection == nil || v.selection.Mode == query.RowByRow) {
			into = home[v.inputs[0]]
		} else if v.service != "" {
			name, into = v.service, shared[v.service]
		}
		// A path that leaves a service cannot come back to it: neither side could then pause or stop.
		if into == nil || slices.ContainsFunc(reads, func(p *packing) bool { return p.needs[into] }) {
			into = &packing{Service: &plan.Service{Name: name}, needs: map[*packing]bool{}}
			for n := 2; names[into.Name]; n++ {
				into.Name = fmt.Sprintf("%s#%d", name, n)
			}
			all, names[into.Name], shared[v.service] = append(all, into), true, into
		}
		for _, member := range members {
			into.hasSource = into.hasSource || member.IsSource()
			into.Nodes, home[member] = append(into.Nodes, member.ID), into
		}
		if isSerial {
			serial[process] = into
		}
		into.read(reads, all)
	}
	slices.SortStableFunc(all, func(a, b *packing) int { return len(a.needs) - len(b.needs) })
	services := make([]*plan.Service, len(all))
	for i, p := range all {
		services[i] = p.Service
	}
	return services
}

// regionName is that of its last table.
func regionName(members []*vertex) string {
	for _, v := range slices.Backward(members) {
		if v.def.Node.Verb != operator.Save {
			return cmp.Or(v.service, v.ID)
		}
	}
	return members[0].ID
}

// read notes that p, and so every service that needs it, now needs these too.
func (p *packing) read(reads, all []*packing) {
	for _, input := range reads {
		if input == p || p.needs[input] {
			continue
		}
		for _, other := range all {
			if other == p || other.needs[p] {
				other.needs[input] = true
				maps.Copy(other.needs, input.needs)
			}
		}
	}
}

// serialProcess finds the outermost serial process around a vertex, which is nil for the script itself.
func serialProcess(v *vertex, flow *catalog.Flow) (outermost *catalog.Process, found bool) {
	if flow.Serial {
		return nil, true
	}
	for p := v.def.Process; p != nil; p = p.Parent {
		if p.Serial {
			outermost = p
		}
	}
	return outermost, outermost != nil
}

// savesApart says whether a save in a serial process needs a service of its own all the same.
func (v *vertex) savesApart(vertices []*vertex, flow *catalog.Flow) bool {
	process, _ := serialProcess(v, flow)
	return slices.ContainsFunc(vertices, func(other *vertex) bool {
		if other.IsSink() {
			// A step's intents are repeated together, for as long as any of them fails.
			return other != v
		}
		// A save that fails restarts its service, and a stream set cannot give the rows of that step again.
		around, isSerial := serialProcess(other, flow)
		return other.Output.StreamSet && isSerial && around == process
	})
}

func callPath(p *catalog.Process) string {
	if p.Parent == nil {
		return strings.ToLower(p.Call)
	}
	return callPath(p.Parent) + "/" + strings.ToLower(p.Call)
}

func (v *vertex) joinsInput(flow *catalog.Flow) bool {
	if !v.follows || len(v.inputs) != 1 {
		return false
	}
	input := v.inputs[0]
	if _, isSerial := serialProcess(input, flow); isSerial || input.def.Process != v.def.Process {
		return false
	}
	// The script's own selects may be fused into the routing. One that can stop its service must not stop the input's other readers.
	if v.hashesKeys {
		return len(input.readers) == 1 || !v.Strict && len(v.Lookups) == 0
	}
	return len(input.readers) == 1 && ((input.follows || input.service != "") && !input.awaited || input.IsSource())
}
