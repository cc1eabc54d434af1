package files

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"hash"
	"io"
	"os"

	"github.com/tidemark/tidemark/services/files/delimited"
)

const byteOrderMark = "\ufeff"

// prefix is the start of a file's text, after unpacking and decoding; or of its rows, see [rowsDigest].
type prefix struct {
	length int64
	digest string
}

// hasher makes the prefix of what is written to it.
type hasher struct {
	hash   hash.Hash
	length int64
}

func newHasher() *hasher { return &hasher{hash: sha256.New()} }

func (t *hasher) Write(data []byte) (int, error) {
	t.length += int64(len(data))
	return t.hash.Write(data)
}

func (t *hasher) prefix() prefix { return prefix{t.length, hex.EncodeToString(t.hash.Sum(nil)[:16])} }

// excerpt is what a watched file has that was not taken before.
type excerpt struct {
	// path is a copy of the file's header and new lines, or "" for all of the file.
	path string
	// of is the file's own path.
	of string
	// head counts the header's lines, and skipped those that are left out after it.
	head, skipped int64
	// last is the last line that was copied. stop is the first that must not be, or 0.
	last, stop int64
	// lead is set for a copy from a CSV file.
	lead *csvLead
	// from is the text that was taken before, and to what will have been.
	from, to prefix
	// unended says that the last line has no line end, and withheld that it is left for later.
	unended, withheld bool
}

// growsAtItsEnd says whether a file is text that rows can be added to.
func (l *load) growsAtItsEnd(f file) (grows bool) {
	switch l.reader.(type) {
	case csvReader, textReader:
		return true
	case jsonReader:
		_ = l.readText(f, func(text *fileText) error { grows = !isArray(text); return nil })
	}
	return grows
}

// readText runs visit over a file's text.
func (l *load) readText(f file, visit func(*fileText) error) error {
	text, err := l.openText(f)
	if err != nil {
		return err
	}
	defer func() { _ = text.Close() }()
	return visit(text)
}

// startsWith says whether a file still has the text that was read before.
func (l *load) startsWith(f file, before prefix) bool {
	now := newHasher()
	err := l.readText(f, func(text *fileText) error {
		_, err := io.CopyN(now, text, before.length)
		return err
	})
	return err == nil && now.prefix() == before
}

// textOfBytes finds the text of a file's first bytes, for an entry that knows only their digest.
func (l *load) textOfBytes(f file, before entry) (found prefix, ok bool) {
	start := l.scratch(before.Size)
	err := writeFile(start, func(out io.Writer) error {
		in, err := os.Open(f.path)
		if err != nil {
			return err
		}
		_, err = io.CopyN(out, in, before.Size)
		return errors.Join(err, in.Close())
	})
	if err != nil || digest(start) != before.digest {
		return prefix{}, false
	}
	all, err := l.wholeOf(file{path: start})
	return all.to, err == nil
}

// wholeOf is the excerpt of a file that is new, or has been replaced.
func (l *load) wholeOf(f file) (x excerpt, err error) {
	all := newHasher()
	end := lastByte{Writer: all, last: '\n'}
	err = l.readText(f, func(text *fileText) error {
		_, err := io.Copy(&end, text)
		return err
	})
	return excerpt{of: f.path, from: newHasher().prefix(), to: all.prefix(), unended: end.last != '\n' && end.last != '\r'}, err
}

// excerptOf copies what follows a prefix. With waitForEnd, it withholds a last line or row that its writer has yet to end.
func (l *load) excerptOf(f file, from prefix, waitForEnd bool) (x excerpt, err error) {
	x = excerpt{path: l.scratch(max(f.Size-from.length, 0)), of: f.path, from: from}
	if r, ok := l.reader.(csvReader); ok {
		if x.lead, x.head, err = r.leadOf(f); err != nil {
			return x, err
		}
	}
	fresh := x
	if err := l.copyExcerpt(f, &x, waitForEnd); err != nil || !waitForEnd {
		return x, err
	}
	fresh.stop = l.unfinishedRow(&x)
	if fresh.stop == 0 {
		return x, nil
	}
	err = l.copyExcerpt(f, &fresh, waitForEnd)
	return fresh, err
}

