package query_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

func TestEachFailingRowHasItsOwnError(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	w.Publish("in", flowtest.Numbered(1, 300)...)
	w.Once("load jetstream.`in` where schema='n int' as t; select 3 as k, 2000000000 as big as factors;" +
		"select if(n % 3 = 1, raise_error(concat('no ', n)), n) as n from t as raised;" +
		"select n + 0 * (n * coalesce(big, 1)) as n from raised left join factors on n % 3 + 1 = k as u; save append u as jetstream.`out`;")
	var want []string
	rejects := w.Rejects()
	for n := 1; n <= 300; n++ {
		if n%3 == 0 {
			want = append(want, fmt.Sprintf(`{"n":%d}`, n))
			continue
		}
		words := map[int]string{1: `no %d"`, 2: "(%d * 2000000000)"}[n%3]
		if len(rejects) == 0 || !strings.Contains(rejects[0], fmt.Sprintf(words, n)) || !strings.Contains(rejects[0], fmt.Sprintf(`"sequence":%d}`, n)) {
			t.Fatalf("row %d has no reject of its own: %.300s", n, rejects)
		}
		rejects = rejects[1:]
	}
	w.Want(w.Read("out"), want)
	w.Want(rejects, nil)
}
