// Package learn trains linear regression, logistic regression and k-means with the parameters and
// the objectives of Spark's. A trained model is a SQL expression, so using it takes no Go.
package learn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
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

func (a *algorithm) train(ctx context.Context, env *operator.Env, node *operator.Node, inputs []string) (operator.Query, error) {
	if node.Path == "" {
		return operator.Query{}, errors.New("the path names the folder to store the model in, as in " + a.name + ".`models/m`")
	}
	groups, err := a.groups(node.Options)
	if err != nil {
		return operator.Query{}, err
	}
	stored := version{Format: formatVersion, Algorithm: a.name}
	for _, index := range slices.Sorted(maps.Keys(groups)) {
		m, err := a.trainOne(ctx, env.DB, node, inputs, groups[index])
		if err != nil {
			return operator.Query{}, err
		}
		m.Index = index
		stored.Models = append(stored.Models, m)
	}
	path, err := stored.save(node.Path, node.Options.Bool("keepVersion"))
	if err != nil {
		return operator.Query{}, fmt.Errorf("cannot store the model: %w", err)
	}
	return operator.Query{SQL: stored.report(path)}, nil
}

func (a *algorithm) trainOne(ctx context.Context, db *operator.DB, node *operator.Node, inputs []string, parameters operator.Options) (*model, error) {
	data, err := readExamples(ctx, db, node.Inputs[0], inputs[0], parameters)
	if err != nil {
		return nil, err
	}
	m, err := a.fit(ctx, data, parameters)
	if err != nil {
		return nil, err
	}
	m.Parameters = parameters
	if len(inputs) > 1 {
		unweighted := maps.Clone(parameters)
		delete(unweighted, "weightCol")
		if data, err = readExamples(ctx, db, node.Inputs[1], inputs[1], unweighted); err != nil {
			return nil, err
		}
		if data.width != m.width() {
			return nil, operator.BadOption("evaluateTable", "table %s has %d features, but the model has %d", node.Inputs[1].Name, data.width, m.width())
		}
	}
	m.Metrics = slices.DeleteFunc(a.measure(m, data), func(m metric) bool { return !finite(m.Value) })
	return m, nil
}

var groupOption = regexp.MustCompile(`^(?i:fitParam)\.(\d{1,4})\.(.+)$`)

// groups is the parameters of each model, by the N of fitParam.N.
func (a *algorithm) groups(options operator.Options) (map[int]operator.Options, error) {
	spec := a.groupSpec()
	given := map[int]map[string]string{0: {}}
	for _, key := range slices.Sorted(maps.Keys(options)) {
		if slices.ContainsFunc(trainOptions, func(o operator.Option) bool { return o.Name == key }) {
			continue
		}
		if readsEnvironment(options[key]) {
			return nil, operator.BadOption(key, "%s is stored with the model, so it cannot come from the environment; pass it with --set", key)
		}
		index, name := 0, key
		if match := groupOption.FindStringSubmatch(key); match != nil {
			index, _ = strconv.Atoi(match[1])
			name = match[2]
		}
		// Checked alone, so that the error is at the option as it was written.
		one := operator.Spec{Name: a.name, Options: slices.Concat(spec.Options, trainOptions)}
		if _, err := one.Check(map[string]string{name: options.Text(key)}); err != nil {
			return nil, operator.BadOption(key, "%s", err)
		}
		if given[index] == nil {
			given[index] = map[string]string{}
		}
		given[index][name] = options.Text(key)
	}
	groups := map[int]operator.Options{}
	for index, written := range given {
		var err error
		if groups[index], err = spec.Check(written); err != nil {
			return nil, err
		}
	}
	return groups, nil
}

// report is a query with the rows that train gives.
func (v version) report(path string) string {
	var rows []string
	for _, m := range v.Models {
		add := func(name string, value any) {
			text, ok := value.(string)
			if !ok {
				encoded, _ := json.Marshal(value)
				text = string(encoded)
			}
			rows = append(rows, fmt.Sprintf("(%s, %s, %d)", operator.Literal(name), operator.Literal(text), m.Index))
		}
		add("modelPath", path)
		add("alg", v.Algorithm)
		add("status", "success")
		for _, name := range slices.Sorted(maps.Keys(m.Parameters)) {
			add(name, m.Parameters[name])
		}
		switch len(m.Intercepts) {
		case 0:
			add("clusterCenters", m.Vectors)
		case 1:
			add("coefficients", m.Vectors[0])
			add("intercept", m.Intercepts[0])
		default:
			add("coefficientMatrix", m.Vectors)
			add("interceptVector", m.Intercepts)
		}
		for _, metric := range m.Metrics {
			add(metric.Name, metric.Value)
		}
	}
	return "select * from (values " + strings.Join(rows, ", ") + ") as report(name, value, algIndex)"
}
