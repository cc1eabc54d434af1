package operator

import (
	"bytes"
	"cmp"
	"io"
	"os"
)

// largestInlineIntent is what an IntentWriter keeps in memory.
const largestInlineIntent = 256 << 10

// IntentWriter collects an [Intent] of any size: in Data while it is small, and then in a file.
type IntentWriter struct {
	// TempFile is the step's.
	TempFile func(size int64) string

	buffer []byte
	file   *os.File
	err    error
}

// Write adds to the intent. An error stays, so it is enough to check [IntentWriter.Finish].
func (w *IntentWriter) Write(p []byte) (int, error) {
	w.buffer = append(w.buffer, p...)
	if len(w.buffer) > largestInlineIntent {
		w.flush()
	}
	return len(p), w.err
}

func (w *IntentWriter) flush() {
	if w.file == nil && w.err == nil {
		w.file, w.err = os.Create(w.TempFile(64 << 20))
	}
	if w.err == nil {
		_, w.err = w.file.Write(w.buffer)
	}
	w.buffer = w.buffer[:0]
}

// Finish closes the file, if there is one, and returns what was written. Call it after an error too.
func (w *IntentWriter) Finish() (Intent, error) {
	if w.file == nil {
		return Intent{Data: w.buffer}, w.err
	}
	w.flush()
	return Intent{File: w.file.Name()}, cmp.Or(w.err, w.file.Close())
}

// Open reads what an [IntentWriter] was given.
func (i Intent) Open() (io.ReadCloser, error) {
	if i.File != "" {
		return os.Open(i.File)
	}
	return io.NopCloser(bytes.NewReader(i.Data)), nil
}
