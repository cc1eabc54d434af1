package scripttest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tidemark/tidemark/internal/serving/intercept"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/files"
)

// input is a source of the script, and the way to its fixture.
type input struct {
	name, folder string
	// node is the load as the script has it.
	node      *operator.Node
	spec      *operator.Spec
	footprint operator.Footprint
	// saved is where an earlier save has put what the load reads, or "".
	saved string
}

func (in *input) path(extension string) string {
	return filepath.Join(in.folder, "input", in.name+extension)
}

func (in *input) missing(advice string) error {
	return fmt.Errorf("table %s has no fixture; create %s", in.node.Name, advice)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// files finds the file or the folder that stands for a load of files.
func (in *input) files() (string, error) {
	known := in.spec.Extensions
	for _, extension := range slices.Concat([]string{""}, known, []string{known[0] + ".gz"}) {
		if exists(in.path(extension)) {
			return in.path(extension), nil
		}
	}
	if in.saved == "" {
		return "", in.missing(fmt.Sprintf("%s, or the folder %s with several files", in.path(known[0]), in.path("")+"/"))
	}
	return in.saved, nil
}

// fileLoad reads a fixture with the real reader, and the script's own options.
func (t *testRun) fileLoad(real *operator.Spec) *operator.Spec {
	spec := intercept.Spec(real, func(node *operator.Node) (*operator.Node, error) {
		path, err := t.inputs[node.Options[fixtureOption]].files()
		return intercept.At(node, path), err
	})
	if newSource := spec.Source; newSource != nil {
		spec.Source = func(ctx context.Context, env *operator.Env, node *operator.Node) (operator.Source, error) {
			ending := *node // the flow may be planned for a watched folder
			ending.Output.Unbounded = false
			if node.Output.Unbounded { // see inLockstep
				ending.Options = maps.Clone(node.Options)
				ending.Options[files.FileByFile] = "true"
			}
			return newSource(ctx, env, &ending)
		}
	}
	return spec
}

// schema is the columns in the fixture's .schema file, or "".
func (in *input) schema() (string, error) {
	path := in.path(".schema")
	if !exists(path) {
		return "", nil
	}
	lines, err := readLines(path)
	if err != nil {
		return "", err
	}
	text := strings.Join(lines, " ")
	if _, err := operator.ParseSchema(text); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// farAhead is when a message was stored, where the script can see that and the fixture does not say.
// It is the same in every run, and holds back no real event's time.
var farAhead = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)

// readLines reads a text file as editors save it.
func readLines(path string) ([]string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	lines := strings.Split(string(content), "\n")
	for i, line := range lines {
		lines[i] = strings.TrimSuffix(line, "\r")
	}
	return lines, nil
}

// datasets reads a fixture of messages: one a line, with a blank line between datasets.
func (in *input) datasets() ([][]rowjson.Message, error) {
	path := in.path(".jsonl")
	if !exists(path) {
		return nil, in.missing(path + ", with one JSON object a line")
	}
	lines, err := readLines(path)
	if err != nil {
		return nil, err
	}
	usual := rowjson.Message{Place: path, Time: time.Now()}
	if subjects := in.footprint.Subjects; subjects != nil {
		usual.Place = strings.NewReplacer("*", "test", ">", "test").Replace(subjects[0])
	}
	if in.node.Options.Bool(rowjson.Metadata.Name) {
		usual.Time = farAhead
	}
	var datasets [][]rowjson.Message
	startsDataset := true
	for i, line := range lines {
		if strings.TrimSpace(line) == "" {
			startsDataset = true
			continue
		}
		message := usual
		message.Data, message.Position = []byte(line), int64(i+1)
		if in.footprint.Subjects != nil {
			err = unwrap(&message, "_subject", "_time", "_headers")
		} else if in.hasKeys() {
			message.Key = fmt.Sprint("line", i+1)
			err = unwrap(&message, rowjson.KeyColumn)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
		if startsDataset {
			datasets, startsDataset = append(datasets, nil), false
		}
		if sitsOut := strings.TrimSpace(line) == "[]" && in.hasKeys(); !sitsOut { // a key's value could not be without a row
			datasets[len(datasets)-1] = append(datasets[len(datasets)-1], message)
		}
	}
	return datasets, nil
}

// hasKeys says that the load is of a bucket, and makes use of its keys.
func (in *input) hasKeys() bool {
	return in.footprint.Bucket != "" && (in.node.Options.Bool(rowjson.Metadata.Name) || in.spec.SourceKey(in.node).Columns != nil)
}

// unwrap moves those fields, which describe a message, out of it. A line without any stays byte for byte.
func unwrap(message *rowjson.Message, fields ...any) error {
	decoder := json.NewDecoder(bytes.NewReader(message.Data))
	if first, _ := decoder.Token(); first != json.Delim('{') || !json.Valid(message.Data) {
		return nil
	}
	var kept [][]byte
	var headers map[string]string
	described := false
	for decoder.More() {
		var value json.RawMessage
		key, _ := decoder.Token() // the line is valid
		_ = decoder.Decode(&value)
		var into any
		var example string
		if !slices.Contains(fields, any(key)) {
			quoted, _ := json.Marshal(key)
			kept = append(kept, fmt.Appendf(nil, "%s:%s", quoted, value))
			continue
		}
		switch key {
		case "_subject":
			into, example = &message.Place, `"orders.north"`
		case "_time":
			into, example = &message.Time, `"2026-01-31T08:00:00Z"`
		case "_headers":
			into, example = &headers, `{"name": "text"}`
		case rowjson.KeyColumn:
			into, example = &message.Key, `"north"`
		}
		described = true
		if json.Unmarshal(value, into) != nil {
			return fmt.Errorf("%s is %.60s; write it like %s", key, value, example)
		}
	}
	if described {
		message.Data, message.Headers = fmt.Appendf(nil, "{%s}", bytes.Join(kept, []byte(","))), map[string][]string{}
	}
	for name, value := range headers {
		message.Headers[name] = []string{value}
	}
	return nil
}
