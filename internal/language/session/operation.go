package session

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/language/script"
	"github.com/tidemark/tidemark/internal/secret"
	"github.com/tidemark/tidemark/pkg/operator"
)

func (r *run) operation(s *script.Operation) error {
	if p, ok := r.frame.processes.Find(s.Operator.String()); ok && s.Verb == operator.Run {
		return r.call(p, s)
	}
	if s.Verb == operator.Register && s.Operator.Is(waterMarkInPlace.Name) {
		return r.setEventTime(s)
	}
	d, err := r.node(s)
	if err != nil {
		return err
	}
	if r.Substitute != nil {
		if err := r.Substitute(d); err != nil {
			return d.Fail(err)
		}
	}
	switch d.Spec.Verb {
	case operator.Save:
		r.aboutToPrint(d.Inputs[0], d.At)
		return r.save(d)
	case operator.Register:
		return r.register(d)
	case operator.Train:
		err = r.train(d)
	case operator.Load:
		r.assumeWritten(d)
		d, err = r.rowsLeft(d)
	}
	if err == nil {
		r.define(s.As.String(), d)
	}
	return err
}

// node is the definition of a statement that names an operator, with its options checked.
func (r *run) node(s *script.Operation) (*catalog.Definition, error) {
	spec, err := r.findOperator(s.Verb, s.Operator)
	if err != nil {
		return nil, err
	}
	d := &catalog.Definition{Name: s.As.String(), At: s.Start(), Spec: spec, Process: r.frame.process}
	d.Node = operator.Node{Verb: spec.Verb, Operator: spec.Name, Mode: s.Mode, PartitionBy: s.PartitionBy}
	d.Node.Path, d.Written = r.throughConnection(spec, s)
	if s.Table.String() != "" {
		input, err := r.table(s.Table.String(), s.Table.At(0))
		if err != nil {
			return nil, err
		}
		d.Inputs = append(d.Inputs, input)
	}
	if err := checkOptions(d); err != nil {
		return nil, d.Fail(err)
	}
	if err := r.bindNames(d, s); err != nil {
		return nil, err
	}
	if d.Name == "" && spec.Verb != operator.Save && spec.Verb != operator.Register {
		d.Name = spec.Name
	}
	d.Node.Name = d.Name
	if d.Awaits != "" {
		r.frame.Await(d)
	}
	return d, nil
}

// bindNames looks up what the statement's path and options name: a trigger, a variable, more tables.
func (r *run) bindNames(d *catalog.Definition, s *script.Operation) (err error) {
	switch d.Spec.PathKind {
	case operator.TriggerPath:
		if d.Node.Path == "" {
			return s.Path.Errorf("the path names a table or a save: load %s.`name` as t;", d.Spec.Name)
		}
		d.Awaits = d.Node.Path
	case operator.VariablePath:
		d.Node.Options["text"], err = s.Variable(s.Path)
	}
	for _, option := range d.Spec.Options {
		written, ok := d.Written.Find(option.Name)
		switch {
		case !ok || err != nil:
		case option.Kind == operator.TableName:
			var input *catalog.Definition
			input, err = r.table(written.Value.String(), written.Value.At(0))
			d.Inputs = append(d.Inputs, input)
		case option.Kind == operator.Select:
			d.Node.Mentions, err = r.mentions(written.Value)
		}
	}
	return err
}

// mentions lists the tables that queries read. Each may end in a table's name, as a statement does.
func (r *run) mentions(text script.Text) (names []string, err error) {
	queries, err := script.SplitSQL(text)
	for _, sql := range queries {
		query, err := r.parse(sql)
		if statement, ok := script.AsSelect(sql); ok && err != nil {
			query, err = r.parse(statement.SQL)
		}
		if err != nil {
			return nil, err
		}
		for _, table := range query.Tables() {
			if !slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, table.Name) }) {
				names = append(names, table.Name)
			}
		}
	}
	return names, err
}

// findOperator lets run and train stand for each other, as Byzer does.
func (r *run) findOperator(verb operator.Verb, name script.Text) (*operator.Spec, error) {
	spec, err := r.Registry.Find(verb, name.String())
	if other, ok := map[operator.Verb]operator.Verb{operator.Run: operator.Train, operator.Train: operator.Run}[verb]; ok && err != nil {
		spec, _ = r.Registry.Find(other, name.String())
	}
	if spec != nil {
		return spec, nil
	}
	if instead := substituteFor(name.String()); instead != "" {
		return nil, name.Errorf("Tidemark has no %s; %s", name, instead)
	}
	if processes := r.frame.processes.List(); verb == operator.Run && len(processes) > 0 {
		return nil, name.Errorf("%w; as for processes, %s", err, operator.Suggest(name.String(), processes))
	}
	return nil, name.Errorf("%w", err)
}

func (r *run) register(d *catalog.Definition) error {
	if d.Name == "" {
		return d.Fail(errors.New("the function needs a name: register Algorithm.`path` as name;"))
	}
	if err := secret.CheckOptions(d.Spec, d.Node.Options); err != nil {
		return d.Fail(err)
	}
	function, err := d.Spec.Function(r.ctx, r.Env, &d.Node)
	if err != nil && writerOf(d, r.skippedWrites) == nil {
		return d.Fail(err)
	}
	if err != nil {
		r.PassedOver(d.At.Errorf("the model %s %w", d.Node.Path, script.ErrLater))
		function = func([]string) (string, error) { return "null", nil }
	}
	functions := map[string]dialect.Function{}
	maps.Copy(functions, r.frame.functions)
	functions[strings.ToLower(d.Name)] = function
	r.frame.functions = functions
	return nil
}

