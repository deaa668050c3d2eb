package session

import (
	"slices"
	"strconv"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/problem"
)

// MaxWaiting bounds the messages that wait for a turn.
const MaxWaiting = 100

var errInboxFull = problem.New(problem.LimitExceeded, "%d messages are waiting for the agent already; wait for its answers", MaxWaiting)

// WaitingMessage is a user.message that no turn has answered.
type WaitingMessage struct {
	RequestID string `json:"request_id"`
	Seq       uint64 `json:"seq"`
	// QueuedAt is when the gateway got it, or 0 if that is not known.
	QueuedAt int64 `json:"queued_at,omitempty"`
	// Begun is true once a turn that names no message is taken to answer it.
	Begun bool `json:"begun,omitempty"`
	// Steers names the turn of a steering message that `lastword run` has yet to give to its runner.
	Steers string `json:"steers,omitempty"`
	// Traceparent names the span of the command that sent it.
	Traceparent string `json:"traceparent,omitempty"`
}

// record names a copy of the whole event, kept for the backend where retention cannot
// remove it.
func (m WaitingMessage) record() string { return "inbox/" + strconv.FormatUint(m.Seq, 10) }

// Inbox takes the user's messages. One waits there until a turn.started names its request id.
type Inbox struct{ tx *Tx }

// Inbox returns the rules for the user's messages.
func (tx *Tx) Inbox() Inbox { return Inbox{tx} }

// Add logs a user.message, and makes it wait for a turn. first puts it ahead of the others.
func (in Inbox) Add(origin Origin, content event.Event, first bool) (seq uint64, err error) {
	tx := in.tx
	if len(tx.state.Inbox) >= MaxWaiting {
		if tx.Dispatcher().takesCommands() || tx.state.Lease.supervised() {
			return 0, errInboxFull
		}
		// An agent that subscribes need not name the messages that it answers, so a full
		// inbox does not show that it is behind.
		in.removeAt(0)
	}
	tx.Dispatcher().holdForward(origin)
	in.moveOn(first)
	logged := tx.Log().appendForBackend(origin.addTo(content))
	waiting := WaitingMessage{RequestID: origin.RequestID, Seq: tx.Head.Seq, QueuedAt: origin.arrival(tx), Traceparent: origin.Traceparent}
	place := len(tx.state.Inbox)
	if first {
		place = 0
	}
	tx.edit().Inbox = slices.Insert(tx.edit().Inbox, place, waiting)
	if tx.Dispatcher().hasBackend() {
		tx.Records.Set(waiting.record(), logged)
	}
	tx.Conversation().update(tx.OpenTurn() == nil)
	return waiting.Seq, nil
}

// moveOn drops a retry that waits, since the user has sent another message. That starts the turn of the
// inbox's first message, so it is left to a queued chat request that is ahead, unless the new message goes first.
func (in Inbox) moveOn(first bool) {
	if tx := in.tx; first || !tx.state.Conversation.Holds || tx.Phase() != PhaseAwaitingRetry {
		tx.healing().cancelPendingRetry()
	}
}

// requestLeft is for when no queued chat request is ahead any more. If one has left without starting, a message that
// was sent behind it during a retry wait drops that retry now.
func (in Inbox) requestLeft() {
	tx := in.tx
	if tx.Phase() != PhaseAwaitingRetry {
		return
	}
	failedAfter, known := tx.Timelines().lastFailure()
	if known && slices.ContainsFunc(tx.state.Inbox, func(m WaitingMessage) bool { return m.Seq > failedAfter }) {
		tx.healing().cancelPendingRetry()
	}
}

// RequestQueued is for a chat request that has joined the queue. It is not in the log yet, so nothing would tell
// an agent that its retry was dropped. So the retry stays, unless a waiting message can be dispatched in its place.
func (in Inbox) RequestQueued(first bool) {
	tx := in.tx
	if tx.Phase() == PhaseAwaitingRetry && tx.Dispatcher().takesCommands() && in.hasMessageForBackend() {
		in.moveOn(first)
	}
}

func (in Inbox) hasMessageForBackend() bool {
	return slices.ContainsFunc(in.tx.state.Inbox, func(m WaitingMessage) bool { return in.tx.Records.Get(m.record()) != nil })
}

// beginOldest is for a lease holder's turn that names no message. That turn is taken to answer the oldest
// that waits, which the backend is then not sent. The message still waits, in case a later turn names it.
func (in Inbox) beginOldest() {
	tx := in.tx
	at := slices.IndexFunc(tx.state.Inbox, func(m WaitingMessage) bool { return !m.Begun })
	if at >= 0 && tx.Dispatcher().hasBackend() && !tx.state.Dispatch.active() {
		tx.edit().Inbox[at].Begun = true
		tx.Records.Set(tx.state.Inbox[at].record(), nil)
	}
}

