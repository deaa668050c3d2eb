package conversation

import (
	"bytes"
	"slices"
	"strings"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
)

// One answer keeps this much. The limits let it be folded well within a commit's time.
const maxAnswerBytes, maxAnswerEvents = 64 << 20, 50_000

// capture stores the pending events with the running answer.
func (c *Conversation) capture() {
	if len(c.pending) == 0 {
		return
	}
	v := c.load(c.Running)
	c.store(v, false)
	c.put(v)
}

// store moves the pending events into a version. last says that they end its turn.
func (c *Conversation) store(v *version, last bool) {
	events, t := c.pending, v.lastTurn()
	if c.pending, t.Captured = nil, c.Through; last {
		t.Captured = 0
	}
	for i := 0; i < len(events) && v.Format == c.rules.Native().Name(); i++ {
		v.Format = c.rules.dialectOf(events[i]).Name()
	}
	d := c.rules.Dialect(v.Format)
	if own := v.Pieces[t.Before:]; last && len(own) == 1 && own[0].Number == 0 {
		// Most turns have stored only their start so far, and need only one piece.
		events = append(c.readEvents(own), events...)
		c.releaseBlobs(own...)
		v.Pieces = v.Pieces[:t.Before]
	}
	events = joinDeltas(d.Compact(c.withoutEarlierMessages(v, d, events)))
	added := 0
	for _, e := range events {
		added += e.Size()
	}
	fits := func() bool {
		size, count := sizeOf(v.Pieces)
		return t.LostFrom == 0 && c.hasRoom(size+added, count+len(events))
	}
	// What a later event replaces goes first, before any exchange or any of this answer does.
	size, _ := sizeOf(v.Pieces[t.Before:])
	crowded := !fits() || c.Bytes+added > c.rules.MaxBytes
	if size > 2*t.Compacted+2*roundBytes || (crowded && size > t.Compacted+t.Compacted/8) {
		c.compact(v, d)
	}
	if !fits() {
		events = c.overflow(v, events, last)
	}
	v.Pieces = append(v.Pieces, c.storeEvents(events)...)
	if size += added; last && size > 2*t.Compacted && size < 8*roundBytes && len(v.Pieces) > t.Before+1 {
		c.compact(v, d)
	}
}

func (c *Conversation) hasRoom(size, events int) bool {
	return size <= min(maxAnswerBytes, c.rules.MaxBytes) && events <= maxAnswerEvents
}

// compact compacts the pieces of a version's last turn together.
func (c *Conversation) compact(v *version, d Dialect) {
	t := v.lastTurn()
	pieces := c.storeEvents(joinDeltas(d.Compact(c.readEvents(v.Pieces[t.Before:]))))
	c.releaseBlobs(v.Pieces[t.Before:]...)
	v.Pieces = append(v.Pieces[:t.Before], pieces...)
	t.Compacted, _ = sizeOf(pieces)
}

// overflow returns what is kept of events that an answer has too little room for: the first that fit,
// their turn's start and ending, and a gap before the ending.
func (c *Conversation) overflow(v *version, events []rawjson.Object, last bool) (kept []rawjson.Object) {
	var ending []rawjson.Object
	t := v.lastTurn()
	size, count := sizeOf(v.Pieces)
	for _, e := range events {
		size, count = size+e.Size(), count+1
		switch kind := event.Type(e.Text("type")); {
		case kind == event.TurnStarted:
			kept = append(kept, e)
		case kind.EndsTurn():
			ending = append(ending, e)
		case t.LostFrom == 0 && c.hasRoom(size, count):
			kept = append(kept, e)
		case t.LostFrom == 0:
			t.LostFrom, _ = SeqsOf(e)
		}
	}
	if last && t.LostFrom != 0 {
		kept = append(kept, gapEvent(t.LostFrom, c.Through-1))
	}
	return append(kept, ending...)
}

// SeqsOf returns the seqs that a stored event stands for. They are 0 for one that was never logged.
func SeqsOf(e rawjson.Object) (first, last uint64) {
	names := [2]string{"first_seq", "seq"}
	if e.Text("type") == Gap {
		names = [2]string{"from", "to"}
	}
	from, _ := e.Count(names[0])
	to, _ := e.Count(names[1])
	if from == 0 {
		from = to
	}
	return uint64(from), uint64(to)
}

// shortened marks a stored event that has lost the messages that it repeated, so no client may be sent it.
const shortened = "shortened"

// withoutEarlierMessages keeps out of an answer what its agent repeats of the conversation.
func (c *Conversation) withoutEarlierMessages(v *version, d Dialect, events []rawjson.Object) []rawjson.Object {
	isEarlier, passedOn := c.ancestorsOf(v.Parent), setOf(v.lastTurn().PassedOn)
	drop := func(id string) bool {
		entry := c.lookUp(id)
		return passedOn[id] || (entry.Erased && len(entry.Versions) == 0) || slices.ContainsFunc(entry.Versions, func(n int) bool { return n != v.number && isEarlier(n) })
	}
	for i, e := range events {
		if shorter := d.Without(e, drop); shorter != nil {
			events[i] = append(shorter, event.Value(shortened, true))
		}
	}
	return events
}

// joinDeltas merges the deltas that have become neighbours now that the events between them are gone.
func joinDeltas(events []rawjson.Object) (joined []rawjson.Object) {
	for len(events) > 0 {
		first, count := events[0], 1
		if outline := outlineOfDelta(first); outline != nil {
			for count < len(events) && bytes.Equal(outlineOfDelta(events[count]), outline) {
				count++
			}
		}
		if count > 1 {
			text := []byte(`"`)
			for _, e := range events[:count] {
				text = append(text, e.Get("text")[1:len(e.Get("text"))-1]...)
			}
			from, _ := SeqsOf(first)
			first = events[count-1].With("text", append(text, '"')).With("first_seq", rawjson.Encode(from))
		}
		joined, events = append(joined, first), events[count:]
	}
	return joined
}

// outlineOfDelta returns what two deltas must share to be merged, and nil for any other event.
func outlineOfDelta(e rawjson.Object) []byte {
	if !strings.HasSuffix(e.Text("type"), ".delta") || !rawjson.IsString(e.Get("text")) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(e), func(m rawjson.Member) bool { return m.Is("text") || m.Is("seq") || m.Is("first_seq") }).Bytes()
}
