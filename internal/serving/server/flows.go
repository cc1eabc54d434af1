package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tidemark/tidemark/internal/planning/explain"
	"github.com/tidemark/tidemark/internal/planning/explain/diagram"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/handover"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/running/placement"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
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
	// Tables names the changing tables that can be looked at.
	Tables   []string `json:"tables,omitempty"`
	MayRetry bool     `json:"mayRetry,omitempty"`
	// Needs is what may get the refused edit accepted.
	Needs remedy `json:"needs,omitempty"`
	// The state does not tell why a flow stands still in a rebuild. It may have been asked to Stop, or be Held
	// until the takeover because it was stopped when the rebuild began, or only drain for the takeover.
	Stop bool `json:"stop,omitempty"`
	Held bool `json:"held,omitempty"`
}

type nodeView struct {
	explain.OperatorSummary
	Service   string         `json:"service"`
	Kind      string         `json:"kind"`
	Processes []plan.Process `json:"processes,omitempty"`
}

// hideOthers replaces the store's error for a missing flow, which lists everyone's.
func hideOthers(err error, name string) error {
	if errors.Is(err, flowstore.ErrNoFlow) {
		return refuse(http.StatusNotFound, "you have no flow %s", name)
	}
	return err
}

func (u *user) flow(ctx context.Context, name string) (flowView, error) {
	status, err := flowstore.Status(ctx, u.server.Conn, name)
	for i, service := range status.Services {
		status.Services[i].LastError = u.reword(service.LastError)
	}
	if status.Rebuild != nil {
		status.Rebuild.WaitsFor = u.reword(status.Rebuild.WaitsFor)
	}
	view := flowView{FlowStatus: status, Title: strings.TrimPrefix(name, u.Flow("")), MayRetry: u.mayRetry(name)}
	view.EditRefused, view.Needs = u.reword(status.EditRefused), remedyFor(status.EditRefused)
	return view, err
}

// flows lists those that the user sees.
func (u *user) flows(ctx context.Context) ([]flowView, error) {
	names, err := u.server.Conn.Flows(ctx)
	if err != nil {
		return nil, err
	}
	views := []flowView{}
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return !u.SeesFlow(name) }) {
		if view, err := u.flow(ctx, name); err == nil {
			views = append(views, view)
		} else if !errors.Is(err, flowstore.ErrNoFlow) {
			return views, err
		}
	}
	return views, nil
}

// onFlow handles a request that names a flow. It gives the same answer for a flow that is another's as for one that does not exist.
func onFlow(handle func(r *request, name string) error) handler {
	return func(r *request) error {
		name := r.text("name")
		if !r.user.SeesFlow(name) {
			return hideOthers(flowstore.ErrNoFlow, name)
		}
		return hideOthers(handle(r, name), name)
	}
}

// editor works on each flow within the bounds of its owner.
func (s *Server) editor() flowstore.Editor {
	return flowstore.Editor{Conn: s.Conn, Registry: s.Registry, Workshops: s.Worker.Workshop, Log: s.Log}
}

func listFlows(r *request) error { return r.reply(r.user.flows(r.Context())) }

func showFlow(r *request, name string) error {
	view, err := r.user.flow(r.Context(), name)
	if err != nil {
		return err
	}
	stored, err := flowstore.Read(r.Context(), r.user.server.Conn, view.Name)
	if err != nil {
		return err
	} else if stored == nil {
		return flowstore.ErrNoFlow
	}
	p := stored.Plan
	view.Tables, view.Stop, view.Held = handover.ChangingTables(p), stored.Stop, stored.Rebuild != nil && stored.Rebuild.Held
	for _, service := range explain.Summary(p) {
		for _, summary := range service.Details {
			node := p.Node(summary.Name)
			summary.SQL, summary.Lookups = "", nil // DuckDB's, and not what the user wrote
			view.Nodes = append(view.Nodes, nodeView{summary, service.Name, kindOf(node), node.Processes})
		}
	}
	view.Marks = r.user.server.marks.latest(view.Name)
	return r.reply(view, nil)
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
	return r.reply(diagram.Box{Rect: diagram.Arrange(boxes, spacing), Inside: boxes}, nil)
}

