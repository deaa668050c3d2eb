package conversation

import (
	"slices"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session"
)

// takeOverMillis is how long a queued request is left to the node that took it, once it could start.
const takeOverMillis = 5000

const maxQueueBytes = 32 << 20

var errQueueFull = problem.New(problem.LimitExceeded, "%d messages are waiting for the agent already; wait for its answers", session.MaxWaiting)

// queued is a message that waits for the running answer to end.
type queued struct {
	ID string `json:"id"`
	// Message is empty for a request that has none to show.
	Message content `json:"message,omitzero"`
	// Seq is that of a message that is in the log already.
	Seq uint64 `json:"seq,omitempty"`
	// A framework's request is logged only when it starts. Until then it is kept here.
	Request blob `json:"request,omitzero"`
	// Size is what it counts as in the queue.
	Size int `json:"size,omitempty"`
	Ticket
}

// Ticket is how a queued request is found again.
type Ticket struct {
	// Name and Digest are those of the chat request.
	Name   string `json:"name,omitempty"`
	Digest string `json:"digest,omitempty"`
	// Pinned is true if only the node that took it has all of it.
	Pinned bool `json:"pinned,omitempty"`
}

func (q queued) isRequest() bool { return q.Seq == 0 }

func (c *Conversation) holdsRequest() bool { return slices.ContainsFunc(c.Queue, queued.isRequest) }

func (c *Conversation) holdsQueue() bool { return len(c.Queue) > 0 && c.Queue[0].isRequest() }

// holdsInbox reports whether a queued request is ahead of the inbox's first message. It is not ahead of one that
// is in the tree already, as an interrupting message is.
func (c *Conversation) holdsInbox() bool {
	first := c.tx.Inbox().FirstSeq()
	return c.holdsQueue() && (first == 0 || slices.ContainsFunc(c.Queue, func(q queued) bool { return q.Seq == first }))
}

// Busy reports whether a new request has to wait.
func (c *Conversation) Busy() bool { return c.tx.Busy() || len(c.Queue) > 0 }

// checkQueue refuses a viewer's message if those that wait are large already. One may always wait.
func (c *Conversation) checkQueue(size int) error {
	for _, q := range c.Queue {
		size += q.Size
	}
	if len(c.Queue) > 0 && size > maxQueueBytes {
		return problem.New(problem.LimitExceeded, "the messages that wait for the agent may have %d bytes in all; wait for its answers", maxQueueBytes)
	}
	return nil
}

func (c *Conversation) enqueue(q queued, first bool) {
	place := len(c.Queue)
	if first {
		place = 0
	}
	c.Queue = slices.Insert(c.Queue, place, q)
	// A producer is never refused, so its oldest message stops waiting.
	if at := slices.IndexFunc(c.Queue, func(q queued) bool { return !q.isRequest() }); len(c.Queue) > session.MaxWaiting && at >= 0 {
		c.admitAt(at)
	}
}

// admit moves a logged message from the queue to the tree, if it is there.
func (c *Conversation) admit(id string) {
	if at := slices.IndexFunc(c.Queue, func(q queued) bool { return q.ID == id && !q.isRequest() }); at >= 0 {
		c.admitAt(at)
	}
}

func (c *Conversation) admitAt(at int) {
	message := c.Queue[at].Message
	c.Queue = slices.Delete(c.Queue, at, at+1)
	c.keepRefusal()
	c.awaitAnswer(c.addMessage(message))
}

// admitWaiting lets in the messages that no longer wait for anything. An agent that subscribes has seen
// them, and need not name those that it answers. If it does name them, they go in one at a time.
func (c *Conversation) admitWaiting() {
	inbox := c.tx.Inbox()
	namesThem := c.tx.LatestTurn().RequestID != "" && !c.inLegacy()
	for c.Running == 0 && len(c.Queue) > 0 && !c.holdsQueue() && !inbox.AwaitsDispatch(c.Queue[0].Seq) {
		if namesThem && inbox.Has(c.load(c.Head).id()) {
			return
		}
		c.admitAt(0)
	}
}

