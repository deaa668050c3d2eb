package session

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/log/eventlog"
	"github.com/lastword-gateway/lastword/internal/session/heal"
)

// Log adds events to the log that a Tx will commit. It applies no rule to them.
type Log struct{ tx *Tx }

// Log returns the Tx's log.
func (tx *Tx) Log() Log { return Log{tx} }

// Append gives an event the next seq. A delta over the inline limit is split into
// several. Any other event over it is stored as a body, and logged as a stub.
func (l Log) Append(e event.Event) {
	tx := l.tx
	limit := tx.rules.InlineBytes - eventlog.SeqBytes
	size := e.Fields.Size()
	l.noteText(e)
	var timestamp rawjson.Object
	if e.Type() == event.Delta {
		if room := limit - (size - len(e.DeltaText())); room >= min(len(e.DeltaText()), limit/4) {
			l.appendDelta(e, max(room, event.MinCut))
			return
		}
	} else {
		timestamp = l.timestamp()
		size += timestamp[0].Size()
	}
	if size > limit {
		e.Fields = slices.Concat(e.Fields, timestamp)
		e.Fields, timestamp = l.storeBody(e, limit), nil
		size = e.Fields.Size()
	}
	l.add(eventlog.Entry{Owed: e.Owed(), JSON: l.keep(e.Fields.AppendTo(l.reserve(size), timestamp...))})
}

// Notice appends a notice for the user.
func (l Log) Notice(notice heal.Notice) {
	l.Append(event.New(event.Notice, event.Text("level", notice.Level), event.Text("code", notice.Code), event.Text("text", notice.Text)))
}

// appendForBackend appends an event that the backend will be sent too. It returns the
// event with its time and seq, and whole even if the log has only its stub.
func (l Log) appendForBackend(e event.Event) []byte {
	l.Append(e)
	return e.Fields.AppendTo(nil, l.timestamp()[0], event.Value("seq", l.tx.Head.Seq))
}

// discardText returns the field that tells viewers to drop the unfinished text. It
// belongs in the event that is appended next.
func (l Log) discardText() rawjson.Member {
	from := cmp.Or(l.tx.hot.textFrom, l.tx.Head.Seq+1)
	l.forgetText()
	return event.Value("discard_from", from)
}

func (l Log) timestamp() rawjson.Object {
	tx := l.tx
	if tx.timestamp[0].Value == nil {
		tx.timestamp[0] = rawjson.Field("ts", strconv.AppendInt(make([]byte, 0, len("1700000000000")), tx.now, 10))
	}
	return tx.timestamp[:]
}

// appendDelta logs a delta in pieces whose texts have at most room bytes.
func (l Log) appendDelta(e event.Event, room int) {
	overhead := e.Fields.Size() - len(e.DeltaText())
	for rest := e.DeltaText(); rest != nil; {
		var text []byte
		text, rest = event.CutText(rest, room)
		start := e.AppendDeltaStart(l.reserve(overhead + len(text)))
		l.add(eventlog.Entry{TextAt: len(start), JSON: l.keep(append(append(start, text...), event.DeltaEnd...))})
	}
}

// storeBody stores a large event outside the log, and returns its stub.
func (l Log) storeBody(e event.Event, limit int) rawjson.Object {
	tx := l.tx
	id := eventlog.BodyID{Seq: tx.Head.Seq + 1, Mark: tx.mark}
	whole := append(slices.Clip(e.Fields), event.Value("seq", id.Seq)).Bytes()
	tx.bodies = append(tx.bodies, eventlog.Body{BodyID: id, Owed: e.Owed(), JSON: whole})
	tx.Conversation().noteLogged(len(whole))
	return e.Stub(limit, "/v1/sessions/"+tx.ID+"/bodies/"+id.String(), len(whole))
}

func (l Log) add(entry eventlog.Entry) {
	tx := l.tx
	tx.Head.Seq++
	entry.Seq, entry.Mark = tx.Head.Seq, tx.mark
	tx.entries = append(tx.entries, entry)
	tx.Conversation().noteLogged(len(entry.JSON))
}

// reserve returns an empty slice with room for size bytes. Pass the filled slice to keep. The entries
// for which room has been made share one buffer, so that each does not cost an allocation.
func (l Log) reserve(size int) []byte {
	const maxShared, margin = 32 << 10, 4
	tx := l.tx
	if cap(tx.buffer) < size {
		expected := cap(tx.entries) - len(tx.entries)
		tx.buffer = make([]byte, 0, max(size, min((size+margin)*expected, maxShared)))
	}
	return tx.buffer
}

// keep takes the bytes that were appended to a reserved slice out of the shared buffer.
func (l Log) keep(text []byte) []byte {
	l.tx.buffer = text[len(text):]
	return slices.Clip(text)
}
