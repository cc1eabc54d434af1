// Package monitor says how flows and their services stand: to whoever asks over NATS, and to Prometheus.
package monitor

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// State is how a flow or a service stands.
type State string

// A flow is Running, Draining, Stopped, Ended or Stuck. A service may be any but Draining and Stuck.
const (
	Starting   State = "starting"
	Running    State = "running"
	Paused     State = "paused"
	Restarting State = "restarting"
	Failed     State = "failed"
	Unowned    State = "unowned"
	Draining   State = "draining"
	Stopped    State = "stopped"
	Ended      State = "ended"
	Stuck      State = "stuck"
)

// FlowStatus is how a stored flow stands.
type FlowStatus struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Format is the flow's stored format, or 0 if it is newer than this version knows.
	Format int `json:"format,omitempty"`
	// Submitted says that workers run the flow.
	Submitted bool `json:"submitted"`
	// EditPending says that an edit takes over once the flow has drained, and EditRefused why the last one did not.
	EditPending bool            `json:"editPending,omitempty"`
	EditRefused string          `json:"editRefused,omitempty"`
	Services    []ServiceStatus `json:"services,omitempty"`
	// Rebuild is set while one is going on.
	Rebuild *RebuildStatus `json:"rebuild,omitempty"`
}

// RebuildStatus is how far a rebuild has got.
type RebuildStatus struct {
	// Read and Left count the messages or files of the sources' history. Left is what is known to wait.
	Read int64 `json:"read"`
	Left int64 `json:"left"`
	// SecondsLeft is an estimate, or 0 if there is none yet.
	SecondsLeft float64 `json:"secondsLeft,omitempty"`
	// TakingOver says that the new plan has caught up, and the old one drains.
	TakingOver bool `json:"takingOver,omitempty"`
	// WaitsFor is set while the rebuild does not get on.
	WaitsFor string `json:"waitsFor,omitempty"`
}

func (r RebuildStatus) String() string {
	text := fmt.Sprintf("%d of %d read (%d%%)", r.Read, r.Read+r.Left, 100*r.Read/max(r.Read+r.Left, 1))
	switch {
	case r.WaitsFor != "":
		return "waits for " + r.WaitsFor
	case r.TakingOver:
		return "taking over"
	case r.Read+r.Left == 0:
		return "starting"
	case r.SecondsLeft > 0:
		text += fmt.Sprintf(", about %s left", time.Duration(math.Ceil(r.SecondsLeft))*time.Second)
	}
	return text
}

// ServiceStatus is how one service stands.
type ServiceStatus struct {
	Flow  string `json:"flow"`
	Name  string `json:"name"`
	State State  `json:"state"`
	// Owner is the process that runs the service, or "".
	Owner string `json:"owner"`
	// Lag is the number of messages or files that are known to wait for the service.
	Lag       int64     `json:"lag"`
	EventTime time.Time `json:"eventTime,omitzero"`
	HeldMarks int64     `json:"heldMarks"`
	// HeldRows has the rows that are kept for each changing table, by its name.
	HeldRows map[string]int64 `json:"heldRows,omitempty"`
	// RowsIn and RowsOut count since the service came to its owner.
	RowsIn  int64 `json:"rowsIn"`
	RowsOut int64 `json:"rowsOut"`
	// Replayed counts what its sources have read in a rebuild.
	Replayed int64 `json:"replayed,omitempty"`
	// Rejects counts since the flow was first started or last edited.
	Rejects     int64     `json:"rejects"`
	LastError   string    `json:"lastError"`
	LastErrorAt time.Time `json:"lastErrorAt,omitzero"`
	// StaleLookups says why, for each lookup table that goes on with old rows. The first is also the LastError.
	StaleLookups []string `json:"staleLookups,omitempty"`
	// WaitsFor completes "it waits for …", or is "" while the service has work.
	WaitsFor string `json:"waitsFor"`
	// Stuck says that the service will not get on until somebody helps.
	Stuck bool `json:"stuck"`
	// KeepsFailing says that it has been restarting for some seconds, and Outage that this is for want of
	// something outside, which may come back by itself.
	KeepsFailing bool `json:"keepsFailing,omitempty"`
	Outage       bool `json:"outage,omitempty"`
}

// Overall is the state that the services add up to.
func (f FlowStatus) Overall(draining bool) State {
	some := func(holds func(ServiceStatus) bool) bool { return slices.ContainsFunc(f.Services, holds) }
	switch {
	case some(func(s ServiceStatus) bool { return s.Stuck }):
		return Stuck
	case !some(func(s ServiceStatus) bool { return s.State != Ended }):
		return Ended
	case !some(func(s ServiceStatus) bool { return s.State != Ended && s.State != Stopped }):
		return Stopped
	case draining:
		return Draining
	}
	return Running
}
