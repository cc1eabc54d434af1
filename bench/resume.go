package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

// One key in so many is written out, so that the time to load is that of the state and not of the sink.
const sampledKeys = 101

// sampledCounts is a running aggregate that writes those.
var sampledCounts = "load jetstream.`" + liveSubject + "` where schema=\"k bigint\" as events;\n" +
	"select k, count(*) as n from events group by k as counts;\n" +
	fmt.Sprintf("select k, n from counts where k %% %d = 0 as sampled;\n", sampledKeys) + savePairs("sampled", output, asUpdates)

func init() {
	register(group{name: "resume", about: "a running aggregate of 30 million keys, and a new process that takes it over; takes several GB of disk", heavy: true,
		prepare: func(l *lab) []job { return []job{resumeJob(l.size(30_000_000, 100_000))} }})
}

// resumeJob times the loading of the keys. Its memory is the higher of the two processes'.
func resumeJob(keys int) job {
	return job{name: strconv.Itoa(keys), count: keys, unit: "keys", guarantee: exactlyOnce, once: true, run: func(t *trial) {
		t.createStream(liveSubject)
		var once, twice []pair
		t.publishRows(liveSubject, keys, func(to []byte, n int) []byte {
			if k := nthKey(n); k%sampledKeys == 0 {
				once, twice = append(once, pair{k, 1}), append(twice, pair{k, 2})
			}
			return appendKey(to, nthKey(n))
		})
		logs := t.watchLogs()
		t.time(t.onNewMachine(sampledCounts, "--once"))
		loading := t.sample
		t.exited = nil // the rows are read after their writer has ended
		out := t.readPairs(output)
		out.expect(once)

		first, others := twice[:rowsPerStep], twice[rowsPerStep:]
		t.publishKeysOf(first)
		var resuming time.Duration
		process, began := t.onNewMachine(sampledCounts), time.Now()
		t.while(process, func() {
			out.expect(first)
			resuming = time.Since(began)
			t.publishKeysOf(others)
			out.expect(others)
		})
		out.expectEnd()
		t.note("output resumes after %.2f s, which is %.3f of the time to load; %s while loading, %s after resuming; logs at most %s", resuming.Seconds(),
			resuming.Seconds()/loading.wall.Seconds(), megabytes(loading.peakBytes), megabytes(t.sample.peakBytes), megabytes(logs.peak.Load()))
		t.sample.wall, t.sample.cpu, t.sample.peakBytes = loading.wall, loading.cpu, max(loading.peakBytes, t.sample.peakBytes)
	}}
}

func (t *trial) publishKeysOf(rows []pair) {
	t.publishRows(liveSubject, len(rows), func(to []byte, i int) []byte { return appendKey(to, rows[i].K) })
}

func appendKey(to []byte, key int64) []byte {
	return append(strconv.AppendInt(append(to, `{"k":`...), key, 10), '}')
}

// onNewMachine runs a script with no file that an earlier process has left.
func (t *trial) onNewMachine(script string, flags ...string) *exec.Cmd {
	home := must(os.MkdirTemp(t.dir, "machine-"))
	command := t.tidemark("run", script, append(flags, "--data", filepath.Join(home, "data"))...)
	command.Env = append(command.Environ(), "TMPDIR="+home, "XDG_CACHE_HOME="+home)
	return command
}
