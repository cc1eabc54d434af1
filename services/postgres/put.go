package postgres

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
)

// span is whole lines of a file that was rendered, in bytes.
type span struct{ start, end int64 }

func (s span) in(file io.ReaderAt) io.Reader {
	return io.NewSectionReader(file, s.start, s.end-s.start)
}

// render writes a relation's rows to a file for put, a line for each, and counts them.
func (t *target) render(ctx context.Context, relation, path string) (int64, error) {
	return t.env.DB.Exec(ctx, fmt.Sprintf(`copy (select %s from %s) to %s (format csv, header false, quote '', escape '', new_line '\n', compression none, use_tmp_file false)`,
		line(t.schema, t.columns, t.env.Zone), relation, operator.Literal(path)))
}

// fewRows is how many a step renders itself. DuckDB is faster for each row, but plans its COPY each time.
const fewRows = 1000

// renderStep is render for some of a step's input.
func (t *target) renderStep(ctx context.Context, step *operator.Step, relation, path string) (count int64, err error) {
	if step.In[0].Count > fewRows {
		return t.render(ctx, relation, path)
	}
	file, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	var text string
	out := bufio.NewWriter(file)
	err = batch.EffectsOf(step).Each(ctx, "select "+line(t.schema, t.columns, t.env.Zone)+" from "+relation, []any{&text}, func() error {
		count++
		_, err := out.WriteString(text + "\n")
		return err
	})
	return count, cmp.Or(err, out.Flush(), file.Close())
}

// put writes each span whole or not at all, in order and in one round trip. For each it says why
// the table refused its rows, or nil.
func (t *target) put(ctx context.Context, file io.ReaderAt, spans ...span) (refused []error, err error) {
	names := namesOf(t.columns)
	for i, name := range names {
		names[i] = operator.Ident(name)
	}
	attempts := make([]attempt, len(spans))
	for i, lines := range spans {
		switch {
		case t.keys == nil:
			attempts[i] = attempt{"copy " + t.name.String() + " (" + strings.Join(names, ", ") + ") from stdin", lines.in(file)}
		case t.deletes():
			attempts[i] = attempt{"copy " + t.stage + " from stdin;" + t.delete(lines), withOffsets(file, lines)}
		default:
			attempts[i] = attempt{"copy " + t.stage + " from stdin;" + t.upsert(lines), withOffsets(file, lines)}
		}
	}
	if refused, err = t.try(ctx, attempts...); t.keys != nil && codeOf(err) == noConflictIndex {
		err = t.lacksIndex()
	}
	for _, why := range refused {
		if why != nil && err == nil && !t.deletes() {
			err = t.checkRowsFault(ctx, why)
		}
	}
	return refused, err
}

// openLines opens a file that was rendered, and gives the span of all of it.
func openLines(path string) (*os.File, span, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, span{}, err
	}
	file, err := os.Open(path)
	return file, span{0, info.Size()}, err
}

