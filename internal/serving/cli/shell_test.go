package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
)

const ctrlC, ctrlD, up = "\x03", "\x04", "\x1b[A"

// terminal is tidemark shell on a pseudo-terminal.
type terminal struct {
	t       *testing.T
	command *exec.Cmd
	tty     *os.File
	output  chan string
	// seen is all output so far, and unread that after the last text that was waited for.
	seen, unread string
}

func openShell(t *testing.T, folder string) *terminal { return openShellWith(t, folder, "json") }

func openShellWith(t *testing.T, folder, format string) *terminal {
	command := exec.CommandContext(t.Context(), "tidemark", "shell", "--format", format, "--listen", "127.0.0.1:0")
	command.Dir, command.Env = folder, append(os.Environ(), "TERM=xterm", "XDG_STATE_HOME="+folder)
	tty, err := pty.StartWithSize(command, &pty.Winsize{Rows: 40, Cols: 200})
	check(t, err)
	term := &terminal{t: t, command: command, tty: tty, output: make(chan string, 1000)}
	t.Cleanup(func() { _, _ = tty.Close(), command.Wait() })
	go func() {
		defer close(term.output)
		for buffer := make([]byte, 4096); ; {
			n, err := tty.Read(buffer)
			if term.output <- string(buffer[:n]); err != nil {
				return
			}
		}
	}()
	term.press("", "tidemark> ")
	return term
}

// press types keys, and waits for each of the texts in turn.
func (term *terminal) press(keys string, texts ...string) {
	term.t.Helper()
	_, err := term.tty.WriteString(keys)
	check(term.t, err)
	deadline := time.After(time.Minute)
	for _, text := range texts {
		for !strings.Contains(term.unread, text) {
			select {
			case more, open := <-term.output:
				term.seen += more
				if term.unread += more; !open {
					term.t.Fatalf("the shell ended without %q:\n%q", text, term.unread)
				}
			case <-deadline:
				term.t.Fatalf("no %q after %q:\n%q", text, keys, term.unread)
			}
		}
		_, term.unread, _ = strings.Cut(term.unread, text)
	}
}

// enter types an entry, and waits for the texts and the next prompt.
func (term *terminal) enter(keys string, texts ...string) {
	term.t.Helper()
	term.press(keys+"\r", append(append([]string{"\r\n"}, texts...), "tidemark> ")...)
}

func TestCtrlCKeepsTheSession(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	check(t, os.WriteFile(filepath.Join(folder, "a.json"), []byte(`{"seen":1}`), 0o600))
	term := openShell(t, folder)
	term.enter("select 41 as n as kept;", `{"n":41}`)

	term.press("select sum(hash(id)) from range(100000000000000);\r", "working")
	term.press(ctrlC, "error: interrupted", "tidemark> ")

	term.enter("load json.`*.json` where watch='true' and settle='0 seconds' as stream;")
	for range 2 {
		term.press("select * from stream;\r", `{"seen":1}`)
		term.press(ctrlC, "tidemark> ")
	}

	term.press("select 'dropped\r", "-> ")
	term.press("too", "too") // the editor shows its prompt a moment before it takes Ctrl-C as a key
	term.press(ctrlC, "tidemark> ")
	term.enter("select n + 1 as m from kept;", `{"m":42}`)
	term.press(ctrlD)
	check(t, term.command.Wait())
}

func TestHistoryOutlastsTheShell(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	term := openShell(t, folder)
	term.press("select 6 * 7 as n -- a comment\r", "-> ")
	term.enter("\tas t;", `{"n":42}`)
	term.enter(`set password = "hunter2";`)
	check(t, term.command.Process.Signal(syscall.SIGTERM))
	check(t, term.command.Wait())

	openShell(t, folder).enter(up, `{"n":42}`)
}

func TestTabCompletes(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	check(t, os.WriteFile(filepath.Join(folder, "a.csv"), []byte("Amount,größe,net price\n5,6,7\n"), 0o600))
	term := openShell(t, folder)
	term.press("load cs\t\t", "csv", "csvStr")
	term.enter(".`a.csv` wh\t hea\tt\t and infers\tt\t as sales;")
	term.press("sel\t s. fro\t sal\t s;", "select s. from sales s;")
	term.press("\x01"+strings.Repeat("\x06", len("select s."))+"am\t", "s.Amount from")
	term.enter("", `{"Amount":5}`)
	term.enter("select * from sales where grö\t = 6 and net\t = 7;", `{"Amount":5,`)
	term.enter("!des\t sa\t;", `"col_name":"Amount"`)
	term.enter("run sales as addwatermarkv\t.`` where v='1' as m;", "has no mark")
}
