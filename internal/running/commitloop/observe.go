package commitloop

import (
	"cmp"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/pkg/watermark"
)

const (
	// mostUnknownFields bounds the log lines, and the memory, that odd producers can cause.
	mostUnknownFields = 100
	// An instance that has nothing to commit counts as healthy once it has lived this long.
	healthyAfter = 1500 * time.Millisecond
)

// observe counts a step that is done.
func (in *instance) observe(work engine.Input, result *engine.Result) {
	var rowsIn, rowsOut int64
	for _, port := range work.Ports {
		for _, file := range port.Files {
			rowsIn += file.Rows
		}
	}
	for id, stats := range result.Stats {
		node := in.nodes[id]
		in.reports[id] = stats.Report
		if node.IsSource() {
			rowsIn += stats.RowsIn
			in.flow.RowsRead.Add(stats.RowsIn)
		}
		if in.exported[id] || node.IsSink() {
			rowsOut += stats.RowsOut
			in.metrics.Marks.Add(float64(len(result.Ports[id].Marks)))
		}
		in.metrics.Lost.Add(float64(stats.Lost))
		for field, count := range stats.UnknownFields {
			in.metrics.UnknownFields.Add(float64(count))
			if key := [2]string{id, field}; !in.reportedFields[key] && len(in.reportedFields) < mostUnknownFields {
				in.reportedFields[key] = true
				in.logger.Warn().Str("table", node.Name).Str("field", field).Msg("ignoring a field that the schema lacks")
			}
		}
	}
	in.metrics.RowsIn.Add(float64(rowsIn))
	in.metrics.RowsOut.Add(float64(rowsOut))
	in.rowsIn, in.rowsOut = in.rowsIn+rowsIn, in.rowsOut+rowsOut
	for _, reject := range result.Rejects {
		in.metrics.Rejected.WithLabelValues(string(reject.Reason)).Add(float64(max(reject.Rows, 1)))
	}
	in.observeBacklog()
}

// observeBacklog says how the service stands, to Prometheus and to whoever asks for its status.
func (in *instance) observeBacklog() {
	status := monitor.ServiceStatus{RowsIn: in.rowsIn, RowsOut: in.rowsOut, Rejects: int64(in.rejects.outbox.Sent)}
	for _, f := range in.followers {
		status.Lag += f.lag()
	}
	for _, report := range in.reports {
		status.Lag, status.HeldMarks = status.Lag+report.Lag, status.HeldMarks+report.HeldMarks
		status.Replayed += report.Replayed
	}
	status.HeldRows = in.heldRows()
	status.EventTime = eventTime(in.flow.Plan, in.Service.Service, in.engine.Checkpoint)
	status.StaleLookups = in.engine.StaleLookups()
	slowReader := in.readers.slowest(in.position, in.triggerPosition)
	switch {
	case slowReader != "":
		status.State, status.WaitsFor = monitor.Paused, "the slow reader "+slowReader
	case status.Lag == 0:
		status.WaitsFor = in.waitsFor()
	}
	in.update(status, in.progressed || in.provenHealthy())

	in.metrics.SetStatus(status, in.flow.now())
	var held int64
	for _, file := range in.engine.Checkpoint.Files() {
		held += file.Bytes
	}
	in.heldBytes.Store(held)
	in.metrics.StateBytes.Set(float64(held))
}

// heldRows adds up what the operators of each table keep. One that may keep rows is listed while it has none too.
func (in *instance) heldRows() (tables map[string]int64) {
	for id, report := range in.reports {
		if node := in.nodes[id]; report.HeldRows > 0 || node.Cost.Holds != "" {
			if tables == nil {
				tables = map[string]int64{}
			}
			tables[strings.ToValidUTF8(node.Name, "?")] += report.HeldRows
		}
	}
	return tables
}

func (in *instance) provenHealthy() bool {
	return !in.recovered.IsZero() && in.flow.now().Sub(in.recovered) > healthyAfter
}

// waitsFor says what a service needs that has read all there is.
func (in *instance) waitsFor() string {
	var held, inputs []string
	for _, id := range in.Nodes {
		if waiting := in.reports[id].Waiting; waiting != "" {
			held = append(held, waiting)
		} else if node := in.nodes[id]; node.IsSource() && !in.engine.Checkpoint.Ports[id].End {
			inputs = append(inputs, "events from "+cmp.Or(node.Path, node.Operator))
		}
	}
	for _, link := range in.inputs {
		if !in.last.Inputs[link.From.Name].Ended {
			inputs = append(inputs, "the output of "+link.From.Name)
		}
	}
	if held == nil {
		held = inputs
	}
	return strings.Join(held, ", ")
}

// eventTime is the least of the service's operators', or zero.
func eventTime(p *plan.Plan, service *plan.Service, checkpoint *engine.Checkpoint) (least time.Time) {
	for _, id := range service.Nodes {
		if t := checkpoint.Ports[id].EventTime; !t.IsZero() && (least.IsZero() || t.Before(least)) && (p.Node(id).Output.Timed || p.Node(id).Output.Windowed) {
			least = t
		}
	}
	return least
}

// announce tells outsiders of the marks that are finished, at most once.
func (in *instance) announce(ports map[string]engine.Delivery) {
	if in.flow.Outside == nil {
		return
	}
	for _, id := range in.Nodes {
		node, marks := in.nodes[id], ports[id].Marks
		if node.Announces == "" || len(marks) == 0 {
			continue
		}
		triggers, now := make([]watermark.Trigger, len(marks)), in.flow.now()
		for i, mark := range marks {
			triggers[i] = watermark.Trigger{Mark: mark, Origin: node.Output.Marks, Time: now}
		}
		if err := in.publishTriggers(watermark.Subject(in.flow.Plan.Name, node.Announces), triggers); err != nil {
			in.logger.Warn().Err(err).Str("table", node.Name).Msg("cannot announce finished marks")
		}
	}
}

func (in *instance) publishTriggers(subject string, triggers []watermark.Trigger) error {
	const mostInOneMessage = 1000
	core, half := in.flow.Outside.Core(), len(triggers)/2
	if len(triggers) <= mostInOneMessage {
		message, err := watermark.Encode(triggers)
		if err != nil {
			return err
		}
		if half == 0 || int64(len(message)) <= core.MaxPayload() {
			return core.Publish(subject, message)
		}
	}
	if err := in.publishTriggers(subject, triggers[:half]); err != nil {
		return err
	}
	return in.publishTriggers(subject, triggers[half:])
}
