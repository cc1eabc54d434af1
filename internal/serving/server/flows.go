package server

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/planning/explain"
	"github.com/tidemark/tidemark/internal/planning/explain/diagram"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/running/placement"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	// stopWait is how long a request waits for a flow to drain. The flow goes on draining after it.
	stopWait     = 5 * time.Second
	shownRejects = 50
)

// flowView is a flow as the console shows it.
type flowView struct {
	monitor.FlowStatus
	// Title is the name without the user's own prefix.
	Title string      `json:"title"`
	Nodes []nodeView  `json:"nodes,omitempty"`
	Marks []shownMark `json:"marks,omitempty"`
}

type nodeView struct {
	explain.OperatorSummary
	Service   string         `json:"service"`
	Kind      string         `json:"kind"`
	Processes []plan.Process `json:"processes,omitempty"`
}

// flow gives the same answer for a flow that is another's as for one that does not exist.
func (u *user) flow(ctx context.Context, name string) (view flowView, err error) {
	if err = flowstore.ErrNoFlow; u.SeesFlow(name) {
		view.FlowStatus, err = flowstore.Status(ctx, u.server.Conn, name)
	}
	view.Title = strings.TrimPrefix(name, u.Flow(""))
	for i, service := range view.Services {
		view.Services[i].LastError = u.Respell(service.LastError)
	}
	return view, hideOthers(err, name)
}

// hideOthers replaces the runtime's error for a missing flow, which lists everyone's.
func hideOthers(err error, name string) error {
	if errors.Is(err, flowstore.ErrNoFlow) {
		return refuse(http.StatusNotFound, "you have no flow %s", name)
	}
	return err
}

func (u *user) flows(ctx context.Context) ([]flowView, error) {
	names, err := u.server.Conn.Flows(ctx)
	if err != nil {
		return nil, err
	}
	views := []flowView{}
	for _, name := range names {
		if view, err := u.flow(ctx, name); err == nil {
			views = append(views, view)
		} else if !errors.As(err, new(refusal)) {
			return views, err
		}
	}
	return views, nil
}

func listFlows(r *request) error {
	views, err := r.user.flows(r.Context())
	if err != nil {
		return err
	}
	return r.reply(views)
}

func showFlow(r *request) error {
	view, err := r.user.flow(r.Context(), r.text("name"))
	if err != nil {
		return err
	}
	p, err := flowstore.StoredPlan(r.Context(), r.user.server.Conn, view.Name, 0)
	if err != nil {
		return err
	} else if p == nil {
		return hideOthers(flowstore.ErrNoFlow, view.Name)
	}
	for _, service := range explain.Summary(p) {
		for _, summary := range service.Details {
			node := p.Node(summary.Name)
			summary.SQL, summary.Lookups = "", nil // DuckDB's, and not what the user wrote
			view.Nodes = append(view.Nodes, nodeView{summary, service.Name, kindOf(node), node.Processes})
		}
	}
	view.Marks = r.user.server.marks.latest(view.Name)
	return r.reply(view)
}

func kindOf(node *plan.Node) string {
	switch node.Verb {
	case operator.Load:
		return "source"
	case operator.Save:
		return "sink"
	}
	return "operator"
}

// arrangeBoxes places a graph that a page is about to draw. It reads no flow: the page knows the sizes
// of its boxes, and which of them are folded.
func arrangeBoxes(r *request) error {
	const longest = 512 << 10 // some thousands of boxes
	var boxes []*diagram.Box
	var spacing diagram.Spacing
	given := r.text("boxes")
	if len(given) > longest {
		return refuse(http.StatusRequestEntityTooLarge, "the graph is too large to draw")
	}
	if json.Unmarshal([]byte(given), &boxes) != nil || lacksBox(boxes) || json.Unmarshal([]byte(r.text("spacing")), &spacing) != nil {
		return refuse(http.StatusBadRequest, "expected a list of boxes, and their spacing")
	}
	return r.reply(diagram.Box{Rect: diagram.Arrange(boxes, spacing), Inside: boxes})
}

// lacksBox says whether null stands for a box, at any depth.
func lacksBox(boxes []*diagram.Box) bool {
	return slices.ContainsFunc(boxes, func(box *diagram.Box) bool { return box == nil || lacksBox(box.Inside) })
}

// listRejects gives the latest rejects, newest first.
func listRejects(r *request) error {
	ctx, js, name := r.Context(), r.user.server.Conn.JetStream(), r.text("name")
	if !r.user.SeesFlow(name) {
		return hideOthers(flowstore.ErrNoFlow, name)
	}
	type reject struct {
		Sequence uint64          `json:"sequence"`
		Time     time.Time       `json:"time"`
		Reject   json.RawMessage `json:"reject"`
	}
	rejects, subject := []reject{}, commitloop.RejectsSubject(name)
	holder, err := js.StreamNameBySubject(ctx, subject)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return r.reply(rejects)
	} else if err != nil {
		return err
	}
	stream, err := js.Stream(ctx, holder)
	if err != nil {
		return err
	}
	// The stream may hold other subjects too, which are left out.
	state := stream.CachedInfo().State
	for next := max(state.LastSeq, shownRejects) - shownRejects + 1; next <= state.LastSeq; {
		message, err := stream.GetMsg(ctx, next, jetstream.WithGetMsgSubject(subject))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			break
		} else if err != nil {
			return err
		}
		next = message.Sequence + 1
		if json.Valid(message.Data) {
			rejects = append(rejects, reject{message.Sequence, message.Time, json.RawMessage(r.user.Respell(string(message.Data)))})
		}
	}
	slices.Reverse(rejects)
	return r.reply(rejects)
}

func (u *user) stopFlow(ctx context.Context, name string) error {
	waiting, cancel := context.WithTimeout(ctx, stopWait)
	defer cancel()
	err := flowstore.Stop(waiting, u.server.Conn, name)
	if errors.Is(err, flowstore.ErrUnattended) || errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return hideOthers(err, name)
}

// changeFlow carries out an action on a flow that the user sees.
func (r *request) changeFlow(action func(ctx context.Context, name string) error) error {
	name := r.text("name")
	if !r.user.SeesFlow(name) {
		return hideOthers(flowstore.ErrNoFlow, name)
	}
	return hideOthers(action(r.Context(), name), name)
}

func stopFlow(r *request) error { return r.changeFlow(r.user.stopFlow) }

func resumeFlow(r *request) error {
	return r.changeFlow(func(ctx context.Context, name string) error { return flowstore.Resume(ctx, r.user.server.Conn, name) })
}

func resetFlow(r *request) error {
	return r.changeFlow(func(ctx context.Context, name string) error {
		if placement.OwnerOf(name) != r.user.User {
			return refuse(http.StatusForbidden, "only its owner resets a flow here; tidemark reset does it for anyone's")
		}
		defer r.user.server.marks.forget(name)
		return flowstore.Reset(ctx, r.user.server.Conn, name)
	})
}
