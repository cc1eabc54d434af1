package server

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	defaultRows = 5000
	// defaultWatch is how long a script that prints a stream collects its rows, unless it has a timeout.
	defaultWatch = 10 * time.Second
	// longestTimeout is in milliseconds, and fits a time.Duration.
	longestTimeout = 1 << 40
)

// runScript is Byzer's /run/script.
func runScript(r *request) error {
	j := &job{file: "script", alone: r.flag("sessionPerRequest")}
	j.script, j.JobName, j.Timeout = r.text("sql"), r.text("jobName"), min(r.number("timeout", -1), longestTimeout)
	if j.Timeout <= 0 {
		j.watchFor = defaultWatch
	}
	answer := &answer{withSchema: r.flag("includeSchema"), mostRows: r.number("outputSize", defaultRows), job: j, rows: []json.RawMessage{}}
	if r.flag("silence") {
		answer.mostRows = 0
	}
	j.printer = r.user.newPrinter(answer.mostRows, answer.receive)
	async := r.flag("async")
	r.flag("sessionPerUser") // users never share a catalog, whatever it says
	r.expect(strings.TrimSpace(j.script) != "", "sql", "a script")
	r.expect(answer.mostRows >= 0 && answer.mostRows < 1<<31, "outputSize", "a number of rows")
	// To run what a client meant only to have analysed would do harm.
	r.expect(r.text("executeMode") == "" || r.text("executeMode") == "query", "executeMode", "query, the only mode here")
	r.expect(!r.flag("skipPhysicalJob"), "skipPhysicalJob", "false; tidemark explain checks a script without running it")
	if r.wrong != nil {
		return r.wrong
	}
	if async {
		return runInBackground(r, j, answer)
	}
	end, err := r.user.accept(r.Context(), j)
	if err != nil {
		return err
	}
	defer end()
	if err := j.run(); err != nil {
		return err
	}
	if answer.truncated {
		r.w.Header().Set("Tidemark-Truncated", "true")
	}
	return r.reply(answer.body())
}

func runInBackground(r *request, j *job, answer *answer) error {
	server := r.user.server
	callback, err := server.callbackURL(r.text("callback"))
	if err != nil {
		return err
	}
	end, err := r.user.accept(context.Background(), j)
	if err != nil {
		return err
	}
	empty := answer.body()
	go func() {
		defer end()
		server.callBack(callback, j, answer, j.run())
	}()
	r.w.Header().Set("Tidemark-Job", j.GroupID)
	return r.reply(empty)
}

// answer collects the last table that a job prints.
type answer struct {
	withSchema bool
	mostRows   int
	job        *job

	header event
	rows   []json.RawMessage
	// truncated says that the table has more rows than mostRows.
	truncated bool
}

func (a *answer) receive(e event) {
	if e.Columns != nil {
		a.header, a.rows, a.truncated = e, []json.RawMessage{}, false
	}
	if e.Table == a.header.Table {
		a.rows, a.truncated = append(a.rows, e.Rows...), a.truncated || e.More
	}
	if a.header.Live && len(a.rows) >= a.mostRows {
		a.job.cancel(errSeenRows)
	}
}

func (a *answer) body() any {
	if !a.withSchema {
		return a.rows
	}
	schema := make(operator.Schema, len(a.header.Columns))
	for i, c := range a.header.Columns {
		schema[i] = operator.Column{Name: c.Name, Type: c.duck}
	}
	body := map[string]any{"schema": sparkStruct(schema), "data": a.rows}
	if a.truncated && a.mostRows > 0 {
		body["truncated"] = true
	}
	return body
}

// sparkStruct is a schema in the JSON that Spark writes.
func sparkStruct(schema operator.Schema) any {
	fields := make([]any, len(schema))
	for i, c := range schema {
		fields[i] = map[string]any{"name": c.Name, "type": sparkType(c.Type), "nullable": true, "metadata": struct{}{}}
	}
	return map[string]any{"type": "struct", "fields": fields}
}

var sparkJSONNames = map[string]string{"tinyint": "byte", "smallint": "short", "int": "integer", "bigint": "long"}

func sparkType(t operator.Type) any {
	if element, ok := t.Element(); ok {
		return map[string]any{"type": "array", "elementType": sparkType(element), "containsNull": true}
	}
	if key, value, ok := t.Entry(); ok {
		return map[string]any{"type": "map", "keyType": sparkType(key), "valueType": sparkType(value), "valueContainsNull": true}
	}
	if fields, ok := t.Fields(); ok {
		return sparkStruct(fields)
	}
	if name, ok := sparkJSONNames[t.Spark()]; ok {
		return name
	}
	return t.Spark()
}

// runningJobs is Byzer's /runningjobs.
func runningJobs(r *request) error {
	jobs, err := r.user.runningJobs(r.Context())
	if err != nil {
		return err
	}
	byID := map[string]jobInfo{}
	for _, j := range jobs {
		byID[j.GroupID] = j
	}
	return r.reply(byID)
}

// killJob is Byzer's /killjob.
func killJob(r *request) error {
	id, name := r.text("groupId"), r.text("jobName")
	if id == "" && name == "" {
		return refuse(http.StatusBadRequest, "name the job by groupId or jobName; /runningjobs lists yours")
	}
	if err := r.user.kill(r.Context(), func(j jobInfo) bool { return j.GroupID == id || id == "" && j.JobName == name }); err != nil {
		return err
	}
	return r.reply(struct{}{})
}
