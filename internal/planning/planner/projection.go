package planner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// projection collects the expressions that a select must work out for an operator.
type projection struct {
	items []sqltree.Node
	// taken has the names that are in use.
	taken []string
}

// add gives an expression a column, once, and returns its name. A plain column keeps its own, which rejects show.
func (p *projection) add(expression sqltree.Node, fallback string) string {
	if i := slices.IndexFunc(p.items, func(item sqltree.Node) bool { return sameExpression(item, expression) }); i >= 0 {
		return p.items[i].Text("alias")
	}
	if name := columnName(expression); name != "" && !strings.HasPrefix(name, operator.HiddenPrefix) {
		fallback = name
	}
	name := p.reserve(fallback)
	p.items = append(p.items, named(expression, name))
	return name
}

func (p *projection) reserve(wanted string) string {
	name := wanted
	for n := 2; hasName(p.taken, name); n++ {
		name = fmt.Sprint(wanted, "_", n)
	}
	p.taken = append(p.taken, name)
	return name
}