func (l *load) copyExcerpt(f file, x *excerpt, waitForEnd bool) error {
	return writeFile(x.path, func(file io.Writer) error {
		out := bufio.NewWriter(file)
		_, _ = out.WriteString(byteOrderMark) // the copy is UTF-8, whatever encoding the options name
		err := l.readText(f, func(text *fileText) error { return l.copyNewLines(out, text, x, waitForEnd) })
		return errors.Join(err, out.Flush())
	})
}

func (l *load) copyNewLines(out *bufio.Writer, text *fileText, x *excerpt, waitForEnd bool) error {
	_, isJSON := l.reader.(interface{ openObject(file) int64 })
	read := newHasher()
	lines := delimited.Lines(text, 2*delimited.LongestRecord)
	for number := int64(1); lines.Scan(); number++ {
		line := lines.Bytes()
		content := bytes.TrimRight(line, "\r\n")
		// taken is how much of this line an earlier step has read.
		taken := x.from.length - read.length
		isNew := taken <= 0 || taken < int64(len(content))
		x.unended = len(content) == len(line)
		x.withheld = number == x.stop || waitForEnd && isNew && x.unended && (!isJSON || isOpenObject(line[max(taken, 0):]))
		if x.withheld {
			x.unended = false
			break
		}
		_, _ = read.Write(line)
		x.last = number
		switch {
		case number <= x.head:
		case !isNew:
			x.skipped++
			// A writer that starts each row with the line break never ends its last one.
			waitForEnd = waitForEnd && (isJSON || taken != int64(len(content)))
			continue
		case taken > 0 && isJSON:
			line = line[taken:]
		case taken > 0:
			l.warn("line %d of a file in %s was taken before its writer had ended it, and is taken again in full; a longer settle gives the writer time", number, l.node.Path)
		}
		_, _ = out.Write(line) // Flush has the error
	}
	x.to = read.prefix()
	if x.to.length < x.from.length {
		x.to = x.from
	}
	return lines.Err()
}

func isOpenObject(line []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(line), []byte("{")) && !json.Valid(line)
}

// lineInFile turns a line of the excerpt into the file's own.
func (x *excerpt) lineInFile(line int64) int64 {
	if x != nil && line > x.head {
		return line + x.skipped
	}
	return line
}

// mostOpenLines is how many lines a row may have while it is waited for. With more, a stray quote or brace is likelier.
const mostOpenLines = 1000

// unfinishedRow is the line of the file that starts a row in whose middle an excerpt ends, or 0.
// Any other fault is left for the reader to find.
func (l *load) unfinishedRow(x *excerpt) int64 {
	copied := file{path: x.path, excerpt: x}
	var line int64
	switch r := l.reader.(type) {
	case csvReader:
		line = r.openQuote(copied)
	case jsonReader:
		line = r.openObject(copied)
	}
	if line = x.lineInFile(line); x.last-line >= mostOpenLines {
		return 0
	}
	return line
}

// openQuote is the first line of a last record whose quote is not closed, or 0.
func (r csvReader) openQuote(f file) int64 {
	in, err := r.start(f)
	if err != nil {
		return 0
	}
	defer func() { _ = in.text.Close() }()
	for in.Scan() {
	}
	if errors.Is(in.Err(), delimited.ErrOpenQuote) {
		return in.Line
	}
	return 0
}

// openObject is the first line of a last object that is not closed, or 0.
func (r jsonReader) openObject(f file) int64 {
	var whole int64 // the size of the objects before it
	err := r.load.readText(f, func(text *fileText) error {
		var object json.RawMessage
		for objects := json.NewDecoder(text); ; whole = objects.InputOffset() {
			if err := objects.Decode(&object); err != nil {
				return err
			}
		}
	})
	if !errors.Is(err, io.ErrUnexpectedEOF) {
		return 0
	}
	return r.lineAfter(f, whole)
}
