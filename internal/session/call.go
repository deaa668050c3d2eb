package session

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"
)

// Backend is what the rules need to know about the agents' backends.
type Backend interface {
	// Serves reports whether a session has a backend that takes its commands. An app's
	// route does not count: it is called only for a chat request.
	Serves(session string) bool
	// Accepting is false while this node drains. Calls are then left to another node.
	Accepting() bool
	// ResponseTimeout is the longest that a backend may take to begin its response.
	ResponseTimeout() time.Duration
}

// CallKind is what a call asks of the backend.
type CallKind string

// The kinds. The first two run an attempt of a turn. The next three are signals to an attempt
// that is under way. The three after those go to the app's webhook. The last is no request, but a
// question to the node: see Unwatched.
const (
	KindMessage           CallKind = "message"
	KindContinuation      CallKind = "continuation"
	KindCancel            CallKind = "cancel"
	KindApproval          CallKind = "approval"
	KindSteer             CallKind = "steer"
	KindTurnEnded         CallKind = "turn.ended"
	KindApprovalRequested CallKind = "approval.requested"
	KindJobEnded          CallKind = "job.ended"
	KindPresenceCheck     CallKind = "presence"
)

// Call is one request to a backend. Its JSON form is the request's body.
type Call struct {
	// ID stays the same when the call is repeated.
	ID      string          `json:"-"`
	Kind    CallKind        `json:"kind"`
	Session string          `json:"session"`
	TurnID  string          `json:"turn_id"`
	Attempt int             `json:"attempt"`
	Hidden  bool            `json:"hidden"`
	Fence   int64           `json:"fence"`
	Event   json.RawMessage `json:"event"`
	// Message is set in a continuation. It is the turn's user.message, which the backend
	// has never seen if the first attempt did not arrive.
	Message json.RawMessage `json:"message,omitempty"`

	Trace callTrace `json:"-"`
	// Forward is the Origin.Forward of the command that caused the call, if that command is
	// in the same commit.
	Forward any `json:"-"`
	// Subject, Answer and Relay are set when a chat request is relayed to a route. Relay is a
	// *chatrequest.Relay.
	Subject string     `json:"-"`
	Answer  AnswerInfo `json:"-"`
	Relay   any        `json:"-"`
}

// RunsTurn reports whether the call runs an attempt, for which the gateway holds the lease.
func (c Call) RunsTurn() bool { return c.Kind == KindMessage || c.Kind == KindContinuation }

// IsWebhook reports whether the call goes to the app's webhook.
func (c Call) IsWebhook() bool { return slices.Contains(WebhookKinds, c.Kind) }

// CallResult is how a call went.
type CallResult struct {
	Outcome Outcome
	// Cause says what went wrong, in words that are fit for the user.
	Cause string
	// RetryAfter is the wait that the backend asked for, or negative.
	RetryAfter time.Duration
	// Lease is how long the backend of a 202 may be silent, or 0 for the usual time.
	Lease time.Duration
	// Format is the provider's format that a 202 names for its pushes.
	Format string
	// Status and Body are those of a response that did not take the request.
	Status int
	Body   []byte
	// Stored is how many events of the response were acknowledged under the call's StreamKey.
	Stored int64
}

// StreamKey is the retry key under which the response to a dispatch is published.
func StreamKey(fence int64) string { return "dispatch " + strconv.FormatInt(fence, 10) }

// PartLost is the result of a call after a failover has lost some of its stored events.
var PartLost = CallResult{Outcome: Broken, Cause: "the store lost part of the answer", RetryAfter: -1}

// NodeStopped is the Cause of a call whose node drained or died.
const NodeStopped = "the gateway node that was talking to the agent stopped"

// Outcome is a kind of CallResult. One that fails a turn is also that ending's reason.
type Outcome string

// The outcomes.
const (
	// Streaming is a 200, whose body is being recorded.
	Streaming Outcome = "streaming"
	// Accepted is a 202, or any success of a signal or a webhook.
	Accepted Outcome = "accepted"
	// Finished is a stream's clean end.
	Finished Outcome = "finished"
	// Unreachable is no response, or a status that asks for another try.
	Unreachable Outcome = "unreachable"
	// Broken is a stream that was cut or fell silent.
	Broken Outcome = "broken"
	// RouteFailed is a route's own error, before which its tools may have run.
	RouteFailed Outcome = "agent_error"
	// Rejected is a status that another try would not change.
	Rejected Outcome = "agent_rejected"
	// BadStream is a stream with something in it that cannot be stored.
	BadStream Outcome = "agent_bad_stream"
	// TooLong is a stream that passed its time limit.
	TooLong Outcome = "agent_stream_too_long"
	// GatewayFailed is a bug in the gateway, which another try would meet again.
	GatewayFailed Outcome = "gateway_error"
)
