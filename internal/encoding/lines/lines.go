// Package lines splits a streamed body into lines. Unlike bufio.Scanner, it returns all
// the complete lines of one read together, so that they can be committed together. It
// scans each byte once, and frees the memory of a long line after returning it.
package lines

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"sync"
)

const readBytes = 16 << 10

// readBuffers spare a short body, such as one piece of a pushed answer, a buffer of its own.
var readBuffers = sync.Pool{New: func() any { return new([readBytes]byte) }}

var byteOrderMark = []byte("\uFEFF")

// ErrTooLong is an unfinished line that is already past the limit.
var ErrTooLong = errors.New("a line is too long")

// Reader reads a body in batches of whole lines. It is not safe for concurrent use.
type Reader struct {
	body       io.Reader
	maxBytes   int
	unfinished []byte
}

// NewReader bounds the memory of a line by maxBytes. A line a little longer may still
// be returned, so the caller checks the exact length.
func NewReader(body io.Reader, maxBytes int) *Reader {
	return &Reader{body: body, maxBytes: maxBytes + len(byteOrderMark) + len("\r")}
}

// Next reads from the body once, and returns the lines that this completed. The caller
// may keep text. Text can come together with an error, which is io.EOF at the normal end.
// A final line with no line break is returned only with io.EOF.
func (r *Reader) Next() (text []byte, err error) {
	buffer, _ := readBuffers.Get().(*[readBytes]byte)
	defer readBuffers.Put(buffer)
	n, err := r.body.Read(buffer[:])
	whole, ended := bytes.LastIndexByte(buffer[:n], '\n')+1, errors.Is(err, io.EOF)
	if ended {
		whole = n
	}
	if whole > 0 || ended {
		text, r.unfinished = r.unfinished, nil
		text = append(text, buffer[:whole]...)
	}
	if r.unfinished = append(r.unfinished, buffer[whole:n]...); len(r.unfinished) > r.maxBytes {
		return text, ErrTooLong
	}
	return text, err
}

// Held is the size of the unfinished line.
func (r *Reader) Held() int { return len(r.unfinished) }

// Of yields each line of a text, trimmed, and whether a line break ended it.
func Of(text []byte) iter.Seq2[[]byte, bool] {
	return func(yield func([]byte, bool) bool) {
		for line := range bytes.Lines(text) {
			if !yield(Trim(line), line[len(line)-1] == '\n') {
				return
			}
		}
	}
}

// Trim removes a byte order mark, and JSON's white space from both ends.
func Trim(text []byte) []byte { return bytes.Trim(WithoutMark(text), " \t\r\n") }

// WithoutMark removes the byte order mark that editors and Windows shells begin with.
func WithoutMark(text []byte) []byte { return bytes.TrimPrefix(text, byteOrderMark) }
