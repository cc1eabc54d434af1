package operator

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// A database keeps this many statements parsed, of up to this many bytes.
const mostPrepared, longestPrepared = 64, 32 << 10

var (
	// varyingMark is a comment that no user's text can hold. In SQL that is quoted as text, its quotes are doubled and it is no mark.
	// They are a pair, as DuckDB looks for quotes in comments too when it replaces Unicode spaces.
	varyingMark = "/*''" + rand.Text()[:12] + "*/"
	// Other statements may keep their text, as a view does, or refuse parameters.
	takesParameters = regexp.MustCompile(`^(select|copy \(select) `)
)

// Varying is a literal whose value changes from step to step. Much of a small step goes on reading SQL,
// and [DB.Exec] and [DB.Each] read queries that differ only in such values once.
func Varying[T int64 | string](value T) string {
	if text, isText := any(value).(string); isText {
		return varyingMark + Literal(text) + varyingMark
	}
	return fmt.Sprint(varyingMark, value, varyingMark)
}

// unmarked is a query as errors should quote it.
func unmarked(query string) string { return strings.ReplaceAll(query, varyingMark, "") }

// parameterise takes the varying values out of a query. It gives none if the query must run as it is.
func parameterise(query string) (shape string, values []any) {
	if len(query) > longestPrepared || !takesParameters.MatchString(query) {
		return "", nil
	}
	parts := strings.Split(query, varyingMark)
	for i := 1; i < len(parts); i += 2 {
		if number, err := strconv.ParseInt(parts[i], 10, 64); err == nil {
			values = append(values, number)
		} else if text := strings.Trim(parts[i], "'"); parts[i] == Literal(text) {
			values = append(values, text)
		} else { // text with escapes is rare
			return "", nil
		}
		parts[i] = "$" + strconv.Itoa(len(values))
	}
	return strings.Join(parts, ""), values
}

// prepared holds statements by their text while nobody uses them.
type prepared struct {
	mutex sync.Mutex
	idle  map[string]*sql.Stmt
}

// borrow gives a query's statement and its arguments, or nil if it has no use for one.
func (db *DB) borrow(ctx context.Context, query string, args []any) (statement *sql.Stmt, values []any, giveBack func()) {
	shape, values := parameterise(query)
	if len(values) == 0 || len(args) > 0 {
		return nil, nil, nil
	}
	if statement = db.prepared.take(shape); statement == nil {
		var err error
		if statement, err = db.PrepareContext(ctx, shape); err != nil {
			return nil, nil, nil // the query as it is will run, or say why not
		}
	}
	return statement, values, func() { db.prepared.put(shape, statement) }
}

func (p *prepared) take(shape string) *sql.Stmt {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	defer delete(p.idle, shape)
	return p.idle[shape]
}

// put makes room by closing any one statement.
func (p *prepared) put(shape string, statement *sql.Stmt) {
	p.mutex.Lock()
	if p.idle == nil {
		p.idle = map[string]*sql.Stmt{}
	}
	spare := p.idle[shape]
	for other := range p.idle {
		if spare != nil || len(p.idle) < mostPrepared {
			break
		}
		spare = p.idle[other]
		delete(p.idle, other)
	}
	p.idle[shape] = statement
	p.mutex.Unlock()
	if spare != nil {
		_ = spare.Close()
	}
}
