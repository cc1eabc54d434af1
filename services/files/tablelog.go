package files

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/localpath"
)

// tableFormat is a table whose own log says which of the Parquet files in its folder count.
type tableFormat struct{ name, format, root string }

// tableAt recognises the root of such a table.
func tableAt(folder string) (tableFormat, bool) {
	switch {
	case isFolder(filepath.Join(folder, "_delta_log")):
		return tableFormat{"a Delta", "delta", folder}, true
	case isFolder(filepath.Join(folder, ".hoodie")):
		return tableFormat{"a Hudi", "hudi", folder}, true
	}
	metadata, _ := os.ReadDir(filepath.Join(folder, "metadata"))
	return tableFormat{"an Iceberg", "iceberg", folder}, slices.ContainsFunc(metadata, func(entry os.DirEntry) bool {
		return strings.HasSuffix(strings.TrimSuffix(entry.Name(), ".gz"), ".metadata.json")
	})
}

// tableAround finds the table that one of the folders lies in, or is.
func tableAround(folders ...string) (tableFormat, bool) {
	seen := map[string]bool{}
	for _, folder := range folders {
		for folder = localpath.Real(folder); !seen[folder]; folder = filepath.Dir(folder) {
			seen[folder] = true
			if table, ok := tableAt(folder); ok {
				return table, true
			}
		}
	}
	return tableFormat{}, false
}

func (t tableFormat) loadError(path string) error {
	return fmt.Errorf("%s has files of %s table (%s). As plain parquet they would include rows that were deleted or replaced, "+
		"and the format %s cannot be loaded yet; export the table to a folder of its own with the program that writes it", path, t.name, t.root, t.format)
}

func (t tableFormat) saveError(path string) error {
	return fmt.Errorf("%s belongs to %s table (%s), whose log would not list the new files, and the format %s cannot be saved yet; save to a folder outside it",
		path, t.name, t.root, t.format)
}

// sparkLog is the folder in which a Spark stream lists the files that it has committed. Those of a task
// that failed stay beside them, with rows that the next attempt wrote again.
const sparkLog = "_spark_metadata"

// sparkPart matches the names that Spark gives its files, each of which is unique.
var sparkPart = regexp.MustCompile(`^part-\d+-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// dropUncommitted takes out of the listing Spark's files that its log lacks.
func (l *load) dropUncommitted() error {
	for _, log := range slices.Compact(l.listed.sparkLogs) {
		committed, err := committedIn(log)
		if err != nil {
			return err
		}
		root := strings.TrimSuffix(log, sparkLog)
		l.listed.files = slices.DeleteFunc(l.listed.files, func(f file) bool {
			name := filepath.Base(f.path)
			if committed[name] || !strings.HasPrefix(f.path, root) || !sparkPart.MatchString(name) {
				return false
			}
			l.warnOf(log, "files that Spark has not committed in %s are left out, such as %s", log, f.path)
			return true
		})
	}
	return nil
}

// committedIn gives the names of the files in a log. It has a file for each batch, of a version and then
// a JSON object to a line. One whose name ends in .compact includes all before it.
func committedIn(log string) (map[string]bool, error) {
	entries, err := os.ReadDir(log)
	if err != nil {
		return nil, err
	}
	batches, first := map[string]int{}, 0
	for _, entry := range entries {
		digits, isCompact := strings.CutSuffix(entry.Name(), ".compact")
		if number, err := strconv.Atoi(digits); err == nil {
			batches[entry.Name()] = number
			if isCompact {
				first = max(first, number)
			}
		}
	}
	committed := map[string]bool{}
	for name, number := range batches {
		if number < first {
			continue
		}
		content, err := os.ReadFile(filepath.Join(log, name))
		if err != nil {
			return nil, err
		}
		version, lines, _ := bytes.Cut(content, []byte("\n"))
		readable := string(bytes.TrimSpace(version)) == "v1"
		for objects := json.NewDecoder(bytes.NewReader(lines)); readable && objects.More(); {
			var entry struct{ Path string }
			readable = objects.Decode(&entry) == nil
			committed[path.Base(entry.Path)] = true
		}
		if !readable {
			return nil, fmt.Errorf("%s is damaged or of an unknown version, so Spark's committed files cannot be told from those of failed tasks; "+
				"export the table with Spark, or move %s away to read them all", filepath.Join(log, name), sparkLog)
		}
	}
	return committed, nil
}
