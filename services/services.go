// Package services lists the built-in operators. Each family is a package below this one. It needs
// only pkg/operator, and may use the helpers under internal/sql and internal/nats.
package services

import (
	"slices"

	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/changing"
	"github.com/tidemark/tidemark/services/console"
	"github.com/tidemark/tidemark/services/copy"
	"github.com/tidemark/tidemark/services/files"
	"github.com/tidemark/tidemark/services/history"
	"github.com/tidemark/tidemark/services/jetstream"
	"github.com/tidemark/tidemark/services/join"
	"github.com/tidemark/tidemark/services/learn"
	"github.com/tidemark/tidemark/services/mark"
	"github.com/tidemark/tidemark/services/nexmark"
	"github.com/tidemark/tidemark/services/postgres"
	"github.com/tidemark/tidemark/services/query"
	"github.com/tidemark/tidemark/services/replay"
	"github.com/tidemark/tidemark/services/transform"
	"github.com/tidemark/tidemark/services/window"
)

// All is every built-in operator.
func All() operator.Registry {
	return slices.Concat(
		files.Specs(),
		jetstream.Specs(),
		postgres.Specs(),
		nexmark.Specs(),
		console.Specs(),
		mark.Specs(),
		query.Specs(),
		window.Specs(),
		join.Specs(),
		history.Specs(),
		changing.Specs(),
		copy.Specs(),
		replay.Specs(),
		learn.Specs(),
		transform.Specs(),
	)
}
