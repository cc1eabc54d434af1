package rowjson_test

import (
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/leaktest"
)

func TestMain(m *testing.M) { leaktest.Main(m) }
