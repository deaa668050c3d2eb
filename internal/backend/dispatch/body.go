package dispatch

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/conversation"
)

// makeBody returns what a call sends. It reads the conversation here, and not in the session's writer,
// since that may be large.
func (c *call) makeBody(ctx context.Context) ([]byte, error) {
	switch {
	case c.spec.IsWebhook():
		return c.webhookBody(ctx)
	case c.isRelay():
		return c.routeBody(ctx)
	}
	return c.nativeBody(ctx)
}

func (c *call) read(ctx context.Context, read func(*conversation.Conversation)) error {
	if c.ReadConversation == nil {
		return nil
	}
	return c.ReadConversation(ctx, c.spec.Session, false, func(open *conversation.Conversation) error {
		read(open)
		return nil
	})
}

func (c *call) routeBody(ctx context.Context) ([]byte, error) {
	if c.relayed.Prompt.AsSent() {
		return c.relayed.Body, nil
	}
	var messages [][]byte
	// A route's call is never repeated, so giving up here would take the user's message back.
	err := whileUnavailable(ctx, func() error {
		return c.read(ctx, func(open *conversation.Conversation) { messages = open.Resolve(c.relayed.Prompt) })
	})
	if messages == nil {
		return c.relayed.Body, err
	}
	return c.relayed.WithMessages(messages), err
}

func (c *call) nativeBody(ctx context.Context) ([]byte, error) {
	body := struct {
		session.Call
		Trigger  json.RawMessage `json:"trigger,omitempty"`
		Body     json.RawMessage `json:"body,omitempty"`
		Messages json.RawMessage `json:"messages,omitempty"`
	}{Call: c.spec}
	if c.spec.RunsTurn() || c.spec.Kind == session.KindSteer {
		message := messageOf(c.spec)
		body.Trigger, body.Body = message.Get("trigger"), message.Get("body")
	}
	if c.spec.RunsTurn() {
		ended := false
		err := c.read(ctx, func(open *conversation.Conversation) {
			if ended = !open.Answering(c.spec.TurnID); !ended {
				body.Messages = rawjson.Array(open.ForAgent(c.MessagesBytes))
			}
		})
		if err != nil {
			return nil, err
		}
		if ended {
			// The conversation may have moved on, and is then not that of this turn.
			return nil, turnHasEnded
		}
	}
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(body)
	return encoded.Bytes(), err
}

func (c *call) webhookBody(ctx context.Context) (body []byte, err error) {
	body, ending := c.spec.Event, rawjson.Members(c.spec.Event)
	if !c.WebhookMessage || c.spec.Kind != session.KindTurnEnded {
		return body, nil
	}
	err = c.read(ctx, func(open *conversation.Conversation) {
		messages, dialect := open.AnswerOf(ending.Text("turn_id"))
		switch format := rawjson.Field("format", rawjson.Encode(dialect.Name())); {
		case len(messages) == 0:
			body = c.spec.Event
		case dialect.Splits():
			body = ending.AppendTo(nil, format, rawjson.Field("messages", rawjson.Array(messages)))
		default:
			body = ending.AppendTo(nil, format, rawjson.Field("message", messages[0]))
		}
	})
	return body, err
}
