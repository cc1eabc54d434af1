package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/serving/server/sandbox"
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
	j := &job{file: "script", alone: r.flag("sessionPerRequest"), rebuild: r.rebuildOptions()}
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
	return r.reply(answer.body(), nil)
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
	return r.reply(empty, nil)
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
	if e.Table == a.header.Table && e.Whole {
		a.rows, a.truncated = append(a.rows[:0], e.Rows...), e.Omitted > 0
	} else if e.Table == a.header.Table {
		a.rows, a.truncated = append(a.rows, e.Rows...), a.truncated || e.More
	}
	if a.header.Live && len(a.rows) >= a.mostRows && (!a.header.Whole || a.mostRows == 0) {
		a.job.cancel(errSeenRows)
	}
}

func (a *answer) body() any {
	if !a.withSchema {
		return a.rows
	}
	body := map[string]any{"schema": sparkStruct(a.header.schema), "data": a.rows}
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
	byID := map[string]jobInfo{}
	for _, j := range jobs {
		byID[j.GroupID] = j
	}
	return r.reply(byID, err)
}

// killJob is Byzer's /killjob.
func killJob(r *request) error {
	id, name := r.text("groupId"), r.text("jobName")
	if id == "" && name == "" {
		return refuse(http.StatusBadRequest, "name the job by groupId or jobName; /runningjobs lists yours")
	}
	err := r.user.kill(r.Context(), func(j jobInfo) bool { return j.GroupID == id || id == "" && j.JobName == name })
	return r.reply(struct{}{}, err)
}

// callbackClient follows no redirect, which could lead to a host that is not listed.
var callbackClient = &http.Client{
	Timeout:       10 * time.Second,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// callbackURL is nil if there is none.
func (s *Server) callbackURL(text string) (*url.URL, error) {
	if text == "" {
		return nil, nil
	}
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" {
		return nil, refuse(http.StatusBadRequest, "the callback is not an http or https URL")
	}
	if !sandbox.ListsHost(s.Serve.CallbackHosts, address, map[string]string{"http": "80", "https": "443"}[address.Scheme]) {
		return nil, refuse(http.StatusBadRequest, "the callback's host %s is not among the callback-hosts of the server's settings", address.Host)
	}
	return address, nil
}

// callBack reports how a job in the background has ended: to its callback, once, or else to the log.
func (s *Server) callBack(address *url.URL, j *job, answer *answer, failure error) {
	log := s.Log.With().Str("user", j.Owner).Str("job", j.JobName).Logger()
	if address == nil {
		if failure != nil {
			log.Warn().Err(failure).Msg("a job in the background has failed")
		}
		return
	}
	info, _ := json.Marshal(j.info()) // it is strings and numbers
	form := url.Values{"jobInfo": {string(info)}}
	result, err := json.Marshal(answer.body())
	if failure = errors.Join(failure, err); failure != nil {
		form["stat"], form["msg"] = []string{"failed"}, []string{j.user.reword(failure.Error())}
	} else {
		form["stat"], form["res"] = []string{"succeeded"}, []string{string(result)}
		if answer.truncated {
			form.Set("truncated", "true")
		}
	}
	if err := post(address, form); err != nil {
		log.Warn().Err(err).Str("host", address.Host).Msg("cannot call back")
	}
}

func post(address *url.URL, form url.Values) error {
	response, err := callbackClient.PostForm(address.String(), form)
	if err != nil {
		return errors.Unwrap(err) // without the URL, which may hold a secret
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("it answers %s", response.Status)
	}
	return errors.Join(err, response.Body.Close())
}
