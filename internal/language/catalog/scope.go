package catalog

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/script"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Names maps names, whatever their case, to things. It sees through to the names around it.
type Names[T any] struct {
	outer   *Names[T]
	entries map[string]entry[T]
}

type entry[T any] struct {
	spelling string
	value    T
}

// Inner makes names of their own, which hide these.
func (n *Names[T]) Inner() *Names[T] { return &Names[T]{outer: n, entries: map[string]entry[T]{}} }

// Set gives a name a meaning here.
func (n *Names[T]) Set(name string, value T) {
	n.entries[strings.ToLower(name)] = entry[T]{name, value}
}

// Find looks a name up, from the inside out.
func (n *Names[T]) Find(name string) (value T, ok bool) {
	for ; n != nil; n = n.outer {
		if e, ok := n.entries[strings.ToLower(name)]; ok {
			return e.value, true
		}
	}
	return value, false
}

// List gives the visible names in order.
func (n *Names[T]) List() []string {
	spellings := map[string]string{}
	for ; n != nil; n = n.outer {
		for key, e := range n.entries {
			if spellings[key] == "" {
				spellings[key] = e.spelling
			}
		}
	}
	return slices.Sorted(maps.Values(spellings))
}

// Scope is the tables and the named saves of a script, or of one call of a process.
type Scope struct {
	Tables   *Names[*Definition]
	triggers *Names[*Definition]
	// waiting has the definitions whose trigger a later statement must supply.
	waiting []*Definition
}

// Inner makes a scope whose names are private. The zero Scope gives an outermost one.
func (s *Scope) Inner() *Scope {
	return &Scope{Tables: s.Tables.Inner(), triggers: s.triggers.Inner()}
}

// Table finds the table that a statement names.
func (s *Scope) Table(name string, at script.Position) (*Definition, error) {
	if d, ok := s.Tables.Find(name); ok {
		return d, nil
	}
	return nil, at.Errorf("there is no table %q; %s", name, operator.Suggest(name, s.Tables.List()))
}

// Define makes a name mean a table from here on. Earlier definitions keep what it meant.
func (s *Scope) Define(name string, d *Definition) {
	s.Tables.Set(name, d)
	s.Announce(name, d)
}

// Announce makes a name mean a table or a save as a trigger, also for those that wait for it.
func (s *Scope) Announce(name string, d *Definition) {
	s.triggers.Set(name, d)
	s.waiting = slices.DeleteFunc(s.waiting, func(waiter *Definition) bool {
		if strings.EqualFold(waiter.Awaits, name) {
			waiter.Trigger = d
		}
		return waiter.Trigger != nil
	})
}

// Await finds d's trigger: the one that is visible now, or else the next of that name.
func (s *Scope) Await(d *Definition) {
	var found bool
	if d.Trigger, found = s.triggers.Find(d.Awaits); !found {
		s.waiting = append(s.waiting, d)
	}
}

// Return leaves it to the caller's scope to supply the triggers that are still missing.
func (s *Scope) Return(caller *Scope) { caller.waiting = append(caller.waiting, s.waiting...) }

// CheckTriggers is the error for a trigger that these definitions need and that nothing has supplied.
func (s *Scope) CheckTriggers(roots ...*Definition) error {
	for d := range Lineage(roots...) {
		if d.Awaits != "" && d.Trigger == nil {
			return d.Fail(operator.BadOption("trigger", "the trigger %q can never fire: no table has that name, and no save has name=%q; %s",
				d.Awaits, d.Awaits, operator.Suggest(d.Awaits, s.triggers.List())))
		}
	}
	return nil
}
