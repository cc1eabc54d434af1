package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/feed"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// maxRounds is how often a load goes after the keys that were written while it read, before it asks for those it lacks.
const maxRounds = 3

var bucketName = regexp.MustCompile(`^[\w-]+$`)

func checkBucket(node *operator.Node) error {
	if !bucketName.MatchString(node.Path) {
		return fmt.Errorf("%q is not a bucket's name, which has only letters, digits, _ and -", node.Path)
	}
	return nil
}

func (l link) bucket(ctx context.Context, name string) (bucket jetstream.KeyValue, err error) {
	bucket, err = jsapi.Ask(ctx, l.JS, func(ctx context.Context) (jetstream.KeyValue, error) { return l.JS.KeyValue(ctx, name) })
	if !errors.Is(err, jetstream.ErrBucketNotFound) {
		return bucket, jsapi.Classify("bucket "+name, err)
	}
	if !l.Embedded && !l.Create {
		return nil, operator.Blocked("the bucket "+name+" to be created",
			fmt.Errorf(`bucket %s %w: it does not exist; create it, or add create="true"`, name, operator.ErrUnreachable))
	}
	err = jsapi.WithReplicas(l.JS, l.Replicas, func(replicas int) (err error) {
		bucket, err = l.JS.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: name, Replicas: replicas})
		return err
	})
	return bucket, jsapi.Classify("bucket "+name, err)
}

func planBucketLoad(ctx context.Context, env *operator.Env, node *operator.Node) error {
	if err := checkBucket(node); err != nil {
		return err
	}
	if isWatched(node) && node.Options.Has(rowjson.Envelope.Name) {
		return operator.BadOption(rowjson.Envelope.Name, "a watched bucket has deletes of its own, so its values take no envelope; load the change events with jetstream")
	}
	return rowjson.PlanEntries(ctx, env, node, bucketValues(ctx, env, node))
}

func isWatched(node *operator.Node) bool { return node.Options.Bool("watch") }

func bucketStream(bucket string) string { return "KV_" + bucket }

// keyIn takes the key from a subject, which is $KV.<bucket>.<key>.
func keyIn(subject string) string {
	tokens := strings.SplitN(subject, ".", 3)
	return tokens[len(tokens)-1]
}

// entryOf says what a message of a bucket's stream does to its key.
func entryOf(message rowjson.Message) rowjson.Message {
	header := nats.Header(message.Headers)
	message.Key = keyIn(message.Place)
	message.Deleted = header.Get(server.KVOperation) != "" || header.Get(server.JSMarkerReason) != "" // or purged, or expired
	return message
}

// bucketFeed takes what is there.
func (l link) bucketFeed(info *jetstream.StreamInfo, from feed.Position) *feed.Feed {
	f := &feed.Feed{JS: l.JS, Subjects: feed.AllSubjects, Unaudited: true, Markers: true, Position: from}
	if len(info.Config.Subjects) == 1 { // a mirror has none, and its origin's name in its subjects
		f.Subjects = info.Config.Subjects
	}
	return f
}

func newBucketSource(ctx context.Context, env *operator.Env, node *operator.Node) (operator.Source, error) {
	if isWatched(node) {
		return newBucketWatcher(ctx, env, node)
	}
	return &bucketReader{env: env, node: node}, nil
}

// bucketReader gives a bucket as it is in one step, for a flow that rejects its bad values.
type bucketReader struct {
	env  *operator.Env
	node *operator.Node
	done bool
}

func (r *bucketReader) State() any { return &r.done }

func (r *bucketReader) Ready() <-chan struct{} { return nil }

func (r *bucketReader) Read(ctx context.Context, step *operator.Step) error {
	step.Out.End, step.CaughtUp = true, true
	if r.done {
		return nil
	}
	var entries []rowjson.Message
	for entry, err := range bucketValues(ctx, r.env, r.node) {
		if err != nil {
			return err
		}
		entries = append(entries, entry)
	}
	r.done = true
	return rowjson.NewEntryDecoder(r.node).Emit(ctx, step, entries)
}

func queryBucket(ctx context.Context, env *operator.Env, node *operator.Node, _ []string) (operator.Query, error) {
	if err := checkBucket(node); err != nil {
		return operator.Query{}, err
	}
	values := bucketValues(ctx, env, node)
	if len(node.Output.Schema) == 0 { // the node has not been planned
		if err := rowjson.PlanEntries(ctx, env, node, values); err != nil {
			return operator.Query{}, err
		}
	}
	return queryMessages(env, node, rowjson.NewEntryDecoder(node), values)
}

// bucketValues is the latest value of each key, in the order they were written.
func bucketValues(ctx context.Context, env *operator.Env, node *operator.Node) messages {
	return readWithLink(ctx, env, node, func(l link, visit visitor) error {
		latest, err := l.entries(ctx, node.Path)
		if err != nil {
			return err
		}
		for _, entry := range slices.SortedFunc(maps.Values(latest), func(a, b rowjson.Message) int { return cmp.Compare(a.Position, b.Position) }) {
			entry = entryOf(entry)
			entry.Place = "bucket " + node.Path + ", key " + entry.Key
			if !entry.Deleted && !visit(entry) {
				break
			}
		}
		return nil
	})
}

// entries reads the last message of each key into memory. A key that is written meanwhile leaves a hole and moves
// past the end, so what was written during one round is read in the next, until a round has no hole.
// The client's watcher counts messages instead, and ends early.
func (l link) entries(ctx context.Context, bucket string) (map[string]rowjson.Message, error) {
	if err := jsapi.CheckServer(l.JS.Conn()); err != nil {
		return nil, operator.Fatal(err)
	}
	if _, err := l.bucket(ctx, bucket); err != nil {
		return nil, err
	}
	stream, latest := bucketStream(bucket), map[string]rowjson.Message{}
	var at feed.Position
	for round := range maxRounds {
		info, err := jsapi.StreamInfo(ctx, l.JS, stream)
		if err != nil {
			return nil, err
		}
		if round == 0 {
			at = feed.StartAt(info, 0)
		}
		f := l.bucketFeed(info, at.Until(info.State.LastSeq))
		holes := info.State.LastSeq - at.Sequence
		_, err = f.Each(ctx, func(message rowjson.Message) bool {
			latest[message.Place], holes = message, holes-1
			return true
		})
		if err != nil {
			return nil, err
		}
		at = f.Position
		if holes == 0 {
			return latest, nil
		}
	}
	return latest, l.addMissing(ctx, stream, latest)
}

// addMissing gets the keys that have been written so often that each round came too late for them.
func (l link) addMissing(ctx context.Context, stream string, latest map[string]rowjson.Message) error {
	info, err := jsapi.StreamDetails(ctx, l.JS, stream, jetstream.WithSubjectFilter(">"))
	if err != nil {
		return err
	}
	for subject := range info.State.Subjects {
		if _, read := latest[subject]; read {
			continue
		}
		last, err := jsapi.GetMessage(ctx, l.JS, stream, jsapi.GetRequest{Last: subject})
		if err != nil {
			return err
		}
		if last != nil {
			latest[subject] = rowjson.Message{Data: last.Data, Place: subject, Position: int64(last.Sequence), Time: last.Time, Headers: last.Header}
		}
	}
	return nil
}
