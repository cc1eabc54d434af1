package plan

import (
	"iter"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/secret"
	"github.com/tidemark/tidemark/pkg/operator"
)

// operators yields all that have options: the nodes, and the loads of their lookup tables.
func (p *Plan) operators() iter.Seq[*operator.Node] {
	var all []*operator.Node
	for _, node := range p.Nodes {
		all = append(all, &node.Node)
		for _, lookup := range node.Lookups {
			for _, part := range lookup.Query.Parts {
				if part.Node != nil {
					all = append(all, part.Node)
				}
			}
		}
	}
	return slices.Values(all)
}

// secretOptions yields each option that spells out a password, or did before it was withheld.
func (p *Plan) secretOptions(yield func(*operator.Node, string) bool) {
	for node := range p.operators() {
		for name, value := range node.Options {
			_, isSQL := node.Expressions[name]
			if !isSQL && strings.Contains(secret.Withhold(name, value), secret.Withheld) && !yield(node, name) {
				return
			}
		}
	}
}

// WithholdPasswords takes out the passwords that the script spells out, and says whether there were any.
func (p *Plan) WithholdPasswords() (found bool) {
	for node, name := range p.secretOptions {
		node.Options[name], found = secret.Withhold(name, node.Options[name]), true
	}
	return found
}

// LacksPasswords says whether the plan cannot run, as a password is withheld from it.
func (p *Plan) LacksPasswords() bool {
	for node, name := range p.secretOptions {
		if strings.Contains(node.Options[name], secret.Withheld) {
			return true
		}
	}
	return false
}

// TakePasswords gives a stored plan the logins that the script has now, for the servers that it still names.
// So the plan can drain, and a new password alone makes no difference between the two.
func (p *Plan) TakePasswords(from *Plan) (changed bool) {
	for node, name := range p.secretOptions {
		source := from.sameLogin(node)
		if source == nil {
			continue
		}
		for _, name := range []string{name, "url", "user", "password"} {
			if delete(node.Options, name); source.Options.Has(name) {
				node.Options[name] = source.Options[name]
			}
		}
		changed = true
	}
	return changed
}

// Server is the node's url, whatever password it has.
func (n *Node) Server() string { return secret.Address(n.Options["url"]) }

// sameLogin finds the operator that is most like one of another plan, of those that reach the same server.
func (p *Plan) sameLogin(old *operator.Node) (found *operator.Node) {
	best := 0
	for node := range p.operators() {
		if node.Operator != old.Operator || secret.Address(node.Options.Text("url")) != secret.Address(old.Options.Text("url")) {
			continue
		}
		likeness := 0
		for i, same := range []bool{ // each outweighs those before it
			old.Options.Has("url"), node.Name == old.Name, node.Path == old.Path && node.Verb == old.Verb,
			old.Options.Has("user") && node.Options["user"] == old.Options["user"],
		} {
			if same {
				likeness += 1 << i
			}
		}
		if likeness > best {
			found, best = node, likeness
		}
	}
	return found
}

// WarnOfPasswords is for someone who hands the plan to workers, which have no script to take a password from.
func (p *Plan) WarnOfPasswords(log zerolog.Logger) {
	for node, name := range p.secretOptions {
		log.Warn().Msgf("the option %s of %s spells out a password. Workers have no script, so a submitted flow is stored with it, and whoever may read NATS, "+
			"or manifests that hold the script, can see it. Write ${env.NAME} in its place, and set that variable for the workers", name, node.Name)
		return
	}
}
