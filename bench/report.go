package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
)

// result is a job's runs so far.
type result struct {
	job
	group string
	// others has the group's jobs by name.
	others  map[string]*result
	samples []sample
	failed  bool
}

func (r *result) measured() bool { return r != nil && !r.failed && len(r.samples) > 0 }

func (r *result) rate(s sample) float64 { return float64(r.count) / s.wall.Seconds() }

func (r *result) median(figure func(sample) float64) float64 {
	var values []float64
	for _, s := range r.samples {
		values = append(values, figure(s))
	}
	return median(values)
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// medianRatio compares with another job within each round, and gives the median.
func (r *result) medianRatio(other *result, divide func(ours, theirs sample) float64) float64 {
	var ratios []float64
	for round := range min(len(r.samples), len(other.samples)) {
		ratios = append(ratios, divide(r.samples[round], other.samples[round]))
	}
	return median(ratios)
}

// ratio divides by another job's rate.
func (r *result) ratio(other *result) float64 {
	return r.medianRatio(other, func(ours, theirs sample) float64 { return r.rate(ours) / other.rate(theirs) })
}

// multiples divides the named figures by another job's. It is "" if there are none.
func (r *result) multiples(other *result) string {
	var parts []string
	for i, f := range r.samples[0].figures {
		if f.name != "" {
			multiple := r.medianRatio(other, func(ours, theirs sample) float64 {
				return ours.figures[i].value / max(theirs.figures[i].value, f.floor)
			})
			parts = append(parts, fmt.Sprintf("%s %.2f ×", f.name, multiple))
		}
	}
	return strings.Join(parts, ", ")
}

// column is one of the table's. Its cell is that of a job that was measured.
type column struct {
	title   string
	figures bool
	cell    func(*result) string
}

// columns have medians, but the highest memory of any run.
var columns = []column{
	{"Events a second", true, forEvents(true, func(r *result) string { return thousands(r.median(r.rate)) })},
	{"Rate", true, forEvents(false, func(r *result) string { return thousands(r.median(r.rate)) + " " + r.unit + "/s" })},
	{"Of the read limit", true, (*result).share},
	{"Against others", false, (*result).comparisons},
	{"Seconds", true, func(r *result) string {
		return fmt.Sprintf("%.2f", r.median(func(s sample) float64 { return s.wall.Seconds() }))
	}},
	{"CPU seconds", true, forEvents(false, func(r *result) string { return fmt.Sprintf("%.2f", r.cpuSeconds()) })},
	{"CPU seconds for a million", true, forEvents(true, func(r *result) string { return fmt.Sprintf("%.2f", r.cpuSeconds()*1e6/float64(r.count)) })},
	{"Peak memory", true, (*result).peakMemory},
	{"Guarantee", false, func(r *result) string { return r.guarantee }},
	{"Notes", false, (*result).notes},
}

// forEvents keeps a column to the jobs that count events, or to the others.
func forEvents(events bool, cell func(*result) string) func(*result) string {
	return func(r *result) string {
		if (r.unit == "events") != events {
			return ""
		}
		return cell(r)
	}
}

func (r *result) cpuSeconds() float64 {
	return r.median(func(s sample) float64 { return s.cpu.Seconds() })
}

func (r *result) share() string {
	if limit := r.others[r.limit]; limit.measured() {
		return fmt.Sprintf("%.2f", r.ratio(limit))
	}
	return ""
}

func (r *result) comparisons() string {
	var parts []string
	for _, name := range append([]string{r.baseline}, r.peers...) {
		switch other := r.others[name]; {
		case !other.measured():
		case r.multiples(other) != "":
			parts = append(parts, fmt.Sprintf("%s `%s`", r.multiples(other), name))
		case r.comparesCPU:
			parts = append(parts, fmt.Sprintf("%.1f times the CPU of `%s`", r.cpuSeconds()/other.cpuSeconds(), name))
		case r.comparesTime:
			parts = append(parts, fmt.Sprintf("%.2f times as long as `%s`", float64(r.count)/float64(other.count)/r.ratio(other), name))
		default:
			parts = append(parts, fmt.Sprintf("%.2f × `%s`", r.ratio(other), name))
		}
	}
	return strings.Join(parts, ", ")
}

func (r *result) peakMemory() string {
	var peak int64
	for _, s := range r.samples {
		peak = max(peak, s.peakBytes)
	}
	return megabytes(peak)
}

// notes has the medians of the job's own figures, and then the last run's notes.
func (r *result) notes() string {
	last := r.samples[len(r.samples)-1]
	var parts []string
	for i, f := range last.figures {
		parts = append(parts, fmt.Sprintf(f.format, r.median(func(s sample) float64 { return s.figures[i].value })))
	}
	return strings.Join(append(parts, last.notes...), "; ")
}

// printTable writes Markdown that also lines up on a terminal. It leaves out the columns that no job has.
func printTable(w io.Writer, results []*result) error {
	rows := [][]string{{"Job"}, {"---"}}
	for _, r := range results {
		name := "`" + r.group + "/" + r.name + "`"
		if !r.measured() {
			name += " FAILED"
		}
		rows = append(rows, []string{name})
	}
	for _, c := range columns {
		cells := []string{c.title, "---"}
		if c.figures {
			cells[1] = "--:"
		}
		for i, r := range results {
			cells = append(cells, "")
			if r.measured() {
				cells[2+i] = c.cell(r)
			}
		}
		if strings.Join(cells[2:], "") == "" {
			continue
		}
		for i := range rows {
			rows[i] = append(rows[i], cells[i])
		}
	}
	table := tabwriter.NewWriter(w, 0, 0, 1, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintf(table, "| %s\t|\n", strings.Join(row, "\t| ")) // Flush has the error
	}
	return table.Flush()
}

func megabytes(bytes int64) string {
	if bytes < 10e6 {
		return fmt.Sprintf("%.1f MB", float64(bytes)/1e6)
	}
	return thousands(float64(bytes)/1e6) + " MB"
}

func thousands(value float64) string {
	if value < 10 {
		return fmt.Sprintf("%.2f", value)
	}
	text := fmt.Sprintf("%.0f", value)
	for at := len(text) - 3; at > 0; at -= 3 {
		text = text[:at] + "," + text[at:]
	}
	return text
}

// bar is a job of the group streams, by a pattern for its name.
type bar struct{ pattern, label string }

var panels = []struct {
	title string
	bars  []bar
}{
	{"Few rows out", []bar{
		{"read-limit", "Read limit: only counts"},
		{"filter-1%/1/parallel", "Tidemark, 1% filter"},
		{"go/filter-1%", "Go by hand, 1% filter"},
		{"bento/filter-1%", "Bento, 1% filter"},
		{"window/1/parallel", "Tidemark, keyed window"},
	}},
	{"Few rows out, at 1,000 events a message", []bar{
		{"filter-1%/1000/parallel", "Tidemark, 1% filter"},
		{"window/1000/parallel", "Tidemark, keyed window"},
	}},
	{"Every row out", []bar{
		{"publish-limit/bare", "Publish limit"},
		{"publish-limit/headers", "Publish limit, with our headers"},
		{"pass-through/1/parallel", "Tidemark, pass-through"},
		{"go/pass-through", "Go by hand, pass-through"},
		{"bento/pass-through", "Bento, pass-through"},
	}},
}

var colours = map[string]string{exactlyOnce: "#1565a8", atLeastOnce: "#e09a3e", "": "#a9b1b8"}

// writeChart draws the rates of the headline jobs that were measured, as SVG.
func writeChart(file string, results []*result) error {
	const width, barsAt, longestBar, rowHeight = 760, 236, 440, 24
	find := func(b bar) *result {
		at := slices.IndexFunc(results, func(r *result) bool { return r.measured() && selects("streams/"+b.pattern, r.group+"/"+r.name) })
		if at < 0 {
			return nil
		}
		return results[at]
	}
	fastest := 0.0
	for _, panel := range panels {
		for _, b := range panel.bars {
			if r := find(b); r != nil {
				fastest = max(fastest, r.median(r.rate))
			}
		}
	}
	if fastest == 0 {
		return errors.New("there is nothing to chart: it shows jobs of the group streams, such as streams/*/1/parallel")
	}
	var body strings.Builder
	text := func(x, y int, attributes, words string) {
		fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\"%s>%s</text>\n", x, y, attributes, words)
	}
	box := func(x, y, length int, guarantee string) {
		fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"16\" fill=\"%s\"/>\n", x, y-13, length, colours[guarantee])
	}
	y := 28
	text(16, y, ` font-size="16" font-weight="bold"`, "Events a second")
	for i, key := range [][2]string{{exactlyOnce, exactlyOnce}, {atLeastOnce, atLeastOnce}, {"", "a limit of NATS"}} {
		box(barsAt+130*i, y, 16, key[0])
		text(barsAt+130*i+22, y, "", key[1])
	}
	for _, panel := range panels {
		bars := slices.DeleteFunc(slices.Clone(panel.bars), func(b bar) bool { return find(b) == nil })
		if len(bars) > 0 {
			y += rowHeight * 3 / 2
			text(16, y, ` font-weight="bold"`, panel.title)
		}
		for _, b := range bars {
			y += rowHeight
			r := find(b)
			rate := r.median(r.rate)
			length := int(longestBar * rate / fastest)
			text(barsAt-8, y, ` text-anchor="end"`, b.label)
			box(barsAt, y, length, r.guarantee)
			text(barsAt+length+6, y, "", thousands(math.Round(rate/1000)*1000))
		}
	}
	return os.WriteFile(file, fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
%[3]s</svg>
`, width, y+rowHeight, body.String()), 0o644)
}
