package files

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// nullPartition is Hive's name for the folder of the rows whose value is NULL.
const nullPartition = "__HIVE_DEFAULT_PARTITION__"

// unsafeCharacter is what Hive and Spark escape in a folder's name, for Go and for DuckDB.
const unsafeCharacter = `[\x00-\x1f\x7f"#%'*/:=?\\{\[\]^]`

var unsafeInName = regexp.MustCompile(unsafeCharacter)

// partition is a folder named column=value above a file.
type partition struct {
	column, value string
	null          bool
}

// partitionNamed reads a folder's name.
func partitionNamed(name string) (partition, bool) {
	column, value, ok := strings.Cut(name, "=")
	return partition{unescape(column), unescape(value), value == nullPartition}, ok && column != "" && column[0] != '.'
}

// name is the inverse of partitionNamed. It escapes one more character where the name would be hidden, or mean NULL.
func (p partition) name() string {
	column, value := escape(p.column), escape(p.value)
	if strings.HasPrefix(column, ".") {
		column = "%2E" + column[1:]
	}
	if p.null {
		value = nullPartition
	} else if value == nullPartition {
		value = "%5F" + value[1:]
	}
	return column + "=" + value
}

func (f file) partition(column string) (partition, bool) {
	for _, p := range slices.Backward(f.partitions) {
		if strings.EqualFold(p.column, column) {
			return p, true
		}
	}
	return partition{}, false
}

func partitionColumns(parts []part) []string {
	var names []string
	for _, p := range parts {
		for _, folder := range p.partitions {
			if !containsFold(names, folder.column) {
				names = append(names, folder.column)
			}
		}
	}
	return names
}

// partitionValues is a list of each part's value in a partition column, as text.
func partitionValues(parts []part, column string) string {
	return listOf(parts, func(p part) string {
		if folder, ok := p.partition(column); ok && !folder.null {
			return operator.Literal(folder.value)
		}
		return "null::varchar"
	})
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// escape spells a partition's column or value as Hive and Spark do, who leave all but a few characters as they are.
func escape(text string) string {
	return unsafeInName.ReplaceAllStringFunc(text, func(c string) string { return fmt.Sprintf("%%%02X", c[0]) })
}

func unescape(name string) string {
	if text, err := url.PathUnescape(name); err == nil {
		name = text
	}
	return strings.ToValidUTF8(name, "\uFFFD")
}

// DuckDB spells each byte beyond ASCII in three, so its own names for partitions grow too long where Spark's fit.
// It is given a key in hex instead, cut into pieces that each fit a name, and the files are then moved to their folders.
const (
	// longestName is what file systems allow for one folder, and longestPath bounds a row's folders together.
	longestName, longestPath = 255, 1024

	keyPiece = 240
	keyName  = operator.HiddenPrefix + "key"
	// keySeparator and nullKey are no hex digits.
	keySeparator, nullKey = "x", "n"
)

func (o *output) partitionText(c operator.Column) string {
	return rowjson.Text(operator.Ident(c.Name), c.Type, o.Zone)
}

func (o *output) partitionLimits() (limits []limit) {
	var sizes []string
	for _, column := range o.partitions {
		text := o.partitionText(column)
		size := fmt.Sprintf("%d + coalesce(strlen(regexp_replace(%s, %s, '...', 'g')), %d)",
			len(partition{column: column.Name}.name()), text, operator.Literal(unsafeCharacter), len(nullPartition))
		sizes = append(sizes, size)
		limits = append(limits, limit{fmt.Sprintf("%s > %d", size, longestName), operator.TooLarge,
			fmt.Sprintf("a value of %s makes a folder's name longer than %d bytes; partition by a shorter one, such as left(%[1]s, 20)", column.Name, longestName)})
	}
	if len(sizes)*longestName > longestPath {
		limits = append(limits, limit{fmt.Sprintf("%s > %d", strings.Join(sizes, " + "), longestPath), operator.TooLarge,
			fmt.Sprintf("the names of a row's partition folders are together longer than %d bytes; partition by fewer or shorter values", longestPath)})
	}
	return limits
}

// partitionKeys is the select list that DuckDB partitions by, and its names.
func (o *output) partitionKeys() (selection, names string) {
	key := "concat_ws('" + keySeparator + "', " + o.partitions.Join(func(c operator.Column) string {
		return "coalesce(hex(" + o.partitionText(c) + "), '" + nullKey + "')"
	}) + ")"
	var pieces, named []string
	for start := 0; start < 2*min(len(o.partitions)*longestName, longestPath); start += keyPiece {
		name := fmt.Sprint(keyName, len(named))
		pieces, named = append(pieces, fmt.Sprintf("substr(%s, %d, %d) as %s", key, start+1, keyPiece, name)), append(named, name)
	}
	return strings.Join(pieces, ", "), strings.Join(named, ", ")
}

// grouped keeps the order of each partition's rows. DuckDB sorts them by their keys, and shuffles equal ones
// unless they come sorted already and on one thread, which the outer numbering sees to.
func grouped(query, keys string) string {
	return fmt.Sprintf("select * exclude (%[1]s) from (select *, row_number() over () as %[1]s from (from (%s) order by %s, row_number() over ())) where %[1]s > 0",
		operator.HiddenPrefix+"place", query, keys)
}

// writePartitions puts a query's rows in folders below the stage, in files that are named after stem.
func (o *output) writePartitions(ctx context.Context, query, stage, stem string) (int64, error) {
	keyed := filepath.Join(stage, keyName)
	rows, err := o.write(ctx, query, destination{path: keyed, partitioned: true})
	if err != nil || rows == 0 {
		return 0, errors.Join(err, os.RemoveAll(keyed))
	}
	// Files are counted by folder whatever its case, as some file systems have one folder for a and A.
	counts := map[string]int{}
	err = filepath.WalkDir(keyed, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		folder, err := o.folderOfKey(filepath.Dir(path[len(keyed)+1:]))
		if err != nil {
			return err
		}
		name := fmt.Sprintf("%s-%d%s%s", stem, counts[strings.ToLower(folder)], o.extension, stagedSuffix)
		counts[strings.ToLower(folder)]++
		return moveInto(path, filepath.Join(stage, folder, name))
	})
	return rows, errors.Join(err, os.RemoveAll(keyed))
}

// folderOfKey gives the partition folders that DuckDB's folders stand for.
func (o *output) folderOfKey(pieces string) (folder string, err error) {
	key := ""
	for piece := range strings.SplitSeq(pieces, "/") {
		_, digits, _ := strings.Cut(piece, "=")
		key += digits
	}
	for i, digits := range strings.Split(key, keySeparator) {
		p := partition{column: o.partitions[i].Name, null: digits == nullKey}
		value, err := hex.DecodeString(digits)
		if err != nil && !p.null {
			return "", fmt.Errorf("DuckDB wrote a partition %s: %w", pieces, err)
		}
		p.value = string(value)
		folder = filepath.Join(folder, p.name())
	}
	return folder, nil
}
