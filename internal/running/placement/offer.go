// Package placement says which worker runs which service, from what the live workers offer.
package placement

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/running/bus"
)

// Offer is what a worker is willing to run. It is the value of its lease, as JSON.
type Offer struct {
	// Flows and Only name flows and services. Empty means all.
	Flows []string `json:"flows,omitempty"`
	Only  []string `json:"only,omitempty"`
	// Owners has the users whose flows it can confine; see [OwnerOf]. It takes no other user's.
	Owners []string `json:"owners,omitempty"`
	// Format is the newest stored format that it knows. The first release says nothing.
	Format int `json:"format,omitempty"`
}

// Offers reads the workers' leases, whose keys are their names.
func Offers(leases map[string][]byte) map[string]Offer {
	offers := map[string]Offer{}
	for name, value := range leases {
		var offer Offer
		if json.Unmarshal(value, &offer) == nil {
			offers[name] = offer
		}
	}
	return offers
}

// Knows says whether the worker can run a flow of that format.
func (o Offer) Knows(format int) bool { return format <= max(o.Format, bus.FirstFormat) }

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
