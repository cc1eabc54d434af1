package learn

import (
	"context"
	"fmt"
	"math"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Training holds its examples in memory, at 8 bytes a value.
const (
	mostFeatures = 4096
	mostValues   = 200_000_000
)

// examples is the rows to learn from. The weights add up to 1.
type examples struct {
	width           int
	features        []float64
	labels, weights []float64
	totalWeight     float64
}

func (e *examples) count() int          { return len(e.labels) }
func (e *examples) row(i int) []float64 { return e.features[i*e.width : (i+1)*e.width] }

func vectorColumn(table operator.Table, name string) (string, error) {
	column, err := table.Column(name)
	if err != nil {
		return "", operator.BadOption("featuresCol", "%w; featuresCol names the column of vectors", err)
	}
	if _, ok := column.Type.Element(); !ok {
		return "", operator.BadOption("featuresCol", "the column %s is a %s, not a vector; make one with vec_dense(array(a, b))", column.Name, column.Type.Spark())
	}
	return operator.Ident(column.Name), nil
}

func readExamples(ctx context.Context, db *operator.DB, table operator.Table, relation string, parameters operator.Options) (*examples, error) {
	features, err := vectorColumn(table, parameters.Text("featuresCol"))
	if err != nil {
		return nil, err
	}
	list := []string{features + "::double[]"}
	for _, option := range []string{"labelCol", "weightCol"} {
		if !parameters.Has(option) {
			list = append(list, "1::double")
			continue
		}
		column, err := table.Column(parameters.Text(option))
		if err != nil {
			return nil, operator.BadOption(option, "%w; %s names it", err, option)
		}
		list = append(list, "try_cast("+operator.Ident(column.Name)+" as double)")
	}
	e := &examples{}
	var vector, label, weight any
	err = db.Each(ctx, "select "+strings.Join(list, ", ")+" from "+relation, []any{&vector, &label, &weight}, func() error {
		values, _ := vector.([]any)
		if err := e.add(values, label, weight); err != nil {
			return fmt.Errorf("row %d of table %s %w", e.count()+1, table.Name, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	e.totalWeight = floats.Sum(e.weights)
	if e.totalWeight == 0 {
		return nil, fmt.Errorf("table %s has no rows to learn from", table.Name)
	}
	floats.Scale(1/e.totalWeight, e.weights)
	return e, nil
}

func (e *examples) add(vector []any, label, weight any) error {
	if e.count() == 0 {
		e.width = len(vector)
	}
	y, isLabel := label.(float64)
	w, isWeight := weight.(float64)
	switch {
	case len(vector) == 0 || len(vector) > mostFeatures:
		return fmt.Errorf("has %d features; a model takes 1 to %d", len(vector), mostFeatures)
	case len(vector) != e.width:
		return fmt.Errorf("has %d features, but the rows before it have %d", len(vector), e.width)
	case !isLabel || !finite(y):
		return fmt.Errorf("has a label that is NULL or no number; filter such rows out first")
	case !isWeight || !finite(w) || w < 0:
		return fmt.Errorf("has a weight that is NULL, negative or no number")
	case len(e.features)+2*e.count() > mostValues:
		return fmt.Errorf("is past the %d values that training holds in memory; train on a sample", mostValues)
	}
	for i, value := range vector {
		x, ok := value.(float64)
		if !ok || !finite(x) {
			return fmt.Errorf("has NULL, NaN or infinity as feature %d; filter such rows out, or use coalesce", i)
		}
		e.features = append(e.features, x)
	}
	e.labels, e.weights = append(e.labels, y), append(e.weights, w)
	return nil
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// scaling turns features into ones of deviation 1, on which the solvers are well behaved.
type scaling struct {
	// center is the mean, or 0 for a model without an intercept. A constant feature has deviation 0, and drops out.
	center, deviation []float64
}

// scale measures the features. correction is 1 for a population's variance.
func (e *examples) scale(centered bool, correction float64) scaling {
	s := scaling{make([]float64, e.width), make([]float64, e.width)}
	// Measured from the first row, so that a constant's deviation is exactly 0.
	first, offset := e.row(0), make([]float64, e.width)
	for i, w := range e.weights {
		floats.AddScaled(s.center, w, floats.SubTo(offset, e.row(i), first))
	}
	floats.Add(s.center, first)
	for i, w := range e.weights {
		for j, x := range e.row(i) {
			s.deviation[j] += w * (x - s.center[j]) * (x - s.center[j])
		}
	}
	for j, variance := range s.deviation {
		s.deviation[j] = math.Sqrt(variance * correction)
	}
	if !centered {
		clear(s.center)
	}
	return s
}

func (s scaling) apply(into, row []float64) {
	for j, x := range row {
		into[j] = 0
		if s.deviation[j] > 0 {
			into[j] = (x - s.center[j]) / s.deviation[j]
		}
	}
}

// undo gives the coefficients and the intercept for the features as they were.
func (s scaling) undo(scaled []float64, intercept float64) ([]float64, float64) {
	coefficients := make([]float64, len(s.center))
	for j := range coefficients {
		if s.deviation[j] > 0 {
			coefficients[j] = scaled[j] / s.deviation[j]
		}
	}
	return coefficients, intercept - floats.Dot(coefficients, s.center)
}