// putFile is putWhole for all of a file.
func (t *target) putFile(ctx context.Context, path string) (refused, err error) {
	file, whole, err := openLines(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return t.putWhole(ctx, file, whole)
}

// putWhole is the first put of some lines.
func (t *target) putWhole(ctx context.Context, file io.ReaderAt, lines span) (refused, err error) {
	if err := t.clearStage(ctx); err != nil {
		return nil, err
	}
	each, err := t.put(ctx, file, lines)
	if err != nil {
		return nil, err
	}
	return located(each[0]), nil
}

// attempt is statements that hold one COPY, and the lines that it reads.
type attempt struct {
	statements string
	lines      io.Reader
}

// try makes the attempts in order, in one round trip, and says for each why its rows were refused, or nil.
// One that is refused leaves the transaction as it was. After any other error the connection is closed.
//
// No answer is waited for: each attempt begins by going back to a savepoint, which the one before has
// moved if it succeeded, and the server skips the lines of a COPY that has failed.
func (c *conn) try(ctx context.Context, attempts ...attempt) (refused []error, err error) {
	queries := []attempt{{statements: "savepoint attempt"}}
	for _, a := range attempts {
		queries = append(queries, attempt{"rollback to attempt;" + a.statements + "; release attempt; savepoint attempt", a.lines})
	}
	queries = append(queries, attempt{statements: "rollback to attempt; release attempt"})

	socket, sent := c.pg.Conn(), make(chan error, 1)
	go func() {
		err := send(socket, queries)
		if errors.As(err, new(*fs.PathError)) {
			_ = socket.SetDeadline(time.Now()) // no answer will come
		} else {
			err = nil // the reader learns why the connection broke
		}
		sent <- err
	}()
	for _, query := range queries {
		err := c.call(ctx, c.answer)
		if _, isRefusal := refusal(err); err != nil && (!isRefusal || query.lines == nil) {
			_ = socket.Close()
			return nil, cmp.Or(<-sent, err)
		}
		refused = append(refused, err)
	}
	return refused[1 : len(refused)-1], <-sent
}

func send(socket io.Writer, queries []attempt) error {
	out := bufio.NewWriterSize(socket, 64<<10)
	var encoded []byte
	write := func(message pgproto3.FrontendMessage) (err error) {
		if encoded, err = message.Encode(encoded[:0]); err == nil {
			_, err = out.Write(encoded)
		}
		return err
	}
	piece := make([]byte, 64<<10)
	for _, query := range queries {
		err := write(&pgproto3.Query{String: query.statements})
		for query.lines != nil && err == nil {
			var n int
			if n, err = query.lines.Read(piece); n > 0 {
				err = cmp.Or(write(&pgproto3.CopyData{Data: piece[:n]}), err)
			}
		}
		if errors.Is(err, io.EOF) {
			err = write(&pgproto3.CopyDone{})
		}
		if err != nil {
			return err
		}
	}
	return out.Flush()
}

// answer reads the server's answer to one query, and returns the error in it.
func (c *conn) answer(ctx context.Context) (said error) {
	for {
		message, err := c.pg.ReceiveMessage(ctx)
		if err != nil {
			return err
		}
		switch m := message.(type) {
		case *pgproto3.ErrorResponse:
			said = pgconn.ErrorResponseToPgError(m)
		case *pgproto3.ReadyForQuery:
			return said
		}
	}
}

// save writes a bounded query in one transaction.
func save(ctx context.Context, env *operator.Env, node *operator.Node, query string) error {
	schema, err := env.DB.Describe(ctx, query)
	if err != nil {
		return err
	}
	t, err := newTarget(env, node, operator.Table{Name: node.Inputs[0].Name, Schema: schema})
	if err != nil || env.DryRun {
		return err
	}
	if err := t.connect(ctx); err != nil {
		return err
	}
	defer t.Close()
	// A transaction that is rolled back learns the table's columns, so that no lock is held while the query runs.
	wanted := false
	err = t.withRollback(ctx, func() (err error) {
		if wanted, _, err = t.applySaveMode(ctx); err != nil || !wanted {
			return err
		}
		return t.open(ctx, t.mode() == operator.Overwrite && !node.Options.Bool("truncate"))
	})
	if err != nil || !wanted {
		return err
	}
	path := env.TempFile()
	defer func() { _ = os.Remove(path) }()
	if _, err := t.render(ctx, "("+query+"\n)", path); err != nil {
		return err
	}
	if err := t.begin(ctx); err != nil {
		return err
	}
	// The query may have taken long enough for someone else to create the table.
	if wanted, _, err := t.applySaveMode(ctx); err != nil || !wanted {
		return err
	}
	if err := t.open(ctx, t.mode() == operator.Overwrite); err != nil {
		return err
	}
	if refused, err := t.putFile(ctx, path); err != nil || refused != nil {
		return cmp.Or(err, refused)
	}
	if err := env.CrashPoint("rows copied"); err != nil {
		return err
	}
	return t.exec(ctx, "commit")
}

func (t *target) lacksIndex() error {
	return operator.Fatal(operator.BadOption("idCol", "idCol needs a primary key or a unique index on just its columns; in PostgreSQL, run: create unique index on %s (%s)",
		t.name, t.keyList(namesOf(t.columns))))
}
