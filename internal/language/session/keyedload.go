package session

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/changing"
)

// changesOf checks the options by which a load's rows replace and delete one another. It is nil without any.
func changesOf(d *catalog.Definition, options operator.Options) (*catalog.Changes, error) {
	options = maps.Clone(options)
	maps.DeleteFunc(options, func(name, _ string) bool { return declares(d.Spec, name) }) // an added format may mean something else by it
	changes := &catalog.Changes{Key: options.List(zset.KeyOption), Version: options.Text(zset.VersionOption), Retain: options.Duration("retain")}
	switch {
	case options.Has(zset.KeyOption) && changes.Key == nil:
		return nil, operator.BadOption(zset.KeyOption, `keyCol names no column; write keyCol="id", or leave it out`)
	case options.Has(zset.VersionOption) && changes.Version == "":
		return nil, operator.BadOption(zset.VersionOption, `versionCol names no column; write versionCol="version", or leave it out`)
	case options.Has(zset.VersionOption) && changes.Key == nil:
		return nil, operator.BadOption(zset.VersionOption, `versionCol needs keyCol="…", the columns by which a row replaces another`)
	case changes.Version != "" && isAllText(d):
		return nil, operator.BadOption(zset.VersionOption, `the columns of this file are strings, among which version 9 is higher than 10; add inferSchema="true", or a schema`)
	case slices.ContainsFunc(d.Spec.Options, isEnvelope) && d.Node.Options.Has(zset.EnvelopeOption) && changes.Key == nil:
		return nil, operator.BadOption(zset.EnvelopeOption, `envelope needs keyCol="…", the columns of the table's primary key`)
	case options.Has("retain") && changes.Retain < time.Microsecond:
		return nil, operator.BadOption("retain", `with a retain of 0 no row would be in the table; give it a length, such as "7 days", or leave it out to keep rows for ever`)
	case options.Has("retain") && !options.Has("eventTime"):
		return nil, operator.BadOption("retain", `retain needs eventTime="…", the column that holds each row's time`)
	case changes.Key == nil && changes.Retain == 0:
		return nil, nil
	case d.Spec.PathKind == operator.TriggerPath:
		return nil, fmt.Errorf("the rows of %s do not replace one another, so it takes neither keyCol nor retain", d.Spec.Name)
	}
	return changes, nil
}

// isAllText says that a load has types neither from the script nor from its data, as CSV by default.
func isAllText(d *catalog.Definition) bool {
	return declares(d.Spec, "inferSchema") && !d.Node.Options.Has("schema") && d.Spec.Inference(&d.Node) == operator.NotInferred
}

func isEnvelope(o operator.Option) bool {
	return o.Name == rowjson.Envelope.Name && o.Help == rowjson.Envelope.Help
}

// rowsLeft is the table of a load. Where that is bounded and has changes, it is what they leave.
func (r *run) rowsLeft(load *catalog.Definition) (*catalog.Definition, error) {
	if load.Changes == nil || load.Unbounded() {
		return load, nil
	}
	options := operator.Options{"retain": spellDuration(load.Changes.Retain)}
	for _, name := range []string{zset.KeyOption, zset.VersionOption, zset.EnvelopeOption} {
		if value, ok := load.Node.Options[name]; ok {
			options[name] = value
		}
	}
	if t := load.Time; t != nil {
		options["eventTime"], options["delay"], options["maxAhead"] = t.Column, spellDuration(t.Delay), spellDuration(t.MaxAhead)
	}
	table := load
	for _, name := range []string{changing.CheckChanges, changing.RowsLeft} {
		spec, err := r.Registry.Find(operator.Run, name)
		if err != nil {
			return nil, load.Fail(err)
		}
		table = &catalog.Definition{
			Name: load.Name, At: load.At, Process: load.Process, Spec: spec, Written: load.Written, Inputs: []*catalog.Definition{table},
			Node: operator.Node{Verb: spec.Verb, Operator: spec.Name, Name: load.Name, Options: options},
		}
	}
	return table, nil
}

func spellDuration(d time.Duration) string { return fmt.Sprint(d.Microseconds(), "us") }
