package bounded

import "github.com/tidemark/tidemark/pkg/operator"

// Files lists what the query's sources read.
func (o *Opened) Files() (files []operator.File) {
	for _, part := range o.parts {
		if part.answer != nil {
			files = append(files, part.answer.Files...)
		}
	}
	return files
}
