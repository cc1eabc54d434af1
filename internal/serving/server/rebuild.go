package server

import (
	"net/http"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/pkg/operator"
)

// rebuildOptions reads the parameters rebuild, emitFrom and partial. It gives nil unless they ask for a rebuild.
func (r *request) rebuildOptions() *flowstore.RebuildOptions {
	asked, partial, emitFrom := r.flag("rebuild"), r.flag("partial"), r.text("emitFrom")
	if !asked {
		r.expect(!partial && emitFrom == "", "rebuild", "true, as emitFrom and partial go with it")
		return nil
	}
	options, err := flowstore.ParseRebuild(emitFrom, partial, time.Now())
	if err != nil && r.wrong == nil {
		r.wrong = refuse(http.StatusBadRequest, "the parameter emitFrom: %w", err)
	}
	return options
}

// remedy is the parameter with which a refused script may be accepted.
type remedy string

const (
	needsRebuild remedy = "rebuild"
	needsPartial remedy = "partial"
)

// remedyFor goes by a refusal's text, which is all that is stored of one that comes after the script has ended. It may give "".
func remedyFor(refusal string) remedy {
	switch {
	case strings.Contains(refusal, operator.ErrHistoryGone.Error()):
		return needsPartial
	case strings.Contains(refusal, edit.RebuildAdvice):
		return needsRebuild
	}
	return ""
}

var flagsAsParameters = strings.NewReplacer(
	"submit or run the script with --rebuild", "run the script as a rebuild (rebuild=true)",
	"With --partial it", "A partial rebuild (partial=true)",
)

// reword puts an error's message in the terms of a user, who has a folder of their own and no command line.
func (u *user) reword(message string) string { return flagsAsParameters.Replace(u.Respell(message)) }
