// Package instance starts DuckDB, which takes half the time of a short script.
//
// For `tidemark run` it does so while the program's other packages are being initialised.
// It imports nothing of ours, so that its own turn comes before theirs.
package instance

import (
	"net/url"
	"os"
	"sync"
	"sync/atomic"

	"github.com/duckdb/duckdb-go/v2"
)

var (
	first      = sync.OnceValues(start)
	firstTaken atomic.Bool
)

func init() {
	if len(os.Args) > 1 && os.Args[1] == "run" {
		go func() { _, _ = first() }()
	}
}

// New returns an empty in-memory database, which is the caller's alone.
func New() (*duckdb.Connector, error) {
	if firstTaken.Swap(true) {
		return start()
	}
	return first()
}

func start() (*duckdb.Connector, error) {
	settings := url.Values{
		"autoinstall_known_extensions": {"false"},
		"autoload_known_extensions":    {"false"},
		// Scratch files are read once or twice; caching them only takes memory.
		"enable_external_file_cache": {"false"},
		// With none, a recursive query can wait for ever for a read that only its own thread could do.
		"async_threads": {"1"},
	}
	return duckdb.NewConnector("?"+settings.Encode(), nil)
}
