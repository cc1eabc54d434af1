package catalog

import (
	"slices"

	"github.com/tidemark/tidemark/internal/sql/inference"
	"github.com/tidemark/tidemark/pkg/operator"
)

// InferredText lists the inferred columns of files from which a column's text may be. A select knows
// once it has been translated, and an operator is taken to pass its inputs' columns on by name.
func (d *Definition) InferredText(column string) (found []inference.Text) {
	switch {
	case d.inferred != nil:
		return d.inferred(column)
	case d.Spec.Inference(&d.Node) == operator.InferredFromAll:
		return []inference.Text{{Path: d.Node.Path, Column: column}}
	case d.Query != nil:
		return nil
	}
	for _, input := range d.Inputs {
		for _, from := range input.InferredText(column) {
			if !slices.Contains(found, from) {
				found = append(found, from)
			}
		}
	}
	return found
}
