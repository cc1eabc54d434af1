package jetstream

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/feed"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	// A bucket is searched for keys that have gone without a trace this often, and for at most a tenth of the time.
	auditEvery = time.Second
	auditShare = 10
	// keysWithValues is the state that has each key which was last given a value.
	keysWithValues = "keys"
)

// bucketWatcher follows a bucket's stream. A message that it has missed was replaced, and is no loss.
//
// A key can go without a message, or its message can go before it is read: by an expiry or a purge. So the watcher
// remembers which keys it has given a value, and deletes those that the bucket no longer lists.
type bucketWatcher struct {
	link
	node     *operator.Node
	decoder  *rowjson.Decoder
	position feed.Position

	queue   *queue
	stop    context.CancelFunc
	running sync.WaitGroup
	// pending is what the feed last said was left to read, and heard says that it has said so.
	pending uint64
	heard   bool

	// hasValue has each key that the bucket is thought to list. One with only the mark of a delete is false.
	hasValue map[string]bool
	// stored has what the state says of those keys that this step has changed.
	stored    map[string]bool
	nextAudit time.Time
	// caughtUp says that the table has been the bucket since the feed began.
	caughtUp bool
}

func newBucketWatcher(ctx context.Context, env *operator.Env, node *operator.Node) (operator.Source, error) {
	l, err := connect(ctx, env, node)
	if err != nil {
		return nil, err
	}
	return &bucketWatcher{link: l, node: node, decoder: rowjson.NewEntryDecoder(node), queue: newQueue(), stored: map[string]bool{}}, nil
}

func (w *bucketWatcher) State() any { return &w.position }

func (w *bucketWatcher) Ready() <-chan struct{} { return w.queue.ready }

func (w *bucketWatcher) Read(ctx context.Context, step *operator.Step) error {
	state := zset.EffectsOf(step).Values(keysWithValues)
	if w.hasValue == nil {
		w.hasValue = map[string]bool{}
		if err := state.Scan(func(key []byte) { w.hasValue[string(key)] = true }); err != nil {
			return err
		}
		return w.start(ctx)
	}
	chunks, err := w.queue.take(step.Gap)
	entries := w.accept(chunks)
	atEnd := w.heard && w.pending == 0
	if err == nil && (atEnd && !w.caughtUp || w.caughtUp && !time.Now().Before(w.nextAudit)) {
		entries, err = w.audit(ctx, entries)
	}
	if feed.IsLoss(err) { // it is another bucket now
		err = w.start(ctx)
	}
	if err != nil {
		return err
	}
	for key, had := range w.stored {
		if has := w.hasValue[key]; has && !had {
			state.Put([]byte(key), []byte(key), operator.All)
		} else if had && !has {
			state.Delete([]byte(key))
		}
	}
	clear(w.stored)
	step.Report.Lag, step.Report.Backlog = int64(w.pending), len(chunks) > 0 && isBacklog(chunks[len(chunks)-1])
	step.CaughtUp, step.Out.Quiet = w.caughtUp, w.caughtUp && atEnd && len(chunks) > 0
	if w.caughtUp {
		step.WakeAt = step.Now.Add(time.Until(w.nextAudit))
	}
	return w.decoder.Emit(ctx, step, entries)
}

// start sets a feed going from the position, or from the beginning if that is not in this bucket.
func (w *bucketWatcher) start(ctx context.Context) error {
	w.stopFeed()
	if err := jsapi.CheckServer(w.JS.Conn()); err != nil {
		return operator.Fatal(err)
	}
	stream, l := bucketStream(w.node.Path), w.link
	if w.position.Stream == stream { // a new bucket in place of a missing one would empty the table
		l.Embedded, l.Create = false, false
	}
	if _, err := l.bucket(ctx, w.node.Path); err != nil {
		return err
	}
	info, err := jsapi.StreamInfo(ctx, w.JS, stream)
	if err == nil && w.position.Stream == stream {
		info, err = feed.AwaitLeader(ctx, w.JS, w.position, info)
	}
	if err != nil {
		return err
	}
	if w.position.Stream != stream || w.position.Check(w.JS, info) != nil {
		w.position = feed.StartAt(info, 0)
	}
	f := w.bucketFeed(info, w.position)
	f.Info, f.Chunk.Pending = info, info.State.LastSeq-w.position.Sequence // at most, until the consumer says
	w.pending, w.heard, w.caughtUp = f.Chunk.Pending, false, false
	feeding, stop := context.WithCancel(context.WithoutCancel(ctx))
	w.stop = stop
	w.running.Go(func() {
		err := f.Run(feeding, func(c feed.Chunk) error { w.queue.put(c); return nil }, func() { w.queue.awaitRoom(feeding) })
		if err != nil && feeding.Err() == nil {
			w.queue.fail(err)
		}
	})
	return nil
}

