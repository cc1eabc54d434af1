package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
)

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
