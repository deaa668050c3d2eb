package answer

import (
	"errors"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/lastword-gateway/lastword/internal/encoding/lines"
)

func TestStreamSplitsRecordsHoweverTheyArrive(t *testing.T) {
	for name, c := range map[string]struct {
		sse  bool
		text string
		want []string
		err  error
	}{
		"NDJSON":                     {false, "a\nb\n", []string{"a", "b"}, nil},
		"NDJSON blanks and CRLF":     {false, "\n a \r\n\r\nb", []string{"a", "b"}, nil},
		"NDJSON at the limit":        {false, "0123456789\n", []string{"0123456789"}, nil},
		"NDJSON too long":            {false, "a\n" + strings.Repeat("x", 40) + "\nb\n", []string{"a"}, lines.ErrTooLong},
		"SSE":                        {true, "data: a\n\ndata:b\n\n", []string{"a", "b"}, nil},
		"SSE with CRLF":              {true, "data: a\r\n\r\ndata: b\r\n\r\n", []string{"a", "b"}, nil},
		"SSE other fields":           {true, ": ping\n\nevent: e\nid: 1\ndata: a\n\n", []string{"a"}, nil},
		"SSE on several lines":       {true, "data:a\ndata:b\n\n", []string{"a\nb"}, nil},
		"SSE with no final break":    {true, "data: {}", []string{"{}"}, nil},
		"SSE cut inside an event":    {true, "data: a\n\ndata: {\"a", []string{"a"}, ErrCutShort},
		"SSE cut inside a marker":    {true, "data: [DO", nil, ErrCutShort},
		"SSE cut inside a ping":      {true, "event: ping\ndata: 20", nil, nil},
		"NDJSON cut inside a line":   {false, "a\n{\"a", []string{"a"}, ErrCutShort},
		"SSE with bare CRs":          {true, "data: a\r\rdata:b\rdata:c\r\n\r", []string{"a", "b\nc"}, nil},
		"SSE with a byte order mark": {true, "\uFEFFdata: a\n\n", []string{"a"}, nil},
		"SSE with empty data":        {true, "data\n\ndata:\n\ndata: a\n\n", []string{"a"}, nil},
		"numbers that JSON lacks":    {false, "[NaN]\n", []string{"[null]"}, nil},
		"SSE at the limit":           {true, "data: 0123456789\n\n", []string{"0123456789"}, nil},
		"SSE too long in all":        {true, strings.Repeat("data: 12345\n", 3) + "\n", nil, lines.ErrTooLong},
	} {
		t.Run(name, func(t *testing.T) {
			for _, body := range []io.Reader{strings.NewReader(c.text), iotest.OneByteReader(strings.NewReader(c.text))} {
				s := &Stream{Body: body, SSE: c.sse, MaxBytes: 10, BeforeRead: func(int) error { return nil }}
				// The records are converted only at the end, since they are the caller's to keep.
				got := slices.Collect(s.Records())
				if !slices.EqualFunc(got, c.want, func(a Record, b string) bool { return string(a.Data) == b }) || !errors.Is(s.Err, c.err) {
					t.Errorf("got %q, %v", got, s.Err)
				}
			}
		})
	}
}

func TestBrokenStreamDropsItsUnfinishedEvent(t *testing.T) {
	broken := errors.New("broken")
	body := io.MultiReader(strings.NewReader("data: a\n\ndata: b\n"), iotest.ErrReader(broken))
	s := &Stream{Body: body, SSE: true, MaxBytes: 10, BeforeRead: func(int) error { return nil }}
	if got := slices.Collect(s.Records()); len(got) != 1 || !errors.Is(s.Err, broken) {
		t.Errorf("got %q, %v", got, s.Err)
	}
}

func liveHeap() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAShortRecordDoesNotKeepALongReadInMemory(t *testing.T) {
	const count, long = 16, 1 << 20
	padding := strings.Repeat(" ", long)
	for name, c := range map[string]struct {
		sse  bool
		text string
	}{
		"after a comment": {true, ":" + padding + ".\ndata: a\n\n"},
		"padded SSE":      {true, "data: a" + padding + "\n\n"},
		"padded NDJSON":   {false, padding + "a\n"},
	} {
		body := strings.NewReader(strings.Repeat(c.text, count))
		s := &Stream{Body: body, SSE: c.sse, MaxBytes: 2 * long, BeforeRead: func(int) error { return nil }}
		before := liveHeap()
		records := slices.Collect(s.Records())
		if kept := liveHeap() - before; kept > count*long/4 || len(records) != count || string(records[0].Data) != "a" {
			t.Errorf("%s: %d records keep %d bytes", name, len(records), kept)
		}
		runtime.KeepAlive(s)
	}
}
