package session

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/script"
	"github.com/tidemark/tidemark/pkg/operator"
)

var (
	listColumns, _  = operator.ParseSchema("name string, path string, isDirectory boolean, bytes bigint, modified timestamp")
	countColumns, _ = operator.ParseSchema("path string, directories bigint, files bigint, bytes bigint")
)

// fileSystem is !fs, which only reads.
func (r *run) fileSystem(s *script.Command) (*catalog.Definition, error) {
	action, pattern := s.Arguments[0], s.Arguments[1]
	schema, look := listColumns, list
	if action.Is("-count") {
		schema, look = countColumns, count
	} else if !action.Is("-ls") {
		return nil, action.Errorf(`!%s has -ls and -count, not %s; change files with set … where type="shell"`, s.Name, action)
	}
	if err := r.flush(); err != nil {
		return nil, err
	}
	place, err := r.variables.Guard.Path(pattern.String())
	if err != nil {
		return nil, pattern.Errorf("%w", err)
	}
	paths := []string{place}
	if matches, _ := filepath.Glob(place); matches != nil {
		paths = matches
	}
	var rows [][]string
	for _, path := range paths {
		more, err := look(path)
		if err != nil {
			return nil, r.postpone(pattern.Errorf("%w", err), &catalog.Definition{At: s.Start(), Node: operator.Node{Path: path}})
		}
		rows = append(rows, more...)
	}
	if r.Guard != nil {
		for _, row := range rows {
			path := &row[slices.Index(schema.Names(), "path")]
			*path = r.Guard.Respell(*path)
		}
	}
	return literal("fs", s.Start(), schema, rows), nil
}

func list(path string) ([][]string, error) {
	row := func(path string, info fs.FileInfo) []string {
		return []string{info.Name(), path, strconv.FormatBool(info.IsDir()), fmt.Sprint(info.Size()), info.ModTime().UTC().Format(time.RFC3339)}
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return [][]string{row(path, info)}, nil
	}
	entries, err := os.ReadDir(path)
	var rows [][]string
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil { // else it has just been removed
			rows = append(rows, row(filepath.Join(path, entry.Name()), info))
		}
	}
	return rows, err
}

func count(root string) ([][]string, error) {
	var directories, files, bytes int64
	err := filepath.Walk(root, func(_ string, info fs.FileInfo, err error) error {
		switch {
		case err != nil:
		case info.IsDir():
			directories++
		default:
			files, bytes = files+1, bytes+info.Size()
		}
		return err
	})
	return [][]string{{root, fmt.Sprint(directories), fmt.Sprint(files), fmt.Sprint(bytes)}}, err
}
