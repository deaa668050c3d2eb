package dispatch

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
)

const readBytes = 32 << 10

// stream splits a response into its records: the lines of NDJSON, or the data of
// each server-sent event.
type stream struct {
	body     io.Reader
	sse      bool
	maxBytes int
	// caughtUp is called whenever all that has arrived has been handed on, before
	// waiting for more. Its error ends the stream.
	caughtUp func() error

	// ended is true once the body has reached its proper end.
	ended bool
	// lineEnded is false when the latest record stopped without a line break.
	lineEnded bool
	err       error
}

func (s *stream) Read(into []byte) (int, error) {
	if err := s.caughtUp(); err != nil {
		return 0, err
	}
	n, err := s.body.Read(into)
	s.ended = errors.Is(err, io.EOF)
	return n, err
}

// records yields slices that are the caller's to keep. Afterwards err is nil after a
// proper end, and bufio.ErrTooLong for a record past maxBytes.
func (s *stream) records() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		lines := bufio.NewScanner(s)
		lines.Buffer(make([]byte, readBytes), s.maxBytes+len("data: \r\n"))
		lines.Split(func(data []byte, atEnd bool) (int, []byte, error) {
			// What a broken stream left unfinished is no line.
			length, line, err := bufio.ScanLines(data, atEnd && s.ended)
			if length > 0 {
				s.lineEnded = data[length-1] == '\n'
			}
			return length, line, err
		})
		var record []byte
		flush := func() bool {
			data := bytes.TrimSpace(record)
			record = nil
			return len(data) == 0 || yield(data)
		}
		for lines.Scan() {
			line := bytes.TrimPrefix(lines.Bytes(), []byte("\xef\xbb\xbf"))
			data, isData := bytes.CutPrefix(line, []byte("data:"))
			if !s.sse {
				record = bytes.Clone(line)
			} else if isData {
				record = append(append(record, data...), '\n')
			}
			if len(record) > s.maxBytes+len(" \n") {
				s.err = bufio.ErrTooLong
				return
			}
			if (!s.sse || len(line) == 0) && !flush() {
				return
			}
		}
		if s.err = lines.Err(); s.err == nil {
			flush()
		}
	}
}