// stopFeed drops what has been read ahead.
func (w *bucketWatcher) stopFeed() {
	if w.stop != nil {
		w.stop()
		w.running.Wait()
		w.queue.fail(nil)
		_, _ = w.queue.take(0)
	}
}

func (w *bucketWatcher) Close() error {
	w.stopFeed()
	return w.link.Close()
}

func (w *bucketWatcher) accept(chunks []feed.Chunk) (entries []rowjson.Message) {
	for _, c := range chunks {
		for _, message := range c.Messages {
			entries = w.add(entries, entryOf(message))
		}
		w.position, w.pending, w.heard = c.Position, c.Pending, true
	}
	return entries
}

// add leaves out the delete of a key that has no value.
func (w *bucketWatcher) add(entries []rowjson.Message, entry rowjson.Message) []rowjson.Message {
	had := w.hasValue[entry.Key]
	if _, noted := w.stored[entry.Key]; !noted && had == entry.Deleted {
		w.stored[entry.Key] = had
	}
	w.hasValue[entry.Key] = !entry.Deleted
	if entry.Deleted && !had {
		return entries
	}
	return append(entries, entry)
}

// audit adds a delete for each key that has gone. It asks after the entries were read, so a key that is not listed went later.
// While the bucket has as many keys as it should, they are listed only to catch up.
func (w *bucketWatcher) audit(ctx context.Context, entries []rowjson.Message) ([]rowjson.Message, error) {
	began := time.Now()
	defer func() { w.nextAudit = time.Now().Add(max(auditEvery, auditShare*time.Since(began))) }()
	info, err := jsapi.StreamInfo(ctx, w.JS, w.position.Stream)
	listed := err == nil && (!w.caughtUp || info.State.NumSubjects != uint64(len(w.hasValue)))
	if listed {
		info, err = jsapi.StreamDetails(ctx, w.JS, w.position.Stream, jetstream.WithSubjectFilter(">"))
	}
	if err != nil {
		return entries, err
	}
	if jsapi.InCluster(info) && jsapi.Identity(info) == w.position.Identity && info.State.LastSeq < w.position.Sequence {
		return entries, nil // the feed's replica is ahead of the leader, which lacks the newest keys
	}
	if err := w.position.Check(w.JS, info); err != nil || !listed {
		return entries, err
	}
	present, prefix := make(map[string]bool, len(info.State.Subjects)), ""
	for subject := range info.State.Subjects {
		key := keyIn(subject)
		present[key], prefix = true, subject[:len(subject)-len(key)]
		if _, known := w.hasValue[key]; !known {
			w.hasValue[key] = false
		}
	}
	for key := range w.hasValue {
		if present[key] {
			continue
		}
		if len(present) >= server.JSMaxSubjectDetails { // a list in pages skips keys if earlier ones go meanwhile
			if last, err := jsapi.GetMessage(ctx, w.JS, w.position.Stream, jsapi.GetRequest{Last: prefix + key}); err != nil {
				return entries, err
			} else if last != nil {
				continue
			}
		}
		entries = w.add(entries, rowjson.Message{Key: key, Deleted: true, Place: "$KV." + w.node.Path + "." + key, Time: began})
		delete(w.hasValue, key)
	}
	w.caughtUp = true
	return entries, nil
}
