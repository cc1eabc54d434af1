package operator

import (
	"slices"
	"strings"
)

// StateIdentity is all that a node's stored state depends on. After an edit of the script, a node goes on
// with stored state only if its identity is the same. It is stored, so every release must work out the same one.
type StateIdentity struct {
	// Kind says what is stored, and completes "the state was kept for …".
	Kind string `json:"kind"`
	// Version is raised by an operator that can no longer read the state that it used to store.
	Version int     `json:"version,omitempty"`
	Traits  []Trait `json:"traits,omitempty"`
}

// Trait is one thing that state depends on, such as the keys of an aggregate.
type Trait struct {
	Name   string   `json:"name"`
	Values []string `json:"values"`
}

// With adds a trait, unless it has no values.
func (s StateIdentity) With(name string, values ...string) StateIdentity {
	if len(values) > 0 {
		s.Traits = append(slices.Clip(s.Traits), Trait{name, values})
	}
	return s
}

// Values is those of a trait, or nil.
func (s StateIdentity) Values(name string) []string {
	if i := slices.IndexFunc(s.Traits, func(t Trait) bool { return t.Name == name }); i >= 0 {
		return s.Traits[i].Values
	}
	return nil
}

// IsZero says that the node has no state that an edit could lose.
func (s StateIdentity) IsZero() bool { return s.Kind == "" }

// Equal says whether state that was stored for one fits the other. The order of traits is no matter.
func (s StateIdentity) Equal(other StateIdentity) bool {
	return s.Kind == other.Kind && s.Version == other.Version && len(s.Traits) == len(other.Traits) &&
		!slices.ContainsFunc(s.Traits, func(t Trait) bool { return !slices.Equal(t.Values, other.Values(t.Name)) })
}

// String is for people, and may change: "windows (size: 1m0s; keys: shop)".
func (s StateIdentity) String() string {
	if len(s.Traits) == 0 {
		return s.Kind
	}
	traits := make([]string, len(s.Traits))
	for i, trait := range s.Traits {
		traits[i] = trait.Name + ": " + strings.Join(trait.Values, ", ")
	}
	return s.Kind + " (" + strings.Join(traits, "; ") + ")"
}
