// Package cli is the tidemark command. A program that adds operators of its own is a whole tidemark:
//
//	func main() { cli.Main(mySpec) }
package cli

import (
	"context"
	"io"

	commands "github.com/tidemark/tidemark/internal/serving/cli"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Main runs the command line with the built-in operators and these, and exits.
func Main(operators ...*operator.Spec) { commands.Main(operators...) }

// Run is Main for a test: it returns the exit code. Ending ctx is what SIGTERM does.
func Run(ctx context.Context, arguments []string, stdin io.Reader, stdout, stderr io.Writer, operators ...*operator.Spec) int {
	return commands.Run(ctx, arguments, stdin, stdout, stderr, operators...)
}