// Defer queues a request, which is kept as the given bytes. first puts it ahead of the others.
func (c *Conversation) Defer(p *Proposal, id string, ticket Ticket, request []byte, first bool) error {
	if len(c.Queue) >= session.MaxWaiting {
		return errQueueFull
	}
	if err := c.ReceiveEarly(p); err != nil {
		return err
	}
	q := queued{ID: id, Ticket: ticket}
	c.aside(func() {
		q.Request, q.Message.Subject = c.storeBlob(request), p.Sender
		if last := len(p.messages) - 1; last >= 0 && p.messages[last].Role == User {
			q.Message = content{Format: p.Dialect.Name(), Role: User, IDs: []string{id}, Subject: p.Sender, Base: c.storeBlob(oneLine(p.messages[last].sent.Bytes()))}
		}
	})
	if q.Size = len(request); q.Message.Base.Size > 0 {
		q.Size += sizeOfFiles(c.filesIn(p.messages[len(p.messages)-1].JSON.Bytes()))
	}
	if err := c.checkQueue(q.Size); err != nil {
		return err
	}
	c.enqueue(q, first)
	c.Lost = slices.DeleteFunc(c.Lost, func(lost string) bool { return lost == id })
	c.announce("queued", id, p.Sender)
	return c.checkRoom(0)
}

// Waiting finds a queued request that has a ticket's name or its digest. first says that it is next.
func (c *Conversation) Waiting(like Ticket) (ticket Ticket, first, found bool) {
	for at, q := range c.Queue {
		if q.isRequest() && (q.Name == like.Name || q.Digest == like.Digest) {
			return q.Ticket, at == 0, true
		}
	}
	return ticket, false, false
}

// Next returns the request at the front of the queue, if it can start.
func (c *Conversation) Next() (ticket Ticket, found bool) {
	if !c.holdsQueue() || c.tx.Busy() {
		return ticket, false
	}
	return c.Queue[0].Ticket, true
}

// Dequeue takes the first request out of the queue, and returns what was kept of it.
func (c *Conversation) Dequeue() (request []byte) {
	request = c.readBlob(c.Queue[0].Request)
	c.dequeueAt(0)
	return request
}

// Drop takes the first request out of the queue, since it cannot start. A lost one is to be sent again.
func (c *Conversation) Drop(lost bool) (id string) {
	q, change := c.Queue[0], "withdrawn"
	if lost {
		c.Lost, change = append(c.Lost[max(0, len(c.Lost)+1-session.MaxWaiting):], q.ID), "lost"
	}
	c.dequeueAt(0)
	c.announce(change, q.ID, "")
	return q.ID
}

func (c *Conversation) dequeueAt(at int) {
	q := c.Queue[at]
	c.Queue = slices.Delete(c.Queue, at, at+1)
	c.tx.Inbox().Remove(q.Seq)
	if q.isRequest() {
		c.aside(func() { c.releaseBlobs(q.Request, q.Message.Base) })
	} else {
		c.release(q.Message)
	}
}

// Withdraw takes a message out of the queue, with every request that waits for it.
func (c *Conversation) Withdraw(id, subject string) error {
	removed := c.dequeueAll(id)
	if len(removed) == 0 && !slices.Contains(c.Lost, id) {
		return problem.New(problem.NotFound, "no message with that id is waiting; it may have been sent to the agent already")
	}
	var logged []uint64
	for _, q := range removed {
		if !q.isRequest() {
			logged = append(logged, q.Seq)
		} else if q.Message.Role == User {
			// A retry of the request must not queue it again.
			c.tx.Records.Set(q.Name, rawjson.Encode(session.RequestRecord{Withdrawn: true}))
			c.tx.AgeOut(q.Name)
		}
	}
	c.Lost = slices.DeleteFunc(c.Lost, func(lost string) bool { return lost == id })
	c.aside(func() { c.mark(id, func(entry *known) { entry.Withdrawn = true }) })
	for _, seq := range logged {
		c.announce("withdrawn", id, subject, event.Value("message_seq", seq))
	}
	if logged == nil {
		c.announce("withdrawn", id, subject)
	}
	return nil
}

// dequeueAll removes all that waits under an id. An edit and a regenerate have their message's id, so several may.
func (c *Conversation) dequeueAll(id string) (removed []queued) {
	for at := c.placeInQueue(id); at >= 0; at = c.placeInQueue(id) {
		removed = append(removed, c.Queue[at])
		c.dequeueAt(at)
	}
	return removed
}

func (c *Conversation) placeInQueue(id string) int {
	return slices.IndexFunc(c.Queue, func(q queued) bool { return q.ID == id })
}

// BeforeExchange names the head as it was before the last exchange began, in the form of Proposal.Head.
func (c *Conversation) BeforeExchange() string {
	for v := range c.ancestry(c.Head) {
		if v.Role == User && v.Parent != 0 {
			return nameOf(v.Parent)
		}
	}
	return NoHead
}
