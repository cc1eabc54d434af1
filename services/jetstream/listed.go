package jetstream

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Subjects lists the subjects that a source reads, of which no two overlap. It is nil for other formats.
func Subjects(node *operator.Node) []string {
	if node.Verb != operator.Load || node.Operator != "jetstream" && node.Operator != "nats" {
		return nil
	}
	subjects, _ := subject.ParseList(node.Path) // the node's Plan has reported any error
	return subjects
}

// Overlap says whether two sources would read some of the same messages.
func Overlap(a, b *operator.Node) bool {
	return a.Options["url"] == b.Options["url"] && slices.ContainsFunc(Subjects(a), func(pattern string) bool {
		return slices.ContainsFunc(Subjects(b), func(other string) bool { return subject.Overlap(pattern, other) })
	})
}

// ReadsOwnOutput says whether a load would receive what a save publishes. It takes any two nodes.
func ReadsOwnOutput(source, sink *operator.Node) bool {
	onSubjects := func(n *operator.Node) bool { return n.Operator == "jetstream" || n.Operator == "nats" }
	if !onSubjects(source) || !onSubjects(sink) || source.Options.Bool("bounded") || source.Options["url"] != sink.Options["url"] {
		return false
	}
	return len(subject.Overlapping(Subjects(source), strings.TrimSpace(sink.Path))) > 0
}
