package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// bodyTime is how long a client may take to send parameters, before it is known who they are.
const bodyTime = 30 * time.Second

// request is a call by a user who is known.
type request struct {
	*http.Request
	w     http.ResponseWriter
	user  *user
	token string
	// parameters has those of the URL, and of a form or a JSON object in the body of a POST.
	parameters url.Values
	// wrong is the first parameter that could not be read.
	wrong error
}

// handler returns an error only before it has written anything.
type handler func(*request) error

// refusal is an error with a status other than 500.
type refusal struct {
	error
	status int
}

func refuse(status int, format string, args ...any) error {
	return refusal{fmt.Errorf(format, args...), status}
}

var errBadToken = refuse(http.StatusForbidden, "the token is missing or wrong; send it as Authorization: Bearer TOKEN, or as access_token")

func (s *Server) signedIn(handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, plain *http.Request) {
		r := &request{Request: plain, w: w}
		err := r.readParameters(s.limits.RequestMB << 20)
		r.token = r.text("access_token")
		if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
			r.token = strings.TrimSpace(token)
		}
		r.user = s.keys.holder(r.token)
		if err == nil && r.user == nil {
			err = errBadToken
		}
		if err == nil {
			err = handle(r)
		}
		if err != nil {
			r.fail(err)
		}
	}
}

func (r *request) fail(err error) {
	status, message := http.StatusInternalServerError, err.Error()
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		status, message = http.StatusRequestEntityTooLarge, fmt.Sprintf("the request is larger than this server's limit of %d MB", large.Limit>>20)
	} else if refused, ok := errors.AsType[refusal](err); ok {
		status = refused.status
	}
	if r.user != nil {
		message = r.user.reword(message)
	}
	http.Error(r.w, message, status)
}

// orNotFound gives a missing file its status.
func orNotFound(err error, what string) error {
	if errors.Is(err, fs.ErrNotExist) {
		return refuse(http.StatusNotFound, "there is no %s", what)
	}
	return err
}

func (r *request) readParameters(limit int64) (err error) {
	if r.parameters, err = url.ParseQuery(escapeSemicolons(r.URL.RawQuery)); err == nil && r.Method == http.MethodPost {
		control := http.NewResponseController(r.w)
		_ = control.SetReadDeadline(time.Now().Add(bodyTime)) // every connection of net/http can
		r.Body = http.MaxBytesReader(r.w, r.Body, limit)
		if err = r.readBody(limit); err == nil {
			_ = control.SetReadDeadline(time.Time{})
		}
	}
	if err != nil && !errors.As(err, new(*http.MaxBytesError)) {
		return refuse(http.StatusBadRequest, "the parameters are neither a form nor a JSON object: %w", err)
	}
	return err
}

// escapeSemicolons lets a script end in one, as curl -d sends it.
func escapeSemicolons(form string) string { return strings.ReplaceAll(form, ";", "%3B") }

func (r *request) readBody(limit int64) error {
	kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if kind == "multipart/form-data" {
		if err := r.ParseMultipartForm(limit); err != nil {
			return err
		}
		maps.Copy(r.parameters, r.MultipartForm.Value)
		return nil
	}
	body, err := io.ReadAll(r.Body)
	if err != nil || len(body) == 0 {
		return err
	}
	if kind != "application/json" && !bytes.HasPrefix(body, []byte("{")) {
		form, err := url.ParseQuery(escapeSemicolons(string(body)))
		maps.Copy(r.parameters, form)
		return err
	}
	var object map[string]json.RawMessage
	err = json.Unmarshal(body, &object)
	for name, value := range object {
		var text string
		if json.Unmarshal(value, &text) != nil {
			text = string(value)
		}
		r.parameters.Set(name, text)
	}
	return err
}

func (r *request) text(name string) string { return r.parameters.Get(name) }

func (r *request) flag(name string) bool {
	value, err := strconv.ParseBool(cmp.Or(r.text(name), "false"))
	r.expect(err == nil, name, "true or false")
	return value
}

func (r *request) number(name string, otherwise int) int {
	value, err := strconv.Atoi(cmp.Or(r.text(name), strconv.Itoa(otherwise)))
	r.expect(err == nil, name, "a whole number")
	return value
}

func (r *request) expect(holds bool, name, what string) {
	if !holds && r.wrong == nil {
		r.wrong = refuse(http.StatusBadRequest, "the parameter %s is %.40q; expected %s", name, r.text(name), what)
	}
}

// reply answers with a value as JSON, unless there was an error in getting it.
func (r *request) reply(value any, err error) error {
	if err != nil {
		return err
	}
	body, err := json.Marshal(value)
	if err == nil {
		r.w.Header().Set("Content-Type", "application/json; charset=utf-8")
		_, _ = r.w.Write(body) // the client has gone
	}
	return err
}

// attach makes the answer a download, so that a user's file is never shown as a page of ours.
func (r *request) attach(name string) {
	r.w.Header().Set("Content-Type", "application/octet-stream")
	r.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
}
