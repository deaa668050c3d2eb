package aisdk

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/lastword-gateway/lastword/internal/chat"
	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/conversation"
)

var (
	partID     = [2]string{"id", "id"}
	callID     = [2]string{"toolCallId", "call_id"}
	toolName   = [2]string{"toolName", "name"}
	approvalID = [2]string{"approvalId", "approval_id"}
	hidden     = chat.Rule{Hidden: true}

	codec = chat.Codec{Field: "ai_sdk", Other: "ai-sdk.chunk", Rules: map[string]chat.Rule{
		"text-delta":      {Type: "assistant.delta", Moves: [][2]string{partID, {"delta", "text"}}},
		"text-end":        {Type: event.AssistantCompleted, Moves: [][2]string{partID}},
		"reasoning-delta": {Type: "reasoning.delta", Moves: [][2]string{partID, {"delta", "text"}}},
		"reasoning-end":   {Type: "reasoning.completed", Moves: [][2]string{partID}},

		"tool-input-delta":      {Type: "tool.input.delta", Moves: [][2]string{callID, {"inputTextDelta", "text"}}, Hidden: true},
		"tool-input-available":  {Type: event.ToolStarted, Moves: [][2]string{callID, toolName, {"input", "input"}}},
		"tool-input-error":      {Type: event.ToolCompleted, Moves: [][2]string{callID, {"input", "input"}, {"errorText", "output"}}},
		"tool-output-available": {Type: event.ToolCompleted, Moves: [][2]string{callID, {"output", "output"}}},
		"tool-output-error":     {Type: event.ToolCompleted, Moves: [][2]string{callID, {"errorText", "output"}}},
		"tool-output-denied":    {Type: event.ToolCompleted, Moves: [][2]string{callID}},

		"tool-approval-request":  {Type: event.ApprovalRequested, Moves: [][2]string{approvalID, callID}},
		"tool-approval-response": {Moves: [][2]string{approvalID, {"approved", "approved"}}, Hidden: true},

		"start": hidden, "finish": hidden, "message-metadata": hidden,
		"start-step": hidden, "finish-step": hidden, "reset-step": hidden,
		"text-start": hidden, "reasoning-start": hidden, "tool-input-start": hidden,
	}}
)

// translator implements chatrequest.Translator.
type translator struct {
	turnID string
	info   session.AnswerInfo
	progress
}

// progress is what a translator saves.
type progress struct {
	// Names maps a call's id to its tool's name.
	Names map[string]string `json:"names,omitempty"`
	// OpenParts counts the text and reasoning parts that have not ended.
	OpenParts int  `json:"open_parts,omitempty"`
	Started   bool `json:"started,omitempty"`
	Finished  bool `json:"finished,omitempty"`
}

func (t *translator) Save() []byte {
	if t.turnID == "" {
		return nil
	}
	return rawjson.Encode(t.progress)
}

func (t *translator) Restore(saved []byte) { _ = json.Unmarshal(saved, &t.progress) } // Save wrote it, or it is nil.

// Closing is false, since "[DONE]" closes the stream.
func (t *translator) Closing() bool { return false }

func (t *translator) Begin(turnID string, info session.AnswerInfo) {
	t.turnID, t.info, t.Names = turnID, info, map[string]string{}
	t.info = t.Info()
}

func (t *translator) Info() session.AnswerInfo {
	return session.AnswerInfo{MessageID: t.info.MessageID, OpenCalls: slices.Clone(t.info.OpenCalls)}
}

func (t *translator) Translate(chunk rawjson.Object) []rawjson.Object {
	return []rawjson.Object{t.eventOf(chunk)}
}

func (t *translator) eventOf(chunk rawjson.Object) rawjson.Object {
	kind, call := chunk.Text("type"), chunk.Text("toolCallId")
	if t.info.MessageID == "" && kind != "start" && !isSilent(chunk) {
		t.name("")
	}
	switch kind {
	case "start":
		return codec.Event(t.start(chunk))
	case "finish":
		t.Finished = true
	case "error":
		return codec.Failure(t.turnID, chunk, chunk.Text("errorText"))
	case "abort":
		return codec.Ending(event.TurnCancelled, t.turnID, chunk, event.Text("reason", "agent_aborted"))
	case "text-start", "reasoning-start":
		t.OpenParts++
	case "text-end", "reasoning-end":
		t.OpenParts--
	case "reset-step":
		t.OpenParts = 0
	case "tool-input-available":
		t.Names[call], t.info.OpenCalls = chunk.Text("toolName"), append(t.info.OpenCalls, call)
	case "tool-approval-request":
		if chunk.True("isAutomatic") {
			// The route decides this approval itself, in the same stream, so no viewer is asked.
			return codec.Event(chunk, event.Value("hidden", true)).With("type", rawjson.Encode(codec.Other))
		}
		return codec.Event(chunk, event.Text("name", t.Names[call]))
	case "tool-output-available", "tool-output-error", "tool-output-denied", "tool-input-error":
		name := event.Text("name", cmp.Or(chunk.Text("toolName"), t.Names[call]))
		if chunk.True("preliminary") && event.IsCallID(chunk.Get("toolCallId")) {
			return codec.Event(chunk, name).With("type", rawjson.Encode(event.ToolProgress))
		}
		t.info.OpenCalls = slices.DeleteFunc(t.info.OpenCalls, func(open string) bool { return open == call })
		return codec.Event(chunk, name, event.Value("success", kind == "tool-output-available"))
	}
	return codec.Event(chunk)
}

// name settles the message's id, unless it has one. It cannot change once a client has shown the
// message, because the client would keep a copy under the old id.
func (t *translator) name(id string) {
	if t.info.MessageID != "" {
		return
	}
	if id == "" || len(id) > event.MaxIDBytes {
		id = conversation.DefaultMessageID(t.turnID)
	}
	t.info.MessageID = id
}

// start puts the message's id in the first start, where each client would otherwise make up its
// own, and in place of any other id.
func (t *translator) start(chunk rawjson.Object) rawjson.Object {
	if t.Started && chunk.Get("messageId") == nil {
		return chunk
	}
	t.Started = true
	t.name(chunk.Text("messageId"))
	return withMessageID(chunk, t.info.MessageID)
}

// End, and not the "finish" chunk, ends the turn, because a route may send more chunks after
// "finish". A route that writes its chunks by hand need not send "finish" at all.
func (t *translator) End(sawDone bool) []rawjson.Object {
	t.name("")
	if t.Finished || (sawDone && t.OpenParts <= 0) {
		return []rawjson.Object{codec.Ending(event.TurnCompleted, t.turnID, nil)}
	}
	return nil
}
