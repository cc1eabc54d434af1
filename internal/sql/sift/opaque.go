package sift

import (
	"fmt"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// isOpaque says whether an expression cannot stand inside TRY.
func (p *probe) isOpaque(expression sqltree.Node) bool {
	return expression.Contains(func(n sqltree.Node) bool {
		return sqltree.IsQuery(n) || n.Text("class") == "WINDOW" || n.Text("class") == "STAR" || p.isOpaqueCall(n)
	})
}

// watchAround watches an expression whose opaque parts are subqueries and calls such as random(), by
// working those out first, as the parameters of a lambda. It is false for any other.
func (p *probe) watchAround(expression sqltree.Node, carrying map[string]bool, in scope) bool {
	body := expression.Clone()
	body["alias"] = ""
	var parts, parameters []sqltree.Node
	body.Walk(func(n sqltree.Node) bool {
		random := p.isOpaqueCall(n) && n.Function() != "count_star" && len(n.List("arguments")) == 0
		if n.Text("class") != "SUBQUERY" && !random {
			return n.Text("class") != "LAMBDA"
		}
		parameter := sqltree.ColumnReference(fmt.Sprint(operator.HiddenPrefix, "part_", len(parts)))
		parts, parameters = append(parts, n.Clone()), append(parameters, parameter)
		n.Become(parameter.Clone())
		return false
	})
	if !mayFail(body) || p.isOpaque(body) || in.shared && !reads(body, in.alias) {
		return false
	}
	for _, part := range parts {
		p.rewrite(part, carrying, in)
	}
	p.watch(body, in)
	for i, part := range parts {
		body = fill(p.templates.bind, map[string]sqltree.Node{"parameter": parameters[i], "body": body, "value": part})
	}
	body["alias"] = expression["alias"]
	expression.Become(body)
	return true
}

// isOpaqueCall says that a node calls a function which cannot stand inside TRY, or be worked out for one row alone.
func (p *probe) isOpaqueCall(n sqltree.Node) bool {
	name := n.Function()
	return p.functions.Aggregates[name] || p.functions.Volatile[name] || name == "unnest" || name == "unlist"
}
