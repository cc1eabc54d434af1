// Package placement says which worker runs which service, from what the live workers offer.
package placement

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/running/bus"
)

// Offer is what a worker is willing to run. It is the value of its lease.
type Offer struct {
	// Flows and Only name flows and services. Empty means all.
	Flows []string `json:"flows,omitempty"`
	Only  []string `json:"only,omitempty"`
	// Owners has the users whose flows it can confine; see [OwnerOf]. It takes no other user's.
	Owners []string `json:"owners,omitempty"`
	// Format is that of the flows that it runs. It moves those of an older one to it first.
	Format int `json:"format,omitempty"`
}

// Lease is the offer as JSON, in a list. The first release expects a bare object and passes over any other lease,
// so its workers keep a flow of format 1 among themselves, and leave no service to one that would not run it.
func (o Offer) Lease() ([]byte, error) { return json.Marshal([]Offer{o}) }

// Offers reads the workers' leases, whose keys are their names.
func Offers(leases map[string][]byte) map[string]Offer {
	offers := map[string]Offer{}
	for name, value := range leases {
		var listed []Offer
		bare := Offer{Format: bus.FirstFormat}
		if json.Unmarshal(value, &listed) == nil && len(listed) > 0 {
			offers[name] = listed[0]
		} else if json.Unmarshal(value, &bare) == nil {
			offers[name] = bare
		}
	}
	return offers
}

// HasOlderWorker says whether a worker of an older format than the newest would take the flow.
func HasOlderWorker(offers map[string]Offer, flow string) bool {
	for _, offer := range offers {
		if offer.TakesFlow(flow) && offer.Format < bus.NewestFormat {
			return true
		}
	}
	return false
}

// TakesFlow says whether the worker is willing to run any of a flow.
func (o Offer) TakesFlow(name string) bool {
	owner := OwnerOf(name)
	return (owner == "" || slices.Contains(o.Owners, owner)) && (len(o.Flows) == 0 || slices.Contains(o.Flows, name))
}

func (o Offer) names(service string) bool {
	return slices.ContainsFunc(o.Only, func(only string) bool { return strings.EqualFold(only, service) })
}

// OwnerOf is the user whose flow has a name of the form @user/name, or "" for any other flow.
func OwnerOf(flow string) string {
	rest, marked := strings.CutPrefix(flow, "@")
	if owner, _, named := strings.Cut(rest, "/"); marked && named {
		return owner
	}
	return ""
}
