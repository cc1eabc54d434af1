package cells

import (
	"fmt"
	"time"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Format is an expression for a value as text that [Style.Parse] reads back.
func (s Style) Format(value string, t operator.Type, zone *time.Location) string {
	text := rowjson.Text(value, t, zone)
	switch {
	case t == operator.Date && len(s.Dates) > 0:
		return fmt.Sprintf("strftime(%s, %s)", value, operator.Literal(s.Dates[0]))
	case (t == operator.Timestamp || t == operator.LocalTimestamp) && len(s.Timestamps) > 0:
		return fmt.Sprintf("strftime(%s, %s)", value, operator.Literal(s.Timestamps[0]))
	case t.IsNumber() && s.mark() != ".":
		return fmt.Sprintf("replace(%s, '.', %s)", text, operator.Literal(s.Decimal))
	}
	return text
}
