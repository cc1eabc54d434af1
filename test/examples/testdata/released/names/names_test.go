// Package names uses each Go name that the released docs and examples show, with its released type.
// If this stops compiling, so do users' programs: mend pkg/, and never this file. A new release only adds to it.
package names

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/tidemark/tidemark/pkg/cli"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/optest"
	"github.com/tidemark/tidemark/pkg/watermark"
)

// is compiles only for a value of just that type.
func is[T any](*T) {}

// docs/go-operators.md: the command.
var (
	_ func(...*operator.Spec)                                                                 = cli.Main
	_ func(context.Context, []string, io.Reader, io.Writer, io.Writer, ...*operator.Spec) int = cli.Run
)

// docs/go-operators.md, "Declare it".
func _(spec operator.Spec, option operator.Option, node operator.Node, column operator.Column) {
	is[operator.Verb](&spec.Verb)
	is[string](&spec.Name)
	is[string](&spec.Help)
	is[[]operator.Option](&spec.Options)
	is[bool](&spec.EditsInPlace)
	is[func(context.Context, *operator.Env, *operator.Node) error](&spec.Plan)
	is[func(context.Context, *operator.Env, *operator.Node) (operator.Operator, error)](&spec.Operator)
	is[func(context.Context, *operator.Env, *operator.Node) (operator.Source, error)](&spec.Source)
	is[func(context.Context, *operator.Env, *operator.Node) (operator.Sink, error)](&spec.Sink)
	_ = []operator.Verb{operator.Load, operator.Run, operator.Save}

	is[string](&option.Name)
	is[operator.Kind](&option.Kind)
	is[string](&option.Default)
	is[string](&option.Help)
	var _ func(string, string, ...any) error = operator.BadOption

	is[operator.Options](&node.Options)
	var _ func(string) string = node.Options.Text
	is[operator.Table](&node.Output)
	is[operator.Schema](&node.Output.Schema)
	var _ []operator.Column = node.Output.Schema
	var _ func(string) (operator.Column, bool) = node.Output.Schema.Find
	is[string](&column.Name)
	is[operator.Type](&column.Type)
}

// docs/go-operators.md, "Write its step".
func _(s *operator.Step, intent operator.Intent) {
	is[[]operator.Batch](&s.In)
	is[string](&s.In[0].Rows)
	is[time.Time](&s.WakeAt)
	is[[]byte](&intent.Data)
	const _ string = operator.RowColumn
	var (
		_ func(string) string = operator.Ident
		_ func(string) string = operator.Literal
		_ func(int64) string  = operator.Varying
		_ func(string) string = operator.Varying

		_ func(context.Context, string) (int64, error)                       = s.Emit
		_ func(context.Context) error                                        = s.Pass
		_ func(context.Context, string, int64) error                         = s.EmitView
		_ func(context.Context, string, string, string) error                = s.Hold
		_ func(string, int64) string                                         = s.Held
		_ func(string, int64)                                                = s.Release
		_ func(context.Context, string, []any, func() error) error           = s.DB.Each
		_ func(context.Context, string, operator.Reason, error) error        = s.RejectRows
		_ func(context.Context, int64, string, operator.Reason, error) error = s.RejectMark
	)
}

// Users implement these, so none may gain a method.
var (
	_ operator.Operator = interface {
		Step(context.Context, *operator.Step) error
	}(nil)
	_ operator.Source = interface {
		Ready() <-chan struct{}
		Read(context.Context, *operator.Step) error
	}(nil)
	_ operator.Sink = interface {
		Prepare(context.Context, *operator.Step) (operator.Intent, error)
		Publish(context.Context, operator.Intent) error
	}(nil)
	_ operator.Stateful = interface{ State() any }(nil)
)

// docs/go-operators.md, "Test it".
func _(h *optest.Harness, config optest.Config, output optest.Output) {
	is[[]operator.Table](&config.Inputs)
	is[[]string](&output.Rows)
	var (
		_ func(testing.TB, *operator.Spec, optest.Config) *optest.Harness = optest.New
		_ func(string) operator.Table                                     = optest.Table
		_ func(string, ...watermark.Mark) optest.Output                   = h.Feed
		_ func()                                                          = h.Crash
	)
}

// docs/marks.md and docs/command-line.md: the message that announces finished marks.
func _(trigger watermark.Trigger) {
	var (
		_ func(string, string) string               = watermark.Subject
		_ func([]byte) ([]watermark.Trigger, error) = watermark.Decode
	)
	is[string](&trigger.Origin)
	is[time.Time](&trigger.Time)
	is[watermark.Mark](&trigger.Mark)
	is[int64](&trigger.Number)
	is[watermark.Status](&trigger.Status)
	is[int64](&trigger.Rows)
	is[map[string]any](&trigger.Variables)
	is[time.Time](&trigger.End)
	is[int64](&trigger.First)
	is[int64](&trigger.Pending)
	_ = []watermark.Status{watermark.OK, watermark.Failed}
}
