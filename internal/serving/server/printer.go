package server

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/serving/intercept"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// event is one thing that a job has to tell. The notebook gets each as a line of JSON.
type event struct {
	// File is what errors call the cell.
	File string `json:"file,omitempty"`

	// Table numbers the printed table that the event is about. Its first event has the columns.
	Table   int64             `json:"table,omitempty"`
	Columns []column          `json:"columns,omitempty"`
	Live    bool              `json:"live,omitempty"`
	Rows    []json.RawMessage `json:"rows,omitempty"`
	// Skipped counts rows of a stream that came too fast to be shown. More says that a bounded table was cut short.
	Skipped int64 `json:"skipped,omitempty"`
	More    bool  `json:"more,omitempty"`
	// Result is then the id by which the page can get all its rows.
	Result string `json:"result,omitempty"`
	// Whole says that the rows are those of a changing table, in place of the earlier ones. It has Omitted more.
	Whole   bool  `json:"whole,omitempty"`
	Omitted int64 `json:"omitted,omitempty"`
	schema  operator.Schema

	Log       json.RawMessage   `json:"log,omitempty"`
	Submitted *flowstore.Change `json:"submitted,omitempty"`
	Error     string            `json:"error,omitempty"`
	Done      bool              `json:"done,omitempty"`
	// Needs is what may get the script accepted, if the Error refuses an edit or a rebuild.
	Needs remedy `json:"needs,omitempty"`
}

type column struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

func columnsOf(schema operator.Schema) []column {
	columns := make([]column, len(schema))
	for i, c := range schema {
		columns[i] = column{c.Name, c.Type.Spark()}
	}
	return columns
}

// printer turns what a script prints and logs into events.
type printer struct {
	// forPage spells a row as a list of texts, so that a browser rounds no number, and shows a
	// stream's latest rows in place of its first. Otherwise a row is an object.
	forPage bool
	// whole sends a table in pieces, without limits.
	whole     bool
	mostRows  int64
	mostBytes int64
	receive   func(event)
	respell   func(string) string

	tables atomic.Int64
	mu     sync.Mutex
}

func (u *user) newPrinter(mostRows int, receive func(event)) *printer {
	return &printer{mostRows: int64(mostRows), mostBytes: u.server.limits.ResultMB << 20, receive: receive, respell: u.Respell}
}

func (p *printer) send(e event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.receive(e)
}

// close drops whatever a straggler still logs, once there is no caller to write to.
func (p *printer) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.receive = func(event) {}
}

func (p *printer) logger() zerolog.Logger { return zerolog.New(p).Level(zerolog.WarnLevel) }

// Write takes a line of the log.
func (p *printer) Write(line []byte) (int, error) {
	p.send(event{Log: json.RawMessage(p.respell(string(line)))})
	return len(line), nil
}

// console is the console format, printing to whichever printer the engine has at the time.
func (e *engine) console(spec operator.Spec) *operator.Spec {
	spec.Write = func(ctx context.Context, env *operator.Env, node *operator.Node, query string) error {
		t, relation := e.begin(env, node.Inputs[0]), "("+query+"\n)"
		if t.whole {
			return t.sendAll(ctx, relation)
		}
		rows, err := t.read(ctx, relation, 0)
		if rows.More && t.keep != nil {
			rows.Result = t.keep(false).id
		}
		if err == nil {
			t.send(t.header)
			t.send(rows)
		}
		return err
	}
	spec.Sink = func(_ context.Context, env *operator.Env, node *operator.Node) (operator.Sink, error) {
		if e.printer == nil {
			return intercept.Discard{}, nil
		}
		t := e.begin(env, node.Inputs[0])
		t.send(t.header)
		if node.Inputs[0].Whole {
			return changingPrintout{t, node.Inputs[0]}, nil
		}
		return t, nil
	}
	return &spec
}

