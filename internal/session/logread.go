package session

import (
	"errors"
	"slices"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/eventlog"
)

// Walk visits the retained entries after a seq, including those of this Tx, until visit
// returns false.
func (l Log) Walk(after uint64, visit func(eventlog.Entry) bool) {
	tx, source, more := l.tx, l.tx.Records.source, true
	stored := tx.base.Head.Seq
	if after < stored {
		source.try(func() error {
			return eventlog.Walk(source.Read, after, func(e eventlog.Entry) bool {
				more = e.Seq > stored || visit(e)
				return more && e.Seq < stored
			})
		})
	}
	for _, e := range tx.entries[min(max(after, stored), tx.Head.Seq)-stored:] {
		if !more || !visit(e) {
			return
		}
	}
}

// Continues reports whether the log is known to go on from a position. Unlike eventlog.Page.Follows,
// it is false if the mark there cannot be read.
func (l Log) Continues(at eventlog.Cursor) (same bool) {
	head := l.tx.Head
	if head.Epoch != at.Epoch || head.Seq < at.Seq || at.Seq == 0 {
		return false
	}
	if head.Mark == at.Mark {
		return true
	}
	l.Walk(at.Seq-1, func(e eventlog.Entry) bool {
		same = e.Seq == at.Seq && e.Mark == at.Mark
		return false
	})
	return same
}

// Whole returns the event that a stub stands for. If retention has removed that, or e is no
// stub, it returns e.
func (l Log) Whole(e rawjson.Object) rawjson.Object {
	id, isStub := eventlog.BodyOf(e)
	if !isStub {
		return e
	}
	if at := slices.IndexFunc(l.tx.bodies, func(b eventlog.Body) bool { return b.BodyID == id }); at >= 0 {
		return rawjson.Members(l.tx.bodies[at].JSON)
	}
	source := l.tx.Records.source
	source.try(func() error {
		whole, err := eventlog.ReadBody(source.Read, id)
		if err == nil {
			e = rawjson.Members(whole)
		} else if errors.Is(err, eventlog.ErrBodyGone) {
			return nil
		}
		return err
	})
	return e
}

// Find returns the whole event with a seq, or nil if it is no longer retained.
func (l Log) Find(seq uint64) (found rawjson.Object) {
	l.Walk(seq-1, func(e eventlog.Entry) bool {
		if e.Seq == seq {
			found = rawjson.Members(e.JSON)
		}
		return false
	})
	if found = l.Whole(found); found.Get("ref") != nil {
		return nil
	}
	return found
}

// Shed has the commit shed deltas. It must log and redact nothing.
func (l Log) Shed(shedding eventlog.Shedding) { l.tx.shedding = &shedding }

// Redaction returns what replaces an event, or nil to keep it. e has no seq. If it is a
// stub, whole reads the event that it stands for.
type Redaction func(seq uint64, e rawjson.Object, whole func() rawjson.Object) rawjson.Object

// Redact rewrites the events logged so far. A replaced stub loses its body.
func (l Log) Redact(redact Redaction) {
	tx := l.tx
	tx.redactions = append(slices.Clip(tx.redactions), redact)
	tx.entries, tx.bodies = slices.Clone(tx.entries), slices.Clone(tx.bodies)
	for i, e := range tx.entries {
		fields := rawjson.Members(e.JSON)
		if replacement := redact(e.Seq, fields, func() rawjson.Object { return l.Whole(fields) }); replacement != nil {
			tx.entries[i].JSON, tx.entries[i].TextAt = replacement.Bytes(), 0
			tx.bodies = slices.DeleteFunc(tx.bodies, func(b eventlog.Body) bool { return b.Seq == e.Seq })
		}
	}
}

// redactStored returns the eventlog.Addition.Redact of this commit.
func (l Log) redactStored() func(eventlog.Entry, func() ([]byte, error)) ([]byte, error) {
	if len(l.tx.redactions) == 0 {
		return nil
	}
	return func(entry eventlog.Entry, readBody func() ([]byte, error)) (replacement []byte, err error) {
		e := rawjson.Members(entry.JSON)
		whole := func() rawjson.Object {
			if readBody == nil || replacement != nil {
				return e
			}
			var body []byte
			body, err = readBody()
			return rawjson.Members(body)
		}
		for _, redact := range l.tx.redactions {
			if next := redact(entry.Seq, e, whole); next != nil {
				e, replacement = next, next.Bytes()
			}
		}
		return replacement, err
	}
}
