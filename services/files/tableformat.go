package files

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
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
