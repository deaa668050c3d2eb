package conversation

import (
	"slices"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/log/eventlog"
)

// This file remembers what an agent said and the tree does not keep. The log, and a page, may still have it.

// saysSomething reports whether an event gives a page a text or a call to show.
func saysSomething(e rawjson.Object) bool {
	kind := e.Text("type")
	return event.Voice(kind) != "" || event.Type(kind) == event.ToolStarted
}

// markUnkept lets ids erase some turns from the log. If those said something, no page may bring the ids back.
func (c *Conversation) markUnkept(ids []string, turns []turn, said bool) {
	c.fetchIDs(ids...)
	for _, id := range ids {
		c.mark(id, func(entry *known) {
			entry.TakenBack = entry.TakenBack || said
			for _, t := range turns {
				if !slices.ContainsFunc(entry.Turns, t.is) {
					entry.Turns = append(entry.Turns, t)
				}
			}
		})
	}
}

// markReplaced remembers the messages that an answer streamed and no longer has, as after a snapshot without them.
func (c *Conversation) markReplaced(v *version) {
	d := c.rules.Dialect(v.Format)
	if !d.Splits() {
		return
	}
	var ids []string
	var calls Content
	seen := setOf(append(v.allIDs(), ""))
	isNew := func(id string) bool { return !seen[id] && !seen[indexedAs(id)] }
	for _, e := range c.readEvents(v.Pieces) {
		switch id, kind := e.Text("id"), e.Text("type"); {
		case event.Voice(kind) != "" && isNew(id):
			ids, seen[id] = append(ids, id), true
		case event.Type(kind) == event.ToolStarted && e.Get(d.Field()) != nil:
			calls.Events = append(calls.Events, e)
		}
	}
	// Only the dialect knows which message a call is in. That may be one of an earlier answer, which stays.
	var callers []string
	for _, m := range d.Fold(calls) {
		if isNew(m.ID) {
			callers = append(callers, m.ID)
		}
	}
	c.fetchIDs(callers...)
	ids = append(ids, slices.DeleteFunc(callers, func(id string) bool { return len(c.lookUp(id).Versions) > 0 })...)
	c.markUnkept(ids, v.Turns, true)
}

// markRefused remembers an answer that was undone, if its agent pushed part of it before refusing.
func (c *Conversation) markRefused(answer *version) {
	t, said := answer.lastTurn(), false
	c.tx.Log().Walk(t.Start, func(e eventlog.Entry) bool {
		said = saysSomething(rawjson.Members(e.JSON))
		return !said
	})
	if t.End = c.tx.Head.Seq; said {
		c.markUnkept(answer.allIDs(), []turn{*t}, true)
	}
}

// withAnswersOf adds to some versions the answers that were built by any of the turns.
func (c *Conversation) withAnswersOf(turns []turn, versions []int) []int {
	ids := make([]string, len(turns))
	for i, t := range turns {
		ids[i] = DefaultMessageID(t.ID)
	}
	c.fetchIDs(ids...)
	for i, t := range turns {
		for _, number := range c.lookUp(ids[i]).Versions {
			if !slices.Contains(versions, number) && slices.ContainsFunc(c.load(number).Turns, t.is) {
				versions = append(versions, number)
			}
		}
	}
	return versions
}
