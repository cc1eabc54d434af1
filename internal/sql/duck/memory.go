package duck

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/udf"
	"github.com/tidemark/tidemark/pkg/operator"
)

// memory is a database's memory limit.
type memory struct {
	// named says that the settings name the limit, which then never changes.
	named bool
	// limit is in bytes. ceiling is as far as GrowMemory raises it.
	limit   atomic.Int64
	ceiling int64
	growing sync.Mutex
}

// limitMemory runs statements that may set the limit, and notes what the limit is.
func (d *Database) limitMemory(ctx context.Context, statement string) error {
	var bytes int64
	const read = "select coalesce(try(parse_formatted_bytes(current_setting('memory_limit'))::bigint), 1::bigint << 62)" // it may be unlimited
	err := d.QueryRowContext(ctx, statement+"; "+read).Scan(&bytes)
	if err == nil {
		d.memory.limit.Store(bytes)
	}
	return err
}

func (d *Database) configureMemory(ctx context.Context, limit string) error {
	statement := "reset memory_limit"
	d.memory.named = limit != ""
	if d.memory.named {
		statement = "set memory_limit = " + operator.Literal(limit)
	}
	if err := d.limitMemory(ctx, statement); err != nil {
		return fmt.Errorf("setting memory_limit: %w", err)
	}
	// DuckDB's own default is most of the machine or the container, and it does not count all that it uses.
	d.memory.ceiling = d.memory.limit.Load() / 2
	return nil
}

// FitToFlow fits the database to a flow until restore is called. It sets a memory limit, unless
// the settings have one, and takes most threads away: a flow's services are its threads, and a
// caller that waits for another thread to run its small query spins meanwhile.
func (d *Database) FitToFlow(ctx context.Context, limit string) (restore func() error, err error) {
	set, reset := fmt.Sprintf("set threads = %d", max(runtime.GOMAXPROCS(0)/4, 1)), "reset threads"
	if !d.memory.named {
		set, reset = set+"; set memory_limit = "+operator.Literal(limit), reset+"; reset memory_limit"
	}
	return func() error { return d.limitMemory(context.WithoutCancel(ctx), reset) }, d.limitMemory(ctx, set)
}

// GrowMemory doubles the limit that FitToFlow has set, for work that cannot be cut smaller or spilled.
// It returns the new limit in bytes, or 0 if the limit cannot be raised.
func (d *Database) GrowMemory(ctx context.Context) int64 {
	d.memory.growing.Lock()
	defer d.memory.growing.Unlock()
	before := d.memory.limit.Load()
	// The limit is read back rounded, so the last step is one that is clearly below the ceiling.
	if d.memory.named || before > d.memory.ceiling/10*9 {
		return 0
	}
	raised := min(2*before, d.memory.ceiling)
	if d.limitMemory(ctx, fmt.Sprintf("set memory_limit = '%dB'", raised)) != nil {
		return 0
	}
	return raised
}

// fits is [batch.FitsFunction].
func (m *memory) fits() *udf.Function {
	check := func(_ context.Context, chunk *duckdb.ChunkIteratorState) error {
		var total float64
		for row, err := range chunk.Rows() {
			if err != nil {
				return err
			}
			size, _ := (*row.GetValuePtr(0)).(float64)
			total += size
			if total > float64(m.limit.Load()) {
				return fmt.Errorf("%s: over %d MB", batch.TooMuchAtOnce, m.limit.Load()>>20)
			}
			if err := row.SetResult(true); err != nil {
				return err
			}
		}
		return nil
	}
	return &udf.Function{Name: batch.FitsFunction, Parameters: []duckdb.TypeInfo{udf.Double}, Result: udf.Boolean, Chunk: check}
}
