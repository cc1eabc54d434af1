package runtime

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/engine"
)

// storedFlow is the one record that counts in a flow's own log.
type storedFlow struct {
	// Incarnation names the services' logs. An edit, or a fresh start, makes a new one.
	Incarnation string `msgpack:"incarnation"`
	// Plan is a plan.Plan as JSON.
	Plan []byte `msgpack:"plan"`
	// Generation rises each time that the flow is started.
	Generation uint64 `msgpack:"generation"`
	// Submitted leaves the flow to workers. Otherwise it belongs to the process that ran its script.
	Submitted bool `msgpack:"submitted,omitempty"`
	// Stop asks the flow to drain, and stay so.
	Stop bool `msgpack:"stop,omitempty"`
	// Next is the plan that takes over once workers have drained this one.
	Next []byte `msgpack:"next,omitempty"`
	// Refused says why the last edit did not take over.
	Refused string `msgpack:"refused,omitempty"`
}

// draining says whether the sources must send the stop barrier. It holds for the rest of the generation.
func (s *storedFlow) draining() bool { return s.Stop || s.Next != nil }

// isRun says whether two records are of the same start of the same flow. Either may be nil.
func (s *storedFlow) isRun(other *storedFlow) bool {
	return s != nil && other != nil && s.Incarnation == other.Incarnation && s.Generation == other.Generation
}

// readStored looks at a stored flow without taking it over. It gives nil if there is none.
func readStored(ctx context.Context, conn *bus.Conn, name string) (*storedFlow, error) {
	record, err := conn.FlowLog(name).Latest(ctx, bus.Commit)
	if errors.Is(err, bus.ErrNoLog) || err == nil && record.Body == nil {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the stored flow %s: %w", name, err)
	}
	stored := &storedFlow{}
	return stored, record.Decode(stored)
}

// StoredPlan is the plan of a stored flow, or nil.
func StoredPlan(ctx context.Context, conn *bus.Conn, name string, part int) (*plan.Plan, error) {
	stored, err := readStored(ctx, conn, storeName(&plan.Plan{Name: name, Part: part}))
	if stored == nil || err != nil {
		return nil, err
	}
	return plan.Decode(stored.Plan)
}

// store is a claim on a flow's own log, which one run holds at a time.
type store struct {
	conn   *bus.Conn
	name   string
	writer *bus.Writer
	// stored is nil for a new flow.
	stored *storedFlow
}

func openStore(ctx context.Context, conn *bus.Conn, name string) (s *store, err error) {
	s = &store{conn: conn, name: name}
	log := conn.FlowLog(name)
	if err := log.Create(ctx); err != nil {
		return nil, err
	}
	if s.writer, err = log.Claim(ctx, claim{}); err != nil {
		return nil, err
	}
	return s, s.writer.Replay(ctx, []bus.Kind{bus.Commit}, nil, func(record bus.Record) error {
		if record.Kind != bus.Commit {
			return nil
		}
		s.stored = &storedFlow{}
		return record.Decode(s.stored)
	})
}

// amend claims a flow's log for a change, and again if somebody else was at it too.
func amend(ctx context.Context, conn *bus.Conn, name string, change func(*store) error) error {
	for {
		s, err := openStore(ctx, conn, name)
		if err == nil {
			err = change(s)
		}
		if !errors.Is(err, bus.ErrFenced) {
			return err
		}
		if !pause(ctx, 2*shortestPause) {
			return ctx.Err()
		}
	}
}

// confirm is a fenced write that says nothing. Its sequence is above that of every earlier one.
func (s *store) confirm(ctx context.Context) (uint64, error) {
	span, err := s.writer.Append(ctx, bus.Claim, claim{})
	return span.Last, err
}

// create makes the logs of a new incarnation. Each begins with a commit, of the states given.
func (s *store) create(ctx context.Context, p *plan.Plan, states *engine.Checkpoint) (incarnation string, err error) {
	incarnation = strings.ToLower(rand.Text()[:12])
	var logs []bus.Log
	for _, service := range p.Services {
		log := s.conn.ServiceLog(s.name, service.Name, 0, incarnation)
		logs = append(logs, log)
		if err := seed(ctx, log, service, states); err != nil {
			_ = deleteLogs(ctx, logs) // they would count against a quota until the next start sweeps them
			return "", err
		}
	}
	return incarnation, nil
}

func seed(ctx context.Context, log bus.Log, service *plan.Service, states *engine.Checkpoint) error {
	if err := log.Create(ctx); err != nil {
		return err
	}
	writer, err := log.Claim(ctx, claim{})
	if err != nil {
		return err
	}
	checkpoint := states.Only(service.Nodes)
	for _, file := range checkpoint.Files() {
		span, err := writer.AppendFile(ctx, bus.State, file.Path)
		if err != nil {
			return err
		}
		file.First, file.Last = span.First, span.Last
	}
	first := commit{}
	if first.State, err = msgpack.Marshal(checkpoint); err != nil {
		return err
	}
	_, err = writer.Append(ctx, bus.Commit, first)
	return err
}

// begin stores the record as a new generation, and deletes the logs of all other incarnations.
func (s *store) begin(ctx context.Context, stored storedFlow) error {
	// Listed before the fenced write, so that none of them can be a later run's.
	logs, err := s.conn.ServiceLogs(ctx, s.name)
	if err != nil {
		return err
	}
	if stored.Generation, err = s.confirm(ctx); err != nil {
		return err
	}
	if err := s.put(ctx, stored); err != nil {
		return err
	}
	logs = slices.DeleteFunc(logs, func(l bus.Log) bool { return strings.HasSuffix(l.Subjects(), "."+stored.Incarnation+".*") })
	return deleteLogs(ctx, logs)
}

// put stores the record, and tells those who run the flow.
func (s *store) put(ctx context.Context, stored storedFlow) error {
	written, err := stored.forLog()
	if err != nil {
		return err
	}
	span, err := s.writer.Append(ctx, bus.Commit, written)
	if err != nil {
		return err
	}
	s.stored = &stored
	notify(s.conn, s.name, "")
	return s.writer.Trim(ctx, span.First)
}

// delete forgets the flow. The plan goes first: logs without one are swept by the next run.
func (s *store) delete(ctx context.Context) error {
	logs, err := s.conn.ServiceLogs(ctx, s.name)
	if err != nil {
		return err
	}
	if _, err := s.confirm(ctx); err != nil {
		return err
	}
	if err := s.writer.Delete(ctx); err != nil {
		return err
	}
	notify(s.conn, s.name, "")
	return deleteLogs(ctx, logs)
}

// deleteComplete forgets a flow whose inputs have all ended, unless it has been started anew.
func deleteComplete(ctx context.Context, conn *bus.Conn, name string, complete *storedFlow) error {
	return amend(ctx, conn, name, func(s *store) error {
		if s.stored != nil && !s.stored.isRun(complete) {
			return nil
		}
		return s.delete(ctx)
	})
}

func deleteLogs(ctx context.Context, logs []bus.Log) error {
	for _, log := range logs {
		if err := log.Delete(ctx); err != nil {
			return err
		}
	}
	return nil
}
