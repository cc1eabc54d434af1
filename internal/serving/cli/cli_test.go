package cli_test

import (
	"bytes"
	"context"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/serving/cli"
	"github.com/tidemark/tidemark/internal/testkit/clitest"
	"github.com/tidemark/tidemark/internal/testkit/leaktest"
	"github.com/tidemark/tidemark/pkg/operator"
)

func TestMain(m *testing.M) { clitest.Main(leaktest.Tests{M: m}) }

func TestCommands(t *testing.T) { clitest.Run(t, "testdata") }

func call(arguments []string, operators ...*operator.Spec) (code int, output string) {
	var out bytes.Buffer
	code = cli.Run(context.Background(), arguments, strings.NewReader(""), &out, &out, operators...)
	return code, out.String()
}

func TestAnAddedOperatorCannotReplaceABuiltInOne(t *testing.T) {
	code, output := call([]string{"operators"}, &operator.Spec{Verb: operator.Run, Name: "waitfor"})
	if code != 1 || !strings.Contains(output, "exists already") {
		t.Fatalf("exit %d: %s", code, output)
	}
}
