// Package planner turns a script's definitions into a plan.
package planner

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	longestFlowName = 100
	mostOperators   = 5000
)

var partSuffix = regexp.MustCompile(`~\d+$`)

// Planner makes plans. It may read sources to learn their columns, and writes nothing.
type Planner struct {
	Env      *operator.Env
	Registry operator.Registry
	Compiler *catalog.Compiler
}

type builder struct {
	Planner
	flow     *catalog.Flow
	previous *plan.Plan
	built    map[*catalog.Definition]*vertex
	// path is the definitions that are being built, outermost first.
	path []*catalog.Definition
	ids  map[string]bool
	made []*vertex
	*hindsight
	// These are worked out on first use.
	functions    *sqltree.Functions
	spellings    map[string]string
	format1Terms map[string]sqltree.Node
}

// build calls plan with a new builder until that has learned nothing new of what readers need.
func build[T any](p Planner, flow *catalog.Flow, previous *plan.Plan, plan func(*builder) (T, error)) (T, error) {
	learned := &hindsight{retracts: map[*catalog.Definition]bool{}, limits: map[*catalog.Definition]map[string]int64{}, unsplit: map[*catalog.Definition]bool{}}
	for {
		learned.isNew = false
		planned, err := plan(&builder{Planner: p, flow: flow, previous: previous, built: map[*catalog.Definition]*vertex{}, ids: map[string]bool{}, hindsight: learned})
		if !learned.isNew {
			return planned, err
		}
	}
}

// Stores says whether a flow keeps its logs, and so resumes where it stopped.
func Stores(flow *catalog.Flow) bool {
	saves := slices.ContainsFunc(flow.Saves, func(d *catalog.Definition) bool { return !d.Spec.Footprint(&d.Node).Stdout })
	return saves && (flow.Named || slices.ContainsFunc(flow.Saves, (*catalog.Definition).Unbounded))
}

// Build plans a flow. previous is its stored plan, or nil.
func (planner Planner) Build(ctx context.Context, flow *catalog.Flow, previous *plan.Plan) (*plan.Plan, error) {
	if flow.Name == "" || len(flow.Name) > longestFlowName {
		return nil, flow.Saves[0].Fail(fmt.Errorf(`a flow needs a name of 1 to %d bytes: set flowName = "…";`, longestFlowName))
	}
	if partSuffix.MatchString(flow.Name) {
		return nil, flow.Saves[0].Fail(fmt.Errorf(`the name %s ends as those of a script's earlier flows do; pick another: set flowName = "…";`, flow.Name))
	}
	return build(planner, flow, previous, func(b *builder) (*plan.Plan, error) { return b.whole(ctx) })
}

func (b *builder) whole(ctx context.Context) (*plan.Plan, error) {
	flow := b.flow
	var sinks []*vertex
	for _, save := range flow.Saves {
		sink, err := b.vertex(ctx, save)
		if err != nil && !b.isNew { // a pass that will be repeated goes on, to learn of every save at once
			return nil, err
		}
		sinks = append(sinks, sink)
	}
	if b.isNew {
		return nil, errPlanAgain
	}
	vertices := connect(sinks)
	var again error
	for _, v := range vertices {
		if !takesUpserts(v) {
			again = b.needChanges(v.runningAggregate)
		}
	}
	if again != nil {
		return nil, again
	}
	if err := check(vertices, Stores(flow)); err != nil {
		return nil, err
	}
	prune(vertices)
	fuse(vertices)
	vertices = connect(sinks)
	findRegions(vertices)
	vertices = byRegion(vertices)
	p := &plan.Plan{Name: flow.Name, Part: flow.Part, Stored: Stores(flow), Zone: b.Env.Zone.String()}
	for _, v := range vertices {
		if deleteFailedRows(v); v.selection != nil {
			if err := b.settle(ctx, v); err != nil {
				return nil, err
			}
		}
		v.describe(flow)
		p.Nodes = append(p.Nodes, v.Node)
	}
	p.Services = pack(vertices, flow)
	return p, checkIdle(vertices, p.Services)
}

// Describe gives the columns of a table in a flow.
func (p Planner) Describe(ctx context.Context, d *catalog.Definition) (operator.Schema, error) {
	v, err := build(p, &catalog.Flow{}, nil, func(b *builder) (*vertex, error) { return b.vertex(ctx, d) })
	if err != nil {
		return nil, err
	}
	return v.shown(), nil
}

// vertex plans a definition, and all that it needs.
func (b *builder) vertex(ctx context.Context, d *catalog.Definition) (v *vertex, err error) {
	if v := b.built[d]; v != nil {
		return v, nil
	}
	if i := slices.Index(b.path, d); i >= 0 {
		return nil, cycle(b.path[i:])
	}
	if len(b.ids) > mostOperators {
		return nil, d.Fail(fmt.Errorf("a flow may have %d operators; split this one, and join the parts through a subject or a folder", mostOperators))
	}
	b.path = append(b.path, d)
	defer func() { b.path = b.path[:len(b.path)-1] }()
	switch {
	case d.Plain() && d.Node.Verb != operator.Save:
		v, err = b.plain(ctx, d)
	case d.Query != nil || d.Spec != nil && d.Spec.Query != nil && d.Spec.Operator == nil && len(d.Inputs) > 0:
		v, err = b.selection(ctx, d, nil)
	case d.Spec == nil:
		v, err = b.vertex(ctx, d.Inputs[0])
	default:
		v, err = b.operation(ctx, d)
	}
	if paths := b.splitPaths(d, v); err == nil && len(paths) > 1 {
		v, err = b.splitSource(d, v, paths)
	} else if err == nil {
		v, err = b.timed(d, v)
	}
	if err == nil {
		v, err = b.changingLoad(ctx, d, v)
	}
	if err != nil {
		return nil, d.Fail(err)
	}
	b.built[d] = v
	return v, nil
}

func cycle(definitions []*catalog.Definition) error {
	var names []string
	blamed := definitions[0]
	for _, d := range append(slices.Clip(definitions), definitions[0]) {
		names = append(names, nameOf(d))
		if d.Trigger != nil {
			blamed = d
		}
	}
	return blamed.Fail(operator.BadOption("trigger", "the trigger makes a cycle, so it can never fire: %s; name a table or a save that does not depend on this one",
		strings.Join(names, " needs ")))
}

func nameOf(d *catalog.Definition) string {
	if d.Name == "" && len(d.Inputs) > 0 {
		return "save_" + d.Inputs[0].Name
	}
	return d.Name
}
