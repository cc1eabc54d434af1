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
)

const callbackTime = 10 * time.Second

// callbackClient follows no redirect, which could lead to a host that is not listed.
var callbackClient = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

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
		form["stat"], form["msg"] = []string{"failed"}, []string{j.user.Respell(failure.Error())}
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
	ctx, cancel := context.WithTimeout(context.Background(), callbackTime)
	defer cancel()
	call, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	call.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := callbackClient.Do(call)
	if err != nil {
		return errors.Unwrap(err) // without the URL, which may hold a secret
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("it answers %s", response.Status)
	}
	return errors.Join(err, response.Body.Close())
}
