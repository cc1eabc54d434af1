package keyed

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestAWeightedTableAgreesWithAMap(t *testing.T) {
	setLimits(t, tiny)
	dice, d, table := rand.New(rand.NewPCG(1, 2)), newDisk(t), &Table{}
	model := map[string]map[string]int64{}
	// The first key is hot, and spans many blocks.
	key := func() string { return fmt.Sprint(dice.IntN(2) * dice.IntN(40)) }
	row := func() string { return strings.Repeat("x", dice.IntN(3)) + fmt.Sprint(dice.IntN(300)) }
	for step := range 300 {
		change := table.Adjust(d)
		for range dice.IntN(60) {
			k, r, weight := key(), row(), []int64{1, 1, 2, 127, 128, 1 << 40}[dice.IntN(6)]
			if model[k] == nil {
				model[k] = map[string]int64{}
			}
			if had := model[k][r]; had != 0 && dice.IntN(4) > 0 {
				weight = -had
			}
			if model[k][r] += weight; model[k][r] == 0 {
				delete(model[k], r)
			}
			change.Weigh([]byte(k), []byte(r), weight)
		}
		must(t, change.Commit())
		must(t, table.Compact(d))
		if d.commit(table.Files()); step%50 == 0 {
			recovered := &Table{}
			d.restart(table, recovered)
			table = recovered
		}

		var keys Keys
		asked, from, most := slices.Compact([]string{"0", key()}), row(), 1+dice.IntN(400)
		got := make([][]string, len(asked))
		for _, k := range asked {
			keys.Add([]byte(k))
		}
		must(t, table.Seek(&keys, func(int) []byte { return []byte(from) }, func(key int, row []byte, weight int64) (bool, error) {
			got[key] = append(got[key], fmt.Sprint(string(row), " ", weight))
			return len(got[key]) < most, nil
		}))
		for i, k := range asked {
			var want []string
			for _, r := range slices.Sorted(maps.Keys(model[k])) {
				if r >= from && len(want) < most {
					want = append(want, fmt.Sprint(r, " ", model[k][r]))
				}
			}
			if !slices.Equal(got[i], want) {
				t.Fatalf("step %d, key %s from %s:\n got %v\nwant %v", step, k, from, got[i], want)
			}
		}
	}
	live, scanned, stored := 0, 0, int64(0)
	for _, rows := range model {
		live += len(rows)
	}
	must(t, table.ScanWeights(func(_, _ []byte, _ int64) error { scanned++; return nil }))
	for _, file := range table.Files() {
		stored += file.Rows
	}
	if scanned != live || stored > 2*int64(live) {
		t.Errorf("%d rows are live; a scan gives %d, and the runs hold %d", live, scanned, stored)
	}
	d.audit(table.Files())
	must(t, table.Close())
}
