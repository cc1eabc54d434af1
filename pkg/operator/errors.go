package operator

import (
	"errors"
	"fmt"
	"strings"
)

// ErrUnreachable is wrapped by an error that says another system is down. It is retried for ever,
// also in a flow over bounded input, which gives up on any other error that keeps coming back.
var ErrUnreachable = errors.New("cannot be reached")

type blockedError struct {
	error
	waitsFor string
}

func (e blockedError) Unwrap() error { return e.error }

// Blocked marks an error that is neither a row's nor the script's, and that passes once something
// outside changes: a full disk, say. Like [ErrUnreachable] it is retried for ever. Meanwhile the
// flow's status shows waitsFor, which completes "waits for …".
func Blocked(waitsFor string, err error) error {
	if err == nil {
		return nil
	}
	return blockedError{err, waitsFor}
}

// BlockedBy returns what an error that has been through [Blocked] waits for, or "".
func BlockedBy(err error) string {
	blocked, _ := errors.AsType[blockedError](err)
	return blocked.waitsFor
}

// IsTemporary says whether err is one to wait out: it is [Blocked], or wraps [ErrUnreachable].
func IsTemporary(err error) bool {
	return errors.Is(err, ErrUnreachable) || errors.As(err, new(blockedError))
}

type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

// Fatal marks an error that a restart cannot mend. It stops the flow, where any other restarts
// one service. Say what is wrong and how to go on.
func Fatal(err error) error {
	if err == nil {
		return nil
	}
	return fatalError{err}
}

// IsFatal says whether err has been through [Fatal].
func IsFatal(err error) bool { return errors.As(err, new(fatalError)) }

// Suggest ends an error about an unknown name with the nearest known one, and all of them.
func Suggest(name string, known []string) string {
	if len(known) == 0 {
		return "there are none"
	}
	const most = 40
	list := "there are: " + strings.Join(known[:min(len(known), most)], ", ")
	if len(known) > most {
		list += ", …"
	}
	nearest, limit := "", min(len(name)/3+2, 5)
	for _, candidate := range known {
		if gap := len(candidate) - len(name); gap >= limit || -gap >= limit {
			continue
		}
		if d := editDistance(strings.ToLower(name), strings.ToLower(candidate)); d < limit {
			nearest, limit = candidate, d
		}
	}
	if nearest == "" {
		return list
	}
	return fmt.Sprintf("did you mean %s? (%s)", nearest, list)
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
