package postgres

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// maxNameLength is in bytes. PostgreSQL would cut a longer one short, and two names might become one.
const maxNameLength = 63

const namePart = `("(?:[^"]|"")+"|[^."]+)`

var tablePath = regexp.MustCompile(`^(?:` + namePart + `\.)?` + namePart + `$`)

// tableName is a table, in a schema or on the search path.
type tableName struct{ schema, table string }

// parseTable reads a path. As in PostgreSQL, a name is in lower case unless it stands in double quotes.
func parseTable(path string) (tableName, error) {
	parts := tablePath.FindStringSubmatch(strings.TrimSpace(path))
	if parts == nil {
		return tableName{}, fmt.Errorf(`%q is not a table's name; write alias.table or alias.schema.table, with "…" around a name that has capitals or dots`, path)
	}
	for i, part := range parts[1:] {
		if strings.HasPrefix(part, `"`) {
			part = strings.ReplaceAll(part[1:len(part)-1], `""`, `"`)
		} else {
			part = strings.Map(lowerASCII, part)
		}
		if err := checkName(part); err != nil {
			return tableName{}, err
		}
		parts[i+1] = part
	}
	return tableName{parts[1], parts[2]}, nil
}

func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r - 'A' + 'a'
	}
	return r
}

func checkName(name string) error {
	if len(name) > maxNameLength || strings.ContainsRune(name, 0) {
		return fmt.Errorf("%q cannot be a name in PostgreSQL, which allows %d bytes and no NUL; choose another", name, maxNameLength)
	}
	return nil
}

// String is the name in SQL.
func (n tableName) String() string {
	if n.schema == "" {
		return operator.Ident(n.table)
	}
	return operator.Ident(n.schema) + "." + operator.Ident(n.table)
}