// Steer logs a user.message that the open turn's agent takes at once. Under `lastword run` it
// also waits, ahead of the queue, until the controller has taken it. So it gets a turn of its own if
// the open one ends first.
func (in Inbox) Steer(origin Origin, content event.Event) (seq uint64, err error) {
	tx := in.tx
	if tx.state.Lease.supervised() {
		if len(tx.state.Inbox) >= MaxWaiting {
			return 0, errInboxFull
		}
		place := 0
		for place < len(tx.state.Inbox) && tx.state.Inbox[place].Steers != "" {
			place++
		}
		tx.edit().Inbox = slices.Insert(tx.edit().Inbox, place, WaitingMessage{
			RequestID: origin.RequestID, Seq: tx.Head.Seq + 1, QueuedAt: origin.arrival(tx), Steers: tx.OpenTurn().ID, Traceparent: origin.Traceparent,
		})
	}
	content = content.With("when", rawjson.Encode(Steer)).With("turn_id", rawjson.Encode(tx.OpenTurn().ID))
	tx.outbox().add(KindSteer, tx.Log().appendForBackend(origin.addTo(content)), origin)
	tx.Conversation().update(false)
	return tx.Head.Seq, nil
}

// Restore makes the message of a turn that has ended wait again, ahead of the others.
func (in Inbox) Restore(turn Turn) {
	s := in.tx.edit()
	s.Inbox = slices.Insert(s.Inbox, 0, WaitingMessage{RequestID: turn.RequestID, Seq: turn.MessageSeq, Traceparent: turn.Traceparent})
}

// Has reports whether a message with a request id is waiting.
func (in Inbox) Has(requestID string) bool {
	return slices.ContainsFunc(in.tx.state.Inbox, func(m WaitingMessage) bool { return m.RequestID == requestID })
}

// FirstSeq returns the seq of the message that is next, or 0 if none waits.
func (in Inbox) FirstSeq() uint64 {
	if len(in.tx.state.Inbox) == 0 {
		return 0
	}
	return in.tx.state.Inbox[0].Seq
}

// AwaitsDispatch reports whether the message with a seq will be sent to a backend.
func (in Inbox) AwaitsDispatch(seq uint64) bool {
	return in.indexOf(seq) >= 0 && in.tx.Dispatcher().takesCommands()
}

// Bypass logs a user.message that does not wait, because the caller starts its turn next.
func (in Inbox) Bypass(origin Origin, content event.Event) { in.logMessage(origin.addTo(content)) }

func (in Inbox) logMessage(message event.Event) {
	tx := in.tx
	tx.healing().cancelPendingRetry()
	tx.Log().Append(message)
	tx.Conversation().update(tx.OpenTurn() == nil)
}

func (in Inbox) indexOf(seq uint64) int {
	return slices.IndexFunc(in.tx.state.Inbox, func(m WaitingMessage) bool { return m.Seq == seq })
}

// Remove takes the message with a seq out of the inbox, if it is there. A turn may be yielding to it, as when a
// draining node has left its dispatch to another. That turn ends at once if no other message can replace it.
func (in Inbox) Remove(seq uint64) {
	tx, at := in.tx, in.indexOf(seq)
	if at < 0 {
		return
	}
	in.removeAt(at)
	if tx.Phase() == PhaseYielding && tx.Dispatcher().takesCommands() && !in.hasMessageForBackend() {
		tx.transition().expireYield()
	}
}

// Erase removes a message from the inbox, and blanks the copies of it that are kept for a backend.
func (in Inbox) Erase(requestID string, blank func(rawjson.Object) rawjson.Object) {
	tx := in.tx
	for _, waiting := range slices.Clone(tx.state.Inbox) {
		if waiting.RequestID == requestID {
			in.Remove(waiting.Seq)
		}
	}
	if prompt := rawjson.Members(tx.Records.Get(promptRecord)); prompt.Text("request_id") == requestID {
		tx.Records.Set(promptRecord, blank(prompt).Bytes())
	}
	tx.edit().Outbox = slices.DeleteFunc(tx.edit().Outbox, func(signal pendingCall) bool {
		return signal.Kind == KindSteer && rawjson.Members([]byte(signal.Event)).Text("request_id") == requestID
	})
}

func (in Inbox) removeAt(at int) {
	s := in.tx.edit()
	in.tx.Records.Set(s.Inbox[at].record(), nil)
	s.Inbox = slices.Delete(s.Inbox, at, at+1)
}
