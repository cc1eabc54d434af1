// Bench times whole tidemark processes beside their baselines, checks their output, and prints one table.
//
//	go run ./bench [-short] [NAME…]
//
// A NAME is a group, or the first parts of a job's name, in which * stands for any one part or piece of it:
// streams/window is that job in all its variants, and streams/*/1/parallel one variant of every job.
// A group adds itself with [register].
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

type options struct {
	short bool
	runs  int
	scale float64
	// baselinePath is another tidemark to compare with, or "".
	baselinePath string
	// The binaries, which build fills in.
	tidemarkPath, serverPath, benchPath string
}

func main() {
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := catch(func() { check(run(ctx)) })
	release()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	var o options
	flag.BoolVar(&o.short, "short", false, "small inputs and one run: shows that the jobs work, and little about speed")
	flag.IntVar(&o.runs, "runs", 0, "runs of each job (default 5)")
	flag.Float64Var(&o.scale, "scale", 1, "multiply the events of the stream jobs, and the steps of the group steps, by this `factor`")
	flag.StringVar(&o.tidemarkPath, "tidemark", "", "time this `binary`, and build none")
	flag.StringVar(&o.baselinePath, "baseline", "", "run the group trickle on this `binary` too, such as the last release, and compare")
	chart := flag.String("chart", "", "draw the headline jobs of the group streams in this SVG `file`")
	program := flag.String("program", "", "be one of the baseline programs; the benchmark passes this to itself")
	flag.Usage = usage
	flag.Parse()
	if baseline := programs[*program]; baseline != nil {
		baseline(ctx, flag.Args())
		return nil
	} else if *program != "" {
		return fmt.Errorf("there is no program %q", *program)
	}
	if o.scale <= 0 || o.runs < 0 {
		return errors.New("-scale and -runs must be above 0")
	}
	names := must(chosenGroups(flag.Args()))
	folder := must(os.MkdirTemp("", "tidemark-bench-"))
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	o.build(ctx, folder)
	var results []*result
	for _, name := range names {
		measured, failure := runGroup(ctx, groups[name], o, folder, flag.Args())
		results = append(results, measured...)
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, failure))
		}
	}
	if *chart != "" {
		err = errors.Join(err, writeChart(*chart, results))
	}
	return errors.Join(err, printTable(os.Stdout, results))
}

// chosenGroups is the groups that the arguments mention, or else all but the heavy ones.
func chosenGroups(arguments []string) ([]string, error) {
	var names []string
	for _, argument := range arguments {
		name, _, _ := strings.Cut(argument, "/")
		if _, ok := groups[name]; !ok {
			return nil, fmt.Errorf("there is no group %q; -help lists them", name)
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(arguments) == 0 {
		names = slices.DeleteFunc(slices.Sorted(maps.Keys(groups)), func(name string) bool { return groups[name].heavy })
	}
	return names, nil
}

func usage() {
	fmt.Fprint(os.Stderr, "usage: go run ./bench [flags] [GROUP[/JOB[/VARIANT…]]]…\nAfter the group, * matches within a part: 'streams/*/1/parallel'\n\n")
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		about := groups[name].about
		if groups[name].heavy {
			about += " (runs only when named)"
		}
		fmt.Fprintf(os.Stderr, "  %-12s %s\n", name, about)
	}
	fmt.Fprintln(os.Stderr)
	flag.PrintDefaults()
}
