package rowjson

import (
	"fmt"

	"github.com/tidemark/tidemark/internal/sql/rowjson/internal/columnfile"
	"github.com/tidemark/tidemark/pkg/operator"
)

// column is one column of a batch: its texts, and the numbers that they stand for.
type column struct {
	operator.Column
	nested         bool
	spellings      []spelling
	texts, numbers columnfile.Column
	// parsed says that numbers has all the values. usual is their spelling, or else the last one that fitted.
	parsed bool
	usual  int
}

func newColumn(of operator.Column, storedAs, epochUnit string) *column {
	c := &column{Column: of, nested: of.Type.IsNested(), spellings: spellingsOf(of.Type, epochUnit)}
	c.texts = columnfile.Column{Name: storedAs, Kind: columnfile.Text}
	c.numbers = columnfile.Column{Name: storedAs, Kind: columnfile.Integer}
	_, c.numbers.Scale, _ = of.Type.Decimal()
	if of.Type == operator.Double || of.Type == operator.Float {
		c.numbers.Kind = columnfile.Double
	}
	return c
}

// parse makes numbers of the texts, if they are all in one spelling.
// The usual one comes first, so that a batch of NULLs does not change the SQL.
func (c *column) parse() {
	c.parsed = false
	for i := range c.spellings {
		if next := (c.usual + i) % len(c.spellings); c.numbers.Parse(&c.texts, c.spellings[next].parse) {
			c.parsed, c.usual = true, next
			return
		}
	}
}

// join appends the same column of other scanners, as if all had been parsed together.
// Afterwards only what [column.settle] gives is complete.
func (c *column) join(others []*column) {
	empty := c.texts.AllNull()
	for _, other := range others {
		switch {
		case other.texts.AllNull():
		case empty:
			c.parsed, c.usual, empty = other.parsed, other.usual, false
		default:
			c.parsed = c.parsed && other.parsed && c.usual == other.usual
		}
	}
	for _, other := range others {
		if c.parsed {
			c.numbers.Append(&other.numbers)
		} else {
			c.texts.Append(&other.texts)
		}
	}
}

// settle gives what to store, and SQL for the values over that. If they are not all in one usual
// spelling it gives the texts, and no SQL.
func (c *column) settle() (stored *columnfile.Column, sql string) {
	switch {
	case c.Type == operator.String:
		return &c.texts, c.texts.Name
	case c.parsed:
		return &c.numbers, fmt.Sprintf(c.spellings[c.usual].sql, c.numbers.Name)
	}
	return &c.texts, ""
}
