package duck_test

import (
	"bytes"
	"cmp"
	"fmt"
	"testing"

	"github.com/tidemark/tidemark/internal/sql/packed"
)

func TestSortKeysAndKeysFollowDuckDB(t *testing.T) {
	b := newBench(t)
	for _, values := range []string{
		"[-9223372036854775808, -257, -256, -255, -1, 0, 1, 255, 256, 9223372036854775807, null]",
		"[-170141183460469231731687303715884105727, -18446744073709551616, -1, 0, 9223372036854775808, 18446744073709551616]::hugeint[]",
		"['-inf', -1e300, -1e-320, '-0.0', 0, 1e-320, 1.5, 'inf', 'nan', '-nan']::double[]", "['-1.5', '-0.0', '0', 'nan', '3']::float[]",
		"['', chr(0), chr(1), chr(2), 'a', 'a' || chr(0), 'a' || chr(1), 'ab', 'é', null]", `['\xFF', '\xFF\xFF', '', '\x00']::blob[]`,
		"[interval '1 month', interval '30 days', interval '31 days', interval '-1 hour', interval '24 hours', interval '1 day']",
		"[1.25, -1.25, 0]::decimal(30, 2)[]", "[true, false, null]", "['-infinity', '1969-12-31', '2026-01-01', 'infinity']::timestamptz[]",
		"['00000000-0000-0000-0000-000000000001', 'ffffffff-0000-0000-0000-000000000000', '7fffffff-ffff-ffff-8000-000000000000']::uuid[]",
		"[[], [1], [1, null], [1, 2], [null], [2], null]", "[{a: 0.0::double, b: 'x'}, {a: '-0.0'::double, b: 'x'}, {a: null, b: 'a'}, {a: 0, b: null}, null]",
	} {
		for _, order := range []packed.Order{{}, {Descending: true}, {NullsFirst: true}, {Descending: true, NullsFirst: true}} {
			query := fmt.Sprintf("select v, dense_rank() over (order by v%s) as place from (select unnest(%s) as v)", order.SQL(), values)
			shape := b.shape(query)
			var rows [][][]byte
			for data := b.pack(shape, query); len(data) > 0; {
				var row [][]byte
				row, data = shape.Split(nil, data)
				rows = append(rows, row)
			}
			for i, x := range rows {
				for j, y := range rows {
					first, _ := packed.ReadWhole(x[1])
					second, _ := packed.ReadWhole(y[1])
					// What follows a sort key must not count.
					sorted := bytes.Compare(append(shape.AppendSortKey(nil, 0, x[0], order), 0xff), append(shape.AppendSortKey(nil, 0, y[0], order), 0xff))
					isSame := bytes.Equal(shape.AppendKey(nil, 0, x[0]), shape.AppendKey(nil, 0, y[0]))
					if sorted != cmp.Compare(first, second) || isSame != (first == second) {
						t.Errorf("%s, rows %d and %d: their sort keys compare as %d, and their keys are the same: %v", query, i, j, sorted, isSame)
					}
				}
			}
		}
	}
}
