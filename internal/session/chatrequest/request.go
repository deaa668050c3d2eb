// Package chatrequest holds the rules for a chat framework's requests: which of them start
// a turn, which join a turn that an equal request started, which wait, and where each answer
// lies in the log. It is pure, and changes a session through a session.Tx.
package chatrequest

import (
	"cmp"
	"slices"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/conversation"
)

// Rules are the settings that chat requests depend on. They implement session.Conversations.
type Rules struct {
	*conversation.Rules
	Limits event.Limits
	// Parse reads the body of a request that has waited in the queue.
	Parse func(format string, body []byte, limits event.Limits) (*Request, error)
	// HasRoute reports whether a session's agent is an app's route, which takes a request as it is.
	// Any other agent gets an ordinary message.
	HasRoute func(session string) bool
}

// Request is a chat framework's request for an answer.
type Request struct {
	// Origin's RequestID is the id of the user's latest message, if the request lists one.
	session.Origin
	*conversation.Proposal
	// Previous is the id of the message before the user's latest, if any.
	Previous string

	// Name is the caller's own id for this one request. A request with a known Name joins
	// the earlier one's turn. With RetryKey, it does so only if its Digest is the same too.
	Name     string
	RetryKey bool
	// Digest is equal for requests that ask the same thing. The second joins the first's
	// turn. If it is Repeatable, it joins only while that turn is open.
	Digest     string
	Repeatable bool
	OnBusy     session.OnBusy
	// Pinned is true if Origin.Forward holds something that the agent needs.
	Pinned bool
	// Payer is the subject who is billed for what it stores, if any.
	Payer string

	Decisions []Decision
	// Correctable says that a route refuses the Decisions by an error in its stream.
	Correctable bool
	// Results are tool.completed events. Only those of calls that are still open are logged.
	Results []event.Event
	// Start is an object with the request's "messages". It is kept for clients that join the turn, until another request starts one.
	Start []byte
	// Extra are the body's fields that are the app's own, for a native agent.
	Extra rawjson.Object
	Relay
}

// Relay is what a route is called with. It travels as session.Call.Relay.
type Relay struct {
	// Body is as the client sent it. WithMessages returns it with other messages.
	Body         []byte
	WithMessages func(messages [][]byte) []byte
	// Translator reads the route's stream.
	Translator Translator
	// Prompt is set by the rules.
	Prompt conversation.Prompt
}

// Decision is a user's yes or no to an approval.
type Decision struct {
	ApprovalID string
	Approved   bool
	// Detail is added to the approval.resolved.
	Detail rawjson.Member
}

// Result is what came of a request.
type Result struct {
	// Answer is zero while the request is Queued.
	Answer session.Answer
	// Started is false when the request joined a turn that another had started.
	Started bool
	// Queued is true while it waits, and Ticket then finds it again.
	// Joined says that the ticket is another request's.
	Queued, Joined bool
	Ticket         conversation.Ticket
	// Seq is the session's last seq.
	Seq uint64
	// Refusal is why a request that had waited could not start. It has left the queue.
	Refusal error
}

// Submit starts the turn that answers a request, joins it, or queues the request. done is as for
// conversation.Rules.Edit.
func (rs *Rules) Submit(tx *session.Tx, r Request) (result Result, done bool, err error) {
	defer func() { result.Seq = tx.Head.Seq }()
	if err := cmp.Or(tx.CheckOpen(), tx.CheckSubject(r.Subject)); err != nil {
		return result, false, err
	}
	defer tx.Quotas().Request(r.Payer, tx.Quotas().Written())
	switch earlier, found, err := r.findEarlier(tx); {
	case err != nil:
		return result, true, err
	case found:
		tx.Reconfirm()
		return Result{Answer: earlier}, true, nil
	}
	if ticket, _, found := rs.Read(tx, false).Waiting(r.ticket()); found {
		tx.Reconfirm()
		joined := ticket.Name != r.ticket().Name
		if joined {
			r.rememberJoining(tx, ticket)
		}
		return Result{Queued: true, Ticket: ticket, Joined: joined}, true, nil
	}
	if r.OnBusy == session.Steer && !r.onlyAddsMessage() {
		r.OnBusy = session.Interrupt
	}
	when, err := tx.Inbox().MakeWay(r.Origin, r.OnBusy)
	if err != nil {
		return result, false, err
	}
	if when == session.Steer {
		tx.Quotas().CountMessage()
		result.Answer, err = rs.steer(tx, r)
		return result, true, err
	}
	first := when == session.Interrupt
	done, err = rs.Edit(tx, func(c *conversation.Conversation) (err error) {
		tx.Quotas().CountMessage()
		if tx.Busy() || (c.Busy() && !first) {
			result, err = rs.queue(tx, c, r, first)
		} else {
			result, err = rs.start(tx, c, r, first)
		}
		return err
	})
	if err == nil && result.Queued {
		tx.Inbox().RequestQueued(first)
	}
	return result, done, err
}

// onlyAddsMessage reports whether the request asks for nothing but an answer to its last message.
func (r Request) onlyAddsMessage() bool {
	last, ok := r.Last()
	return ok && last.Role == conversation.User && r.Trigger != conversation.Edit && r.Trigger != conversation.Regenerate
}

// Stop cancels the open turn, if name is empty or is an id by which a framework knows it.
func Stop(tx *session.Tx, subject, name, traceparent string) (session.CommandResult, error) {
	turn := tx.OpenTurn()
	if turn == nil {
		return session.CommandResult{}, tx.CheckOpen()
	}
	answer := LatestAnswer(&tx.Session)
	if !slices.Contains([]string{"", turn.ID, turn.RequestID, answer.Name, answer.MessageID, conversation.DefaultMessageID(turn.ID)}, name) {
		return session.CommandResult{}, nil
	}
	return tx.Cancel(session.Origin{Subject: subject, RequestID: "stop_" + session.Digest([]byte(turn.ID)), Traceparent: traceparent}, turn.ID)
}

// Erase removes a message from the conversation, the log, and what is kept of requests.
func Erase(tx *session.Tx, c *conversation.Conversation, id, subject string) error {
	tx.Records.Set(StartRecord, nil)
	return c.Erase(id, subject)
}
