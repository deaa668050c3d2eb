package chat

import (
	"slices"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session/chatrequest"
	"github.com/lastword-gateway/lastword/internal/session/conversation"
)

// Request is a framework's request for an answer, as the gateway needs it.
type Request struct {
	// Request is the part that the session's rules see. The gateway fills in what is not in the body.
	chatrequest.Request
}

// Parser reads a framework's request body.
type Parser func(body []byte, limits event.Limits) (*Request, error)

// NewRequest starts a Request from a body's list of messages. own names the body's fields that are the
// framework's, and not the app's.
func NewRequest(d conversation.Dialect, body []byte, fields rawjson.Object, messages []byte, own ...string) (*Request, error) {
	proposal, err := conversation.Propose(d, messages)
	if err != nil {
		return nil, err
	}
	r := &Request{Request: chatrequest.Request{Proposal: proposal}}
	r.Extra = slices.DeleteFunc(slices.Clone(fields), func(m rawjson.Member) bool { return slices.ContainsFunc(own, m.Is) })
	r.Body, r.WithMessages = body, func(messages [][]byte) []byte { return fields.With("messages", rawjson.Array(messages)).Bytes() }
	return r, nil
}

// FindUserMessage notes the user's latest message among those given.
func (r *Request) FindUserMessage(messages []conversation.Message, limits event.Limits) error {
	for at, message := range slices.Backward(messages) {
		if message.Role != conversation.User {
			continue
		}
		if message.ID == "" {
			return problem.New(problem.BadRequest, `the user's last message needs an "id" of 1 to %d bytes`, event.MaxIDBytes)
		}
		if r.RequestID = message.ID; at > 0 {
			r.Previous = messages[at-1].ID
		}
		if message.JSON.Size()+len(message.Text) > limits.MaxBytes {
			return limits.TooLarge().At("the user's last message")
		}
		break
	}
	return nil
}

// AddResult notes a tool's result that the client has brought.
func (r *Request) AddResult(fields rawjson.Object, limits event.Limits) error {
	result, refusal := limits.Parse(append(fields, FromClient).Bytes())
	if refusal != nil {
		return refusal.At("a tool's result")
	}
	r.Results = append(r.Results, result)
	return nil
}

// FromClient marks an event that came in a viewer's request, not in the route's stream.
var FromClient = event.Value("from_client", true)
