package jetstream

import (
	"cmp"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/pkg/operator"
)

// touchesServer is the part of a footprint that the options url and creds give.
func touchesServer(node *operator.Node) operator.Footprint {
	footprint := operator.Footprint{FileOptions: []string{"creds"}}
	if node.Options.Has("url") { // the client takes an empty one for its default, not for the program's connection
		footprint.NATSServers = cmp.Or(node.Options.Text("url"), nats.DefaultURL)
	}
	return footprint
}

func touchesBucket(node *operator.Node) operator.Footprint {
	footprint := touchesServer(node)
	footprint.Bucket = node.Path
	return footprint
}

// touchesSubjects lists a load's subjects, less those that another covers. A list that Plan will refuse
// is given as it is written, so that it never passes for one that needs no grant.
func touchesSubjects(node *operator.Node) operator.Footprint {
	footprint := touchesServer(node)
	footprint.Consumer = node.Options.Text("consumer")
	if node.Verb == operator.Save {
		footprint.Subjects = []string{strings.TrimSpace(node.Path)}
	} else if subjects, err := subject.ParseList(node.Path); err == nil {
		footprint.Subjects = subjects
	} else {
		for pattern := range strings.SplitSeq(node.Path, ",") {
			footprint.Subjects = append(footprint.Subjects, strings.TrimSpace(pattern))
		}
	}
	return footprint
}

// splitSubjects deals a load's subjects out in turn. Stored flows keep their positions by share, so the order must never change.
func splitSubjects(node *operator.Node, n int) []string {
	subjects, _ := subject.ParseList(node.Path) // Plan reports any error
	n = min(n, len(subjects))
	if n < 2 || node.Options.Bool("bounded") || node.Options.Has("consumer") {
		return nil
	}
	shares := subjects[:n]
	for i, pattern := range subjects[n:] {
		shares[i%n] += "," + pattern
	}
	return shares
}
