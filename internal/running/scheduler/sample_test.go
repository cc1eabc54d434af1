package scheduler_test

import (
	"archive/zip"
	"errors"
	"flag"
	"fmt"
	"os"
	"sync/atomic"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/segment"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

var writeSample = flag.Bool("write-sample", false, "store the sample of the newest format anew; never do so once that format is released")

// writeNewestSample takes the file's name from the format that it writes, so it cannot replace the sample of an older one.
func writeNewestSample(t *testing.T) {
	writeZip(t, fmt.Sprintf("testdata/format%d.zip", bus.NewestFormat), func(t *testing.T, w *flowtest.World) {
		killInMidStep(w)
		checkShapes(t, w)
	})
}

// writeZip keeps what a server has stored, once it has stopped.
func writeZip(t *testing.T, path string, fill func(*testing.T, *flowtest.World)) {
	folder := t.TempDir()
	if !t.Run("write", func(t *testing.T) { fill(t, openStore(t, folder)) }) {
		t.FailNow()
	}
	file := must(os.Create(path))
	archive := zip.NewWriter(file)
	if err := errors.Join(archive.AddFS(os.DirFS(folder)), archive.Close(), file.Close()); err != nil {
		t.Fatal(err)
	}
}

// killInMidStep runs keyedFlow on the killedFeeds. From the second on the saves die, and from the third on all but the source.
func killInMidStep(w *flowtest.World) {
	lastPoints := map[string]string{"save_totals": "intent stored", "save_kinds": "published", "save_pairs": "commit deferred"}
	var feeds, deaths atomic.Int64
	dead := map[string]bool{}
	w.Publish("in", killedFeeds[0]...)
	w.Once(keyedFlow)
	w.Submit(keyedFlow)
	stop := w.Work(anything, flowtest.Crash(func(p flowtest.Point) bool {
		if !dead[p.Service] && p.Name == lastPoints[p.Service] {
			dead[p.Service] = true
			deaths.Add(1)
		}
		return dead[p.Service] || feeds.Load() > 1 && p.Service != "t" && p.Name == "stepped"
	}))
	for _, feed := range killedFeeds[1:] {
		feeds.Add(1)
		before := w.Status().Services[0].RowsIn
		w.Publish("in", feed...)
		w.Eventually("the step", func() bool { return w.Status().Services[0].RowsIn > before && deaths.Load() == int64(len(lastPoints)) })
	}
	stop()
}

// checkShapes fails unless the logs have each way of storing that a sample is kept for.
func checkShapes(t *testing.T, w *flowtest.World) {
	found, stored := map[string]bool{}, record(t, w)
	note := func(what string, files ...*segment.File) {
		for _, file := range files {
			found[what+map[bool]string{true: " in a commit", false: " in a record"}[file.Slot > 0]] = true
		}
	}
	for _, service := range stored.Plan.Services {
		for _, node := range must(stored.Logs(w.Conn).Summarize(t.Context(), stored.Plan, service)).State.Nodes {
			for _, table := range node.Tables {
				note("rows by key", table.Rows.Files()...)
			}
			for _, timers := range node.Timers {
				note("timers", timers.Rows.Files()...)
			}
			for _, buffer := range node.Buffers {
				for _, held := range buffer.Segments {
					note("held rows", held.File)
				}
			}
		}
	}
	logOf := func(service string) bus.Log { return w.Conn.ServiceLog("flow", service, stored.Incarnation) }
	var last struct {
		Rows [][]byte `msgpack:"rows"`
	}
	w.Check(msgpack.Unmarshal(must(logOf("t").Latest(t.Context(), bus.Commit)).Body, &last))
	found["unread rows in a commit"] = len(last.Rows) > 0
	for _, node := range stored.Plan.Nodes {
		if must(logOf("t").Latest(t.Context(), bus.DataOf(node.ID))).Last > 0 {
			found["unread rows on the subject of a port"] = true
		}
	}
	found["an intent without its commit"] = must(logOf("save_pairs").Latest(t.Context(), bus.Intent, bus.Commit, bus.Trigger)).Kind == bus.Intent
	for _, shape := range []string{
		"rows by key in a commit", "rows by key in a record", "timers in a commit", "timers in a record", "held rows in a commit", "held rows in a record",
		"unread rows in a commit", "unread rows on the subject of a port", "an intent without its commit",
	} {
		if !found[shape] {
			t.Errorf("the sample lacks %s", shape)
		}
	}
}
