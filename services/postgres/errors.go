package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark/tidemark/pkg/operator"
)

// The SQLSTATE codes that are told apart from their class.
const (
	protocolViolation  = "08P01"
	outOfRange         = "22003"
	sequenceExhausted  = "2200H"
	notInEncoding      = "22021"
	notNullViolation   = "23502"
	uniqueViolation    = "23505"
	exclusionViolation = "23P01"
	readOnly           = "25006"
	idleTooLong        = "25P03"
	notPermitted       = "42501"
	duplicateType      = "42710"
	duplicateTable     = "42P07"
	noConflictIndex    = "42P10"
	diskFull           = "53100"
	tooManyConnections = "53300"
	tooManyColumns     = "54011"
	lockIsNotAvailable = "55P03"
	queryCanceled      = "57014"
)

var (
	// poolerRefusal has what PgBouncer says of a wrong setting. It gives those the same code as an outage.
	poolerRefusal = regexp.MustCompile(`authentication failed|no such (database|user)|unsupported startup parameter|statement pooling`)
	// nullInKey matches the details of a row that has no partition, if its key holds NULL.
	nullInKey = regexp.MustCompile(`\) = \((.*, )?null[,)]`)
	// quotedName finds the name in a message, where the server gives it in no field.
	quotedName = regexp.MustCompile(`"[^"]+"`)
)

// serverError is what PostgreSQL said, with its details.
type serverError struct{ *pgconn.PgError }

func (e serverError) Error() string {
	parts := []string{"PostgreSQL says: " + e.Message}
	for _, more := range []string{e.Detail, e.Hint} {
		if more != "" {
			parts = append(parts, strings.TrimSuffix(more, "."))
		}
	}
	if e.Code == notInEncoding && strings.HasSuffix(e.Message, "0x00") {
		parts = append(parts, "its text cannot hold NUL, so replace that character, or save to a column of type bytea")
	}
	return strings.Join(parts, "; ")
}

func (e serverError) class() string { return e.Code[:min(len(e.Code), 2)] }

// inValue says that the error arose while COPY read a row, and in no function that it called.
// Some types, such as tsvector, call a bad value a syntax error.
func (e serverError) inValue() bool {
	return strings.HasPrefix(e.Where, "COPY ") && e.Code != notPermitted
}

// breaksPolicy says that a row fails the check of a view or of row-level security, or that a trigger has turned it away.
func (e serverError) breaksPolicy() bool {
	return e.Routine == "ExecWithCheckOptions" || e.Routine == "exec_stmt_raise"
}

// classify sorts an error of the driver. What is temporary is waited out, and what is wrong with the script
// or its settings is fatal. The rest is returned bare: in a write it is a row's, see [refusal].
func (c *conn) classify(err error) error {
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return file
	}
	raw, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return fmt.Errorf("PostgreSQL %w: %s", operator.ErrUnreachable, oneLine(err))
	}
	said := serverError{raw}
	switch {
	case said.Code == queryCanceled:
		return fmt.Errorf("%w; if it needs more time, raise queryTimeout", said)
	case said.Code == duplicateTable, said.Code == duplicateType: // someone else has just created it
		return said
	case said.Code == protocolViolation && poolerRefusal.MatchString(said.Message), said.Code == tooManyColumns:
		return operator.Fatal(said)
	}
	if waitsFor := c.waitsFor(said); waitsFor != "" {
		return operator.Blocked(waitsFor, said)
	}
	switch said.class() {
	case "08", "40", "53", "57", "58": // connection, deadlock, resources, shutdown, I/O
		return unreachable(said)
	case "25": // the transaction's state
		if said.Code == idleTooLong {
			return unreachable(said)
		}
		return operator.Fatal(said)
	case "0A", "28", "2B", "3D", "3F", "42": // unsupported, login, dependent objects, no database, no schema, names and rights
		if !said.inValue() && !said.breaksPolicy() {
			return operator.Fatal(said)
		}
	}
	return said
}

// waitsFor completes "waits for …" for an error that someone has to clear in the database, or is "".
// Routines are told apart by their names, since messages come in the server's language.
func (c *conn) waitsFor(said serverError) string {
	switch {
	case said.Code == diskFull:
		return "room on PostgreSQL's disk"
	case said.Code == tooManyConnections:
		return "a free connection to PostgreSQL"
	case said.Code == lockIsNotAvailable:
		return "a lock that another session holds on " + cmp.Or(c.writes, "a table")
	case c.writes == "":
		return ""
	case said.Code == readOnly, said.Routine == "GetNewTransactionId":
		return "PostgreSQL to take writes: it is read-only"
	case said.Code == sequenceExhausted:
		return exhausted(quotedName.FindString(said.Message))
	case said.Routine == "ExecFindPartition" && !nullInKey.MatchString(said.Detail):
		return fmt.Sprintf("a partition of %s that takes its rows. %s", c.writes, strings.TrimSuffix(said.Detail, "."))
	case said.class() == "55", said.class() == "XX" && said.Code != "XX000": // an object's state, corruption
		return fmt.Sprintf("%s to be mended: %s", c.writes, said.Message)
	}
	return ""
}

func exhausted(sequence string) string {
	return strings.TrimSpace("more numbers in the exhausted sequence " + sequence)
}

func unreachable(err error) error {
	return fmt.Errorf("the database %w for now: %w", operator.ErrUnreachable, err)
}

func codeOf(err error) string {
	if said, ok := errors.AsType[serverError](err); ok {
		return said.Code
	}
	return ""
}

// refusal says whether a classified error of a write is about the rows, and if so why they are rejected.
// A trigger may raise any code, so all that is not known to be something else is the row's.
func refusal(err error) (operator.Reason, bool) {
	said, ok := errors.AsType[serverError](err)
	switch {
	case !ok, operator.IsFatal(err), operator.IsTemporary(err), said.Code == queryCanceled:
		return "", false
	case said.class() == "54": // a limit
		return operator.TooLarge, true
	case said.class() == "22", said.inValue() && said.class() != "23":
		return operator.WrongType, true
	}
	return operator.FailedSQL, true
}

// located adds where in a COPY the server stopped: the column, and the line, which counts rows.
func located(err error) error {
	if said, ok := errors.AsType[serverError](err); ok {
		if _, place, inCopy := strings.Cut("\n"+said.Where, "\nCOPY "); inCopy {
			return fmt.Errorf("%w (COPY %s)", err, strings.Join(strings.Fields(place), " "))
		}
	}
	return err
}

func oneLine(err error) string { return strings.Join(strings.Fields(err.Error()), " ") }
