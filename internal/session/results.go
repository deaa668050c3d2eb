package session

import (
	"cmp"

	"github.com/lastword-gateway/lastword/internal/log/event"
)

// Report applies the result of a call. A result that comes after its attempt has ended
// changes nothing, so reporting twice is harmless.
func (tx *Tx) Report(c Call, result CallResult) {
	// If a failover has lost the stream's last events, no later one is left to find the gap.
	if result.Stored > 0 && result.Stored > tx.keys.count(StreamKey(c.Fence)) {
		result = PartLost
	}
	switch attempt := tx.state.Dispatch; {
	case c.IsWebhook():
		tx.webhooks().report(c, result)
	case !c.RunsTurn():
		tx.outbox().report(c, result)
	case !tx.Wants(c):
	case result.Outcome == Accepted, tx.Dispatcher().Unanswered() && attempt.keepsAttempt(result, attempt.Relayed):
		if result.Lease != 0 || !attempt.Pushed {
			tx.Pushes(c.Fence).Extend(result.Lease)
		}
		tx.edit().Dispatch.Stage, tx.edit().Dispatch.Format = accepted, result.Format
		if result.Outcome == Accepted {
			tx.Timelines().note(Step{Kind: StepAccepted})
		}
	case result.Outcome == Streaming:
		tx.edit().Dispatch.Stage = streaming
		if attempt.Stage != streaming {
			tx.Timelines().note(Step{Kind: StepStreaming})
		}
	default:
		tx.Dispatcher().conclude(result)
	}
}

// conclude ends the attempt that a dispatch runs.
func (d Dispatcher) conclude(result CallResult) {
	if d.tx.state.Dispatch.Relayed {
		d.failRelay(result)
		return
	}
	switch tx := d.tx; result.Outcome {
	case Finished:
		tx.Turns().acceptEnding(newEnding(event.TurnCompleted, tx.OpenTurn().ID, ""))
	case Unreachable:
		if tx.state.Dispatch.Heals {
			tx.Jobs().Lose()
			tx.healing().giveUpContinuation(result.Cause)
		} else {
			tx.healing().backendFailed(result, result.RetryAfter)
		}
	case Broken:
		tx.healing().backendFailed(result, -1)
	case Rejected:
		tx.Conversation().undo(result)
		tx.Turns().fail(string(result.Outcome), "The agent refused the request: "+result.Cause+".")
	case BadStream, TooLong, GatewayFailed:
		tx.Jobs().Lose()
		tx.Turns().fail(string(result.Outcome), "The agent was stopped: "+result.Cause+".")
	}
}

// failRelay fails a turn that a route was answering. There is no retry, because calling the
// route again would run its tools twice.
func (d Dispatcher) failRelay(result CallResult) {
	outcome, cause := result.Outcome, result.Cause
	// A route that fails while it handles an approval may have run the tool.
	if outcome == Rejected || outcome == Unreachable || (result.Status != 0 && !d.tx.state.Dispatch.Decides) {
		d.tx.Conversation().undo(result)
	}
	reasons := map[Outcome]string{Unreachable: ReasonUnreachable, Broken: "agent_stream_broken"}
	d.tx.Jobs().Lose()
	d.tx.Turns().fail(cmp.Or(reasons[outcome], string(outcome)), "The answer failed: "+cause+".")
}
