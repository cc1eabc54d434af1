package learn

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/tidemark/tidemark/internal/sql/scalar"
	"github.com/tidemark/tidemark/pkg/operator"
)

const mostClasses = 1000

var logisticRegression = &algorithm{
	name: "LogisticRegression", labelled: true,
	help: "Fits a classifier to labels 0, 1, 2 and so on. Its function gives each label's probability, and vec_argmax picks the likeliest.",
	parameters: slices.Concat(regressionParameters, []operator.Option{
		{Name: "family", Choices: []string{"auto", "binomial", "multinomial"}, Default: "auto", Help: "auto is binomial for two labels."},
		{Name: "threshold", Kind: operator.Number, Default: "0.5", Help: "A binomial model predicts 1 above this probability."},
		{Name: "probabilityCol", Default: "probability", Help: "The name of the column of probabilities that predict adds."},
	}),
	fit:      fitLogistic,
	measure:  measureClassifier,
	function: probabilities,
	outputs: func(m *model, vector string) []output {
		label := scalar.Let("__p", probabilities(m, vector), "list_position(__p, list_max(__p)) - 1")
		if m.binomial() {
			label = probabilities(m, vector) + "[2] > " + number(m.Parameters.Number("threshold"))
		}
		return []output{
			{m.Parameters.Text("probabilityCol"), probabilities(m, vector)},
			{m.Parameters.Text("predictionCol"), "(" + label + ")::double"},
		}
	},
}

// binomial says that the model has no coefficients for label 0, whose margin is 0.
func (m *model) binomial() bool { return len(m.Vectors) == 1 }

// probabilities is the softmax of the margins.
func probabilities(m *model, vector string) string {
	var margins []string
	if m.binomial() {
		margins = append(margins, "__x[1] * 0")
	}
	for class := range m.Vectors {
		margins = append(margins, m.margin(class, "__x"))
	}
	odds := scalar.Let("__m", "["+strings.Join(margins, ", ")+"]", "list_transform(__m, lambda __e: exp(__e - list_max(__m)))")
	return scalar.Let("__x", vector, "case when __x is not null then "+scalar.Let("__o", odds, "list_transform(__o, lambda __e: __e / list_sum(__o))")+" end")
}

func countClasses(data *examples, family string) (int, error) {
	for _, label := range data.labels {
		if label < 0 || label >= mostClasses || label != math.Trunc(label) {
			return 0, operator.BadOption("labelCol", "a classifier's labels are whole numbers from 0 to %d, but one is %v", mostClasses-1, label)
		}
	}
	classes := max(2, int(floats.Max(data.labels))+1)
	if classes > 2 && family == "binomial" {
		return 0, operator.BadOption("family", "a binomial model has the labels 0 and 1, but one is %d; leave family out", classes-1)
	}
	return classes, nil
}

func fitLogistic(ctx context.Context, data *examples, parameters operator.Options) (*model, error) {
	classes, err := countClasses(data, parameters.Text("family"))
	if err != nil {
		return nil, err
	}
	if threshold := parameters.Number("threshold"); !(threshold >= 0 && threshold <= 1) {
		return nil, operator.BadOption("threshold", "threshold is between 0 and 1")
	}
	// Spark takes the sample's deviation here.
	correction := 1 / max(1-floats.Dot(data.weights, data.weights), 1e-9)
	l := &likelihood{data: data, classes: classes, intercept: parameters.Bool("fitIntercept")}
	l.scaling = data.scale(l.intercept, correction)
	if classes == 2 && parameters.Text("family") != "multinomial" {
		l.first = 1
	}
	each, err := newPenalty(parameters, l.scaling)
	if err != nil {
		return nil, err
	}
	l.lasso, l.ridge = slices.Repeat(append(each.lasso, 0), classes-l.first), slices.Repeat(append(each.ridge, 0), classes-l.first)
	solution, err := minimize(ctx, l.loss, l.penalty, parameters)
	if err != nil {
		return nil, fmt.Errorf("the solver failed: %w", err)
	}
	m := &model{}
	for scaled := range slices.Chunk(solution, data.width+1) {
		coefficients, intercept := l.undo(scaled, scaled[data.width])
		m.Vectors, m.Intercepts = append(m.Vectors, coefficients), append(m.Intercepts, intercept)
	}
	return m, nil
}

// likelihood is the objective. Its variables are, for each class from first, the coefficients and then the intercept.
type likelihood struct {
	scaling
	penalty
	data           *examples
	first, classes int
	intercept      bool
}

func (l *likelihood) loss(gradient, x []float64) float64 {
	floats.MulTo(gradient, l.ridge, x)
	value := floats.Dot(gradient, x) / 2
	size := l.data.width + 1
	row, margins := make([]float64, size), make([]float64, l.classes)
	if l.intercept {
		row[size-1] = 1
	}
	for i, w := range l.data.weights {
		l.apply(row, l.data.row(i))
		for class := l.first; class < l.classes; class++ {
			margins[class] = floats.Dot(x[(class-l.first)*size:][:size], row)
		}
		label, total := int(l.data.labels[i]), floats.LogSumExp(margins)
		value += w * (total - margins[label])
		for class := l.first; class < l.classes; class++ {
			miss := math.Exp(margins[class] - total)
			if class == label {
				miss--
			}
			floats.AddScaled(gradient[(class-l.first)*size:][:size], w*miss, row)
		}
	}
	return value
}

func (m *model) classify(row []float64) float64 {
	margins := slices.Clone(m.Intercepts)
	for class, coefficients := range m.Vectors {
		margins[class] += floats.Dot(coefficients, row)
	}
	if !m.binomial() {
		return float64(floats.MaxIdx(margins))
	}
	if 1/(1+math.Exp(-margins[0])) > m.Parameters.Number("threshold") {
		return 1
	}
	return 0
}

func measureClassifier(m *model, data *examples) []metric {
	actual, predicted, right := map[float64]float64{}, map[float64]float64{}, map[float64]float64{}
	for i, w := range data.weights {
		label, guess := data.labels[i], m.classify(data.row(i))
		actual[label] += w
		predicted[guess] += w
		if guess == label {
			right[label] += w
		}
	}
	var f1, precision, accuracy float64
	for _, label := range slices.Sorted(maps.Keys(right)) {
		if hits := right[label]; hits > 0 {
			f1 += actual[label] * 2 * hits / (actual[label] + predicted[label])
			precision += actual[label] * hits / predicted[label]
			accuracy += hits
		}
	}
	// Summing weights leaves noise in the last digits, and all rows right should read 1.
	tidy := func(name string, value float64) metric { return metric{name, math.Round(value*1e10) / 1e10, false} }
	return []metric{tidy("f1", f1), tidy("accuracy", accuracy), tidy("weightedPrecision", precision), tidy("weightedRecall", accuracy)}
}
