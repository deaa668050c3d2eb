package conversation

import (
	"slices"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/log/eventlog"
	"github.com/lastword-gateway/lastword/internal/session"
)

const (
	// roundBytes is about how much of the log is in memory at once.
	roundBytes = 1 << 20
	// One commit reads this much of a log from before conversations, so that it ends in time.
	stepBytes, stepTurns = 8 << 20, 1000
)

// behind reports whether part of a log from before conversations is still to be read.
func (c *Conversation) behind() bool { return c.Legacy != 0 }

// mayStep is false once this commit has read its part of such a log.
func (c *Conversation) mayStep() bool { return !c.behind() || !c.tx.Conversation().Saved() }

// skipTo passes over events that were logged between turns, since those belong to no message.
func (c *Conversation) skipTo(seq uint64) {
	if c.Running == 0 && !c.behind() {
		c.Through = max(c.Through, seq)
	}
}

// CatchUp applies what has been logged since the conversation last read the log.
func (c *Conversation) CatchUp() {
	log, bytes, turns := c.tx.Log(), 0, 0
	withinStep := func() bool { return !c.behind() || (bytes < stepBytes && turns < stepTurns) }
	for c.Through < c.tx.Head.Seq && withinStep() {
		list := eventlog.NewEventList(roundBytes)
		log.Walk(c.Through, func(e eventlog.Entry) bool {
			list.Add(e)
			return list.Len() < roundBytes
		})
		events := list.Finish()
		if len(events) == 0 {
			c.noteGap(c.tx.Head.Seq + 1)
			c.Through = c.tx.Head.Seq
		}
		for i := 0; i < len(events) && withinStep(); i++ {
			e := log.Whole(rawjson.Members(events[i].JSON))
			c.noteGap(events[i].FirstSeq)
			c.Through, bytes = events[i].Seq, bytes+e.Size()
			if c.next = nil; c.inLegacy() && event.Type(e.Text("type")) == event.TurnStarted {
				c.next = c.eventAfter(events[i+1:])
			}
			if c.apply(e) == event.TurnStarted {
				turns++
			}
		}
		c.capture()
	}
	if c.Through >= c.tx.Head.Seq {
		c.Legacy = 0
	}
	c.admitWaiting()
	c.evict()
}

// eventAfter returns the event that follows c.Through, given the rest of the round.
func (c *Conversation) eventAfter(rest []eventlog.Event) rawjson.Object {
	if len(rest) == 0 {
		return c.tx.Log().Find(c.Through + 1)
	}
	return rawjson.Members(rest[0].JSON)
}

// noteGap records the loss of any events before the seq next.
func (c *Conversation) noteGap(next uint64) {
	if c.Running != 0 && next > c.Through+1 {
		c.pending = append(c.pending, gapEvent(c.Through+1, next-1))
	}
}

func gapEvent(from, to uint64) rawjson.Object {
	return event.New(Gap, event.Value("from", from), event.Value("to", to)).Fields
}

// apply takes the event whose seq is c.Through, and returns its type.
func (c *Conversation) apply(e rawjson.Object) event.Type {
	kind := event.Type(e.Text("type"))
	switch {
	case kind == event.UserMessage:
		c.applyMessage(e)
	case kind == event.TurnStarted:
		c.startAnswer(e)
	case kind.EndsTurn():
		c.applyEnding(e)
	case c.Running == 0, kind == Changed:
	case kind == event.ToolCompleted && e.True("from_client"):
		// Since format 2, the request that brought this result has added it already.
		if c.inLegacy() {
			c.pending = append(c.pending, c.inferResult(e)...)
		}
	case kind == inserted:
		// Only the gateway may store one.
	default:
		if kind == event.Notice {
			c.Notice = NoticeOf(e)
		}
		c.pending = append(c.pending, e)
	}
	return kind
}

// applyMessage puts a user.message in the tree, or in the queue if an answer is in its way.
func (c *Conversation) applyMessage(e rawjson.Object) {
	id, when := loggedID(e, c.Through), session.OnBusy(e.Text("when"))
	if id == c.placed {
		c.placed = ""
		return
	}
	d := c.rules.dialectOf(e)
	message := c.loggedMessage(d, id, e)
	c.Refusal = nil
	switch {
	case c.Running != 0 && c.belongsToRunningTurn(e):
		c.capture()
		c.insertBefore(c.Running, message)
	case c.Running != 0 || (len(c.Queue) > 0 && when != session.Interrupt):
		c.enqueue(queued{ID: id, Seq: c.Through, Message: message, Size: message.size()}, when == session.Interrupt)
	case c.load(c.Head).isImportOf(id, message.Text):
		// It is in the tree already, and now asks for its answer.
		c.release(message)
		c.awaitAnswer(c.load(c.Head))
	default:
		if c.inLegacy() && d != c.rules.Native() {
			c.inferEdit(id)
		}
		c.RefusedEarlier = nil
		c.awaitAnswer(c.addMessage(message))
	}
}

// belongsToRunningTurn reports whether a message steers the open turn, or is an agent's late copy of
// the message that the turn answers.
func (c *Conversation) belongsToRunningTurn(e rawjson.Object) bool {
	answer := c.load(c.Running)
	unprompted := c.load(answer.Parent).Role != User
	return session.OnBusy(e.Text("when")) == session.Steer ||
		(unprompted && (e.Get("subject") == nil || e.Text("request_id") == answer.lastTurn().RequestID))
}

func (c *Conversation) loggedMessage(d Dialect, id string, e rawjson.Object) content {
	message := d.FromText(id, User, e.Text("text"))
	if d != c.rules.Native() {
		message = rawjson.Members(e.Get(d.Field())).With("id", rawjson.Encode(id)).With("role", rawjson.Encode(User))
	} else if data := e.Get("data"); data != nil {
		message = append(slices.Clip(message), rawjson.Field("data", data))
	}
	if c.incoming == nil {
		c.incoming = map[string][]byte{}
	}
	data := message.Bytes()
	if hasRefs(data) {
		// A logged message has its files in full, so this is text. It must not pull in a file.
		m := d.Read(message)
		return content{Format: d.Name(), Role: User, IDs: []string{id}, Subject: e.Text("subject"), Base: c.storeJSON(data), summary: summary{digests: digestsOf(m)}}
	}
	m := d.Read(rawjson.Members(withRefs(data, c.incoming)))
	return c.contentOf(d, m, digestsOf(m), e.Text("subject"))
}

// addMessage puts a message after the head. A user's passes by the calls that are still open.
func (c *Conversation) addMessage(message content) *version {
	if message.Role == User {
		c.passBy(c.Head)
	}
	return c.extend(message)
}
