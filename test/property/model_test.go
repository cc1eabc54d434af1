package property

import "slices"

// This file models marked tables in memory, from the words of the manual. It shares no code with the engine.

type row struct{ k, n int }

type dataset struct {
	mark   int
	failed bool
	rows   []row
}

// facts is what a mark knows of itself. It has rows of the marks in holds, which are more than its own after a merge.
type facts struct {
	holds    []int
	variable *int
}

type table struct {
	name string
	// origin names the table that made the marks, if there are any.
	origin      string
	hasVariable bool
	datasets    []dataset
	marks       map[int]facts
}

// byMark has one dataset for each mark.
func (t table) byMark() (marks []dataset) {
	for _, d := range t.datasets {
		if len(marks) == 0 || marks[len(marks)-1].mark != d.mark {
			marks = append(marks, dataset{mark: d.mark})
		}
		last := &marks[len(marks)-1]
		last.rows, last.failed = append(last.rows, d.rows...), last.failed || d.failed
	}
	return marks
}

func (t table) with(datasets []dataset) table {
	t.datasets = datasets
	return t
}

// each changes the rows of each dataset that has not failed.
func (t table) each(change func(dataset) []row) table {
	t.datasets = slices.Clone(t.datasets)
	for i, d := range t.datasets {
		if !d.failed {
			t.datasets[i].rows = change(d)
		}
	}
	return t
}

func (t table) failing(fails func(whole dataset) bool) table {
	t.datasets = slices.Clone(t.datasets)
	for _, whole := range t.byMark() {
		if !fails(whole) {
			continue
		}
		for i, d := range t.datasets {
			if d.mark == whole.mark {
				t.datasets[i] = dataset{mark: d.mark, failed: true}
			}
		}
	}
	return t
}

func marked(origin string, datasets []dataset) table {
	t := table{origin: origin, marks: map[int]facts{}}
	for i, d := range datasets {
		d.mark, t.marks[i+1] = i+1, facts{holds: []int{i + 1}}
		t.datasets = append(t.datasets, d)
	}
	return t
}

// runsOfKeys makes a dataset of each run of rows with one key.
func (t table) runsOfKeys() (runs []dataset) {
	for _, d := range t.datasets {
		for _, r := range d.rows {
			if len(runs) == 0 || runs[len(runs)-1].rows[0].k != r.k {
				runs = append(runs, dataset{})
			}
			runs[len(runs)-1].rows = append(runs[len(runs)-1].rows, r)
		}
	}
	return runs
}

func (t table) cleared() table {
	datasets := slices.Clone(t.datasets)
	for i := range datasets {
		datasets[i].mark = 0
	}
	return table{datasets: datasets}
}

func (t table) withVariable(value func([]row) *int) table {
	marks := map[int]facts{}
	for _, d := range t.byMark() {
		marks[d.mark] = facts{t.marks[d.mark].holds, value(d.rows)}
	}
	t.marks, t.hasVariable = marks, true
	return t
}

func (t table) split(size int) table {
	var pieces []dataset
	for _, d := range t.datasets {
		if len(d.rows) == 0 {
			pieces = append(pieces, d)
		}
		for rows := range slices.Chunk(d.rows, size) {
			pieces = append(pieces, dataset{mark: d.mark, rows: rows})
		}
	}
	return t.with(pieces)
}

// merge lets a failed dataset go by without counting it.
func (t table) merge(size int) table {
	left := len(slices.DeleteFunc(slices.Clone(t.datasets), func(d dataset) bool { return d.failed }))
	marks := map[int]facts{}
	var out, group []dataset
	for _, d := range t.datasets {
		members := []dataset{d}
		if !d.failed {
			if group, left = append(group, d), left-1; len(group) < size && left > 0 {
				continue
			}
			members, group = group, nil
		}
		joined := dataset{mark: d.mark, failed: d.failed}
		for _, member := range members {
			joined.rows = append(joined.rows, member.rows...)
			marks[d.mark] = facts{union(marks[d.mark].holds, t.marks[member.mark].holds), t.marks[d.mark].variable}
		}
		out = append(out, joined)
	}
	t.datasets, t.marks = out, marks
	return t
}

// pair runs a query over the marks of two tables that have one number.
func (t table) pair(other table, query func(top, bottom []row) []row) table {
	out := table{origin: t.origin, hasVariable: t.hasVariable || other.hasVariable, marks: map[int]facts{}}
	sides := map[int][2]dataset{}
	for i, side := range []table{t, other} {
		for _, d := range side.byMark() {
			both := sides[d.mark]
			both[i] = d
			sides[d.mark] = both
		}
	}
	for mark := 1; len(out.datasets) < len(sides); mark++ {
		both, found := sides[mark]
		if !found {
			continue
		}
		known := t.marks[mark]
		if known.holds = union(known.holds, []int{mark}); other.origin == t.origin {
			known.holds = union(known.holds, other.marks[mark].holds)
		}
		if !t.hasVariable {
			known.variable = other.marks[mark].variable
		}
		d := dataset{mark: mark, failed: both[0].failed || both[1].failed}
		if !d.failed {
			d.rows = query(both[0].rows, both[1].rows)
		}
		out.datasets, out.marks[mark] = append(out.datasets, d), known
	}
	return out
}

// after drops each mark that holds rows of one that the trigger failed.
func (t table) after(trigger table) table {
	var failed []int
	for _, d := range trigger.datasets {
		if d.failed {
			failed = union(failed, trigger.marks[d.mark].holds)
		}
	}
	return t.failing(func(d dataset) bool {
		return slices.ContainsFunc(t.marks[d.mark].holds, func(mark int) bool { return slices.Contains(failed, mark) })
	})
}

func union(a, b []int) []int {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func sum(rows []row) (total int) {
	for _, r := range rows {
		total += r.n
	}
	return total
}
