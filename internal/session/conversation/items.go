package conversation

import (
	"slices"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
)

// item is the messages of a request that make one version.
type item struct {
	messages []*brought
	// ids are those of its messages, and calls those of the open tool calls in them. settled are the
	// calls that it has results for.
	ids, calls, settled map[string]bool
	// after has the id of the message before each in the request.
	after []string
	// known are the versions that have its first message's id.
	known []int
	fate  fate
	// version is where it stands once the tree agrees with the request.
	version int
	// outdated is true if the agent must be given the recorded messages in place of the client's.
	outdated bool
	// distrusted is true if it may be an erased message whose id has been used again.
	distrusted bool
	// late is true if it brings a result for a call that has one.
	late bool
	// partial is true if it lacks the last messages of its version.
	partial bool
}

// fate is what becomes of an item.
type fate int

const (
	kept fate = iota
	// passedOn is given to the agent, and not kept.
	passedOn
	// elsewhere is on another branch or in the queue. It is passed on, unless the page is stale.
	elsewhere
	// erased is neither kept nor passed on.
	erased
)

func (it *item) first() *brought { return it.messages[0] }

func (it *item) holds(id string) bool { return it.ids[id] }

func setOf(ids []string) map[string]bool {
	set := make(map[string]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}

// group sorts a request's messages into items. itemOf has the item of each message.
func (c *Conversation) group(p *Proposal) (items, itemOf []*item) {
	ids := make([]string, len(p.messages))
	for i := range p.messages {
		ids[i] = p.messages[i].ID
	}
	c.fetchIDs(slices.Concat(ids, []string{p.Target, p.Head})...)

	seen := map[string]bool{"": true}
	// callers has the item of each call of the current exchange.
	callers := map[string]*item{}
	var last *item
	for i := range p.messages {
		m := &p.messages[i]
		entry, it := c.lookUp(m.ID), callers[m.Settles]
		if it == nil && last != nil && isAnswer(m.Role) && !seen[m.ID] && len(entry.Versions) > 0 && slices.Contains(last.known, entry.Versions[len(entry.Versions)-1]) {
			it = last
		}
		if it == nil {
			it = c.newItem(m, entry, seen[m.ID], i == len(p.messages)-1)
			items = append(items, it)
		}
		if m.Role == User {
			callers = map[string]*item{}
		}
		for _, call := range m.Open {
			callers[call.ID], it.calls[call.ID] = it, true
		}
		it.ids[m.ID], it.settled[m.Settles] = true, true
		it.messages, it.after = append(it.messages, m), append(it.after, ids[max(i-1, 0)])
		if seen[m.ID], itemOf = true, append(itemOf, it); it.fate == kept && m.Settles == "" {
			last = it
		}
	}
	return items, itemOf
}

func (c *Conversation) newItem(m *brought, entry known, repeated, isLast bool) *item {
	it := &item{known: entry.Versions, ids: map[string]bool{}, calls: map[string]bool{}, settled: map[string]bool{}}
	switch {
	case m.ID == "" || m.Role == "":
		it.fate = passedOn
	case entry.Erased && len(entry.Versions) > 0:
		it.distrusted = true
	case entry.Erased, entry.Withdrawn && len(entry.Versions) == 0 && !isLast:
		it.fate = erased
	case entry.TakenBack && len(entry.Versions) == 0 && isAnswer(m.Role) && !m.Empty:
		// A request that ends with an erased message is refused, and this one only asks again.
		if it.fate = erased; isLast {
			it.fate = passedOn
		}
	case entry.Dropped && len(entry.Versions) == 0 && !isLast:
		it.fate = passedOn
	case repeated && len(entry.Versions) < 2, m.Empty && len(entry.Versions) == 0:
		it.fate = passedOn
	case len(entry.Versions) == 0 && !isLast && c.placeInQueue(m.ID) >= 0:
		it.fate = elsewhere
	case len(entry.Versions) == 0 && m.Settles != "" && c.load(c.Head).awaits(m.Settles):
		// The app sends only the result, without the answer that made the call.
		it.known = []int{c.Head}
	}
	return it
}

// edits reports whether an item changes a message that is not an answer.
func (it *item) edits(v *version, d Dialect) bool {
	switch m := it.first(); {
	case isAnswer(v.Role) && isAnswer(m.Role):
		return false
	case v.Role != m.Role:
		return true
	case v.Format == d.Name():
		return v.Body != m.digests.Body
	default:
		return v.Text != m.digests.Text
	}
}

// omissions returns the ids of an answer's messages that an item leaves out, if it leaves out any of
// the assistant's own. A missing result alone only shows that the page has not seen it yet.
func (c *Conversation) omissions(it *item, v *version, d Dialect, opensRequest bool) (ids []string) {
	if v.Format != d.Name() || !slices.ContainsFunc(v.IDs, func(id string) bool { return !it.holds(id) }) || len(v.IDs) == 1 {
		return nil
	}
	meant, begun := false, !opensRequest
	for _, m := range c.fold(&v.content, d, len(v.Pieces)) {
		switch {
		case it.holds(m.ID):
			begun = true
		case begun && (m.Role == Assistant || (m.Settles != "" && !it.calls[m.Settles])):
			ids, meant = append(ids, m.ID), meant || m.Role == Assistant
		}
	}
	if !meant {
		return nil
	}
	return ids
}

// lacksEnd reports whether an item stops short of the messages of its version.
func (c *Conversation) lacksEnd(it *item, d Dialect) bool {
	if it.version == 0 {
		return false
	}
	v := c.load(it.version)
	return len(v.IDs) > 1 && !it.holds(v.IDs[len(v.IDs)-1]) && c.omissions(it, v, d, true) != nil
}

// newResults returns the ids of an item's tool results that a version does not have.
func (it *item) newResults(v *version) (ids []string) {
	var recorded map[string]bool
	for _, m := range it.messages {
		if m.Settles != "" && recorded == nil {
			recorded = setOf(slices.Concat(v.IDs, v.Aliases))
		}
		if m.Settles != "" && !recorded[m.ID] && !recorded[indexedAs(m.ID)] {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

// mayAddTo reports whether an item may have something that a recorded answer lacks.
func (it *item) mayAddTo(v *version) bool {
	metadata := it.digests().Metadata
	return isAnswer(v.Role) && (len(v.Open) > 0 || (metadata != "" && metadata != v.Metadata) || it.newResults(v) != nil)
}

// takeAdditions gives a recorded answer what an item has gained.
func (c *Conversation) takeAdditions(it *item, v *version, d Dialect) {
	if v.number == c.Running || !it.mayAddTo(v) {
		return
	}
	isNew := setOf(it.newResults(v))
	recorded := map[string]Message{}
	folded := c.fold(&v.content, d, len(v.Pieces))
	for _, m := range folded {
		recorded[m.ID] = m
	}
	var events []rawjson.Object
	settled := map[string]bool{}
	for i, m := range it.messages {
		ours, found := recorded[m.ID]
		if !found && len(folded) == 1 && m.Role == Assistant {
			ours, found = folded[0], true // The client knows it by an alias.
		}
		switch {
		case found:
			events = append(events, d.Additions(ours, m.Message)...)
		case !isNew[m.ID]:
		case v.awaits(m.Settles) && v.Format == d.Name() && !settled[m.Settles]:
			settled[m.Settles] = true
			events = append(events, event.New(inserted, event.Text("after", it.after[i]), rawjson.Field("message", m.JSON.Bytes())).Fields)
		default:
			it.late = true
		}
	}
	c.amend(v, events)
}

func (it *item) digests() digests {
	if len(it.messages) == 1 {
		return it.first().digests
	}
	messages := make([]Message, len(it.messages))
	for i, m := range it.messages {
		messages[i] = m.Message
	}
	return digestsOf(messages...)
}

// disagrees reports whether an item's tool calls stand otherwise than those of the recorded answer.
func (it *item) disagrees(v *version, d Dialect) bool {
	for _, m := range it.messages {
		if slices.ContainsFunc(m.Open, func(call ToolCall) bool { return !it.settled[call.ID] && !v.awaits(call.ID) }) {
			return true
		}
	}
	return it.late || (v.Amended && v.Format == d.Name() && it.digests().Results != v.Results)
}
