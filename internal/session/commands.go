package session

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/problem"
)

// Origin is who gave a command, and the id that makes its retry harmless.
type Origin struct {
	Subject, RequestID string
	// Forward holds what the viewer sent for the backend alone, such as its cookies. It is
	// never stored, so it reaches the backend only in a Call that this same commit starts.
	Forward any
	// QueuedAt is when a chat request that has waited first came. It is 0 for any other.
	QueuedAt int64
	// Traceparent names the command's span. It is empty when tracing is off.
	Traceparent string
}

// arrival is when the gateway got the command.
func (o Origin) arrival(tx *Tx) int64 { return cmp.Or(o.QueuedAt, tx.now) }

func (o Origin) fields() []rawjson.Member {
	fields := []rawjson.Member{event.Text("request_id", o.RequestID), event.Text("subject", o.Subject)}
	if o.Traceparent != "" {
		fields = append(fields, event.Text(traceField, o.Traceparent))
	}
	return fields
}

// addTo returns an event with the origin's request id, subject and traceparent.
func (o Origin) addTo(e event.Event) event.Event {
	e.Fields = slices.Concat(e.Fields, o.fields())
	return e
}

// CommandResult is what a command did.
type CommandResult struct {
	// Seq is that of the event that the command logged, or 0 if there was nothing to do.
	Seq uint64 `json:"seq"`
	// Duplicate is true for a retry, which did nothing more.
	Duplicate bool `json:"duplicate"`
}

// Send logs a viewer's message, given as a user.message with its text and data. The message
// then waits in the inbox for its turn, unless when says otherwise. Empty means Queue.
func (tx *Tx) Send(origin Origin, content event.Event, when OnBusy) (CommandResult, error) {
	if err := cmp.Or(tx.CheckOpen(), tx.CheckSubject(origin.Subject)); err != nil {
		return CommandResult{}, err
	}
	imported := false
	result, err := tx.once("send", origin, content.Fields.Bytes(), func() (uint64, error) {
		// A failover lost the first try, and a page that had seen it has brought it back.
		if imported = tx.Conversation().imported(origin.RequestID, content.Fields.Text("text")); imported {
			return 0, nil
		}
		if err := tx.Conversation().admit(content.Fields.Size()); err != nil {
			return 0, err
		}
		tx.Quotas().CountMessage()
		when, err := tx.Inbox().MakeWay(origin, when)
		switch {
		case err != nil:
			return 0, err
		case when == Steer:
			return tx.Inbox().Steer(origin, content)
		case when == Interrupt:
			content = content.With("when", rawjson.Encode(when))
		}
		seq, err := tx.Inbox().Add(origin, content, when == Interrupt)
		if err == nil {
			// A later message in the same commit must find the turn open, and wait for its answer.
			tx.DispatchReady()
		}
		return seq, err
	})
	result.Duplicate = result.Duplicate || imported
	return result, err
}

// Approve answers an approval. Only the first answer counts.
func (tx *Tx) Approve(origin Origin, approvalID string, choice Choice) (CommandResult, error) {
	if err := cmp.Or(tx.CheckExists(), tx.CheckSubject(origin.Subject)); err != nil {
		return CommandResult{}, err
	}
	content := rawjson.Encode([]string{approvalID, choice.Option})
	if choice.Option == "" {
		content = fmt.Appendln(nil, *choice.Approved, approvalID)
	}
	return tx.once("approve", origin, content, func() (uint64, error) {
		return tx.Approvals().answer(origin, approvalID, choice)
	})
}

// Cancel asks the agent to end the open turn, if turnID is empty or names it. With
// no such turn it does nothing, so a late Stop never hits the next turn.
func (tx *Tx) Cancel(origin Origin, turnID string) (CommandResult, error) {
	if err := cmp.Or(tx.CheckExists(), tx.CheckSubject(origin.Subject)); err != nil {
		return CommandResult{}, err
	}
	return tx.once("cancel", origin, []byte(turnID), func() (uint64, error) { return tx.cancel(origin, turnID), nil })
}

// cancel returns the seq of its turn.cancel_requested, or 0. details are added to that event.
func (tx *Tx) cancel(origin Origin, turnID string, details ...rawjson.Member) uint64 {
	turn, phase := tx.OpenTurn(), tx.Phase()
	if turn == nil || (turnID != "" && turnID != turn.ID) || phase == PhaseCancelling {
		return 0
	}
	logged := tx.Log().appendForBackend(event.New(event.TurnCancelRequested,
		slices.Concat([]rawjson.Member{event.Text("turn_id", turn.ID)}, origin.fields(), details)...))
	seq := tx.Head.Seq
	tx.Jobs().logOutcomes(tx.edit().Ledger.RequestCancel(tx.Jobs()))

	betweenAttempts := phase == PhaseAwaitingRetry || phase == PhaseYielding
	// A backend that streams learns of the cancel when its request is aborted, and one that pushes when its next push is refused.
	attempt := tx.state.Dispatch
	pushes := attempt.Pushed || attempt.Relayed
	if !betweenAttempts && attempt.Stage != streaming && !pushes {
		tx.outbox().add(KindCancel, logged, origin)
	}
	if betweenAttempts || attempt.requestIsOpen() || pushes {
		tx.Turns().forceEnd(event.TurnCancelled, ReasonCancelled)
	} else {
		tx.transition().requestCancel()
	}
	return seq
}

// endIgnoredCancel ends a turn whose agent let the cancel's deadline pass. An agent that
// held its own lease may be dead. Its fence is now retired, so no lapse would ever reveal
// that, and its jobs would stay pending. So they get the recovery window here.
func (tx *Tx) endIgnoredCancel() {
	agentSubscribes := tx.state.Lease.Status == held && !tx.state.Dispatch.active()
	tx.Turns().forceEnd(event.TurnCancelled, ReasonCancelTimeout)
	if agentSubscribes {
		tx.Recovery().start()
	}
}

// commandRecord remembers a command under its request id.
type commandRecord struct {
	Digest string `json:"digest"`
	Seq    uint64 `json:"seq"`
}

// once runs a command unless its request id has been seen. Each subject has its own ids,
// so that one viewer's id cannot make another's message look like a repeat.
func (tx *Tx) once(kind string, origin Origin, content []byte, run func() (uint64, error)) (CommandResult, error) {
	name, digest := "command/"+Digest(rawjson.Encode([]string{kind, origin.Subject, origin.RequestID})), Digest(content)
	var earlier commandRecord
	if json.Unmarshal(tx.Records.Get(name), &earlier) == nil {
		if earlier.Digest != digest {
			return CommandResult{}, problem.New(problem.KeyReused, "this request_id was used for another %s; give each command its own", kind)
		}
		tx.Reconfirm()
		return CommandResult{Seq: earlier.Seq, Duplicate: true}, nil
	}
	seq, err := run()
	tx.AgeOut(name)
	tx.Records.Set(name, rawjson.Encode(commandRecord{Digest: digest, Seq: seq}))
	return CommandResult{Seq: seq}, err
}
