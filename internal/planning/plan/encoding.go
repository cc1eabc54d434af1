package plan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Encode gives a plan as it is stored.
func (p *Plan) Encode() ([]byte, error) { return json.Marshal(p) }

// Decode reads a stored plan of any format so far. It refuses one with a field that it does not know,
// since running a plan without part of it could give wrong rows.
func Decode(encoded []byte) (*Plan, error) {
	var stored struct {
		Plan
		Nodes []*format1Node `json:"nodes"`
	}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&stored); err != nil {
		return nil, fmt.Errorf("reading the stored plan: %w", err)
	}
	for _, node := range stored.Nodes {
		stored.Plan.Nodes = append(stored.Plan.Nodes, node.migrated())
	}
	return &stored.Plan, nil
}

// format1Node is a node as format 1 stored it, with a sentence for the identity of its state.
type format1Node struct {
	Node
	Sentence string `json:"keeps"`
}

const (
	windowsPhrase = `windows of (?P<size>\S+)(?: every (?P<slide>\S+))?(?: from (?P<offset>\S+))?(?: in (?P<zone>\S+))?`
	groupsPhrase  = `, with the keys (?:none|(?P<keys>` + someSQL + `)) and the aggregates (?:none|(?P<aggregates>` + someSQL + `)), over (?P<columns>.*)`
	// someSQL does not end inside quotes, which may hold the words of the sentence.
	someSQL = `(?:'[^']*'|"[^"]*"|[^'"])*?`
)

// format1Sentences has the form of each sentence, by the kind of state. The named groups are the traits.
var format1Sentences = map[string]string{
	"windows":                 windowsPhrase + groupsPhrase,
	"sessions":                `sessions that end after (?P<gap>\S+)` + groupsPhrase,
	"a running aggregate":     `a running aggregate` + groupsPhrase,
	"an inner join":           `an inner join on (?P<condition>.*)`,
	"a left join":             `a left join on (?P<condition>.*)`,
	"the keys that were seen": `the keys (?P<keys>.*?)(?: within (?P<within>\d\S*s))?`,
	"marks for windows":       `marks for ` + windowsPhrase,
	"a mark for each value":   `marks by (?P<column>.*)`,
	"rows that wait":          `waiting for the marks of (?P<marks>.*)`,
	"datasets to merge":       `datasets with the marks of (?P<marks>.*)`,
	"generated events":        `seed (?P<seed>".*") at rate (?P<rate>.*)`,
}

// migrated is the node with the identity that planning its script gives today.
func (n *format1Node) migrated() *Node {
	switch {
	case n.Sentence == "":
	case len(n.Lookups) == 1 && n.Lookups[0].View:
		n.StateIdentity = BoundedIdentity(n.Lookups[0].Query)
	case !n.isBuiltIn():
		n.StateIdentity = operator.StateIdentity{Kind: n.Sentence}
	case strings.HasPrefix(n.Sentence, "pairs of the marks of "):
		n.StateIdentity = PairingIdentity(n.Inputs)
	default:
		n.StateIdentity = n.parseSentence()
	}
	return &n.Node
}

// isBuiltIn keeps the sentence of a user's operator whole, even if it reads like one of ours.
func (n *format1Node) isBuiltIn() bool {
	return strings.HasPrefix(n.Operator, operator.HiddenPrefix) || n.IsSource() && strings.HasPrefix(n.Sentence, `seed "`) ||
		slices.Contains([]string{"Deduplicate", "AddWaterMark", "WaitFor", "MergeDataset"}, n.Operator)
}

// parseSentence takes a sentence of none of those forms for a kind without traits.
func (n *format1Node) parseSentence() operator.StateIdentity {
	for kind, form := range format1Sentences {
		pattern := regexp.MustCompile(`(?s)^` + form + `$`)
		match := pattern.FindStringSubmatch(n.Sentence)
		if match == nil {
			continue
		}
		identity := operator.StateIdentity{Kind: kind}
		for i, trait := range pattern.SubexpNames() {
			switch text := match[i]; {
			case trait == "" || text == "":
			case trait == "columns":
				identity = identity.With(trait, n.Inputs[0].Schema.Spark()...)
			case trait == "keys" && strings.HasPrefix(n.Sentence, "the keys"):
				identity = identity.With(trait, splitColumns(text, n.Inputs[0].Schema)...)
			case trait == "keys" || trait == "aggregates":
				identity = identity.With(trait, splitExpressions(text)...)
			default:
				identity = identity.With(trait, text)
			}
		}
		return identity
	}
	return operator.StateIdentity{Kind: n.Sentence}
}

// splitColumns cuts a list of some of a table's columns. Their names are not quoted, and may hold commas.
func splitColumns(list string, schema operator.Schema) (columns []string) {
	known := schema.Spark()
	for list += ", "; list != ""; {
		i := slices.IndexFunc(known, func(column string) bool { return strings.HasPrefix(list, column+", ") })
		if i < 0 {
			return append(columns, list)
		}
		columns, list = append(columns, known[i]), list[len(known[i])+2:]
	}
	return columns
}

var sqlToken = regexp.MustCompile(`'[^']*'|"[^"]*"|, |[][(){}]`)

// splitExpressions cuts a list of expressions, as DuckDB prints them, at the commas between them.
func splitExpressions(list string) (expressions []string) {
	depth, start := 0, 0
	for _, at := range sqlToken.FindAllStringIndex(list, -1) {
		switch list[at[0]] {
		case '(', '[', '{':
			depth++
		case ')', ']', '}':
			depth--
		case ',':
			if depth == 0 {
				expressions, start = append(expressions, list[start:at[0]]), at[1]
			}
		}
	}
	return append(expressions, list[start:])
}
