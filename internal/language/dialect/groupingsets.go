package dialect

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/language/dialect/respell"
)

// groupingSets gives each set of a select as the places of its keys.
func groupingSets(selection node) [][]int {
	sets, _ := selection["group_sets"].([]any)
	return expr.Map(sets, func(set any) []int {
		members, _ := set.([]any)
		return expr.Map(members, func(member any) int { return node{"place": member}.Int("place") })
	})
}

// The list in "group by a, b grouping sets (…)" comes as a first set, which begins with a mark. It gives
// the keys their order, and makes keys of those that are in no other set. Its own groups are left out.
func isListMark(key node) bool { return key.Function() == respell.Mark+"listed" }

func listsKeys(selection node) bool {
	return slices.ContainsFunc(selection.List("group_expressions"), isListMark)
}

// withoutSpareList is a select without that first set, if the other sets have all of its keys.
func withoutSpareList(selection node) node {
	if !listsKeys(selection) {
		return selection
	}
	keys, _ := selection["group_expressions"].([]any)
	used := map[int]bool{}
	kept := expr.Map(groupingSets(selection)[1:], func(set []int) any {
		return expr.Map(set, func(i int) any {
			used[i] = true
			return json.Number(strconv.Itoa(i - 1))
		})
	})
	if len(used) < len(keys)-1 {
		return selection
	}
	selection = maps.Clone(selection)
	selection["group_expressions"], selection["group_sets"] = keys[1:], kept
	return selection
}
