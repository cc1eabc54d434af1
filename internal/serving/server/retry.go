package server

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/placement"
	"github.com/tidemark/tidemark/pkg/operator"
)

// mayRetry takes more than a grant, since a retry writes to the flow's sinks. Those of a flow without an owner are in no sandbox.
// Where there are no users, whoever has started the server has the command line too.
func (u *user) mayRetry(flow string) bool {
	return placement.OwnerOf(flow) == u.User || len(u.server.Users) == 0
}

// retryRejects answers with the rejects that it has found, by table and reason.
func retryRejects(r *request, name string) error {
	reason, dryRun := operator.Reason(r.text("reason")), r.flag("dryRun")
	r.expect(reason == "" || slices.Contains(operator.Reasons, reason), "reason", fmt.Sprint("one of ", operator.Reasons))
	switch {
	case !r.user.mayRetry(name):
		return refuse(http.StatusForbidden, "only its owner has a flow try its rejects again here; tidemark retry does it for anyone's")
	case r.wrong != nil:
		return r.wrong
	}
	found, err := r.user.server.editor().Retry(r.Context(), name, reason, dryRun)
	return r.reply(append([]flowstore.Retried{}, found...), err)
}
