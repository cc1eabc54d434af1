package duck

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	capi "github.com/duckdb/duckdb-go-bindings"
	"github.com/duckdb/duckdb-go/v2"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/varying"
)

// Session is a connection that keeps its statements planned, and whose rows come and go packed.
// It is for one goroutine.
type Session struct {
	database   *Database
	connection capi.Connection
	statements varying.Cache[*statement]
	mostKept   int
	// revision is the database's when the statements were planned.
	revision uint64
	// unoptimized says that the connection's optimizer is off, and fixed that the database does not allow that.
	unoptimized, fixed bool

	loans []*loan
}

// statement is a prepared one.
type statement struct {
	handle capi.PreparedStatement
	// settled says that its last execution used the plan that it had.
	settled bool
	// hasFrames says that it has window functions that do not stream. DuckDB looks at the optimizer's setting as it runs those,
	// and without it goes through each row's whole frame.
	hasFrames bool
}

var streamingWindow = regexp.MustCompile(`(row_number\(\)|lag\(\w+\)) over \(\)| over \(rows unbounded preceding\)`)

func hasFrames(query string) bool {
	query = strings.ToLower(query)
	windows := strings.Count(query, " over (")
	return windows > 0 && windows > len(streamingWindow.FindAllStringIndex(query, -1))
}

// NewSession opens a session that keeps up to that many statements.
func (d *Database) NewSession(mostKept int) (*Session, error) {
	s := &Session{database: d, mostKept: mostKept}
	if capi.Connect(d.handle, &s.connection) == capi.StateError {
		return nil, errors.New("cannot connect to DuckDB")
	}
	return s, nil
}

// Close must come before the database's.
func (s *Session) Close() {
	s.forget()
	capi.Disconnect(&s.connection)
	s.Reclaim()
}

func (s *Session) forget() {
	for _, statement := range s.statements.Clear() {
		capi.DestroyPrepare(&statement.handle)
	}
}

// optimize turns the connection's optimizer on or off. DuckDB runs all of it over the mere call of a statement
// that is planned already, which is a quarter of a small query's time.
func (s *Session) optimize(on bool) error {
	if s.unoptimized != on || s.fixed {
		return nil
	}
	var result capi.Result
	defer capi.DestroyResult(&result)
	if capi.Query(s.connection, "set session enable_optimizer = "+strconv.FormatBool(on), &result) != capi.StateError {
		s.unoptimized = !on
	} else if on {
		return failure(&result)
	} else {
		s.fixed = true
	}
	return nil
}

// Query streams the result of a query, whose columns must have exactly the types of the layout.
// visit may use the database, but must not query this session.
func (s *Session) Query(ctx context.Context, query string, layout *packed.Layout, visit func(packed.Chunk) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	defer s.interruptOn(ctx)()
	statement, giveBack, err := s.prepare(ctx, query)
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	defer giveBack()
	var result capi.Result
	defer capi.DestroyResult(&result)
	if err := s.optimize(!statement.settled || statement.hasFrames); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	plans := s.database.Plans()
	if capi.ExecutePreparedStreaming(statement.handle, &result) == capi.StateError {
		return cmp.Or(ctx.Err(), failure(&result))
	}
	if statement.settled && plans == s.database.Plans() {
		s.database.reuses.Add(1)
	}
	statement.settled = plans == s.database.Plans() && (statement.settled || strings.Contains(query, rowsFunctionPrefix))
	for chunk := capi.FetchChunk(result); chunk.Ptr != nil; chunk = capi.FetchChunk(result) {
		err := visit(layout.Open(chunk))
		capi.DestroyDataChunk(&chunk)
		if err != nil {
			return err
		}
	}
	return cmp.Or(ctx.Err(), failure(&result))
}

// prepare gives a query's statement, with its values bound.
func (s *Session) prepare(ctx context.Context, query string) (_ *statement, giveBack func(), err error) {
	if revision := s.database.Revision(); revision != s.revision {
		s.forget()
		s.revision = revision
	}
	shape, values := varying.Parameterise(query)
	prepared, kept := s.statements.Take(shape)
	if !kept {
		prepared = &statement{hasFrames: hasFrames(shape)}
		if err := s.optimize(true); err != nil {
			return nil, nil, err
		}
	}
	if len(values) > 0 {
		if (kept || varying.MayKeep(shape) && capi.Prepare(s.connection, shape, &prepared.handle) != capi.StateError) && bind(prepared.handle, values) {
			return prepared, func() {
				if spare, ok := s.statements.Put(shape, prepared, s.mostKept); ok {
					capi.DestroyPrepare(&spare.handle)
				}
			}, nil
		}
		capi.DestroyPrepare(&prepared.handle) // the query as it is will run, or say why not
	}
	query, prepared = varying.Unmarked(query), &statement{}
	if capi.Prepare(s.connection, query, &prepared.handle) != capi.StateError {
		return prepared, func() { capi.DestroyPrepare(&prepared.handle) }, nil
	}
	unprepared := errors.New(capi.PrepareError(prepared.handle))
	capi.DestroyPrepare(&prepared.handle)
	// The driver says of what kind the error is. So would running the query, but then a failed assertion of the planner's would end the database.
	again, err := s.database.PrepareContext(ctx, query)
	if err == nil {
		err = errors.Join(unprepared, again.Close())
	}
	return nil, nil, err
}

func bind(statement capi.PreparedStatement, values []any) bool {
	for i, value := range values {
		var state capi.State
		switch value := value.(type) {
		case int64:
			state = capi.BindInt64(statement, capi.IdxT(i+1), value)
		case string:
			state = capi.BindVarchar(statement, capi.IdxT(i+1), value)
		}
		if state == capi.StateError {
			return false
		}
	}
	return true
}

// failure is a result's error as the driver would give it, or nil.
func failure(result *capi.Result) error {
	message := capi.ResultError(result)
	if message == "" {
		return nil
	}
	return &duckdb.Error{Type: duckdb.ErrorType(capi.ResultErrorType(result)), Msg: message}
}

// interruptOn ends the session's queries once ctx is done, until stop is called.
func (s *Session) interruptOn(ctx context.Context) (stop func()) {
	stopped, left := make(chan struct{}), make(chan struct{})
	unwatch := context.AfterFunc(ctx, func() {
		defer close(left)
		// DuckDB forgets an interrupt when it begins the next phase of a query.
		for tick := time.Tick(10 * time.Millisecond); ; {
			capi.Interrupt(s.connection)
			select {
			case <-stopped:
				return
			case <-tick:
			}
		}
	})
	return func() {
		if !unwatch() {
			close(stopped)
			<-left
		}
	}
}
