package operator

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/rs/zerolog"
)

// Env is the world as an operator sees it.
type Env struct {
	DB  *DB
	Log zerolog.Logger
	// Zone is the script's time zone, and the database's.
	Zone   *time.Location
	Stdin  io.Reader
	Stdout io.Writer
	// PrintFormat is how tables are printed: "table", "json" or "csv".
	PrintFormat string
	// PreviewRows is how many rows of a printed changing table somebody can watch as it changes, or 0. See [Dataset.Preview].
	PreviewRows int64
	// Once says that sources take what is there now, and no more.
	Once bool
	// DryRun says that the script is only being checked: create nothing.
	DryRun bool
	// Instance is set for a node in a flow.
	Instance Instance
	// TempFile returns a new path that is removed when the process ends, or sooner by the caller.
	TempFile func() string
	// Connect opens one of the program's own connections, by kind. Use [Connection].
	Connect func(ctx context.Context, kind string) (any, error)
	// Crash is set by tests, to fail at a named point. See [Env.CrashPoint].
	Crash func(point string) error
}

// CrashPoint names a place between two effects on the outside world, so that a test can fail
// just there. Return its error at once.
func (e *Env) CrashPoint(name string) error {
	if e.Crash == nil {
		return nil
	}
	return e.Crash(name)
}

// Instance tells a node's runs apart, for a sink that must fence its older selves.
type Instance struct {
	Flow string
	// ID is letters and digits. It stays while the node keeps its state, and is never used again.
	ID string
	// Claim is higher for each new instance of the node.
	Claim uint64
}

// Connection returns the program's connection of a kind, opening it on first use. Do not close it.
// That of the kind "nats" has a method JetStream, which gives nats.go's jetstream.JetStream.
func Connection[T any](ctx context.Context, env *Env, kind string) (T, error) {
	var none T
	if env.Connect == nil {
		return none, fmt.Errorf("there is no %s connection here", kind)
	}
	opened, err := env.Connect(ctx, kind)
	if err != nil {
		return none, err
	}
	connection, ok := opened.(T)
	if !ok {
		return none, fmt.Errorf("the %s connection is a %T", kind, opened)
	}
	return connection, nil
}
