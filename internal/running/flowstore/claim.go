package flowstore

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/retry"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/engine"
)

// fencedPause is the longest wait before a claim is made again, after another has fenced it.
const fencedPause = 40 * time.Millisecond

// claim is the right to change a flow's record, which lasts until somebody else claims its log.
type claim struct {
	conn   *bus.Conn
	name   string
	writer *bus.Writer
	// stored is nil for a new flow.
	stored *Record
	// crash is the [Editor]'s, or nil.
	crash func(point string) error
}

func (c *claim) crashPoint(name string) error {
	if c.crash == nil {
		return nil
	}
	return c.crash(name)
}

func claimFlow(ctx context.Context, conn *bus.Conn, name string) (c *claim, err error) {
	c = &claim{conn: conn, name: name}
	log := conn.FlowLog(name)
	log.Format = bus.FirstFormat // a claim comes before the flow's format is known, and must not shut older versions out
	if err := log.Create(ctx); err != nil {
		return nil, err
	}
	if c.writer, err = log.Claim(ctx, struct{}{}); err != nil {
		return nil, err
	}
	return c, c.writer.Replay(ctx, 0, []bus.Kind{bus.Commit}, nil, func(record bus.Record) (err error) {
		if record.Kind == bus.Commit {
			c.stored, err = decode(record)
		}
		return err
	})
}

// amend claims a flow's log for a change, and again if somebody else was at it too.
func amend(ctx context.Context, conn *bus.Conn, name string, change func(*claim) error) error {
	for {
		c, err := claimFlow(ctx, conn, name)
		if err == nil {
			err = change(c)
		}
		if !errors.Is(err, bus.ErrFenced) {
			return err
		}
		if !retry.WaitUpTo(ctx, fencedPause) {
			return ctx.Err()
		}
	}
}

// confirm is a fenced write that says nothing. Its sequence is above that of every earlier one.
func (c *claim) confirm(ctx context.Context) (uint64, error) {
	span, err := c.writer.Append(ctx, bus.Claim, struct{}{})
	return span.Last, err
}

// create begins the record as a new incarnation, whose services start with the states given.
func (c *claim) create(ctx context.Context, r Record, states *engine.Checkpoint) error {
	r.Incarnation = newIncarnation()
	if err := r.Logs(c.conn).Create(ctx, r.Plan, states); err != nil {
		return err
	}
	if err := c.crashPoint("logs made"); err != nil {
		return err
	}
	return c.begin(ctx, r)
}

func newIncarnation() string { return strings.ToLower(rand.Text()[:12]) }

// begin is replace with a new generation.
func (c *claim) begin(ctx context.Context, r Record) (err error) {
	if r.Generation, err = c.confirm(ctx); err != nil {
		return err
	}
	return c.replace(ctx, r)
}

// replace stores the record, and deletes the logs and the rebuilds' rejects that it has no use for.
func (c *claim) replace(ctx context.Context, r Record) error {
	// Listed before the fenced write, so that none of them can be a later run's.
	logs, err := c.conn.ServiceLogs(ctx, c.name)
	if err != nil {
		return err
	}
	rejects := slices.DeleteFunc(c.stored.rebuildRejects(), func(name string) bool { return slices.Contains(r.rebuildRejects(), name) })
	if err := c.put(ctx, r); err != nil {
		return err
	}
	if err := c.crashPoint("record stored"); err != nil {
		return err
	}
	logs = slices.DeleteFunc(logs, func(l bus.Log) bool {
		return slices.ContainsFunc(r.incarnations(), func(kept string) bool { return strings.HasSuffix(l.Subjects(), "."+kept+".*") })
	})
	return errors.Join(deleteLogs(ctx, logs), commitloop.DeleteRejects(ctx, c.conn, rejects))
}

// put stores the record, and tells those who run the flow.
func (c *claim) put(ctx context.Context, r Record) error {
	if err := r.encode(); err != nil {
		return err
	}
	c.writer.Format = r.Format
	span, err := c.writer.Append(ctx, bus.Commit, r)
	if err != nil {
		return err
	}
	c.stored = &r
	notify(c.conn, c.name, "")
	return c.writer.Trim(ctx, span.First)
}

// DeleteComplete forgets a flow whose inputs have all ended, unless it has been started anew.
// The record goes first: logs without one are swept by the next run.
func DeleteComplete(ctx context.Context, conn *bus.Conn, complete *Record) error {
	return amend(ctx, conn, Name(complete.Plan), func(c *claim) error {
		if c.stored != nil && !c.stored.IsRun(complete) {
			return nil
		}
		logs, err := conn.ServiceLogs(ctx, c.name)
		if err != nil {
			return err
		}
		if _, err := c.confirm(ctx); err != nil {
			return err
		}
		if err := c.writer.Delete(ctx); err != nil {
			return err
		}
		notify(conn, c.name, "")
		return deleteLogs(ctx, logs)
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
