package bus_test

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/running/bus"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func newLog(t *testing.T) (*bus.Conn, bus.Log) {
	t.Parallel()
	conn := must(bus.Embed(t.Context(), bus.ServerOptions{Data: t.TempDir()}))
	t.Cleanup(func() { check(conn.Close()) })
	log := conn.FlowLog("a flow.*")
	check(log.Create(t.Context()))
	return conn, log
}

// replayed is the commits that a new claim finds.
func replayed(t *testing.T, log bus.Log) (texts []string) {
	check(must(log.Claim(t.Context(), nil)).Replay(t.Context(), 0, []bus.Kind{bus.Commit}, nil, func(r bus.Record) (err error) {
		if r.Kind == bus.Commit {
			texts = append(texts, "")
			err = r.Decode(&texts[len(texts)-1])
		}
		return err
	}))
	return texts
}

// publishFrame stores a frame as a writer would, with that format, and says that more follow.
func publishFrame(t *testing.T, conn *bus.Conn, log bus.Log, format int) {
	frame := must(msgpack.Marshal(map[string]any{"format": format, "more": true, "body": []byte("half")}))
	must(conn.JetStream().Publish(t.Context(), strings.Replace(log.Subjects(), "*", "commit", 1), frame))
}

var severalFrames = strings.Repeat("0123456789", 200_000)

func TestAClaimFencesTheEarlierWriterForGood(t *testing.T) {
	_, log := newLog(t)
	old := must(log.Claim(t.Context(), nil))
	must(old.Append(t.Context(), bus.Commit, "old"))
	successor := must(log.Claim(t.Context(), nil))
	for range 2 {
		if _, err := old.Append(t.Context(), bus.Commit, severalFrames); !errors.Is(err, bus.ErrFenced) {
			t.Fatalf("the old writer got %v", err)
		}
	}
	must(successor.Append(t.Context(), bus.Commit, "new"))
	if got := replayed(t, log); !slices.Equal(got, []string{"old", "new"}) {
		t.Errorf("got %.20q", got)
	}
}

func TestARecordIsWholeOrAbsent(t *testing.T) {
	conn, log := newLog(t)
	must(must(log.Claim(t.Context(), nil)).Append(t.Context(), bus.Commit, severalFrames))
	publishFrame(t, conn, log, 1)
	var latest string
	check(must(log.Latest(t.Context(), bus.Commit, bus.Trigger)).Decode(&latest))
	if got := replayed(t, log); !slices.Equal(got, []string{severalFrames}) || latest != severalFrames {
		t.Errorf("got %.20q and %.20q", got, latest)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	conn, log := newLog(t)
	publishFrame(t, conn, log, bus.NewestFormat+1)
	if _, err := log.Latest(t.Context(), bus.Commit); !errors.Is(err, bus.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}

func TestTrimAndSweepRemoveOnlyWhatTheyName(t *testing.T) {
	_, log := newLog(t)
	first := must(log.Claim(t.Context(), nil))
	var spans []bus.Span
	for i := range 4 {
		spans = append(spans, must(first.Append(t.Context(), bus.Commit, fmt.Sprint(i))))
	}
	second := must(log.Claim(t.Context(), nil))
	must(second.Append(t.Context(), bus.Commit, "4"))
	check(second.Trim(t.Context(), 0))
	check(second.Trim(t.Context(), spans[1].First))
	check(second.Sweep(t.Context(), spans[2].Last))
	if got := replayed(t, log); !slices.Equal(got, []string{"1", "2", "4"}) {
		t.Errorf("got %q", got)
	}
}

func TestAFollowerOutlivesItsConsumerButNotItsLog(t *testing.T) {
	conn, log := newLog(t)
	writer := must(log.Claim(t.Context(), nil))
	visited, ended := make(chan uint64), make(chan error)
	go func() {
		ended <- log.Follow(t.Context(), bus.Follower{Kinds: []bus.Kind{bus.Commit}, Visit: func(r bus.Record) (bool, error) {
			visited <- r.Last
			return false, nil
		}})
	}()
	js := conn.JetStream()
	stream := must(js.Stream(t.Context(), must(js.StreamNameBySubject(t.Context(), log.Subjects()))))
	for round := range 2 {
		if span := must(writer.Append(t.Context(), bus.Commit, "x")); <-visited != span.Last {
			t.Fatal("a record came twice")
		}
		if round == 0 {
			check(stream.DeleteConsumer(t.Context(), <-stream.ConsumerNames(t.Context()).Name()))
		}
	}
	check(log.Delete(t.Context()))
	if err := <-ended; !errors.Is(err, bus.ErrNoLog) {
		t.Errorf("got %v", err)
	}
}

func TestAnyTextCanNameAFlow(t *testing.T) {
	conn, _ := newLog(t)
	names := []string{"../up", "a flow.*", "a_flow__", "订单>"}
	for _, name := range names {
		check(conn.FlowLog(name).Create(t.Context()))
	}
	if got := must(conn.Flows(t.Context())); !slices.Equal(got, names) {
		t.Errorf("got %q", got)
	}
}

func TestOneServerStoresUnderAFolder(t *testing.T) {
	t.Parallel()
	options := bus.ServerOptions{Data: filepath.Join(t.TempDir(), "data"), Listen: "127.0.0.1:0", Fsync: true}
	conn := must(bus.Embed(t.Context(), options))
	if _, err := bus.Embed(t.Context(), options); err == nil || !strings.Contains(err.Error(), "another tidemark") {
		t.Errorf("got %v", err)
	}
	client := must(bus.Connect(t.Context(), bus.Options{URL: conn.URL()}))
	if !client.Embedded() {
		t.Error("a client does not know the embedded server")
	}
	check(client.FlowLog("f").Create(t.Context()))
	stored := must(must(client.FlowLog("f").Claim(t.Context(), "kept")).Append(t.Context(), bus.Commit, "kept"))
	check(errors.Join(client.Close(), conn.Close()))

	conn = must(bus.Embed(t.Context(), options))
	defer func() { check(conn.Close()) }()
	if got := must(conn.FlowLog("f").Latest(t.Context(), bus.Commit)); got.Span != stored || !bytes.Contains(got.Body, []byte("kept")) {
		t.Errorf("got %+v", got)
	}
}

func TestAClaimWaitsForANewLogToBeReachable(t *testing.T) {
	conn, log := newLog(t)
	ctx, js := t.Context(), conn.JetStream()
	config := must(js.Stream(ctx, must(js.StreamNameBySubject(ctx, log.Subjects())))).CachedInfo().Config
	// The stream exists and nobody listens on its subjects, as on a server that word of it has yet to reach.
	deaf := config
	deaf.Subjects = []string{"elsewhere"}
	must(js.UpdateStream(ctx, deaf))
	claimed := make(chan error)
	go func() { _, err := log.Claim(ctx, nil); claimed <- err }()
	time.Sleep(100 * time.Millisecond)
	must(js.UpdateStream(ctx, config))
	if err := <-claimed; err != nil {
		t.Fatal(err)
	}
}
