package chatrequest

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/conversation"
)

var errWithdrawn = problem.New(problem.Withdrawn, "the message left the queue before the agent got it")

// envelope is what a queued request keeps besides its body, which follows it on the next line.
type envelope struct {
	Format   string `json:"format"`
	Name     string `json:"name"`
	RetryKey bool   `json:"retry_key,omitempty"`
	// Payer was billed for keeping it.
	Payer       string `json:"payer,omitempty"`
	QueuedAt    int64  `json:"queued_at,omitempty"`
	Traceparent string `json:"traceparent,omitempty"`
	conversation.Context
}

func (r Request) ticket() conversation.Ticket {
	ticket := conversation.Ticket{Digest: r.Digest, Pinned: r.Pinned}
	if r.Name != "" {
		ticket.Name = r.nameRecord()
	}
	return ticket
}

func (rs *Rules) queue(tx *session.Tx, c *conversation.Conversation, r Request, first bool) (Result, error) {
	r.Name = cmp.Or(r.Name, tx.NewID("queued"))
	kept := envelope{Format: r.Dialect.Name(), Name: r.Name, RetryKey: r.RetryKey, Payer: r.Payer, QueuedAt: tx.Now(), Traceparent: r.Traceparent, Context: r.Context}
	kept.Waited, kept.Since = true, c.BeforeExchange()
	err := c.Defer(r.Proposal, cmp.Or(r.RequestID, r.Name), r.ticket(), slices.Concat(rawjson.Encode(kept), []byte("\n"), r.Body), first)
	return Result{Queued: true, Ticket: r.ticket()}, err
}

// Advance starts a queued request if its time has come, and otherwise says where it stands. forward is
// its Origin.Forward, and is nil for a caller who has only joined it.
func (rs *Rules) Advance(tx *session.Tx, ticket conversation.Ticket, forward any) (result Result, err error) {
	defer func() { result.Seq = tx.Head.Seq }()
	if err := tx.CheckExists(); err != nil {
		return result, err
	}
	waiting, first, found := rs.Read(tx, false).Waiting(conversation.Ticket{Name: ticket.Name})
	if !found {
		if left, known := outcomeOf(tx, ticket.Name); known && !left.Withdrawn {
			return Result{Answer: left.Answer}, nil
		}
		return result, errWithdrawn
	}
	if !first || tx.Busy() || (waiting.Pinned && forward == nil) {
		return Result{Queued: true, Ticket: ticket}, nil
	}
	return rs.startNext(tx, forward)
}

// StartQueued implements part of session.Conversations. The node that took the request has had its time.
func (rs *Rules) StartQueued(tx *session.Tx) {
	starts := false
	_, _ = rs.Edit(tx, func(c *conversation.Conversation) error { // A session with a queue can be edited.
		ticket, found := c.Next()
		if starts = found && !ticket.Pinned; found && ticket.Pinned {
			c.Drop(true)
		}
		return nil
	})
	if starts {
		_, _ = rs.startNext(tx, nil) // If this node is draining, the request stays for another.
	}
}

// startNext starts the request at the front of the queue. One that is refused leaves the queue too.
func (rs *Rules) startNext(tx *session.Tx, forward any) (result Result, err error) {
	refusal := tx.Try(func(tx *session.Tx) error {
		payer, before := "", tx.Quotas().Written()
		defer func() { tx.Quotas().Adjust(payer, before) }()
		_, err := rs.Edit(tx, func(c *conversation.Conversation) error {
			r, err := rs.reopen(c.Dequeue())
			if err == nil {
				r.Forward, payer = forward, r.Payer
				result, err = rs.start(tx, c, *r, true)
			}
			return err
		})
		return err
	})
	if refusal == nil || problem.Is(refusal, problem.Unavailable) {
		return result, refusal
	}
	_, err = rs.Edit(tx, func(c *conversation.Conversation) error {
		known := problem.From(refusal)
		c.Refuse(c.Drop(false), known.Code.Status(), rawjson.Encode(map[string]any{"error": known}))
		return nil
	})
	return Result{Refusal: refusal}, err
}

func (rs *Rules) reopen(stored []byte) (*Request, error) {
	first, body, _ := bytes.Cut(stored, []byte("\n"))
	kept := session.Decode[envelope](first)
	r, err := rs.Parse(kept.Format, body, rs.Limits)
	if err != nil {
		return nil, err
	}
	r.Name, r.RetryKey, r.Context, r.Subject, r.Payer = kept.Name, kept.RetryKey, kept.Context, kept.Sender, kept.Payer
	r.QueuedAt, r.Traceparent = kept.QueuedAt, kept.Traceparent
	return r, nil
}
