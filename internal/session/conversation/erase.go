package conversation

import (
	"maps"
	"slices"
	"strings"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/log/eventlog"
	"github.com/lastword-gateway/lastword/internal/problem"
)

// erasure is what must go from the log with a message.
type erasure struct {
	rules *Rules
	// ids are those of the messages, and calls those of their tool calls.
	ids, calls map[string]bool
	turns      []turn
	// results are the seqs of clients' results whose calls the log may no longer have.
	results map[uint64]bool
}

// Erase removes every version of a message from the conversation and from the log.
func (c *Conversation) Erase(id, subject string) error {
	c.fetchIDs(id)
	entry, place := c.lookUp(id), c.placeInQueue(id)
	// An answer still stores a message that it has replaced.
	entry.Versions = c.withAnswersOf(entry.Turns, entry.Versions)
	switch {
	case c.Running != 0 && slices.Contains(entry.Versions, c.Running), c.Undoable && c.tx.Dispatcher().Unanswered():
		return c.tx.TurnInProgress()
	case len(entry.Versions)+len(entry.Turns) == 0 && place < 0 && !entry.Erased && !entry.Dropped && !c.logHas(id):
		return problem.New(problem.NotFound, "the conversation has no message with that id")
	}
	c.dequeueAll(id)
	gone := erasure{rules: c.rules, ids: map[string]bool{id: true}, calls: map[string]bool{}, turns: entry.Turns}
	if entry.Dropped && len(entry.Turns) > 0 {
		c.traceDropped(&gone)
	}
	for _, number := range entry.Versions {
		v := c.load(number)
		gone.add(v, c.readEvents(v.Pieces))
		for _, call := range v.Open {
			c.tx.Approvals().Decline(call.ApprovalID, "erased")
		}
		c.remove(v)
	}
	for erased := range gone.ids {
		c.mark(erased, func(entry *known) { entry.Erased = true })
	}
	for _, t := range gone.turns {
		c.tx.Timelines().EraseCauses(t.ID)
	}
	for _, turnID := range c.turnsThatTook(id) {
		c.tx.Timelines().EraseCauses(turnID)
	}
	// A page that still has the answer must not get its calls' results logged.
	latest := c.tx.Answer()
	latest.OpenCalls = slices.DeleteFunc(slices.Clone(latest.OpenCalls), func(call string) bool { return gone.calls[call] })
	c.tx.SetAnswer(latest)
	c.tx.Inbox().Erase(id, blank)
	c.tx.Log().Redact(gone.redact)
	c.Refusal, c.RefusedEarlier, c.Failure, c.Rewrites = nil, nil, "", c.Rewrites+1
	c.announce("erased", id, subject, gone.turnIDs())
	return nil
}

// logHas finds a user's message that is only in the log, since it was refused, withdrawn or dropped.
func (c *Conversation) logHas(id string) (found bool) {
	c.tx.Log().Walk(0, func(entry eventlog.Entry) bool {
		if entry.Owed {
			e := rawjson.Members(entry.JSON)
			found = event.Type(e.Text("type")) == event.UserMessage && loggedID(e, entry.Seq) == id
		}
		return !found
	})
	return found
}

// turnsThatTook finds the turns that a user's message started or steered. A provider's error in one may quote it.
func (c *Conversation) turnsThatTook(id string) (turnIDs []string) {
	c.tx.Log().Walk(0, func(entry eventlog.Entry) bool {
		if entry.Owed {
			e := rawjson.Members(entry.JSON)
			kind, turnID := event.Type(e.Text("type")), e.Text("turn_id")
			if (kind == event.TurnStarted || kind == event.UserMessage) && turnID != "" && loggedID(e, entry.Seq) == id {
				turnIDs = append(turnIDs, turnID)
			}
		}
		return true
	})
	return turnIDs
}

