// Package replay has what it takes to go over a flow's past: the sink that stands in for each save during a rebuild,
// the source of rejected rows that are tried again, and the format that loads a table of a stored flow.
package replay

import "github.com/tidemark/tidemark/pkg/operator"

// The operators that the runtime puts into a plan. A script cannot name them.
const (
	// Collect is a sink, and has a [Collection].
	Collect = operator.HiddenPrefix + "collect"
	// Rejected is a source of the rows in [operator.Step.Retry], each of which is a JSON object.
	Rejected = operator.HiddenPrefix + "rejected"
)

// Specs declares them, and the format flow.
func Specs() []*operator.Spec {
	return []*operator.Spec{
		{Verb: operator.Save, Name: Collect, Sink: newCollector},
		{Verb: operator.Load, Name: Rejected, Source: newRejectedRows},
		flowFormat,
	}
}