// lacksBox says whether null stands for a box, at any depth.
func lacksBox(boxes []*diagram.Box) bool {
	return slices.ContainsFunc(boxes, func(box *diagram.Box) bool { return box == nil || lacksBox(box.Inside) })
}

// listRejects gives the latest rejects, newest first.
func listRejects(r *request, name string) error {
	type reject struct {
		Sequence uint64          `json:"sequence"`
		Time     time.Time       `json:"time"`
		Reject   json.RawMessage `json:"reject"`
	}
	messages, err := commitloop.StoredRejects(r.Context(), r.user.server.Conn, name, shownRejects)
	rejects := []reject{}
	for _, message := range slices.Backward(messages) {
		if json.Valid(message.Data) {
			rejects = append(rejects, reject{message.Sequence, message.Time, json.RawMessage(r.user.Respell(string(message.Data)))})
		}
	}
	return r.reply(rejects, err)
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

func stopFlow(r *request, name string) error { return r.user.stopFlow(r.Context(), name) }

func resumeFlow(r *request, name string) error {
	return flowstore.Resume(r.Context(), r.user.server.Conn, name)
}

func resetFlow(r *request, name string) error {
	if placement.OwnerOf(name) != r.user.User {
		return refuse(http.StatusForbidden, "only its owner resets a flow here; you can stop it, which keeps its state, and its owner can change it or mend its results with a rebuild")
	}
	defer r.user.server.marks.forget(name)
	return flowstore.Reset(r.Context(), r.user.server.Conn, name)
}

const (
	shownMarks = 40
	// mostMarkedFlows bounds what flows that come and go can leave behind.
	mostMarkedFlows = 4096
)

// marks keeps the latest marks that each flow has announced since the server started.
type marks struct {
	subscription *nats.Subscription

	mu      sync.Mutex
	byToken map[string][]shownMark
}

type shownMark struct {
	Table     string            `json:"table"`
	Mark      int64             `json:"mark"`
	Status    watermark.Status  `json:"status"`
	Rows      int64             `json:"rows"`
	Time      time.Time         `json:"time"`
	Variables map[string]string `json:"variables"`
}

const triggerPrefix = "tidemark.trigger."

func followMarks(conn *bus.Conn) (m *marks, err error) {
	m = &marks{byToken: map[string][]shownMark{}}
	m.subscription, err = conn.Core().Subscribe(triggerPrefix+"*.*", m.receive)
	return m, err
}

func (m *marks) receive(message *nats.Msg) {
	flow, token, _ := strings.Cut(strings.TrimPrefix(message.Subject, triggerPrefix), ".")
	table, _ := url.PathUnescape(token)
	triggers, _ := watermark.Decode(message.Data) // a stranger's message has none
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byToken[flow] == nil && len(m.byToken) >= mostMarkedFlows {
		clear(m.byToken)
	}
	shown := m.byToken[flow]
	for _, t := range last(triggers, shownMarks) {
		variables := map[string]string{}
		for name, value := range t.Variables {
			variables[name] = spell(value)
		}
		shown = append(shown, shownMark{table, t.Number, t.Status, t.Rows, t.Time, variables})
	}
	m.byToken[flow] = last(shown, shownMarks)
}

func last[T any](items []T, n int) []T { return items[max(len(items)-n, 0):] }

func spell(value any) string {
	switch value := value.(type) {
	case nil:
		return "NULL"
	case time.Time:
		return value.UTC().Format(time.RFC3339Nano)
	}
	return fmt.Sprintf("%.500s", fmt.Sprint(value))
}

// latest has the newest first.
func (m *marks) latest(flow string) []shownMark {
	m.mu.Lock()
	defer m.mu.Unlock()
	shown := slices.Clone(m.byToken[watermark.Token(flow)])
	slices.Reverse(shown)
	return shown
}

func (m *marks) forget(flow string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byToken, watermark.Token(flow))
}
