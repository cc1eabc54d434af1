package batch

import (
	"errors"
	"strings"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/tidemark/tidemark/pkg/operator"
)

// FitsFunction is a SQL function for expressions that make large values. It is given the bytes that
// each row is about to take, and is true. It fails as out of memory if those of the rows that DuckDB
// works out at once, up to 2,048, pass the memory limit, which DuckDB itself does not check.
const FitsFunction = operator.HiddenPrefix + "fits"

// TooMuchAtOnce is in the error of FitsFunction.
const TooMuchAtOnce = "out of memory: the large values of neighbouring rows do not fit together"

// IsOutOfMemory says whether a query needed more than the database's memory limit.
func IsOutOfMemory(err error) bool {
	failure, ok := errors.AsType[*duckdb.Error](err)
	return ok && (failure.Type == duckdb.ErrorTypeOutOfMemory || strings.Contains(failure.Msg, TooMuchAtOnce))
}

// IsDataError says whether a query failed on a value, and not for want of memory, disk or time.
func IsDataError(err error) bool {
	var failure *duckdb.Error
	if !errors.As(err, &failure) || IsOutOfMemory(err) {
		return false
	}
	switch failure.Type {
	case duckdb.ErrorTypeConversion, duckdb.ErrorTypeInvalidInput, duckdb.ErrorTypeOutOfRange,
		duckdb.ErrorTypeDivideByZero, duckdb.ErrorTypeDecimal, duckdb.ErrorTypeMismatchType,
		duckdb.ErrorTypeConstraint, duckdb.ErrorTypeSyntax, duckdb.ErrorTypeNotImplemented:
		return true
	}
	return false
}

// Divisible says whether a query that failed may succeed on parts of its rows: it failed on a value, or ran out of memory.
func Divisible(err error) bool { return IsDataError(err) || IsOutOfMemory(err) }
