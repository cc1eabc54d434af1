package files

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/tidemark/tidemark/internal/localpath"
	"github.com/tidemark/tidemark/pkg/operator"
)

const mostAlternatives = 1000

var braces = regexp.MustCompile(`\{([^{}]*,[^{}]*)\}`)

// file is one file of a load, as it was when it was listed.
type file struct {
	// path is spelled as the script spells it.
	path string
	version
	partitions []partition
	// excerpt is set for a watched file of text.
	excerpt *excerpt
	// rows is set for any other watched file that stays in place: those that have been taken of it.
	rows *prefix
	// isReplaced is then set if the file no longer starts with those.
	isReplaced *bool
}

// version tells one state of a file from the next, without reading it.
type version struct {
	Size     int64
	Modified int64
}

func versionOf(info fs.FileInfo) version { return version{info.Size(), info.ModTime().UnixNano()} }

// localPath refuses a path that is not on this machine.
func localPath(path string) (string, error) {
	path = strings.TrimPrefix(path, "file://")
	if path == "" {
		return "", errors.New("the path is empty; put a file or a folder between the backquotes")
	}
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return "", fmt.Errorf("only a shell knows ~; write ${HOME}/%s", rest)
	}
	if prefix := localpath.Scheme(path); prefix != "" {
		return "", fmt.Errorf("%s paths are not supported; mount the store, or copy the files to a local folder", prefix)
	}
	return filepath.Clean(path), nil
}

// isHidden says whether a folder's entry is something other than finished data.
func isHidden(name string) bool {
	lower := strings.ToLower(name)
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "~$") ||
		strings.HasPrefix(name, "_") || strings.HasSuffix(lower, ".part") || strings.HasSuffix(lower, ".tmp")
}

// listing is what a path stands for at one moment.
type listing struct {
	files []file
	// folders were looked into, and journals and the logs of Spark's streams found in them.
	folders, journals, sparkLogs []string
}

// lister finds the files of a path: a file, a folder or a glob.
type lister struct {
	// recursive enters every folder, and not just partitions.
	recursive bool
	listing
}

// list gives files in name order, and none for a path that does not exist.
func list(path string, recursive bool) (listing, error) {
	l := lister{recursive: recursive}
	root := "."
	if filepath.IsAbs(path) {
		root = "/"
	}
	if err := l.match(root, strings.Split(path, "/"), nil); err != nil {
		return listing{}, err
	}
	if patterns := alternatives(path); len(l.files) == 0 && len(patterns) > 1 {
		if len(patterns) > mostAlternatives {
			return listing{}, fmt.Errorf("the braces in %s make more than %d paths", path, mostAlternatives)
		}
		for _, pattern := range patterns {
			if err := l.match(root, strings.Split(pattern, "/"), nil); err != nil {
				return listing{}, err
			}
		}
	}
	slices.SortFunc(l.files, func(a, b file) int { return cmp.Compare(a.path, b.path) })
	l.files = slices.CompactFunc(l.files, func(a, b file) bool { return a.path == b.path })
	// A path may name just some partitions of a table that is being overwritten.
	for isPartition(filepath.Base(path)) {
		path = filepath.Dir(path)
		entries, _ := os.ReadDir(path)
		l.noteLogs(path, entries)
	}
	return l.listing, nil
}

func (l *lister) noteLogs(folder string, entries []fs.DirEntry) {
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, hiddenPrefix) && strings.HasSuffix(name, journalSuffix) {
			l.journals = append(l.journals, filepath.Join(folder, name))
		} else if name == sparkLog && entry.IsDir() {
			l.sparkLogs = append(l.sparkLogs, filepath.Join(folder, sparkLog))
		}
	}
}

// reads describes the listing to a save that may overwrite it.
func (l listing) reads() []operator.File {
	var reads []operator.File
	for _, folder := range l.folders {
		reads = append(reads, operator.File{Path: localpath.Real(folder), Folder: true})
	}
	var folder, real string
	for _, f := range l.files {
		if filepath.Dir(f.path) != folder {
			folder, real = filepath.Dir(f.path), localpath.Real(filepath.Dir(f.path))
		}
		reads = append(reads, operator.File{Path: filepath.Join(real, filepath.Base(f.path)), Size: f.Size, Modified: f.Modified})
	}
	return reads
}

// alternatives expands {a,b}, and gives up past mostAlternatives.
func alternatives(pattern string) []string {
	at := braces.FindStringSubmatchIndex(pattern)
	if at == nil {
		return []string{pattern}
	}
	var patterns []string
	for choice := range strings.SplitSeq(pattern[at[2]:at[3]], ",") {
		if patterns = append(patterns, alternatives(pattern[:at[0]]+choice+pattern[at[1]:])...); len(patterns) > mostAlternatives {
			break
		}
	}
	return patterns
}

// match follows the segments of a pattern from a folder. One that names an entry as it stands is no glob.
func (l *lister) match(folder string, segments []string, partitions []partition) error {
	if len(segments) == 0 {
		return l.add(folder, partitions)
	}
	segment, rest := segments[0], segments[1:]
	exact := filepath.Join(folder, segment)
	if _, err := os.Lstat(exact); err == nil || !strings.ContainsAny(segment, "*?[") {
		return l.match(exact, rest, partitions)
	}
	if matchesParts, _ := filepath.Match(segment, "part-0"+filepath.Ext(segment)); matchesParts && len(rest) == 0 {
		l.folders = append(l.folders, folder)
	}
	if segment == "**" {
		if err := l.match(folder, rest, partitions); err != nil {
			return err
		}
	}
	return l.eachVisible(folder, partitions, func(entry fs.DirEntry, below []partition) error {
		path := filepath.Join(folder, entry.Name())
		if segment == "**" && entry.IsDir() {
			return l.match(path, segments, below)
		}
		if matched, _ := filepath.Match(segment, entry.Name()); matched && segment != "**" {
			return l.match(path, rest, below)
		}
		return nil
	})
}

func (l *lister) add(path string, partitions []partition) error {
	info, err := os.Stat(path)
	switch {
	case isAbsent(err):
		return nil
	case err != nil:
		return err
	case info.Mode().IsRegular():
		l.files = append(l.files, file{path: path, version: versionOf(info), partitions: partitions})
	}
	if !info.IsDir() {
		return nil
	}
	l.folders = append(l.folders, path)
	return l.eachVisible(path, partitions, func(entry fs.DirEntry, below []partition) error {
		child := filepath.Join(path, entry.Name())
		if entry.IsDir() && len(below) == len(partitions) && !l.recursive || entry.Type() == fs.ModeSymlink && isFolder(child) {
			return nil
		}
		return l.add(child, below)
	})
}

// eachVisible visits a folder's entries, each with the partitions that hold below it.
func (l *lister) eachVisible(folder string, partitions []partition, visit func(fs.DirEntry, []partition) error) error {
	entries, err := os.ReadDir(folder)
	if err != nil && !isAbsent(err) {
		return err
	}
	l.noteLogs(folder, entries)
	for _, entry := range entries {
		below := partitions
		if folder, ok := partitionNamed(entry.Name()); ok && entry.IsDir() {
			below = append(slices.Clip(partitions), folder)
		} else if isHidden(entry.Name()) {
			continue
		}
		if err := visit(entry, below); err != nil {
			return err
		}
	}
	return nil
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
