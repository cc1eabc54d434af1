// Package duck opens DuckDB as Tidemark uses it, with a place for scratch files.
package duck

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"sync/atomic"
	"time"
	_ "time/tzdata" // an image built from scratch has no zone files

	capi "github.com/duckdb/duckdb-go-bindings"

	"github.com/duckdb/duckdb-go/v2"
	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/sql/udf"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Config holds the settings of a database. The zero value gives defaults.
type Config struct {
	// MemoryLimit is in DuckDB's spelling, such as "600MB". Work beyond it spills to scratch files.
	MemoryLimit string
	// ScratchDir holds the scratch folder; the default is the system's.
	ScratchDir string
}

// Database is an in-memory database and its scratch files.
type Database struct {
	*operator.DB
	Scratch *Scratch
	memory  memory
	lender  lender
	// handle is for the C API, through which rows come and go without being converted.
	handle capi.Database

	plans, reuses atomic.Int64
}

// Plans counts how often a relation of rows in memory has been planned. A steady flow adds none.
func (d *Database) Plans() int64 { return d.plans.Load() }

// Reuses counts the queries of sessions that are known to have run with a plan from before.
func (d *Database) Reuses() int64 { return d.reuses.Load() }

// settings are those that DuckDB starts with.
var settings = url.Values{
	"autoinstall_known_extensions": {"false"},
	"autoload_known_extensions":    {"false"},
	// Scratch files are read once or twice; caching them only takes memory.
	"enable_external_file_cache": {"false"},
	// With none, a recursive query can wait for ever for a read that only its own thread could do.
	"async_threads": {"1"},
	// Over rows in memory inside a lateral join it makes a plan that fails an assertion, which ends the database.
	"disabled_optimizers": {"grouping_sets"},
	// Rows in memory have no known number, so an as-of join would take them for a few, and compare every pair.
	"asof_loop_join_threshold": {"0"},
}

// Open makes an empty database whose time zone is UTC.
func Open(config Config) (*Database, error) {
	scratch, err := newScratch(cmp.Or(config.ScratchDir, os.TempDir()))
	if err != nil {
		return nil, err
	}
	connector, err := duckdb.NewConnector("?"+settings.Encode(), nil)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening DuckDB: %w", err), scratch.Close())
	}
	pool := sql.OpenDB(connector)
	pool.SetMaxIdleConns(4 * runtime.GOMAXPROCS(0))
	db := &Database{DB: &operator.DB{DB: pool}, Scratch: scratch}
	db.lender = lender{functions: map[string]*rowsFunction{}, loans: map[int64]*loan{}}
	// The driver does not export its handle.
	db.handle.Ptr = reflect.ValueOf(connector).Elem().FieldByName("db").FieldByName("Ptr").UnsafePointer()
	if err := db.configure(context.Background(), config); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func (d *Database) configure(ctx context.Context, config Config) error {
	// All files are local, where handing reads to another thread costs more than it saves.
	if _, err := d.Exec(ctx, "set global disable_parquet_prefetching = true; set temp_directory = "+operator.Literal(filepath.Join(d.Scratch.disk.path, spillFolder))); err != nil {
		return err
	}
	if err := d.configureMemory(ctx, config.MemoryLimit); err != nil {
		return err
	}
	if err := udf.Register(ctx, d.DB, append(udf.Spark(), d.memory.fits())...); err != nil {
		return err
	}
	return SetZone(ctx, d.DB, time.UTC)
}

// SetZone sets the zone in which times without an offset are read, and days begin.
func SetZone(ctx context.Context, db *operator.DB, zone *time.Location) error {
	_, err := db.Exec(ctx, "set global TimeZone = "+operator.Literal(zone.String()))
	return err
}

// Broken says whether the database refuses every query, as DuckDB does after a fatal error.
func (d *Database) Broken(ctx context.Context) bool {
	_, err := d.Exec(ctx, "select 1")
	failure, ofDuckDB := errors.AsType[*duckdb.Error](err)
	return ofDuckDB && failure.Type == duckdb.ErrorTypeFatal
}

// Env is an environment with this database, for the caller to complete.
func (d *Database) Env() *operator.Env {
	return &operator.Env{DB: d.DB, Log: zerolog.Nop(), Zone: time.UTC, PrintFormat: "json", TempFile: d.Scratch.OnDisk}
}

// Close frees the database and removes its scratch files.
func (d *Database) Close() error {
	return errors.Join(d.DB.Close(), d.Scratch.Close())
}
