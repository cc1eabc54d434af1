package rowjson

import (
	"cmp"
	"context"
	"iter"
	"os"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// The options that [Plan] and a [Decoder] read, beside [EpochUnit]. A source declares those it offers.
var (
	Schema = operator.Option{
		Name: "schema", Kind: operator.Columns,
		Help: `The columns, as in "id bigint, tags array<string>". Without it they are inferred from the data present at the first start, and kept.`,
	}
	ValueFormat = operator.Option{
		Name: "valueFormat", Choices: []string{"json", "msgpack"}, Default: "json",
		Help: "How a message is encoded. It holds one object, several in a row, or an array of them.",
	}
	Metadata = operator.Option{
		Name: "metadata", Kind: operator.Bool,
		Help: "Adds the columns _subject, _seq, _time (when the message was stored or received) and _headers.",
	}
)

var metadataColumns = operator.Schema{
	{Name: "_subject", Type: operator.String},
	{Name: "_seq", Type: operator.BigInt},
	{Name: "_time", Type: operator.Timestamp},
	{Name: "_headers", Type: "MAP(VARCHAR, VARCHAR)"},
}

// Plan gives a source of messages its schema: the declared one, the one it inferred at an earlier start,
// or one inferred from a sample, which it reads only then.
func Plan(ctx context.Context, env *operator.Env, node *operator.Node, sample iter.Seq2[Message, error]) error {
	return plan(ctx, env, node, sample, func(node *operator.Node) (metadata operator.Schema, keyed bool) {
		if node.Options.Bool(Metadata.Name) {
			metadata = metadataColumns
		}
		return metadata, node.Options.Has(zset.KeyOption)
	})
}

// PlanEntries is [Plan] for the values of a bucket's keys. Their metadata is the key, and the option watch makes them changes.
func PlanEntries(ctx context.Context, env *operator.Env, node *operator.Node, sample iter.Seq2[Message, error]) error {
	err := plan(ctx, env, node, sample, func(node *operator.Node) (metadata operator.Schema, keyed bool) {
		if name := entryKeyColumn(node); name != "" {
			metadata = operator.Schema{{Name: name, Type: operator.String}}
		}
		return metadata, node.Options.Has(zset.KeyOption) || EntryKey(node).Columns != nil
	})
	if _, shown := node.Output.Schema.Find(KeyColumn); err == nil && !shown && slices.Contains(node.Options.List(zset.KeyOption), KeyColumn) {
		return operator.BadOption(zset.KeyOption, `the column %s needs metadata="true"; without keyCol a bucket has a row for each of its keys already`, KeyColumn)
	}
	return err
}

// plan asks added for the last columns of a node's table, and whether a [zset.OpColumn] comes before them.
func plan(ctx context.Context, env *operator.Env, node *operator.Node, sample iter.Seq2[Message, error], added func(*operator.Node) (operator.Schema, bool)) error {
	schema := node.Options.Schema(Schema.Name)
	if previous := node.Previous; schema == nil && previous != nil && previous.Path == node.Path && previous.Options[Envelope.Name] == node.Options[Envelope.Name] {
		metadata, keyed := added(previous)
		schema = slices.Clone(previous.Output.Schema[:len(previous.Output.Schema)-len(metadata)])
		if keyed {
			schema = slices.DeleteFunc(schema, zset.IsOpColumn)
		}
	}
	if schema == nil {
		var err error
		if schema, err = inferMessages(ctx, env, node, sample); err != nil {
			return err
		}
	}
	metadata, keyed := added(node)
	if keyed { // in one place, whichever message first had it
		schema = zset.WithOpColumn(slices.DeleteFunc(schema, zset.IsOpColumn))
	}
	for _, column := range metadata {
		if _, clash := schema.Find(column.Name); clash {
			return operator.BadOption(Metadata.Name, `metadata adds a column %s, and the table has one; leave it out of schema="…"`, column.Name)
		}
	}
	node.Output.Schema = slices.Concat(schema, metadata)
	return nil
}

func inferMessages(ctx context.Context, env *operator.Env, node *operator.Node, sample iter.Seq2[Message, error]) (operator.Schema, error) {
	spool, path := spool{splitter: splitterOf(node)}, env.TempFile()
	var rewrite rewriter
	envelope := NewDebezium(node, nil)
	if envelope != nil {
		rewrite, spool.msgpack = envelope, false
	}
	if err := spool.create(path); err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(path) }()
	var failure error
	cause := "it is empty"
	for message, err := range sample {
		failure = err
		if err != nil {
			break
		}
		cause = "it has no fields"
		if err := spool.addRewritten(rewrite, message); err != nil {
			cause = err.Error()
		}
	}
	relation, err := spool.close()
	if err := cmp.Or(failure, err); err != nil {
		return nil, err
	}
	schema, _, err := Infer(ctx, env.DB, relation)
	if envelope != nil {
		schema = slices.DeleteFunc(schema, zset.IsOpColumn)
		envelope.Retype(schema)
	}
	if err == nil && len(schema) == 0 {
		err = operator.BadOption(Schema.Name, "cannot infer a schema from %s.`%s` (%s); declare the columns, as in: where schema=\"id bigint, name string\"",
			node.Operator, node.Path, cause)
	}
	return schema, err
}

func splitterOf(node *operator.Node) splitter {
	return splitter{msgpack: node.Options.Text(ValueFormat.Name) == "msgpack"}
}

// Infers is the [operator.Spec.Infers] of a load of messages that [Plan] describes.
func Infers(node *operator.Node) operator.Inference {
	if node.Options.Has(Schema.Name) {
		return operator.NotInferred
	}
	return operator.InferredFromSample
}
