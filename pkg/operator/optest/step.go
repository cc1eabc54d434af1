package optest

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
)

const (
	triggerID   = "trigger"
	waitTimeout = 30 * time.Second
)

func inputID(i int) string { return "input" + strconv.Itoa(i) }

// Input is what one step is given.
type Input struct {
	// Batches has one for each input. Rows is a query, or "". Rows without hidden columns are
	// a new dataset, with the last of Marks.
	Batches  []operator.Batch
	Trigger  operator.Progress
	Stopping bool
	// Wait holds the step back until the operator is ready, or its WakeAt has come.
	Wait bool
}

// Output is what one step stored.
type Output struct {
	// Rows has each row as a JSON object.
	Rows []string
	operator.Progress
	Rejects  []operator.Reject
	Report   operator.Report
	CaughtUp bool
}

// Feed runs a step with the rows of a query on the first input, under the given marks.
func (h *Harness) Feed(query string, marks ...watermark.Mark) Output {
	h.t.Helper()
	return h.Step(Input{Batches: []operator.Batch{{Rows: query, Progress: operator.Progress{Marks: marks}}}})
}

// End runs the step in which every input ends.
func (h *Harness) End() Output {
	h.t.Helper()
	in := Input{Batches: make([]operator.Batch, len(h.Node.Inputs)), Trigger: operator.Progress{End: true}}
	for i := range in.Batches {
		in.Batches[i].End = true
	}
	return h.Step(in)
}

// Read waits until a source is ready, and runs a step.
func (h *Harness) Read() Output {
	h.t.Helper()
	return h.Step(Input{Wait: true})
}

// Step runs and stores one step, and fails the test on an error.
func (h *Harness) Step(in Input) Output {
	h.t.Helper()
	out, err := h.Try(in)
	h.must(err)
	return out
}

// Try is Step for a test that expects an error; after one the instance has crashed. Env.Crash is
// asked at "stepped", before anything is stored, at "intent stored", "published" and "committed".
func (h *Harness) Try(in Input) (out Output, err error) {
	h.t.Helper()
	defer func() {
		if err != nil {
			h.Crash()
		}
	}()
	ctx := h.t.Context()
	if err := h.start(); err != nil {
		return out, err
	}
	if in.Wait {
		waiting, cancel := context.WithTimeout(ctx, waitTimeout)
		defer cancel()
		h.must(h.engine.Wait(waiting, true, nil))
	}
	result, err := h.engine.Step(ctx, engine.Input{Ports: h.deliver(in), Read: !in.Stopping, Stopping: in.Stopping})
	if err != nil {
		return out, err
	}
	if err := h.commit(result); err != nil {
		return out, err
	}
	out = h.output(result)
	if err := h.Env.CrashPoint("committed"); err != nil {
		return out, err
	}
	return out, h.engine.Committed(ctx)
}

func (h *Harness) commit(result *engine.Result) error {
	if err := h.Env.CrashPoint("stepped"); err != nil {
		return err
	}
	intent, ok := result.Intents[h.node.ID]
	if !ok {
		h.store(nil)
		return nil
	}
	h.store(&intent)
	if err := h.Env.CrashPoint("intent stored"); err != nil {
		return err
	}
	return h.publish(intent)
}

func (h *Harness) deliver(in Input) map[string]engine.Delivery {
	ports := map[string]engine.Delivery{}
	if h.Node.Trigger != nil {
		ports[triggerID] = engine.Delivery{Progress: in.Trigger}
	}
	for i, batch := range in.Batches {
		if batch.Datasets == nil && (batch.Rows != "" || len(batch.Marks) > 0) {
			h.datasets[i]++
			batch.Datasets = []operator.Dataset{{Number: h.datasets[i]}}
			if n := len(batch.Marks); n > 0 {
				batch.Datasets[0].Mark, batch.Datasets[0].Failed = batch.Marks[n-1].Number, batch.Marks[n-1].Status == watermark.Failed
			}
		}
		delivery, err := h.engine.Pack(h.t.Context(), h.Node.Inputs[i], batch)
		h.must(err)
		ports[inputID(i)] = delivery
	}
	return ports
}

func (h *Harness) output(result *engine.Result) Output {
	port, ran := result.Ports[h.node.ID]
	if !ran {
		port.Progress = h.engine.Checkpoint.Ports[h.node.ID]
	}
	out := Output{Progress: port.Progress, Report: result.Stats[h.node.ID].Report, CaughtUp: h.engine.CaughtUp()}
	for _, r := range result.Rejects {
		out.Rejects = append(out.Rejects, operator.Reject{Reason: r.Reason, Err: errors.New(r.Error), Origin: r.Origin, Payload: r.Payload})
	}
	if len(port.Files) > 0 {
		schema := batch.Columns(h.Node.Output)
		rows, err := h.engine.Relation(port, schema)
		h.must(err)
		var row string
		query := "select (" + rowjson.Object(schema, h.Env.Zone) + ")::varchar from " + rows
		h.must(h.Env.DB.Each(h.t.Context(), query, []any{&row}, func() error {
			out.Rows = append(out.Rows, row)
			return nil
		}))
	}
	return out
}
