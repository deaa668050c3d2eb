package conversation

import (
	"cmp"
	"slices"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
)

// Prompt says which messages a route is given. It names recorded ones without holding them, so that
// they are read outside the session's writer.
type Prompt struct {
	dialect Dialect
	slots   []slot
	// fill asks for the messages that the slots skip. The first slot is filled back to the version
	// since, or not at all if that is negative.
	fill  bool
	since int
	// changed is false if the request's messages are right as they were sent.
	changed bool
	// filesBytes is the size of the request's files.
	filesBytes int
}

// slot is a message of the request.
type slot struct {
	id   string
	sent rawjson.Object
	// version is 0 for a message that is not kept. With recorded, its messages replace the client's.
	version  int
	recorded bool
}

// prompt works out what the agent is given. itemOf has the item of each of the request's messages.
func (r *reconciler) prompt(itemOf []*item, stale bool) Prompt {
	p := Prompt{dialect: r.p.Dialect, fill: stale, since: r.since(stale), filesBytes: r.incomingBytes}
	for i, it := range r.items {
		if it.version == 0 || !isAnswer(it.first().Role) {
			it.outdated = it.version != 0 && (it.distrusted || (it.outdated && stale))
			continue
		}
		// The page may have seen only part of the last answer that it knows.
		lastSeen := ((stale || r.p.Waited) && r.at >= 0 && it.version == r.branch[r.at].number) || slices.Contains(it.known, r.unfinished)
		continued := i == len(r.items)-1 && r.answersCall()
		it.outdated = (lastSeen && !continued) || (it.partial && (stale || r.exact)) || it.distrusted || it.disagrees(r.load(it.version), r.p.Dialect)
	}
	for i, it := range itemOf {
		m := &r.p.messages[i]
		if it.fate == erased || (it.fate == elsewhere && stale) {
			p.changed = true
			continue
		}
		if closed := r.withCallsClosed(it, m, it == itemOf[len(itemOf)-1]); closed != nil {
			for _, message := range closed {
				p.slots = append(p.slots, slot{id: message.ID, sent: message.JSON})
			}
			p.changed = true
			continue
		}
		p.slots = append(p.slots, slot{id: m.ID, sent: m.sent, version: it.version, recorded: it.outdated})
		p.changed = p.changed || it.outdated || slices.ContainsFunc(m.sent, func(field rawjson.Member) bool { return hasRefs(field.Value) })
	}
	// With no new message, what a stale page has missed comes after all that it lists.
	if stale && r.at >= 0 && !r.matched(r.load(r.Head)) {
		p.slots, p.changed = append(p.slots, slot{version: r.Head, recorded: true}), true
	}
	return p
}

// withCallsClosed returns what replaces a message that is passed on with dead calls, or nil.
func (r *reconciler) withCallsClosed(it *item, m *brought, isLast bool) []Message {
	if it.version != 0 || len(m.Open) == 0 || isLast || len(r.p.Resumes) > 0 {
		return nil
	}
	dead := slices.DeleteFunc(slices.Clone(m.Open), func(call ToolCall) bool { return it.settled[call.ID] })
	if len(dead) == 0 {
		return nil
	}
	return r.p.Dialect.Fold(Content{MessageID: m.ID, Base: m.JSON, Events: closings(r.p.Dialect, dead, becauseSuperseded)})
}

// since returns the version after which the agent is given everything, or -1 if it is given nothing
// before the request's first message.
func (r *reconciler) since(stale bool) int {
	switch {
	case r.p.History == Whole || (stale && r.p.History == Complete):
		return 0
	case !stale || r.at >= 0:
		return -1
	}
	seen := r.named(cmp.Or(r.p.Head, r.p.Since))
	if seen == nil {
		seen = r.onBranch(r.p.Head)
	}
	if seen == nil {
		return 0
	}
	if r.p.missedEndOf(seen) {
		return seen.Parent
	}
	return seen.number
}

