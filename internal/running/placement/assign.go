package placement

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/tidemark/tidemark/internal/planning/plan"
)

// Assign gives each service to a worker. Every worker works this out for itself, so it depends on
// nothing but its arguments. Each pair of a service and a worker has a fixed rank, and the best
// pairs are taken while the worker has no more than its share: few services move when a worker comes or goes.
//
// next is the plan that is about to take over, or nil. A service that it lacks may have lost its
// own worker already, and is then drained by any other.
//
// Workers of another format than the flow's are left out.
func Assign(p, next *plan.Plan, format int, offers map[string]Offer) map[string]string {
	offers = maps.Clone(offers)
	maps.DeleteFunc(offers, func(_ string, o Offer) bool { return o.Format != format })
	type pair struct {
		service, worker string
		rank            uint64
	}
	var named, general, lastResort []pair
	for worker, offer := range offers {
		for _, service := range p.Services {
			sum := sha256.Sum256([]byte(p.Name + "\x00" + service.Name + "\x00" + worker))
			switch candidate := (pair{service.Name, worker, binary.BigEndian.Uint64(sum[:])}); {
			case !offer.TakesFlow(p.Name):
			case offer.names(service.Name):
				named = append(named, candidate)
			case len(offer.Only) == 0:
				general = append(general, candidate)
			case next != nil && !slices.ContainsFunc(next.Services, func(s *plan.Service) bool { return s.Name == service.Name }):
				lastResort = append(lastResort, candidate)
			}
		}
	}
	owners, load := map[string]string{}, map[string]int{}
	for _, pairs := range [][]pair{named, general, lastResort} {
		slices.SortFunc(pairs, func(a, b pair) int { return cmp.Compare(a.rank, b.rank) })
		for share := max(len(p.Services)/max(len(offers), 1), 1); len(pairs) > 0; share++ {
			pairs = slices.DeleteFunc(pairs, func(c pair) bool {
				if owners[c.service] == "" && load[c.worker] < share {
					owners[c.service] = c.worker
					load[c.worker]++
				}
				return owners[c.service] != ""
			})
		}
	}
	return owners
}
