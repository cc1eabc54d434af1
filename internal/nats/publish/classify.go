package publish

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/failover"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Classify sorts the failure of a write to what, a stream or a bucket: it is one to wait out, or one that stops the flow.
// None is a row's fault, since those that cannot be sent were rejected before the intent was made.
func Classify(conn *nats.Conn, what string, err error) error {
	described := fmt.Errorf("%s: %w", what, err)
	answer, answered := errors.AsType[*jetstream.APIError](err)
	switch {
	case operator.IsTemporary(err):
		return err
	case errors.Is(err, nats.ErrMaxPayload):
		return operator.Blocked("a max_payload on NATS as large as it was", described)
	case errors.Is(err, failover.ErrNewLeader), errors.Is(err, jetstream.ErrNoStreamResponse) && failover.InCluster(conn):
		return operator.Blocked("a leader for "+what, jsapi.Classify(what, err))
	case !answered:
		return jsapi.Classify(what, err)
	}
	switch jsapi.Code(err) {
	case server.JSStreamMessageExceedsMaximumErr:
		return operator.Blocked("a max_msg_size of "+what+" as large as it was", described)
	case server.JSStreamStoreFailedF:
		return operator.Blocked("room in "+what, described)
	case server.JSAccountResourcesExceededErr, server.JSInsufficientResourcesErr, server.JSMemoryResourcesExceededErr, server.JSStorageResourcesExceededErr:
		return operator.Blocked("room on NATS for "+what, described)
	}
	if answer.Code == http.StatusBadRequest {
		return operator.Fatal(fmt.Errorf("%s takes no rows: %w; change its settings, or save elsewhere", what, err))
	}
	return fmt.Errorf("%s %w: %w", what, operator.ErrUnreachable, err)
}