// replace makes the prompt's last answer a copy of the version that it was.
func (p *Prompt) replace(originals []int, with int) {
	for i := range p.slots {
		if slices.Contains(originals, p.slots[i].version) {
			p.slots[i].version = with
		}
	}
}

// AsSent reports whether the route can be given the request's messages without reading anything.
func (p Prompt) AsSent() bool { return !p.changed && (len(p.slots) == 0 || (!p.fill && p.since < 0)) }

// Resolve returns the messages of a prompt, with their files. It returns nil if they are those that
// were sent.
func (c *Conversation) Resolve(p Prompt) [][]byte {
	steps := c.stepsOf(p)
	var versions []*version
	for _, s := range steps {
		if s.version != nil {
			versions = append(versions, s.version)
		}
	}
	if len(versions) == 0 && !p.changed {
		return nil
	}
	c.reserve(p.filesBytes)
	c.fetchContent(versions)
	messages := [][]byte{}
	for _, s := range steps {
		if s.version == nil {
			messages = append(messages, c.WithFiles(s.sent.Bytes()))
			continue
		}
		for _, m := range c.settled(s.version, p.dialect) {
			if !m.Empty {
				messages = append(messages, c.withOwnFiles(&s.version.content, m.JSON.Bytes()))
			}
		}
	}
	return messages
}

// step is a message as it was sent, or else a version to fold.
type step struct {
	sent    rawjson.Object
	version *version
}

func (c *Conversation) stepsOf(p Prompt) (steps []step) {
	passedOn := map[string]bool{}
	for _, s := range p.slots {
		passedOn[s.id] = passedOn[s.id] || s.version == 0
	}
	done, previous, filling := map[int]bool{0: true}, p.since, p.since >= 0
	for _, s := range p.slots {
		// A message that was erased since the request is left out.
		if s.version != 0 && (s.recorded || filling) && c.named(nameOf(s.version)) == nil {
			continue
		}
		if !done[s.version] {
			for _, v := range c.between(previous, s.version, filling) {
				if !passedOn[v.id()] {
					steps = append(steps, step{version: v})
				}
			}
			if previous, filling = s.version, p.fill; s.recorded {
				steps = append(steps, step{version: c.load(s.version)})
			}
		}
		if done[s.version] = true; !s.recorded {
			steps = append(steps, step{sent: s.sent})
		}
	}
	return steps
}

// between returns the versions after one and before another, oldest first, if they are wanted.
func (c *Conversation) between(after, before int, wanted bool) (versions []*version) {
	if !wanted {
		return nil
	}
	for v := range c.ancestry(c.load(before).Parent) {
		if v.number == after {
			break
		}
		versions = append(versions, v)
	}
	slices.Reverse(versions)
	return versions
}

// Answering reports whether a turn is the open one.
func (c *Conversation) Answering(turnID string) bool {
	open := c.tx.OpenTurn()
	return open != nil && open.ID == turnID
}

// ForAgent returns what a native agent is given for the open turn: the messages before its answer, in the
// native form, as far back as fit in maxBytes.
func (c *Conversation) ForAgent(maxBytes int) [][]byte {
	last := c.Head
	if c.Running != 0 {
		last = c.load(c.Running).Parent
	}
	const batch = 64
	messages := [][]byte{}
	for last != 0 {
		versions := c.before(last, batch, maxBytes)
		c.fetchContent(versions)
		for _, v := range slices.Backward(versions) {
			if last = v.Parent; v.Empty || (v.Imported && v.Role != User) {
				continue
			}
			for _, m := range c.settled(v, c.rules.Native()) {
				message := c.withOwnFiles(&v.content, m.JSON.Bytes())
				if maxBytes -= len(message); maxBytes < 0 {
					last = 0
					break
				}
				messages = append(messages, message)
			}
			if maxBytes < 0 {
				break
			}
		}
	}
	slices.Reverse(messages)
	return messages
}
