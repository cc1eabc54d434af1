package cli_test

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLongWorkShowsABarOnATerminalAndTakesItAway(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	script := "set opened = `cat gate` where type=\"shell\"; select 'finished' as word as t;"
	check(t, os.WriteFile(filepath.Join(folder, "slow.byzer"), []byte(script), 0o600))
	check(t, exec.Command("mkfifo", filepath.Join(folder, "gate")).Run())
	command := exec.CommandContext(t.Context(), "tidemark", "run", "slow.byzer", "--format", "json")
	command.Dir = folder
	terminal, err := pty.StartWithSize(command, &pty.Winsize{Rows: 24, Cols: 80})
	check(t, err)
	defer terminal.Close()
	defer time.AfterFunc(time.Minute, func() { _ = command.Process.Kill() }).Stop()

	screen := bufio.NewReader(terminal)
	for line := ""; !strings.Contains(line, "working"); {
		line, err = screen.ReadString('\r')
		check(t, err)
	}
	check(t, os.WriteFile(filepath.Join(folder, "gate"), nil, 0o600))
	rest, _ := io.ReadAll(screen) // a terminal ends with an error
	check(t, command.Wait())

	before, after, _ := bytes.Cut(rest, []byte(`{"word":"finished"}`))
	if !bytes.HasSuffix(before, []byte(" \r")) && !bytes.HasSuffix(before, []byte("\033[2K\r")) || string(after) != "\r\n" {
		t.Fatalf("the result does not stand on a clean line: %q", rest)
	}
}
