// Package sift finds all the rows on which a query fails, in two passes over them.
//
// DuckDB gives a query up at its first error, and its TRY hides the message. So the query is rewritten
// to report a failing expression, with the values that it read, and to go on with NULL. The message is
// then had by working that one expression out again, which takes a fraction of the time of a query.
package sift

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// siftedTable is the name under which the query reads the rows.
const siftedTable = operator.HiddenPrefix + "sifted"

// Failures carries out [Effects.Failures].
func Failures(ctx context.Context, db *operator.DB, rows, by string, query func(rows string) string) ([]operator.Refusal, error) {
	tree, err := sqltree.Parse(ctx, db, query(siftedTable))
	if err != nil {
		return nil, err
	}
	probe, err := newProbe(ctx, db, by)
	if err != nil {
		return nil, err
	}
	// A watched filter is no longer pushed down, so rows that the real query never looks at would be
	// blamed. The first pass only learns which expressions fail, and the second watches no others.
	reports, err := probe.run(ctx, tree, rows, func(int) bool { return true })
	failing := map[int]bool{}
	for _, r := range reports {
		failing[r.site] = true
	}
	if err == nil && len(failing) > 0 && len(failing) < len(probe.sites) {
		reports, err = probe.run(ctx, tree, rows, func(site int) bool { return failing[site] })
	}
	if err != nil {
		// What the probe cannot follow is left to the caller, who runs the real query next.
		return nil, ctx.Err()
	}
	return probe.explain(ctx, reports)
}

// explain gives each failing row the error of its first report.
func (p *probe) explain(ctx context.Context, reports []report) ([]operator.Refusal, error) {
	replayer, err := newReplayer(ctx, p.db)
	if err != nil {
		return nil, err
	}
	defer replayer.close()
	var refusals []operator.Refusal
	seen := map[int64]bool{}
	for _, r := range reports {
		site := p.sites[r.site]
		if seen[r.number] || site.expression == nil && !r.texts[0].Valid { // error(NULL) raises nothing
			continue
		}
		seen[r.number] = true
		var why error
		if site.expression == nil {
			why = errors.New(raisedPrefix + r.texts[0].String)
		} else {
			why = replayer.replay(ctx, site, r.texts)
		}
		if site.expression != nil && !batch.IsDataError(why) {
			continue
		}
		refusals = append(refusals, operator.Refusal{Number: r.number, Reason: operator.FailedSQL, Err: why})
	}
	slices.SortFunc(refusals, func(a, b operator.Refusal) int { return cmp.Compare(a.Number, b.Number) })
	return refusals, ctx.Err()
}

// raisedPrefix is what DuckDB puts before the text that its function error is given.
const raisedPrefix = "Invalid Input Error: "
