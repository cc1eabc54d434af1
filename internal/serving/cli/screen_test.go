package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/creack/pty"
)

var terminalToken = regexp.MustCompile(`(?s)\x1b\[(\d*)([A-Za-z])|.`)

// linesOf plays output as a terminal without edges would, and gives the lines that are left.
func linesOf(output string) (shown []string) {
	lines, row, column := [][]rune{nil}, 0, 0
	for _, token := range terminalToken.FindAllStringSubmatch(output, -1) {
		switch count, _ := strconv.Atoi(token[1]); {
		case token[0] == "\r":
			column = 0
		case token[0] == "\n":
			row++
			lines = append(lines, make([][]rune, max(row+1-len(lines), 0))...)
		case token[2] == "A":
			row -= count
		case token[2] == "J":
			lines = lines[:row+1]
			fallthrough
		case token[2] == "K":
			lines[row] = lines[row][:min(column, len(lines[row]))]
		case token[2] == "":
			for len(lines[row]) <= column {
				lines[row] = append(lines[row], ' ')
			}
			lines[row][column] = []rune(token[0])[0]
			column++
		}
	}
	for _, line := range lines {
		shown = append(shown, string(line))
	}
	return shown
}

func TestAChangingTableIsRedrawnAndThenPrintedWhole(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	write := func(name, content string) {
		check(t, os.WriteFile(filepath.Join(folder, "draft"), []byte(content), 0o600))
		check(t, os.Rename(filepath.Join(folder, "draft"), filepath.Join(folder, name)))
	}
	var rows string
	for n := 10; n < 310; n++ {
		rows += fmt.Sprintf(`{"k":"key%d","n":%[1]d}`+"\n", n)
	}
	write("a.json", rows)
	term := openShellWith(t, folder, "table")
	term.enter("load json.`*.json` where watch='true' and settle='0 seconds' and schema='k string, n int' as stream;")
	term.press("select k, sum(n) as n from stream group by k order by n desc;\r", "\r\n")
	check(t, pty.Setsize(term.tty, &pty.Winsize{Rows: 7, Cols: 48}))
	screenIs := func(want ...string) {
		t.Helper()
		got := slices.DeleteFunc(linesOf(term.seen), func(line string) bool { return line == "" || strings.Contains(line, "INF") })
		if got = got[slices.IndexFunc(got, func(line string) bool { return strings.HasPrefix(line, "k ") }):]; !slices.Equal(got, want) {
			t.Fatalf("the screen has:\n%s", strings.Join(got, "\n"))
		}
	}
	term.press("", "of 300 rows", "A\r")

	write("b.json", `{"k":"\u001b[2J`+strings.Repeat("w", 60)+`","n":1000}`)
	term.press("", "of 301 rows", "A\r")
	screenIs("k"+strings.Repeat(" ", 45)+"…", strings.Repeat("-", 46)+"…", `\x1b[2J`+strings.Repeat("w", 39)+"…",
		"key309"+strings.Repeat(" ", 40)+"…", "key308"+strings.Repeat(" ", 40)+"…", "… and 298 more, of 301 rows; live, Ctrl-C stops")

	write("c.json", `{"k":"key10","n":2000}`)
	term.press("", "key10 ")
	term.press(ctrlC, "key11 ", "\n")
	want := []string{fmt.Sprintf("%-67s  %4s", "k", "n"), strings.Repeat("-", 67) + "  ----", fmt.Sprintf("%-67s  2010", "key10"), `\x1b[2J` + strings.Repeat("w", 60) + "  1000"}
	for n := 309; n > 10; n-- {
		want = append(want, fmt.Sprintf("key%-64d  %4[1]d", n))
	}
	term.seen = term.seen[:strings.LastIndex(term.seen, "11\r\n")+2]
	screenIs(want...)
}
