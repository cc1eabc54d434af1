// Package learn trains linear regression, logistic regression and k-means with the parameters and
// the objectives of Spark's. A trained model is a SQL expression, so using it takes no Go.
package learn

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// algorithm is a way to fit a model, and to use one.
type algorithm struct {
	name, help string
	labelled   bool
	parameters []operator.Option
	fit        func(context.Context, *examples, operator.Options) (*model, error)
	// measure gives the metrics, first the one by which the best model is chosen.
	measure func(*model, *examples) []metric
	// function is what register defines, and outputs the columns that predict adds, both over a vector.
	function func(m *model, vector string) string
	outputs  func(m *model, vector string) []output
}

type output struct{ name, sql string }

// Specs declares train, predict and register for each algorithm.
func Specs() []*operator.Spec {
	var specs []*operator.Spec
	for _, a := range []*algorithm{linearRegression, logisticRegression, kMeans} {
		specs = append(specs, &operator.Spec{
			Verb: operator.Train, Name: a.name, Path: "the folder that the model is stored in", Touches: operator.TouchesFiles, Query: a.train,
			Help:         a.help + " Runs at once, and gives the parameters, coefficients and metrics as rows of name and value.",
			Options:      slices.Concat(trainOptions, a.groupSpec().Options),
			OtherOptions: &operator.Option{Name: "fitParam.N.name", Help: "A parameter of a further model. The best on evaluateTable is the one that is used."},
		}, &operator.Spec{
			Verb: operator.Predict, Name: a.name, Path: "the model's folder", Touches: operator.TouchesFiles, Query: a.predict,
			Help: "Adds the column prediction, from the features column that the model was trained on.", Options: useOptions,
		}, &operator.Spec{
			Verb: operator.Register, Name: a.name, Path: "the model's folder", Touches: operator.TouchesFiles, Function: a.register,
			Help: "Makes the model a SQL function of a vector, which works on streams too.", Options: useOptions,
		})
	}
	return specs
}

var (
	trainOptions = []operator.Option{
		{Name: "evaluateTable", Kind: operator.TableName, Help: "The table that the metrics are measured on; by default the one trained on."},
		{Name: "keepVersion", Kind: operator.Bool, Default: "false", Help: "Stores the model as a new version, in place of replacing the latest."},
	}
	useOptions = []operator.Option{
		{Name: "modelVersion", Kind: operator.Number, Help: "The version to use, from 0; by default the latest."},
		{Name: "algIndex", Kind: operator.Number, Help: "The N of the fitParam.N to use; by default the best."},
		{Name: "autoSelectByMetric", Help: "The metric by which the best is chosen."},
	}
)

// groupSpec declares the parameters of one model.
func (a *algorithm) groupSpec() *operator.Spec {
	options := []operator.Option{
		{Name: "featuresCol", Default: "features", Help: "The column of vectors, as from vec_dense(array(a, b))."},
		{Name: "predictionCol", Default: "prediction", Help: "The name of the column that predict adds."},
		{Name: "weightCol", Help: "A column that says how much each row counts."},
	}
	if a.labelled {
		options = append(options, operator.Option{Name: "labelCol", Default: "label", Help: "The column to predict."})
	}
	options = append(options, a.parameters...)
	for i := range options {
		options[i].Aliases = []string{"fitParam.0." + options[i].Name}
	}
	return &operator.Spec{Name: a.name, Options: options}
}

func (a *algorithm) predict(_ context.Context, _ *operator.Env, node *operator.Node, inputs []string) (operator.Query, error) {
	m, err := a.load(node)
	if err != nil {
		return operator.Query{}, err
	}
	input := node.Inputs[0]
	features, err := vectorColumn(input, m.Parameters.Text("featuresCol"))
	if err != nil {
		return operator.Query{}, err
	}
	list := []string{"*"}
	for _, added := range a.outputs(m, m.vector(features)) {
		if _, taken := input.Schema.Find(added.name); taken {
			return operator.Query{}, fmt.Errorf("table %s has a column %s already; rename it or leave it out first", input.Name, added.name)
		}
		list = append(list, added.sql+" as "+operator.Ident(added.name))
	}
	return operator.Query{SQL: "select " + strings.Join(list, ", ") + " from " + inputs[0]}, nil
}

func (a *algorithm) register(_ context.Context, _ *operator.Env, node *operator.Node) (func([]string) (string, error), error) {
	m, err := a.load(node)
	if err != nil {
		return nil, err
	}
	return func(arguments []string) (string, error) {
		if len(arguments) != 1 {
			return "", fmt.Errorf("%s takes one vector, as in %s(vec_dense(array(a, b)))", node.Name, node.Name)
		}
		return a.function(m, m.vector(arguments[0])), nil
	}, nil
}
