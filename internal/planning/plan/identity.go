package plan

import (
	"github.com/tidemark/tidemark/internal/sql/bounded"
	"github.com/tidemark/tidemark/pkg/operator"
)

// BoundedIdentity is that of a source which runs one bounded query: how far it has got is kept for what the query loads.
func BoundedIdentity(query *bounded.Query) operator.StateIdentity {
	var paths []string
	for _, part := range query.Parts {
		if part.Node != nil {
			paths = append(paths, part.Node.Path)
		}
	}
	if paths == nil {
		return operator.StateIdentity{}
	}
	return operator.StateIdentity{Kind: "a bounded query"}.With("loads", paths...)
}

// PairingIdentity is that of a select over those inputs. If several have marks, it holds each mark until its partners have come.
func PairingIdentity(inputs []operator.Table) operator.StateIdentity {
	var origins []string
	for _, in := range inputs {
		if in.Marks != "" {
			origins = append(origins, in.Marks)
		}
	}
	if len(origins) < 2 {
		return operator.StateIdentity{}
	}
	return operator.StateIdentity{Kind: "marks to pair up"}.With("marks", origins...)
}
