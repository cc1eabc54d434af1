package columnfile_test

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/sql/rowjson/internal/columnfile"
	"github.com/tidemark/tidemark/pkg/operator"
)

func TestNullsKeepTheirRowsThroughCuts(t *testing.T) {
	db, err := duck.Open(duck.Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = db.Close() }()
	random, column := rand.New(rand.NewPCG(1, 2)), &columnfile.Column{Name: "n", Kind: columnfile.Integer}
	for round := range 100 {
		column.Cut(columnfile.Extent{})
		var want, got []sql.NullInt64
		for part := range 1 + random.IntN(6) {
			extent, kept, nullShare := column.Extent(), len(want), []float64{0, 0.5, 1}[random.IntN(3)]
			for range 1 + random.IntN([]int{20, 5000}[round%2]) {
				var value sql.NullInt64
				if random.Float64() < nullShare {
					column.AddNull()
				} else {
					value = sql.NullInt64{Int64: random.Int64(), Valid: true}
					column.AddNumber(value.Int64)
				}
				want = append(want, value)
			}
			if part%2 == 1 {
				column.Cut(extent)
				want = want[:kept]
			}
		}
		var listed []sql.NullInt64
		for _, v := range column.All() {
			listed = append(listed, sql.NullInt64{Int64: v.Number, Valid: !v.Null})
		}
		if !slices.Equal(listed, want) {
			t.Fatalf("round %d: the column lists other values than it was given", round)
		}
		path := db.Scratch.OnDisk()
		if err := columnfile.Write(path, []*columnfile.Column{column}); err != nil {
			t.Fatal(err)
		}
		var value sql.NullInt64
		err := db.Each(t.Context(), "from read_parquet("+operator.Literal(path)+")", []any{&value}, func() error { got = append(got, value); return nil })
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("round %d: %d rows differ from the %d that were written: %v", round, len(got), len(want), err)
		}
	}
}

func TestAColumnListsItsTexts(t *testing.T) {
	column := &columnfile.Column{Kind: columnfile.Text}
	column.AddText([]byte("one"))
	column.AddNull()
	column.AddText(nil)
	column.AddText([]byte("four"))
	var got []string
	for row, v := range column.All() {
		got = append(got, fmt.Sprintf("%d %t %s", row, v.Null, v.Text))
	}
	if want := []string{"0 false one", "1 true ", "2 false ", "3 false four"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
