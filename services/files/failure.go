package files

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/tidemark/tidemark/pkg/operator"
)

// asTemporary marks the failure of a disk or a mount as one to wait out, and leaves other errors as they are.
// can completes "waits for the folder to be …".
func asTemporary(err error, folder, can string) error {
	errno, ofSystem := errors.AsType[syscall.Errno](err)
	failure, ofDuckDB := errors.AsType[*duckdb.Error](err)
	switch {
	case operator.IsFatal(err) || operator.IsTemporary(err):
		return err
	case errno == syscall.ENAMETOOLONG:
		return operator.Fatal(fmt.Errorf("%w; name a shorter path", err))
	case !ofSystem && (!ofDuckDB || failure.Type != duckdb.ErrorTypeIO):
		return err
	}
	// DuckDB tells the cause only in words.
	for _, full := range []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG} {
		if strings.Contains(strings.ToLower(err.Error()), full.Error()) {
			return operator.Blocked("space on the disk of "+folder, err)
		}
	}
	return operator.Blocked(folder+" to be "+can, err)
}

// asFatal marks as final the error of a writer that found fault with what it was asked to do,
// such as adding rows to a file with another header.
func asFatal(ctx context.Context, err error) error {
	if ctx.Err() != nil || errors.As(err, new(syscall.Errno)) || errors.As(err, new(*duckdb.Error)) {
		return err
	}
	return operator.Fatal(err)
}

// resetAdvice is the last resort of a flow whose files are gone.
func resetAdvice(flow string) string {
	return fmt.Sprintf("`tidemark reset %s` starts the flow afresh: it writes every row of its input again, "+
		"also to its other targets, which then have them twice unless you empty them first", flow)
}