// printout is one table on its way to a printer.
type printout struct {
	*printer
	db     *operator.DB
	header event
	// row is the SQL that spells a row.
	row         string
	rows, bytes int64

	// keep is set for a bounded table on the page. In a flow, its rows are unspooled until it is kept.
	keep      func(inFlow bool) result
	kept      result
	unspooled []json.RawMessage
}

func (e *engine) begin(env *operator.Env, table operator.Table) *printout {
	p := e.printer
	t := &printout{printer: p, db: env.DB, row: rowjson.Object(table.Schema, env.Zone)}
	t.header = event{Table: p.tables.Add(1), Columns: columnsOf(table.Schema), Live: table.Unbounded, Whole: table.Whole, schema: table.Schema}
	if p.forPage {
		cell := func(c operator.Column) string { return rowjson.Text(operator.Ident(c.Name), c.Type, env.Zone) }
		t.row = "json_array(" + table.Schema.Join(cell) + ")::varchar"
	}
	if p.forPage && !table.Unbounded {
		t.keep = e.keep
	}
	return t
}

// read spells as many rows of a relation as there is room for. count is their number, if it is known.
func (t *printout) read(ctx context.Context, relation string, count int64) (event, error) {
	e := event{Table: t.header.Table}
	if t.forPage && t.header.Live {
		t.rows, t.bytes, e.Skipped = 0, 0, max(count-t.mostRows, 0)
	}
	var row []byte
	query := fmt.Sprintf("select %s from (from %s limit %d offset %d)", t.row, relation, t.mostRows-t.rows+1, e.Skipped)
	err := t.db.Each(ctx, query, []any{&row}, func() error {
		e.More = t.rows == t.mostRows
		if e.More {
			return nil
		}
		t.rows, t.bytes = t.rows+1, t.bytes+int64(len(row))
		if t.bytes > t.mostBytes {
			return operator.Fatal(fmt.Errorf("the result is larger than this server's limit of %d MB; select less, or save it and download the file", t.mostBytes>>20))
		}
		e.Rows = append(e.Rows, row)
		return nil
	})
	return e, err
}

func (t *printout) Prepare(ctx context.Context, step *operator.Step) (intent operator.Intent, err error) {
	if step.In[0].Count == 0 {
		return intent, nil
	}
	rows, err := t.read(ctx, step.In[0].Rows, step.In[0].Count)
	if err == nil && t.keep != nil {
		rows.Result, err = t.spool(ctx, step.In[0].Rows, rows)
	}
	if err == nil {
		intent.Data, err = json.Marshal(rows)
	}
	return intent, err
}

func (t *printout) Publish(_ context.Context, intent operator.Intent) error {
	var rows event
	err := json.Unmarshal(intent.Data, &rows)
	rows.Table = t.header.Table
	if err == nil {
		t.send(rows)
	}
	return err
}

// changingPrintout is a table that is sent again as it changes.
type changingPrintout struct {
	*printout
	table operator.Table
}

// Prepare sends the rows at once, as the next ones will replace them whatever becomes of the step.
func (t changingPrintout) Prepare(ctx context.Context, step *operator.Step) (intent operator.Intent, err error) {
	relation, dataset := step.In[0].Newest(t.table)
	if relation == "" {
		return intent, nil
	}
	return intent, t.sendWhole(ctx, relation, dataset.Omitted)
}

// sendWhole sends the first rows of a changing table in place of the earlier ones. The table has omitted more than the relation.
func (t *printout) sendWhole(ctx context.Context, relation string, omitted int64) error {
	var count int64
	if err := t.db.QueryRowContext(ctx, "select count(*) from "+relation).Scan(&count); err != nil {
		return err
	}
	t.rows, t.bytes = 0, 0
	rows, err := t.read(ctx, relation, 0)
	if err == nil {
		rows.Whole, rows.Omitted = true, omitted+count-int64(len(rows.Rows))
		t.send(rows)
	}
	return err
}
