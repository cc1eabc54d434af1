// Package leaktest fails a package's tests if they leave a goroutine behind.
//
// Every package that starts goroutines uses it, which test/layers checks. .ci/run tests those packages with -race.
package leaktest

import (
	"fmt"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// grace is for goroutines that end by themselves once a request to a server that has gone times out.
const grace = 20 * time.Second

// Main is a TestMain that checks for leaks.
func Main(m *testing.M) { os.Exit(Tests{m}.Run()) }

// Tests takes the place of a [testing.M] in a TestMain that has more to do.
type Tests struct{ M *testing.M }

// Run runs the tests, and gives their exit code.
func (t Tests) Run() int {
	if code := t.M.Run(); code != 0 {
		return code
	}
	for deadline := time.Now().Add(grace); ; {
		err := goleak.Find()
		if err == nil {
			return 0
		}
		if time.Now().After(deadline) {
			fmt.Fprintln(os.Stderr, "the tests passed, but", err)
			return 1
		}
	}
}
