// Package answer reads the stream that a backend answers with, whether it comes in a response or in
// pushes. A Stream splits it into records, and a Decoder turns those into events.
package answer

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"regexp"
	"slices"

	"github.com/lastword-gateway/lastword/internal/encoding/lines"
	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
)

// ErrCutShort is a body that ended cleanly, but inside a record.
var ErrCutShort = errors.New("the body ended inside an event")

// ErrMidEvent is a body of server-sent events whose first line is not the start of one.
var ErrMidEvent = errors.New("the body starts inside an event")

// A record shares the memory of the text that it was read with, but callers count only its own size.
// maxUncounted is the most that it may keep besides. It is above the size of one read.
const maxUncounted = 32 << 10

var fieldStart = regexp.MustCompile(`^(:|(data|event|id|retry)(:|$))`)

// Record is a line of NDJSON, or a server-sent event that has data.
type Record struct {
	// Name is a server-sent event's type, if it has one.
	Name string
	Data []byte
}

// IsDone reports whether the record is the marker that closes many streams.
func (r Record) IsDone() bool { return string(r.Data) == "[DONE]" }

// Stream splits a body into its records.
type Stream struct {
	Body     io.Reader
	SSE      bool
	MaxBytes int
	// CheckStart asks for ErrMidEvent. The standard would pass over such a line, and so lose the event that it ends.
	CheckStart bool
	// BeforeRead is called when every record that has arrived has been yielded, before the wait for more.
	// held is the size of the unfinished record. An error from it ends the stream.
	BeforeRead func(held int) error

	// Err says why Records stopped. It is nil after a clean end, and lines.ErrTooLong for a record past MaxBytes.
	Err error
	// next is the record that is being gathered.
	next Record
}

// Records yields records that are the caller's to keep.
func (s *Stream) Records() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for line, ended := range s.lines() {
			if s.CheckStart && s.SSE && len(line) > 0 {
				if s.CheckStart = false; ended && !fieldStart.Match(line) {
					s.Err = ErrMidEvent
					return
				}
			}
			if s.addLine(line); len(s.next.Data) > s.MaxBytes+len(" ") {
				s.Err = lines.ErrTooLong
				return
			}
			if ended && (!s.SSE || len(line) == 0) {
				if record := s.take(); len(record.Data) > 0 && !yield(record) {
					return
				}
			}
		}
		if errors.Is(s.Err, io.EOF) {
			s.Err = nil
			s.yieldUnended(yield)
		}
	}
}

func (s *Stream) addLine(line []byte) {
	if !s.SSE {
		s.next.Data = line
	} else if data, ok := bytes.CutPrefix(line, []byte("data:")); ok && s.next.Data == nil {
		s.next.Data = slices.Clip(data)
	} else if ok {
		s.next.Data = append(append(s.next.Data, '\n'), data...)
	} else if name, ok := bytes.CutPrefix(line, []byte("event:")); ok {
		const longest = 100
		s.next.Name = string(bytes.TrimSpace(name[:min(len(name), longest)]))
	}
}

func (s *Stream) take() Record {
	record := Record{Name: s.next.Name, Data: rawjson.NullNonFinite(bytes.TrimSpace(s.next.Data))}
	s.next = Record{}
	return record
}

// yieldUnended handles a last record that lacks its line break. People leave that out, but a backend's
// death looks the same where there is no chunked encoding. So the record counts if it is plainly whole.
func (s *Stream) yieldUnended(yield func(Record) bool) {
	record := s.take()
	isObject := rawjson.IsObject(record.Data)
	switch {
	case len(record.Data) == 0:
	case record.IsDone(), isObject && json.Valid(record.Data), !isObject && !s.SSE:
		yield(record)
	case isObject || record.Name == "":
		s.Err = ErrCutShort
	}
}

func (s *Stream) lines() iter.Seq2[[]byte, bool] {
	return func(yield func([]byte, bool) bool) {
		source := s.Body
		if s.SSE {
			source = &lineFeeds{source: source}
		}
		for body := lines.NewReader(source, s.MaxBytes+len("data: ")); s.Err == nil; {
			if s.Err = s.BeforeRead(len(s.next.Data) + body.Held()); s.Err != nil {
				return
			}
			text, err := body.Next()
			for line, ended := range lines.Of(text) {
				if len(text)-len(line) > maxUncounted {
					line = bytes.Clone(line)
				}
				if !yield(line, ended) {
					return
				}
			}
			s.Err = err
		}
	}
}

// lineFeeds turns the CR and the CRLF with which server-sent events may end a line into LF.
type lineFeeds struct {
	source  io.Reader
	afterCR bool
}

func (l *lineFeeds) Read(into []byte) (int, error) {
	n, err := l.source.Read(into)
	if !l.afterCR && bytes.IndexByte(into[:n], '\r') < 0 {
		return n, err
	}
	kept := into[:0]
	for _, b := range into[:n] {
		if b == '\r' {
			kept = append(kept, '\n')
		} else if b != '\n' || !l.afterCR {
			kept = append(kept, b)
		}
		l.afterCR = b == '\r'
	}
	return len(kept), err
}
