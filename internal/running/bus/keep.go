package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
)

// Keep makes sure that some stream stores a subject, and creates the named one if none does.
// That one refuses a message when it is full, and drops none to make room.
func (c *Conn) Keep(ctx context.Context, subject, name string) error {
	stream, err := c.stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) || err == nil && !slices.Contains(stream.CachedInfo().Config.Subjects, subject) {
		return c.createUnlessHeld(ctx, subject, name)
	} else if err != nil {
		return err
	}
	config := stream.CachedInfo().Config
	if config.MaxBytes <= 0 || config.Discard == jetstream.DiscardNew {
		return nil
	}
	config.Discard = jetstream.DiscardNew
	ctx, cancel := c.requestWithin(ctx, clusteredWrite)
	defer cancel()
	if _, err := c.js.UpdateStream(ctx, config); err != nil {
		return fmt.Errorf("stream %s would drop its oldest messages when it is full, and that cannot be changed: %w; "+
			"allow publishing on $JS.API.STREAM.UPDATE.%[1]s, or run: nats stream edit %[1]s --discard new", name, err)
	}
	return nil
}

// IsStreamFull says whether a stream refused a message for its own limits, and not the server's or the account's.
func IsStreamFull(err error) bool { return jsapi.Code(err) == server.JSStreamStoreFailedF }
