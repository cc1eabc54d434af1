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

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// mostRounds is how often a load goes after the keys that were written while it read, before it asks for those it lacks.
const mostRounds = 3

var bucketName = regexp.MustCompile(`^[\w-]+$`)

func checkBucket(node *operator.Node) error {
	if !bucketName.MatchString(node.Path) {
		return fmt.Errorf("%q is not a bucket's name, which has only letters, digits, _ and -", node.Path)
	}
	return nil
}

func (l link) bucket(ctx context.Context, name string) (bucket jetstream.KeyValue, err error) {
	bucket, err = insist(ctx, l.js, func(ctx context.Context) (jetstream.KeyValue, error) { return l.js.KeyValue(ctx, name) })
	if !errors.Is(err, jetstream.ErrBucketNotFound) {
		return bucket, outage("bucket "+name, err)
	}
	if !l.embedded && !l.create {
		return nil, operator.Blocked("the bucket "+name+" to be created",
			fmt.Errorf(`bucket %s %w: it does not exist; create it, or add create="true"`, name, operator.ErrUnreachable))
	}
	err = WithReplicas(l.js, l.replicas, func(replicas int) (err error) {
		bucket, err = l.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: name, Replicas: replicas})
		return err
	})
	return bucket, outage("bucket "+name, err)
}

func planBucketLoad(ctx context.Context, env *operator.Env, node *operator.Node) error {
	if err := checkBucket(node); err != nil {
		return err
	}
	return rowjson.Plan(ctx, env, node, bucketValues(ctx, env, node))
}

func queryBucket(ctx context.Context, env *operator.Env, node *operator.Node, _ []string) (operator.Query, error) {
	if err := checkBucket(node); err != nil {
		return operator.Query{}, err
	}
	values := bucketValues(ctx, env, node)
	return queryMessages(ctx, env, node, values, values)
}

// bucketValues is the latest value of each key, in the order they were written.
func bucketValues(ctx context.Context, env *operator.Env, node *operator.Node) messages {
	return func(yield func(rowjson.Message, error) bool) {
		err := withLink(ctx, env, node, func(l link) error {
			latest, err := l.entries(ctx, node.Path)
			if err != nil {
				return err
			}
			for _, entry := range slices.SortedFunc(maps.Values(latest), func(a, b rowjson.Message) int { return cmp.Compare(a.Position, b.Position) }) {
				if header := nats.Header(entry.Headers); header.Get("KV-Operation") != "" || header.Get(markerHeader) != "" {
					continue // deleted, purged or expired
				}
				tokens := strings.SplitN(entry.Place, ".", 3) // $KV.<bucket>.<key>
				if !yield(rowjson.Message{Data: entry.Data, Place: "bucket " + node.Path + ", key " + tokens[len(tokens)-1], Position: entry.Position}, nil) {
					break
				}
			}
			return nil
		})
		if err != nil {
			yield(rowjson.Message{}, err)
		}
	}
}

// entries reads the last message of each key into memory. A key that is written meanwhile leaves a hole and moves
// past the end, so what was written during one round is read in the next, until a round has no hole.
// The client's watcher counts messages instead, and ends early.
func (l link) entries(ctx context.Context, bucket string) (map[string]rowjson.Message, error) {
	if err := CheckServer(l.js.Conn()); err != nil {
		return nil, operator.Fatal(err)
	}
	if _, err := l.bucket(ctx, bucket); err != nil {
		return nil, err
	}
	stream, latest := "KV_"+bucket, map[string]rowjson.Message{}
	var at position
	for round := range mostRounds {
		info, err := streamInfo(ctx, l.js, stream)
		if err != nil {
			return nil, err
		}
		if round == 0 {
			at = startAt(info, 0)
		}
		f := feed{js: l.js, subjects: everything, lenient: true, markers: true, position: at.until(info.State.LastSeq)}
		if len(info.Config.Subjects) == 1 { // a mirror has none, and its origin's name in its subjects
			f.subjects = info.Config.Subjects
		}
		holes := info.State.LastSeq - at.Sequence
		for message, err := range f.all(ctx) {
			if err != nil {
				return nil, err
			}
			latest[message.Place], holes = message, holes-1
		}
		if at = f.position; holes == 0 {
			return latest, nil
		}
	}
	return latest, l.addMissing(ctx, stream, latest)
}

// addMissing gets the keys that have been written so often that each round came too late for them.
func (l link) addMissing(ctx context.Context, stream string, latest map[string]rowjson.Message) error {
	info, err := streamDetails(ctx, l.js, stream, jetstream.WithSubjectFilter(">"))
	if err != nil {
		return err
	}
	for subject := range info.State.Subjects {
		if _, read := latest[subject]; read {
			continue
		}
		last, err := getMessage(ctx, l.js, stream, getRequest{Last: subject})
		if err != nil {
			return err
		}
		if last != nil {
			latest[subject] = rowjson.Message{Data: last.Data, Place: subject, Position: int64(last.Sequence), Headers: last.Header}
		}
	}
	return nil
}
