package dialect

import (
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
)

// Spans has the fields, such as day to second, of a table's intervals, by their columns' names in lower
// case. A schema does not hold them, and they decide how an interval is cast and what a date plus it is.
type Spans map[string]expr.Span

func spansOf(outputs []output) Spans {
	spans := Spans{}
	for _, o := range outputs {
		if o.value.Span != (expr.Span{}) {
			spans[strings.ToLower(o.ident)] = o.value.Span
		}
	}
	return spans
}
