package learn

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/scalar"
	"github.com/tidemark/tidemark/pkg/operator"
)

// model is what was learned with one group of parameters.
type model struct {
	Index      int              `json:"algIndex"`
	Parameters operator.Options `json:"parameters"`
	// Vectors is the coefficients for each intercept, or the centers of the clusters.
	Vectors    [][]float64 `json:"vectors"`
	Intercepts []float64   `json:"intercepts,omitempty"`
	Metrics    []metric    `json:"metrics"`
}

type metric struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	// Loss says that less is better.
	Loss bool `json:"loss,omitempty"`
}

func (m *model) width() int { return len(m.Vectors[0]) }

// vector is an expression as doubles. It is NULL if any feature is, and fails if their number is wrong.
func (m *model) vector(expression string) string {
	message := operator.Literal(fmt.Sprintf("the model takes %d features, but a row has ", m.width()))
	return scalar.Let("__v", "("+expression+")::double[]", fmt.Sprintf(
		"case when len(__v) <> %d then error(%s || len(__v)) when list_count(__v) = %d then __v end", m.width(), message, m.width()))
}

func (m *model) margin(class int, vector string) string {
	return "(list_inner_product(" + vector + ", " + numbers(m.Vectors[class]) + ") + " + number(m.Intercepts[class]) + ")"
}

// number has an exponent, which makes it a double and not a decimal.
func number(x float64) string { return strconv.FormatFloat(x, 'e', -1, 64) }

func numbers(xs []float64) string {
	spelled := make([]string, len(xs))
	for i, x := range xs {
		spelled[i] = number(x)
	}
	return "[" + strings.Join(spelled, ", ") + "]"
}
