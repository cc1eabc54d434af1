// Package mark has the operators that make, reshape and wait for marks and datasets.
package mark

import (
	"cmp"
	"fmt"

	"github.com/tidemark/tidemark/internal/sql/scalar"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
)

// Specs declares the operators.
func Specs() []*operator.Spec {
	return []*operator.Spec{add, clearMark, clearVariable, split, merge, waitFor}
}

// firstOf is the earliest mark of which a mark has rows.
func firstOf(mark watermark.Mark) int64 { return cmp.Or(mark.First, mark.Number) }

// perDataset is SQL that gives each row the value at its dataset's place among the datasets.
func perDataset(datasets []operator.Dataset, values []int64) string {
	numbers := make([]int64, len(datasets))
	for i, dataset := range datasets {
		numbers[i] = dataset.Number
	}
	place := fmt.Sprintf("%s - (%d)", operator.DatasetColumn, numbers[0]-1)
	if numbers[len(numbers)-1]-numbers[0] != int64(len(numbers)-1) {
		place = fmt.Sprintf("list_position(%s, %s)", scalar.BigInts(numbers), operator.DatasetColumn)
	}
	return fmt.Sprintf("(%s)[%s]", scalar.BigInts(values), place)
}
