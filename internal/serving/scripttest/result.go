package scripttest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Result is how a script's outputs stand against their expected files.
type Result struct {
	// Files and Rows count what was compared.
	Files, Rows int
	// Differences has lines on each expected file that is wrong, missing or left over, or under Update on each that was changed.
	Differences string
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
		o, path := t.outputs[key], found[key]
		delete(found, key)
		rows, difference := o.final(), ""
		switch {
		case path == "" && o.optional && len(rows) == 0:
			continue
		case path == "":
			path = filepath.Join(folder, o.name+".jsonl")
			difference = path + " is missing; create it, or let --update write it\n" + diff(path, nil, rows, o.schema)
		default:
			lines, err := readLines(path)
			if err != nil {
				return nil, err
			}
			difference = diff(path, lines, rows, o.schema)
		}
		if t.Update && difference != "" {
			if err := writeRows(path, rows); err != nil {
				return nil, err
			}
			difference = "wrote " + path + "\n"
		}
		result.Files, result.Rows = result.Files+1, result.Rows+len(rows)
		result.Differences += difference
	}
	for _, path := range slices.Sorted(maps.Values(found)) {
		if !t.Update {
			result.Differences += path + " belongs to no save of the script; rename it, or let --update remove it\n"
			continue
		}
		if err := os.Remove(path); err != nil {
			return nil, err
		}
		result.Differences += "removed " + path + "\n"
	}
	return result, nil
}

func writeRows(path string, rows []row) error {
	var content []byte
	for _, r := range rows {
		content = append(append(content, r.json...), '\n')
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o666)
}

const mostShown = 100

// diff lists the expected lines that no row matches and the rows that no line does, or is "".
func diff(path string, expected []string, rows []row, schema operator.Schema) string {
	unmatched := map[string][]row{}
	for _, r := range rows {
		value := canonical(r.json, schema)
		unmatched[value] = append(unmatched[value], r)
	}
	var changes []string
	for i, line := range expected {
		switch value := canonical(line, schema); {
		case strings.TrimSpace(line) == "":
		case value == "":
			changes = append(changes, fmt.Sprintf("-%s    (line %d is not one JSON object)", line, i+1))
		case len(unmatched[value]) > 0:
			unmatched[value] = unmatched[value][1:]
		default:
			changes = append(changes, "-"+line)
		}
	}
	for _, rows := range unmatched {
		for _, r := range rows {
			if r.note != "" {
				r.json += "    (" + r.note + ")"
			}
			changes = append(changes, "+"+r.json)
		}
	}
	if changes == nil {
		return ""
	}
	// A row that has changed then stands beside what it was.
	slices.SortFunc(changes, func(a, b string) int { return strings.Compare(a[1:], b[1:]) })
	if len(changes) > mostShown {
		changes = append(changes[:mostShown], fmt.Sprintf("… and %d more", len(changes)-mostShown))
	}
	return fmt.Sprintf("--- %s\n+++ what the script gave\n%s\n", path, strings.Join(changes, "\n"))
}

// canonical spells equal rows alike, whatever their spaces, order of keys and trailing zeros.
// It is "" for a line that is no object.
func canonical(line string, schema operator.Schema) string {
	var object map[string]any
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.UseNumber()
	if !json.Valid([]byte(line)) || decoder.Decode(&object) != nil || object == nil {
		return ""
	}
	for name, value := range object {
		column, _ := schema.Find(name)
		object[name] = respellNumbers(value, column.Type)
	}
	text, _ := json.Marshal(object) // it was decoded
	return string(text)
}

// respellNumbers rounds doubles to 12 digits, as the last ones of a sum depend on batching.
func respellNumbers(value any, t operator.Type) any {
	switch value := value.(type) {
	case json.Number:
		if number, err := value.Float64(); err != nil {
			return value
		} else if t == operator.Double || number == 0 {
			return json.Number(strconv.FormatFloat(number, 'g', 12, 64))
		}
		if exact, ok := new(big.Rat).SetString(value.String()); ok {
			digits, _ := exact.FloatPrec()
			return json.Number(exact.FloatString(digits))
		}
	case []any:
		element, _ := t.Element()
		for i := range value {
			value[i] = respellNumbers(value[i], element)
		}
	case map[string]any:
		fields, _ := t.Fields()
		_, element, isMap := t.Entry()
		for name := range value {
			if field, _ := fields.Find(name); !isMap {
				element = field.Type
			}
			value[name] = respellNumbers(value[name], element)
		}
	}
	return value
}
