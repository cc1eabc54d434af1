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
	schema := node.Options.Schema(Schema.Name)
	if previous := node.Previous; schema == nil && previous != nil && previous.Path == node.Path {
		schema = previous.Output.Schema
		if previous.Options.Bool(Metadata.Name) {
			schema = schema[:len(schema)-len(metadataColumns)]
		}
		if previous.Options.Has(zset.KeyOption) {
			schema = slices.DeleteFunc(slices.Clone(schema), zset.IsOpColumn)
		}
	}
	if schema == nil {
		var err error
		if schema, err = inferMessages(ctx, env, node, sample); err != nil {
			return err
		}
	}
	if node.Options.Has(zset.KeyOption) {
		schema = zset.WithOpColumn(schema)
	}
	if node.Options.Bool(Metadata.Name) {
		for _, column := range metadataColumns {
			if _, clash := schema.Find(column.Name); clash {
				return operator.BadOption(Metadata.Name, `metadata adds a column %s, and the table has one; leave it out of schema="…"`, column.Name)
			}
		}
		schema = slices.Concat(schema, metadataColumns)
	}
	node.Output.Schema = schema
	return nil
}

func inferMessages(ctx context.Context, env *operator.Env, node *operator.Node, sample iter.Seq2[Message, error]) (operator.Schema, error) {
	spool, path := newSpool(node), env.TempFile()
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
		if err := spool.add(0, &message); err != nil {
			cause = err.Error()
		}
	}
	relation, err := spool.close()
	if err := cmp.Or(failure, err); err != nil {
		return nil, err
	}
	schema, _, err := Infer(ctx, env.DB, relation)
	if err == nil && len(schema) == 0 {
		err = operator.BadOption(Schema.Name, "cannot infer a schema from %s.`%s` (%s); declare the columns, as in: where schema=\"id bigint, name string\"",
			node.Operator, node.Path, cause)
	}
	return schema, err
}

func newSpool(node *operator.Node) spool {
	metadata := node.Options.Bool(Metadata.Name)
	return spool{splitter: splitter{msgpack: node.Options.Text(ValueFormat.Name) == "msgpack"}, times: metadata || node.Output.Timed, headers: metadata}
}

// Infers is the [operator.Spec.Infers] of a load of messages that [Plan] describes.
func Infers(node *operator.Node) operator.Inference {
	if node.Options.Has(Schema.Name) {
		return operator.NotInferred
	}
	return operator.InferredFromSample
}