var waterMarkInPlace = &operator.Spec{Name: "WaterMarkInPlace", Options: []operator.Option{
	{Name: "inputTable", Help: "the table, if the path does not name it"},
	{Name: "eventTimeCol", Default: "timestamp", Aliases: []string{"eventTime"}},
	{Name: "delayThreshold", Kind: operator.Duration, Default: "10 seconds", Aliases: []string{"delay"}},
	maxAheadOption, idleOption,
}}

// setEventTime is Byzer's way to say what a load says with eventTime and delay.
func (r *run) setEventTime(s *script.Operation) error {
	options, err := s.Options.Check(waterMarkInPlace, s.Start())
	if err != nil {
		return err
	}
	name := cmp.Or(options.Text("inputTable"), s.Path.String())
	input, err := r.table(name, s.Path.At(0))
	if err != nil {
		return err
	}
	options["eventTime"], options["delay"] = options["eventTimeCol"], options["delayThreshold"]
	r.frame.Define(name, &catalog.Definition{
		Name: input.Name, At: s.Start(), Inputs: []*catalog.Definition{input}, Time: eventTime(options), Process: r.frame.process,
	})
	return nil
}

// train runs an algorithm at once. From then on d is the table of its results.
func (r *run) train(d *catalog.Definition) error {
	if r.Env.DryRun {
		if err := r.explain(d, d.Inputs[0]); err != nil {
			return err
		}
		return d.At.Errorf("the result of training %w", script.ErrLater)
	}
	for i, input := range d.Inputs {
		var err error
		if d.Inputs[i], err = r.materialize(input, d.At); err != nil {
			return err
		}
	}
	defer delete(r.cached, d) // !uncache must not train again
	return r.store(d, d.At)
}

// substitutes has the formats, operators and commands that only Byzer has, in lower case, and the nearest thing to them.
var substitutes = []struct{ names, instead string }{
	{"kafka kafka8 kafka9 adhockafka binlog !kafkatool", "streams are on NATS: use jetstream.`subject`"},
	{"delta hive orc avro iceberg hudi rate !delta", "store tables as parquet.`folder`, with partitionBy if need be"},
	{"mockstream", "feed a stream with stdin.`` or tidemark publish, or load jsonStr.`variable`"},
	{"streamparquet streamjdbc", "a stream is saved as any table is: use parquet or jdbc"},
	{"es solr hbase mongo mongodb redis", "use jdbc for PostgreSQL, kv for a NATS bucket, or files"},
	{"rest http crawlersql", `fetch the data into a file with set … where type="shell", and load that`},
	{"xml libsvm image binaryfile", "convert the files to csv, json or parquet, or read their lines with text"},
	{"scriptudf", "write the function as a SQL expression, in a variable or a macro if it is used often, or as an operator in Go"},
	{"ray pythonalg pythoncommand pythonparallelext !python !ray !pyinclude", "it runs no Python: write SQL, or an operator in Go"},
	{"randomforest gbts gbtclassifier naivebayes lsvm xgboostext decisiontree automl", "the classifier it has is LogisticRegression"},
	{"randomforestregressor gbtregressor", "the regressor it has is LinearRegression"},
	{"als alsinplace lda fpgrowth word2vec word2vecinplace tfidf tfidfinplace", "its algorithms are LinearRegression, LogisticRegression and KMeans"},
	{"scalerinplace normalizeinplace discretizer stringindex datasummary treebuildext", "write it as a select"},
	{"!tablerepartition", "a query uses every core by itself; partitionBy splits a save"},
	{"cacheext", "use !cache table;"},
	{"!runscript", "put the statements in a variable and call it as a macro"},
	{"!profiler", "use !explain table; or tidemark explain"},
	{"!plugin", "operators are added in Go, in a main of your own"},
	{"!split", "use run t as RateSampler.`` where sampleRate=\"0.8,0.2\" as out;"},
	{"!callback", "finished marks are announced on tidemark.trigger.<flow>.<name>"},
	{"modelparams modelexample modellist", "use !show et; and !show et/params/NAME;"},
	{"modelexplain", "train gives the parameters, coefficients and metrics as its table"},
	{"!assertnotnull !assertnotnullthrow !assertcondition !assertconditionthrow", "count the offending rows in a select, and check that with !assert"},
	{"!assertuniquekey !assertuniquekeythrow !assertuniquekeys !assertuniquekeysthrow", "select count(*) and count(distinct …), and compare them with !assert"},
	{"!lasttablename", "keep the table's name in a variable"},
	{"!savefile", "save the table as text"},
}

// substituteFor is what to use in place of a feature of Byzer's, or "" if the name is none.
func substituteFor(name string) string {
	for _, s := range substitutes {
		if slices.Contains(strings.Fields(s.names), strings.ToLower(name)) {
			return s.instead
		}
	}
	return ""
}