// traceDropped finds in the log what later turns hold of an answer that was dropped at the limit, since only its
// turns are still known: its clients' results, and its other messages in an agent's snapshots.
func (c *Conversation) traceDropped(gone *erasure) {
	log, repeated := c.tx.Log(), map[string]bool{}
	gone.results = map[uint64]bool{}
	var lastEnding uint64
	log.Walk(0, func(entry eventlog.Entry) bool {
		e := rawjson.Members(entry.JSON)
		switch kind := event.Type(e.Text("type")); {
		case kind.EndsTurn():
			lastEnding = entry.Seq
		case gone.covers(entry.Seq):
			if call := e.Text("call_id"); call != "" {
				gone.calls[call] = true
			}
		case kind == event.ToolCompleted && e.True("from_client"):
			// Retention may take a call long before its result, which then is known by the turn that it follows.
			gone.results[entry.Seq] = slices.ContainsFunc(gone.turns, func(t turn) bool { return lastEnding <= t.End && t.End < entry.Seq })
		default:
			if d := c.rules.ownerOf(kind); d != nil && d.Splits() {
				d.Without(log.Whole(e), func(id string) bool { repeated[id] = true; return false })
			}
		}
		return true
	})
	ids := slices.Sorted(maps.Keys(repeated))
	c.fetchIDs(ids...)
	for _, id := range ids {
		if entry := c.lookUp(id); len(entry.Versions) == 0 && slices.ContainsFunc(entry.Turns, func(t turn) bool { return gone.covers(t.Start) }) {
			gone.ids[id] = true
		}
	}
}

// ownerOf returns the framework's dialect that an event's type is named after, or nil.
func (r *Rules) ownerOf(kind event.Type) Dialect {
	for _, d := range r.Dialects[1:] {
		if strings.HasPrefix(string(kind), d.Name()+".") {
			return d
		}
	}
	return nil
}

// covers reports whether a seq is in one of the turns.
func (e *erasure) covers(seq uint64) bool {
	return slices.ContainsFunc(e.turns, func(t turn) bool { return t.Start <= seq && seq <= t.End })
}

func (e *erasure) add(v *version, events []rawjson.Object) {
	for _, id := range v.allIDs() {
		e.ids[id] = true
	}
	for _, call := range v.Settles {
		e.calls[call] = true
	}
	for _, stored := range events {
		if call := stored.Text("call_id"); call != "" {
			e.calls[call] = true
		}
	}
	e.turns = append(e.turns, v.Turns...)
}

// turnIDs is the field that tells viewers of the log which turns to blank.
func (e *erasure) turnIDs() (field rawjson.Member) {
	var ids []string
	for _, t := range e.turns {
		ids = append(ids, t.ID)
	}
	if ids == nil {
		return field
	}
	return event.Value("turn_ids", slices.Compact(ids))
}

// redact implements session.Redaction.
func (e *erasure) redact(seq uint64, logged rawjson.Object, whole func() rawjson.Object) rawjson.Object {
	kind := event.Type(logged.Text("type"))
	switch {
	case logged.True("erased") || kind == Changed || kind == event.JobChanged || kind == event.BackgroundUpdated:
		return nil
	case kind == event.UserMessage:
		if e.ids[loggedID(logged, seq)] {
			return blank(logged)
		}
		return nil
	case e.covers(seq), e.results[seq],
		// A client's result is logged in the turn that follows, and an approval may be asked again.
		e.calls[logged.Text("call_id")] && (logged.True("from_client") || kind == event.ApprovalRequested):
		return blank(logged)
	}
	// An agent may have repeated the message in a snapshot of the conversation.
	if d := e.rules.ownerOf(kind); d != nil {
		shorter := d.Without(whole(), func(id string) bool { return e.ids[id] || e.ids[indexedAs(id)] })
		if shorter != nil && logged.Get("ref") != nil {
			return blank(logged)
		}
		return shorter
	}
	return nil
}

// structural are the fields that say where an event belongs and what became of it.
var structural = []string{
	"type", "seq", "ts", "id", "turn_id", "call_id", "request_id", "approval_id", "subject", "continues", "hidden", "from_client",
	"approved", "success", "jobs", "attempt", "discard_from", "deadline", "when",
}

// blank returns an event without its content.
func blank(e rawjson.Object) (kept rawjson.Object) {
	for _, m := range e {
		switch name := string(m.Name()); {
		case slices.Contains(structural, name), name == "reason" && !strings.Contains(string(m.Value), " "):
			kept = append(kept, m)
		case name == "text":
			kept = append(kept, event.Value("text", ""))
		}
	}
	return append(kept, event.Value("erased", true))
}
