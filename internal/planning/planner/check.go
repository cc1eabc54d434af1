package planner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/pkg/operator"
)

// check refuses what can be told to go wrong from the graph as a whole.
func check(vertices []*vertex, stored bool) error {
	saves := map[string]bool{}
	for _, v := range vertices {
		if !stored && v.IsSource() && v.footprint().Consumer != "" {
			return v.def.Fail(operator.BadOption("consumer", "a script that only prints would take this consumer's messages for good; save them somewhere too"))
		}
		if other := slices.IndexFunc(v.readers, func(reader *vertex) bool { return reader.def != v.readers[0].def }); v.Output.StreamSet && other >= 0 {
			return v.readers[other].def.Fail(fmt.Errorf("%[1]s is a stream set, which cannot be read twice, and %[2]s reads it already; "+
				"let both read a copy: run %[1]s as StreamCopy.`` as copied;", v.Name, v.readers[0].Name))
		}
		for _, reader := range v.readers {
			if spec := reader.def.Spec; spec != nil && spec.EditsInPlace && spec.Name == reader.Operator && len(v.readers) > 1 && !v.Output.Copied {
				return reader.def.Fail(fmt.Errorf("%[1]s edits its input in place, and %[2]s has other consumers; "+
					"give each its own: run %[2]s as DatasetCopy.`` as copied;", spec.Name, v.Name))
			}
		}
		if !v.IsSink() {
			continue
		}
		if name := strings.ToLower(v.Announces); name != "" && saves[name] {
			return v.def.Fail(operator.BadOption("name", "another save is named %s too, so its trigger would not say which has finished; give each a name of its own", v.Name))
		}
		saves[strings.ToLower(v.Announces)] = true
		for _, source := range vertices {
			if source.IsSource() && source.Output.Unbounded && edit.ShareMessages(source.footprint(), v.footprint()) {
				return v.def.Fail(fmt.Errorf("the flow would read its own output: %s loads `%s`, which takes in `%s`; save elsewhere, or load less",
					source.Name, source.Path, v.Path))
			}
			if watchesBucketOf(source, v) && drives(source, v, map[*vertex]bool{}) {
				return v.def.Fail(fmt.Errorf("the flow would read its own output: table %s watches the bucket %s; save to another", source.Name, source.Path))
			}
		}
	}
	return nil
}

func watchesBucketOf(source, save *vertex) bool {
	from, to := source.footprint(), save.footprint()
	return source.IsSource() && source.Output.Unbounded && source.Path == save.Path && from.Bucket != "" && from.Bucket == to.Bucket && from.NATSServers == to.NATSServers
}

// drives says whether a change of a source can make a vertex give rows. That of a table which is joined as it stands cannot.
func drives(source, v *vertex, seen map[*vertex]bool) bool {
	if seen[v] {
		return false
	}
	seen[v] = true
	return v == source || slices.ContainsFunc(v.inputs, func(input *vertex) bool { return input != v.catchesUp && drives(source, input, seen) })
}
