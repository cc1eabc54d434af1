package planner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// projection collects the expressions that a select must work out for an operator.
type projection struct {
	items []logical.Expr
	// taken has the names that are in use.
	taken []string
}

// add gives an expression a column, once, and returns its name. A plain column keeps its own, which rejects show.
func (p *projection) add(expression logical.Expr, fallback string) string {
	if i := slices.IndexFunc(p.items, func(item logical.Expr) bool { return sqltree.Same(item, expression) }); i >= 0 {
		return p.items[i].Alias()
	}
	if name := expression.ColumnName(); name != "" && !strings.HasPrefix(name, operator.HiddenPrefix) {
		fallback = name
	}
	name := p.reserve(fallback)
	p.items = append(p.items, expression.Named(name))
	return name
}

func (p *projection) reserve(wanted string) string {
	name := wanted
	for n := 2; sqltree.HasName(p.taken, name); n++ {
		name = fmt.Sprint(wanted, "_", n)
	}
	p.taken = append(p.taken, name)
	return name
}
