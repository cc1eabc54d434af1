package commitloop

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/segment"
)

// keptState is the files of the state as of some record of the log, which one instance leaves to the next.
// Records never change, so that one fetches only those that came later, whoever wrote them.
type keptState struct {
	upTo uint64
	// files has the path of each State record up to there, or "" for one that has only yet to be removed from the log.
	files map[bus.Span]string
}

// note takes the files of a step that has happened, whose record ends at that sequence.
func (k *keptState) note(upTo uint64, files []*segment.File) {
	if k.upTo = upTo; k.files == nil {
		k.files = map[bus.Span]string{}
	}
	clear(k.files)
	for _, file := range files {
		if !file.InMemory() {
			k.files[spanOf(file)] = file.Path
		}
	}
}

// keepState takes the files of the last step that has happened from an engine that is about to remove them.
func (in *instance) keepState() {
	k := in.stored
	in.kept = keptState{upTo: k.upTo, files: map[bus.Span]string{}}
	for span, path := range k.files {
		in.kept.files[span] = filepath.Join(filepath.Dir(path), filepath.Base(in.flow.DB.Scratch.OnDisk())) // in the same file system
		if os.Rename(path, in.kept.files[span]) != nil {
			in.kept.drop()
			return
		}
	}
	for _, span := range slices.Concat(in.trimmer.live, in.trimmer.others) {
		if k.files[span] == "" && span.Last <= k.upTo {
			in.kept.files[span] = ""
		}
	}
}

func (k *keptState) drop() {
	for _, path := range k.files {
		_ = os.Remove(path)
	}
	*k = keptState{}
}
