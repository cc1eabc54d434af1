package monitor

import (
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidemark/tidemark/internal/testkit/leaktest"
)

func TestMain(m *testing.M) { leaktest.Main(m) }

func TestHeldRowsHaveASeriesForEachTableThatIsThere(t *testing.T) {
	registry := prometheus.NewRegistry()
	metrics := NewMetrics(registry)
	want := func(series string) {
		t.Helper()
		families, err := registry.Gather()
		got := ""
		for _, family := range families {
			for _, metric := range family.Metric {
				if family.GetName() == "tidemark_held_rows" {
					got += fmt.Sprint(metric.Label[2].GetValue(), "=", metric.Gauge.GetValue(), " ")
				}
			}
		}
		if err != nil || got != series {
			t.Fatalf("got %q, want %q: %v", got, series, err)
		}
	}
	service := metrics.Service("flow", "top")
	service.SetStatus(ServiceStatus{HeldRows: map[string]int64{"a": 3, "b": 1}}, time.Time{})
	want("a=3 b=1 ")
	service.SetStatus(ServiceStatus{HeldRows: map[string]int64{"a": 0}}, time.Time{})
	want("a=0 ")
	metrics.Forget("flow", "top")
	want("")
}
