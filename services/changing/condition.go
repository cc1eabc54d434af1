package changing

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// pair is a match: the place of an arrival, and that of a stored row of the other side.
type pair struct{ arrival, partner int }

// matchByCondition is [joiner.match] where rows of one key may differ in what they match.
func (o *joiner) matchByCondition(ctx context.Context, s *step, a arrivals, send sender) error {
	partners, byKey, err := o.partners(s, a, func(int) bool { return true })
	if err != nil {
		return err
	}
	pairs, err := o.meeting(ctx, s, a, partners, byKey)
	if err != nil {
		return err
	}
	slices.SortFunc(pairs, func(x, y pair) int { return cmp.Or(x.arrival-y.arrival, x.partner-y.partner) })
	gained, own := make([]int64, len(partners)), s.Index(o.sides[a.side].matches)
	for i, row := range a.rows {
		var matches int64
		for ; len(pairs) > 0 && pairs[0].arrival == i; pairs = pairs[1:] {
			partner := partners[pairs[0].partner]
			matches += partner.Weight
			gained[pairs[0].partner] += row.Weight
			if o.Pairs {
				o.sendPair(send, a, i, partner)
			}
		}
		o.sendAlone(send, i, a.side, row.Change, matches > 0)
		if matches > 0 && o.Sides[a.side].Alone != "" && !o.AsOfNow {
			own.Add(slices.Concat(a.keys[row.key], row.Row), nil, matches*row.Weight)
		}
	}
	if o.Sides[1-a.side].Alone == "" {
		return nil
	}
	return o.recount(s, a, partners, gained, send)
}

// meeting finds the pairs that meet the condition.
func (o *joiner) meeting(ctx context.Context, s *step, a arrivals, partners []joinRow, byKey [][]joinRow) ([]pair, error) {
	if len(partners) == 0 {
		return nil, nil
	}
	pairs, err := o.pairs(ctx, s, a, partners)
	if batch.IsDataError(err) {
		return o.siftPairs(ctx, s, a, partners, byKey)
	}
	return pairs, err
}

// recount gives stored rows the matches that each of their copies has gained.
func (o *joiner) recount(s *step, a arrivals, partners []joinRow, gained []int64, send sender) error {
	var keys [][]byte
	var changed []int
	for i, partner := range partners {
		if gained[i] != 0 {
			keys, changed = append(keys, slices.Concat(a.keys[partner.key], partner.Row)), append(changed, i)
		}
	}
	index := s.Index(o.sides[1-a.side].matches)
	before, err := counts(index, keys)
	for n, i := range changed {
		added := gained[i] * partners[i].Weight
		if index.Add(keys[n], nil, added); before[n] > 0 != (before[n]+added > 0) {
			o.sendFlip(send, 1-a.side, partners[i].Change, added > 0)
		}
	}
	return err
}

const (
	arrivalColumn = operator.HiddenPrefix + "arrival"
	partnerColumn = operator.HiddenPrefix + "partner"
	groupColumn   = operator.HiddenPrefix + "group"
)

func bigInts(names ...string) (schema operator.Schema) {
	for _, name := range names {
		schema = append(schema, operator.Column{Name: name, Type: operator.BigInt})
	}
	return schema
}

// named is the kept columns of a side, as the condition reads them.
func (o *joiner) named(side int) operator.Schema {
	schema := slices.Clone(o.sides[side].kept.schema)
	for i := range schema {
		schema[i].Name = o.Sides[side].As[i]
	}
	return schema
}

// pairs has DuckDB join the rows, which it can do by ranges too.
func (o *joiner) pairs(ctx context.Context, s *step, a arrivals, partners []joinRow) ([]pair, error) {
	var relations [2]string
	for i, rows := range [2][]joinRow{a.rows, partners} {
		collector := s.Collect(ctx, append(o.named(a.side^i), bigInts(groupColumn)...))
		var group []byte
		for _, row := range rows {
			group = packed.AppendWhole(group[:0], int64(row.key))
			collector.Add(row.Row, group)
		}
		var err error
		if relations[i], err = collector.Relation(); err != nil {
			return nil, err
		}
	}
	sameKey := "true"
	if len(o.NullsMatch) > 0 {
		sameKey = fmt.Sprintf("__tm_a.%[1]s = __tm_p.%[1]s", groupColumn)
	}
	return readPairs(ctx, s, fmt.Sprintf("select __tm_a.%[1]s as %[2]s, __tm_p.%[1]s as %[3]s from %[4]s __tm_a join %[5]s __tm_p on %[6]s and (%[7]s)",
		operator.RowColumn, arrivalColumn, partnerColumn, relations[0], relations[1], sameKey, o.Condition))
}

func readPairs(ctx context.Context, s *step, query string) (pairs []pair, _ error) {
	err := s.Read(ctx, query, bigInts(arrivalColumn, partnerColumn), func(values [][]byte) error {
		arrival, _ := packed.ReadWhole(values[0])
		partner, _ := packed.ReadWhole(values[1])
		pairs = append(pairs, pair{int(arrival), int(partner)})
		return nil
	})
	return pairs, err
}

// siftPairs is pairs for a condition that fails on some. It rejects those, and takes them for no match.
func (o *joiner) siftPairs(ctx context.Context, s *step, a arrivals, partners []joinRow, byKey [][]joinRow) (pairs []pair, _ error) {
	first := make([]int, len(byKey))
	for i, partner := range slices.Backward(partners) {
		first[partner.key] = i
	}
	candidates := s.Collect(ctx, slices.Concat(o.named(a.side), o.named(1-a.side), bigInts(arrivalColumn, partnerColumn, operator.WeightColumn), zset.ProvenanceColumns))
	var numbers []byte
	for i, row := range a.rows {
		if row.key < 0 {
			continue
		}
		for n, partner := range byKey[row.key] {
			numbers = packed.AppendWhole(packed.AppendWhole(packed.AppendWhole(numbers[:0], int64(i)), int64(first[row.key]+n)), row.Weight*partner.Weight)
			candidates.Add(row.Row, partner.Row, numbers, row.Provenance)
		}
	}
	rows, err := candidates.Relation()
	if err != nil {
		return nil, err
	}
	_, err = s.Sift(ctx, rows, operator.Work{
		Query: func(rows string) string { return "from " + rows + " where " + o.Condition },
		Run: func(query string) error {
			found, err := readPairs(ctx, s, query)
			if err == nil {
				pairs = append(pairs, found...)
			}
			return err
		},
	})
	return pairs, err
}
