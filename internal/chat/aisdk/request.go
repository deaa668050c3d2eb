package aisdk

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/lastword-gateway/lastword/internal/chat"
	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session/chatrequest"
	"github.com/lastword-gateway/lastword/internal/session/conversation"
)

// Parse reads the body that the HTTP transport posts, or one that an app's prepareSendMessagesRequest makes.
func Parse(body []byte, limits event.Limits) (*chat.Request, error) {
	fields, err := rawjson.AppendMembers(nil, body, rawjson.Untrusted(limits.MaxDepth))
	if err != nil {
		return nil, problem.New(problem.BadRequest, "%v", err)
	}
	list, only := fields.Get("messages"), fields.Get("message")
	// An app that loads the conversation itself sends only the last message, or to regenerate none.
	onlyLast := rawjson.IsObject(only) && len(bytes.Trim(list, "[] \t\r\n")) == 0
	if onlyLast {
		list = rawjson.Array([][]byte{only})
	}
	request, err := chat.NewRequest(Dialect, body, fields, list, "id", "messages", "message", "trigger", "messageId")
	if err != nil {
		return nil, err
	}
	request.Translator, request.Target = &translator{}, fields.Text("messageId")
	messages, regenerates := request.Messages(), strings.HasPrefix(fields.Text("trigger"), "regenerate")
	switch {
	case regenerates:
		request.Trigger = conversation.Regenerate
	case len(messages) == 0:
		return nil, problem.New(problem.BadRequest, `the body needs "messages" or one "message", as useChat sends them`)
	case request.Target != "":
		request.Trigger = conversation.Edit
	case fields.Get("trigger") != nil:
		request.Trigger = conversation.Submit
	}
	if onlyLast || len(messages) == 0 {
		request.WithMessages = withLast(fields)
	}

	// An approval may be answered on a message that is no longer the last.
	at := len(messages) - 1
	for at >= 0 && messages[at].ID != request.Target {
		at--
	}
	if at >= 0 && request.Target != "" && !regenerates && messages[at].Role == conversation.Assistant {
		messages = messages[:at+1]
	}
	if err := request.FindUserMessage(messages, limits); err != nil {
		return nil, err
	}
	last := conversation.Message{ID: request.Target}
	if len(messages) > 0 {
		last = messages[len(messages)-1]
	}
	if last.Role == conversation.Assistant && !regenerates {
		request.Trigger = conversation.Submit
		return request, continueMessage(request, request.Sent(len(messages)-1), limits)
	}
	// A regenerate or an edit asks for a new answer, even if an equal request has had one. A body with
	// no trigger cannot be told from a regenerate.
	request.Repeatable = regenerates || request.Target != "" || (onlyLast && fields.Get("trigger") == nil)
	asked := [][]byte{strconv.AppendBool(nil, regenerates), []byte(last.ID), request.Sent(len(messages) - 1).Get("parts")}
	if last.ID != request.RequestID {
		// An app may end every request with the same instruction.
		asked = append(asked, []byte(request.RequestID))
	}
	request.Digest = chat.Digest(asked...)
	return request, nil
}

// withLast returns the Relay.WithMessages of a body that has one "message", or none.
func withLast(fields rawjson.Object) func([][]byte) []byte {
	return func(messages [][]byte) []byte {
		if len(messages) == 0 || fields.Get("message") == nil {
			return fields.Bytes()
		}
		return fields.With("message", messages[len(messages)-1]).Bytes()
	}
}

// continueMessage reads what the client has added to the assistant's message.
func continueMessage(request *chat.Request, message rawjson.Object, limits event.Limits) error {
	if !event.IsID(message.Get("id")) {
		return problem.New(problem.BadRequest, `the assistant's message needs an "id" of 1 to %d bytes`, event.MaxIDBytes)
	}
	request.Continues = message.Text("id")
	// The digest leaves the results out. So if two tabs answer the same call differently, the
	// second joins the turn of the first.
	shape, steps := []string{request.Continues}, 0
	for _, part := range chat.Objects(message.Get("parts")) {
		call, state, approval := part.Get("toolCallId"), part.Text("state"), rawjson.Members(part.Get("approval"))
		if part.Text("type") == "step-start" {
			steps++
		}
		if !event.IsCallID(call) {
			continue
		}
		stage := state
		if strings.HasPrefix(state, "output-") {
			stage = "output"
		}
		shape = append(shape, string(call), stage)
		var result rawjson.Object
		switch {
		case state == "approval-responded" && event.IsCallID(approval.Get("id")) && !approval.True("isAutomatic"):
			response := chat.Object("tool-approval-response", event.Text("reason", approval.Text("reason")))
			request.Decisions = append(request.Decisions, chatrequest.Decision{
				ApprovalID: approval.Text("id"), Approved: approval.True("approved"), Detail: rawjson.Field(codec.Field, response.Bytes()),
			})
		case state == "output-available":
			result = chat.Object("tool-output-available", rawjson.Field("toolCallId", call), rawjson.Field("output", chat.Or(part.Get("output"), "null")))
		case state == "output-error":
			result = chat.Object("tool-output-error", rawjson.Field("toolCallId", call), event.Value("errorText", part.Text("errorText")))
		}
		if result != nil {
			if err := request.AddResult(codec.Event(result, event.Value("success", state == "output-available")), limits); err != nil {
				return err
			}
		}
	}
	// A message with no tool calls may be continued again, since no tool can run twice.
	request.Digest, request.Repeatable = chat.Digest(append(shape, strconv.Itoa(steps))...), len(shape) == 1
	return nil
}
