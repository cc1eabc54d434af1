package files

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// sampleSize is how much of a text can be looked at before it is read.
const sampleSize = 64 << 10

// fileText is a file's content as UTF-8, unpacked and without a byte-order mark.
type fileText struct {
	*bufio.Reader
	io.Closer
	gzipped bool
	// recoded says that the file's bytes are not those of the text.
	recoded bool
}

func (l *load) openText(f file) (*fileText, error) {
	if l.path == "" {
		content := strings.NewReader(l.text)
		return &fileText{Reader: bufio.NewReaderSize(content, sampleSize), Closer: io.NopCloser(nil), recoded: true}, nil
	}
	text, err := openText(f.path, l.charset)
	if err != nil {
		return nil, f.undecodable(0, err)
	}
	return text, nil
}

func openText(path string, charset encoding.Encoding) (*fileText, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	text := &fileText{Reader: bufio.NewReaderSize(opened, sampleSize), Closer: opened}
	text.gzipped = text.startsWith("\x1f\x8b")
	if text.gzipped {
		unpacked, err := gzip.NewReader(text.Reader)
		if err != nil {
			return nil, errors.Join(err, opened.Close())
		}
		text.Reader = bufio.NewReaderSize(unpacked, sampleSize)
	}
	if err := text.checkIsText(); err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	text.recoded = charset != nil || text.startsWith("\xff\xfe") || text.startsWith("\xfe\xff") || text.startsWith("\xef\xbb\xbf")
	if text.recoded {
		var decoder transform.Transformer = transform.Nop
		if charset != nil {
			decoder = transform.Chain(charset.NewDecoder(), strict{})
		}
		text.Reader = bufio.NewReaderSize(transform.NewReader(text.Reader, unicode.BOMOverride(decoder)), sampleSize)
	}
	return text, nil
}

func (t *fileText) startsWith(prefix string) bool {
	start, _ := t.Peek(len(prefix))
	return string(start) == prefix
}

func (t *fileText) checkIsText() error {
	switch {
	case t.startsWith("PK\x03\x04"):
		return errors.New("this is a workbook or a zip archive, not text; load a workbook as excel, and unpack an archive first")
	case t.startsWith("PAR1\x15"):
		return errors.New("this is Parquet, not text; load it as parquet")
	case t.startsWith("\xd0\xcf\x11\xe0"):
		return errors.New("this is an old .xls workbook or one with a password, not text; save it as .xlsx or .csv")
	case t.startsWith("BZh91AY"), t.startsWith("\x28\xb5\x2f\xfd"), t.startsWith("\xfd7zXZ"):
		return errors.New("this is packed with bzip2, zstd or xz, and only gzip is read; unpack it first")
	}
	return nil
}

// compression is the option that tells DuckDB how the file is packed, whatever its name.
func (t *fileText) compression() string {
	if t.gzipped {
		return "compression = 'gzip'"
	}
	return "compression = 'none'"
}

// strict spoils the character that a decoder puts for bytes it does not know, so that they are an error.
type strict struct{ transform.NopResetter }

func (strict) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	written, read, err = encoding.UTF8Validator.Transform(dst, src, atEOF)
	if i := bytes.Index(dst[:written], []byte(string(utf8.RuneError))); i >= 0 {
		dst[i] = 0xff
	}
	return written, read, err
}

// inPlace is a path by which DuckDB finds just that file. It would take some names for globs.
func (l *load) inPlace(f file) (string, error) {
	path, err := filepath.Abs(f.path)
	if err != nil || !strings.ContainsAny(path, `*?[\`) && utf8.ValidString(path) {
		return path, err
	}
	link := l.scratch(0)
	return link, os.Symlink(path, link)
}
