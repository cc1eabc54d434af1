package placement

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/tidemark/tidemark/internal/planning/plan"
)

func planOf(name string, services int) *plan.Plan {
	p := &plan.Plan{Name: name}
	for i := range services {
		p.Services = append(p.Services, &plan.Service{Name: fmt.Sprint("s", i)})
	}
	return p
}

func TestSharesAreEvenAndFewServicesMove(t *testing.T) {
	for _, services := range []int{1, 2, 3, 7, 300} {
		p, offers := planOf("flow", services), map[string]Offer{}
		var before map[string]string
		for workers := 1; workers <= 8; workers++ {
			offers[fmt.Sprint("w", workers)] = Offer{}
			owners, moved, shares := Assign(p, nil, 0, offers), 0, map[string]int{}
			for service, worker := range owners {
				if shares[worker]++; before != nil && before[service] != worker {
					moved++
				}
			}
			sizes := slices.Collect(maps.Values(shares))
			if len(owners) != services || len(shares) != min(workers, services) || slices.Max(sizes)-slices.Min(sizes) > 1 {
				t.Errorf("%d services on %d workers: %v", services, workers, shares)
			}
			if moved > 2*services/workers+3 {
				t.Errorf("worker %d moves %d of %d services", workers, moved, services)
			}
			before = owners
		}
	}
}

func TestAWorkerGetsOnlyWhatItOffers(t *testing.T) {
	for flow, want := range map[string]map[string]string{
		"flow":       {"s0": "any", "s1": "named", "s2": "any"},
		"@ann/flow":  {"s0": "server", "s1": "server", "s2": "server"},
		"@carl/flow": {},
	} {
		got := Assign(planOf(flow, 3), nil, 0, map[string]Offer{
			"any": {}, "named": {Only: []string{"S1"}}, "elsewhere": {Flows: []string{"other", "@carl/flow"}},
			"server": {Flows: []string{"@ann/flow"}, Owners: []string{"ann"}},
		})
		if !maps.Equal(got, want) {
			t.Errorf("%s: got %v", flow, got)
		}
	}
}

func TestAFlowGoesOnlyToWorkersOfItsFormat(t *testing.T) {
	lease, err := Offer{Format: 2}.Lease()
	if err != nil || json.Unmarshal(lease, new(Offer)) == nil {
		t.Fatalf("got %s and %v, want a lease that the first release cannot read", lease, err)
	}
	offers := Offers(map[string][]byte{"released": []byte(`{}`), "new1": lease, "new2": lease, "empty": []byte(`[]`), "other": []byte(`?`)})
	for format, want := range map[int]string{
		1: "map[s0:released s1:released s2:released s3:released s4:released]",
		2: "map[s0:new1 s1:new2 s2:new1 s3:new2 s4:new2]",
		3: "map[]",
	} {
		if got := fmt.Sprint(Assign(planOf("flow", 5), nil, format, offers)); got != want {
			t.Errorf("format %d: got %s", format, got)
		}
	}
}
