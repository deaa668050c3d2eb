package eventlog

import (
	"slices"
	"strconv"

	"github.com/lastword-gateway/lastword/internal/encoding/wire"
)

// Entry is one logged event.
type Entry struct {
	Seq  uint64
	Mark Mark
	Owed bool
	// TextAt is where a delta's text starts in JSON; the text runs to
	// event.DeltaEnd. It is 0 for any other event.
	TextAt int
	// JSON is the event without its seq, which would spoil compression.
	JSON []byte
}

// SeqBytes is the most that numbering adds to an entry's JSON on delivery.
const SeqBytes = len(`,"first_seq":18446744073709551615,"seq":18446744073709551615`)

// AppendEvent appends the event as viewers get it.
func (e Entry) AppendEvent(dst []byte) []byte {
	dst = append(append(dst, e.JSON[:len(e.JSON)-1]...), `,"seq":`...)
	return append(strconv.AppendUint(dst, e.Seq, 10), '}')
}

func (e Entry) lane() int {
	if e.Owed {
		return owedLane
	}
	return plainLane
}

// Entries are encoded one after another, so that encodings can be joined:
//
//	varint  TextAt<<2 | owedBit | placedBit
//	varint  seq, varint mark   with placedBit; else the last seq + 1, and its mark
//	bytes   JSON
const (
	placedBit = 1 << iota
	owedBit
	flagBits = iota
)

// usualOverhead is what encoding adds to most entries.
const usualOverhead = 6

func appendEntries(dst []byte, entries []Entry) []byte {
	dst = slices.Grow(dst, sizeOf(entries)+usualOverhead*len(entries))
	var last Entry
	for i, e := range entries {
		header := e.TextAt << flagBits
		if e.Owed {
			header |= owedBit
		}
		if i > 0 && e.Seq == last.Seq+1 && e.Mark == last.Mark {
			dst = wire.AppendInt(dst, header)
		} else {
			dst = wire.AppendInt(wire.AppendInt(wire.AppendInt(dst, header|placedBit), e.Seq), e.Mark)
		}
		dst, last = wire.AppendBytes(dst, e.JSON), e
	}
	return dst
}

// entryReader decodes entries one at a time. They alias its data.
type entryReader struct {
	in      wire.Reader
	current Entry
}

func (r *entryReader) next() bool {
	if !r.in.More() {
		return false
	}
	header := r.in.Int()
	e := Entry{Seq: r.current.Seq + 1, Mark: r.current.Mark, Owed: header&owedBit != 0, TextAt: header >> flagBits}
	if header&placedBit != 0 {
		e.Seq, e.Mark = r.in.Uint(), Mark(r.in.Uint())
	}
	e.JSON = r.in.Bytes()
	r.current = e
	return r.in.Err() == nil
}

// decodeEntries returns the entries in data, and after them any more.
func decodeEntries(data []byte, more ...Entry) ([]Entry, error) {
	// Counting first costs less than growing the list.
	count, r := len(more), entryReader{in: wire.NewReader(data)}
	for counter := r; counter.next(); {
		count++
	}
	entries := make([]Entry, 0, count)
	for r.next() {
		entries = append(entries, r.current)
	}
	return append(entries, more...), r.in.Err()
}

func sizeOf(entries []Entry) (size int) {
	for _, e := range entries {
		size += len(e.JSON)
	}
	return size
}
