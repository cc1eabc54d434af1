package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/testkit/pgtest"
)

// group is jobs that share their input, and a NATS server of their own.
type group struct {
	name, about string
	// heavy groups run only when they are named.
	heavy bool
	// prepare lists the jobs, and makes the input that all of them read. It is not timed.
	prepare func(*lab) []job
}

// job is one row of the table.
type job struct {
	// name has its variants after slashes.
	name string
	// count is how many units one run handles, such as 3000000 "events".
	count int
	unit  string
	// limit, baseline and peers name jobs of the same group, whose rates this one's is divided by.
	// The first two run whenever this job does, and peers only if they are chosen too.
	limit, baseline string
	peers           []string
	guarantee       string
	// comparesTime says how many times as long as its baseline the job takes, in place of a ratio of rates.
	comparesTime bool
	// comparesCPU says the same of its CPU time.
	comparesCPU bool
	// once is for a long job whose figure is not a speed.
	once bool
	// needs are made before the first round, and only for the jobs that were chosen.
	needs []need
	// run starts the timed process with [trial.time] or [trial.while], and then checks its output.
	run func(*trial)
}

// need is an input, a server or a binary that jobs share. Equal ones are provided once.
type need interface{ provide(*lab) }

var groups = map[string]group{}

func register(g group) { groups[g.name] = g }

// runGroup runs the jobs in turn, round after round, so that a slow minute hits a job and its baseline alike.
func runGroup(ctx context.Context, g group, o options, folder string, asked []string) (results []*result, err error) {
	l := &lab{ctx: ctx, options: o, folder: filepath.Join(folder, g.name)}
	defer l.close()
	fmt.Fprintf(os.Stderr, "%s: preparing\n", g.name)
	err = catch(func() {
		l.open()
		results = must(chosenJobs(g.name, g.prepare(l), asked))
	})
	if err != nil {
		return nil, err
	}
	results, err = l.provideFor(results)
	for round := range cmp.Or(o.runs, l.size(5, 1)) {
		for _, r := range results {
			if r.failed || r.once && round > 0 || ctx.Err() != nil {
				continue
			}
			var measured sample
			if failure := catch(func() { measured = l.try(r.job) }); failure != nil {
				err = errors.Join(err, r.fail(failure))
				continue
			}
			r.samples = append(r.samples, measured)
			fmt.Fprintf(os.Stderr, "%s/%s: %s\n", g.name, r.name, measured.wall.Round(time.Millisecond))
		}
	}
	return results, errors.Join(err, ctx.Err())
}

func (r *result) fail(why error) error {
	r.failed = true
	return fmt.Errorf("%s: %w", r.name, why)
}

// provideFor meets the jobs' needs, and returns the jobs but those that need a PostgreSQL which is not installed.
func (l *lab) provideFor(results []*result) (kept []*result, err error) {
	outcomes := map[need]error{}
	for _, r := range results {
		var failure error
		for _, n := range r.needs {
			if _, tried := outcomes[n]; !tried {
				outcomes[n] = catch(func() { n.provide(l) })
			}
			failure = cmp.Or(failure, outcomes[n])
		}
		if errors.Is(failure, pgtest.ErrMissing) {
			fmt.Fprintf(os.Stderr, "%s/%s: skipped: %v\n", r.group, r.name, failure)
			continue
		}
		if failure != nil {
			err = errors.Join(err, r.fail(failure))
		}
		kept = append(kept, r)
	}
	return kept, err
}

// chosenJobs is an empty result for each job that was asked for, and for its limit and baseline.
func chosenJobs(group string, jobs []job, asked []string) ([]*result, error) {
	if len(asked) == 0 {
		asked = []string{group}
	}
	byName, wanted := map[string]*result{}, map[string]bool{}
	var results []*result
	var names []string
	for _, j := range jobs {
		byName[j.name] = &result{group: group, job: j, others: byName}
		results, names = append(results, byName[j.name]), append(names, j.name)
	}
	for _, pattern := range asked {
		found := !strings.HasPrefix(pattern, group+"/")
		for _, j := range jobs {
			if selects(pattern, group+"/"+j.name) {
				found, wanted[j.name], wanted[j.limit], wanted[j.baseline] = true, true, true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("no job matches %q; there are %s", pattern, strings.Join(names, " "))
		}
	}
	return slices.DeleteFunc(results, func(r *result) bool { return !wanted[r.name] }), nil
}

// selects says whether a glob matches a name, or its first parts.
func selects(pattern, name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if matched, _ := path.Match(pattern, name); matched {
			return true
		}
	}
	return false
}
