package monitor

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Metrics is what Prometheus sees of the services in this process. Their names are a promise.
type Metrics struct {
	Wanted *Wanted

	rowsIn, rowsOut, rejected, marks, unknownFields, lost, restarts    *prometheus.CounterVec
	up, lag, paused, stateBytes, eventTime, eventTimeLag, staleLookups *prometheus.GaugeVec
	heldRows                                                           *prometheus.GaugeVec
	stepTime                                                           *prometheus.HistogramVec
}

// NewMetrics registers the metrics. With a nil registry they are only counted.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	factory, labels := promauto.With(registry), []string{"flow", "service"}
	counter := func(name, help string, more ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append(labels[:2:2], more...))
	}
	gauge := func(name, help string, more ...string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, append(labels[:2:2], more...))
	}
	wanted := newWanted()
	if registry != nil {
		registry.MustRegister(wanted)
	}
	return &Metrics{
		Wanted:        wanted,
		staleLookups:  gauge("tidemark_stale_lookups", "Lookup tables of the service whose last refresh failed."),
		rowsIn:        counter("tidemark_rows_in_total", "Rows that the service has read and committed."),
		rowsOut:       counter("tidemark_rows_out_total", "Rows that the service has passed on, or that its sink has taken."),
		rejected:      counter("tidemark_rows_rejected_total", "Rows that were rejected; a message or a file counts as one.", "reason"),
		marks:         counter("tidemark_marks_finished_total", "Marks that the service has finished, failed ones too."),
		unknownFields: counter("tidemark_unknown_fields_total", "Fields in the input that the schema lacks."),
		lost:          counter("tidemark_messages_lost_total", "Messages that went unread, or may have, and that failOnDataLoss=false has passed over."),
		restarts:      counter("tidemark_restarts_total", "Times that the service has started again after an error."),
		up:            gauge("tidemark_service_up", "1 while the service has recovered and is at work in this process."),
		lag:           gauge("tidemark_lag_messages", "Messages or files that wait for the service, at its source or in the logs it reads."),
		paused:        gauge("tidemark_paused", "1 while the service waits for a slow reader."),
		stateBytes:    gauge("tidemark_state_bytes", "Bytes of the rows that the service holds."),
		heldRows:      gauge("tidemark_held_rows", "Rows that the service keeps for a changing table, or that wait for window functions or an as-of join.", "table"),
		eventTime:     gauge("tidemark_event_time_seconds", "The service's event time, in seconds since 1970."),
		eventTimeLag:  gauge("tidemark_event_time_lag_seconds", "How far the service's event time is behind the clock."),
		stepTime: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "tidemark_step_duration_seconds", Help: "Time from taking input to its commit.",
			Buckets: prometheus.ExponentialBuckets(0.001, 3, 10),
		}, labels),
	}
}

// ServiceMetrics is the series of one service.
type ServiceMetrics struct {
	RowsIn, RowsOut, Marks, UnknownFields, Lost, Restarts prometheus.Counter
	StateBytes                                            prometheus.Gauge
	StepTime                                              prometheus.Observer
	// Rejected has the one label reason.
	Rejected *prometheus.CounterVec

	up, lag, paused, staleLookups prometheus.Gauge
	all                           *Metrics
	labels                        prometheus.Labels
	// tables has those with a series of held rows.
	tables map[string]int64
}

// Service starts the series of a service.
func (m *Metrics) Service(flow, service string) *ServiceMetrics {
	labels := prometheus.Labels{"flow": flow, "service": service}
	s := &ServiceMetrics{
		RowsIn: m.rowsIn.With(labels), RowsOut: m.rowsOut.With(labels), Marks: m.marks.With(labels),
		UnknownFields: m.unknownFields.With(labels), Lost: m.lost.With(labels), Restarts: m.restarts.With(labels),
		StateBytes: m.stateBytes.With(labels), StepTime: m.stepTime.With(labels), Rejected: m.rejected.MustCurryWith(labels),
		up: m.up.With(labels), lag: m.lag.With(labels), paused: m.paused.With(labels), staleLookups: m.staleLookups.With(labels),
		all: m, labels: labels,
	}
	m.heldRows.DeletePartialMatch(labels) // an edit may have taken a table away
	// A series that starts at zero lets increase() see the first reject.
	for _, reason := range []operator.Reason{operator.Undecodable, operator.WrongType, operator.Late, operator.Future, operator.FailedSQL, operator.TooLarge} {
		s.Rejected.WithLabelValues(string(reason))
	}
	return s
}

// SetUp says whether the service has recovered and is at work.
func (s *ServiceMetrics) SetUp(up bool) { s.up.Set(boolean(up)) }

// SetStatus sets the gauges that a status has too.
func (s *ServiceMetrics) SetStatus(status ServiceStatus, now time.Time) {
	s.lag.Set(float64(status.Lag))
	s.paused.Set(boolean(status.State == Paused))
	s.staleLookups.Set(float64(len(status.StaleLookups)))
	for table := range s.tables {
		if _, still := status.HeldRows[table]; !still {
			s.all.heldRows.DeleteLabelValues(s.labels["flow"], s.labels["service"], table)
		}
	}
	s.tables = status.HeldRows
	for table, rows := range s.tables {
		s.all.heldRows.WithLabelValues(s.labels["flow"], s.labels["service"], table).Set(float64(rows))
	}
	if t := status.EventTime; !t.IsZero() {
		s.all.eventTime.With(s.labels).Set(float64(t.UnixMicro()) / 1e6)
		s.all.eventTimeLag.With(s.labels).Set(now.Sub(t).Seconds())
	}
}

// Forget drops the series of a service that has moved to another process.
func (m *Metrics) Forget(flow, service string) {
	for _, vector := range []interface{ DeletePartialMatch(prometheus.Labels) int }{
		m.rowsIn, m.rowsOut, m.rejected, m.marks, m.unknownFields, m.lost, m.restarts,
		m.up, m.lag, m.paused, m.stateBytes, m.heldRows, m.eventTime, m.eventTimeLag, m.staleLookups, m.stepTime,
	} {
		vector.DeletePartialMatch(prometheus.Labels{"flow": flow, "service": service})
	}
}

func boolean(value bool) float64 {
	if value {
		return 1
	}
	return 0
}
