// Package jetstream reads and writes NATS: streams, core subjects (core.go) and key-value buckets (kv_*.go).
//
// A source finds the streams that store its subjects (discover.go), and reads each with a feed.Feed.
// A sink renders rows into an intent (sink.go), which package outbox publishes exactly once.
package jetstream

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

var (
	serverOptions = []operator.Option{
		{Name: "url", Help: "Another cluster than the one the flow runs on. Write a password in it as ${env.NAME}."},
		{Name: "creds", Help: "The path of a .creds file for that url."},
	}
	createOption = operator.Option{
		Name: "create", Kind: operator.Bool,
		Help: "Creates the stream or bucket if it is missing. The embedded server does so without being asked.",
	}
	decodeOptions = []operator.Option{rowjson.Schema, rowjson.ValueFormat, rowjson.EpochUnit, rowjson.Envelope}
	encodeOptions = []operator.Option{
		{Name: "subjectCol", Help: "The column that holds each row's subject, which must match the path. It stays in the row."},
		{
			Name: "rowsPerMessage", Kind: operator.Count, Default: "1",
			Help: "Packs up to this many rows that follow each other on one subject into a message, as lines of JSON or a msgpack array. No row waits for others.",
		},
		{Name: rowjson.ValueFormat.Name, Choices: rowjson.ValueFormat.Choices, Default: "json", Help: "How a row is encoded."},
	}
)

// Specs declares the formats jetstream, nats and kv.
func Specs() []*operator.Spec {
	return []*operator.Spec{{
		Verb: operator.Load, Name: "jetstream", Connect: "nats", Infers: rowjson.Infers,
		Help: "Reads the messages that JetStream stores, in order and exactly once, and resumes where it stopped.",
		Path: "a subject, wildcards allowed, or several with commas between them",
		Options: slices.Concat(decodeOptions, []operator.Option{
			rowjson.Metadata,
			{Name: "start", Default: "all", Help: `Where the first start begins: "all", "new", or a time such as "2026-01-31T08:00:00Z".`},
			{Name: "bounded", Kind: operator.Bool, Help: "Ends at the last message present, so that history can be queried like a file."},
			{Name: "consumer", Help: "A durable consumer to read through and acknowledge after each commit, created if missing. A work-queue or interest stream needs one."},
			failOnDataLoss,
			createOption,
		}, serverOptions),
		Unbounded: func(node *operator.Node) bool { return !node.Options.Bool("bounded") },
		Touches:   touchesSubjects, Split: splitSubjects,
		Plan: planLoad, Query: queryLoad, Source: newSource, Inherit: inherit, Replays: true, Retries: true,
	}, {
		Verb: operator.Save, Name: "jetstream", Connect: "nats",
		Help:    "Publishes rows to a stream exactly once and in order, beside any other writers.",
		Path:    "a subject, or a wildcard that subjectCol must match",
		Options: slices.Concat(encodeOptions, []operator.Option{createOption}, serverOptions),
		Touches: touchesSubjects, Plan: planSave, Sink: newSink,
	}, {
		Verb: operator.Load, Name: "nats", StreamSet: true,
		Help: "Reads core NATS messages while the flow runs. It is a stream set: it has one consumer, and is read at most once.",
		Path: "a subject, wildcards allowed, or several with commas between them",
		Options: slices.Concat([]operator.Option{
			{Name: rowjson.Schema.Name, Kind: operator.Columns, Required: true, Help: `the columns, as in "id bigint, name string"; a core subject keeps no messages to infer them from`},
			rowjson.ValueFormat, rowjson.EpochUnit, rowjson.Envelope, rowjson.Metadata,
		}, serverOptions),
		Unbounded: func(*operator.Node) bool { return true },
		Touches:   touchesSubjects, Plan: planCoreSource, Source: newCoreSource, Retries: true,
	}, {
		Verb: operator.Save, Name: "nats",
		Help:    "Publishes rows on core NATS, at most once, to whoever is subscribed.",
		Path:    "a subject, or a wildcard that subjectCol must match",
		Options: slices.Concat(encodeOptions, serverOptions),
		Touches: touchesSubjects, Plan: planCoreSink, Sink: newCoreSink,
	}, {
		Verb: operator.Load, Name: "kv", Connect: "nats", Infers: rowjson.Infers,
		Help: "Reads the latest value of each key in a bucket, as a bounded table or, with watch, as a changing one.",
		Path: "the bucket's name",
		Options: slices.Concat(decodeOptions, []operator.Option{
			{Name: "watch", Kind: operator.Bool, Help: "Keeps the table up to date with the bucket, deletes and expiries included. It is then unbounded."},
			{Name: rowjson.Metadata.Name, Kind: operator.Bool, Help: "Adds the column _key, the key in the bucket."},
			createOption,
		}, serverOptions),
		Unbounded: isWatched, OwnKey: rowjson.EntryKey, PrefersQuery: true,
		Touches: touchesBucket, Plan: planBucketLoad, Query: queryBucket, Source: newBucketSource,
		Replays: true, // a rebuild reads the bucket as it is
	}, {
		Verb: operator.Save, Name: "kv", Connect: "nats",
		Help: "Keeps the latest row for each key in a bucket, whole, as JSON. A key that a changing table loses is deleted.",
		Path: "the bucket's name",
		Options: slices.Concat([]operator.Option{
			{Name: "keyCol", Required: true, Help: "The column that is the key, or several with commas between them. Any text will do."},
			createOption,
		}, serverOptions),
		KeyOption: "keyCol", Deletes: true,
		Touches: touchesBucket, Plan: planBucketSave, Sink: newBucketSink,
	}}
}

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
