package dialect

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/language/dialect/respell"
)

// The list in "group by a, b grouping sets (…)" comes as a first set, which begins with a mark. It gives
// the keys their order, and makes keys of those that are in no other set. Its own groups are left out.
func isListMark(key node) bool { return key.Text("function_name") == respell.Mark+"listed" }

func listsKeys(selection node) bool {
	return slices.ContainsFunc(selection.List("group_expressions"), isListMark)
}

// withoutSpareList is a select without that first set, if the other sets have all of its keys.
func withoutSpareList(selection node) node {
	if !listsKeys(selection) {
		return selection
	}
	keys, _ := selection["group_expressions"].([]any)
	sets, _ := selection["group_sets"].([]any)
	used := map[int64]bool{}
	kept := expr.Map(sets[1:], func(set any) any {
		members, _ := set.([]any)
		return expr.Map(members, func(member any) any {
			number, _ := member.(json.Number)
			i, _ := number.Int64()
			used[i] = true
			return json.Number(strconv.FormatInt(i-1, 10))
		})
	})
	if len(used) < len(keys)-1 {
		return selection
	}
	selection = maps.Clone(selection)
	selection["group_expressions"], selection["group_sets"] = keys[1:], kept
	return selection
}
