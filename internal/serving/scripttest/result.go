package scripttest

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Result is how a script's outputs stand against their expected files.
type Result struct {
	// Files and Rows count what was compared.
	Files, Rows int
	Differences []Difference
}

// Difference is an expected file that is wrong, missing or left over.
type Difference struct {
	Path string
	// Text says what differs, in lines.
	Text string
	// LeftOver says that no output belongs to the file.
	LeftOver bool
	rows     []row
}

func (t *testRun) result() (*Result, error) {
	result, folder := &Result{}, filepath.Join(t.Folder, "expected")
	entries, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	found := map[string]string{}
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".jsonl"); ok && !strings.HasPrefix(name, ".") {
			found[strings.ToLower(name)] = filepath.Join(folder, entry.Name())
		}
	}
	for _, key := range slices.Sorted(maps.Keys(t.outputs)) {
		o := t.outputs[key]
		d := Difference{Path: found[key], rows: o.final()}
		delete(found, key)
		switch {
		case d.Path == "" && o.optional && len(d.rows) == 0:
			continue
		case d.Path == "":
			d.Path = filepath.Join(folder, o.name+".jsonl")
			d.Text = d.Path + " is missing; create it, or let --update write it\n" + diff(d.Path, nil, d.rows, o.schema)
		default:
			lines, err := readLines(d.Path)
			if err != nil {
				return nil, err
			}
			d.Text = diff(d.Path, lines, d.rows, o.schema)
		}
		result.Files, result.Rows = result.Files+1, result.Rows+len(d.rows)
		if d.Text != "" {
			result.Differences = append(result.Differences, d)
		}
	}
	for _, path := range slices.Sorted(maps.Values(found)) {
		text := fmt.Sprintf("%s belongs to no save of the script; rename it, or let --update remove it\n", path)
		result.Differences = append(result.Differences, Difference{Path: path, Text: text, LeftOver: true})
	}
	return result, nil
}

// Accept makes the expected file what the script gave.
func (d Difference) Accept() error {
	if d.LeftOver {
		return os.Remove(d.Path)
	}
	var content []byte
	for _, r := range d.rows {
		content = append(append(content, r.json...), '\n')
	}
	if err := os.MkdirAll(filepath.Dir(d.Path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(d.Path, content, 0o666)
}
