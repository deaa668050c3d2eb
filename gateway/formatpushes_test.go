package gateway_test

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
)

// archivedPushes has the session of each stream, and how many of its chunks were pushed before it was stored.
var archivedPushes = map[string]struct {
	session string
	taken   int
}{
	"ai-sdk":    {"sdk:pushed", 8},
	"ag-ui":     {"agui:pushed", 10},
	"anthropic": {"agent:pushed", 6},
}

func (a *archive) pushes(name string, from, to int, end string) {
	c := cutStreams[name]
	a.worker(archivedPushes[name].session, from).with("Lastword-Format", c.provider, "Lastword-End", end).pushes(c.lines()[from:to]...)
}

func (a *archive) worker(sessionID string, offset int) *worker {
	return &worker{Caller: a.As(a.TurnTokens[sessionID]).With("Content-Type", "text/event-stream"), offset: offset}
}

// awaitWorker waits until the session's backend has responded with 202, and remembers its token.
func (a *archive) awaitWorker(sessionID string) *worker {
	a.Eventually("the turn is accepted", func() bool {
		turnID := a.State(sessionID).At("turn.turn_id").Text()
		return strings.Contains(a.Get("/v1/sessions/"+sessionID+"/turns/"+turnID+"/timeline").String(), `"accepted"`)
	})
	a.backends.mu.Lock()
	defer a.backends.mu.Unlock()
	a.TurnTokens = maps.Clone(a.backends.turnTokens)
	return a.worker(sessionID, 0)
}

// fillPushes leaves three answers in the middle of a tool call.
func fillPushes(_ *testing.T, a *archive) {
	for name, pushed := range archivedPushes {
		c, id := cutStreams[name], strings.NewReplacer("$", pushed.session)
		if response := a.With("Prefer", "respond-async").Post(id.Replace(c.path), id.Replace(c.request)); response.Status != http.StatusAccepted {
			response.OK()
		}
		a.awaitWorker(pushed.session)
		a.pushes(name, 0, pushed.taken, "later")
	}
}

func checkPushes(_ *testing.T, a *archive) {
	for name, pushed := range archivedPushes {
		a.pushes(name, pushed.taken-1, len(cutStreams[name].lines()), "done")
		a.State(pushed.session).Want(`{"turn":{"status":"completed"}}`)
	}
	a.Events("sdk:pushed").Mentions(`"type":"tool.completed","name":"look"`)
	a.Get("/v1/ag-ui/agui:pushed/messages").OK().At("messages.6.message.toolCalls.0").Want(`{"function":{"name":"pay","arguments":"{}"}}`)
	a.Events("agent:pushed").Mentions(`"input":{"a":"<"}`)
}

const workerSession = "agent:worker-pushed"

// fillWorker leaves a named worker, which has had two approvals resolved and is in the middle of two
// models' streams. It has yet to begin the stream whose format its 202 named.
func fillWorker(_ *testing.T, a *archive) {
	a.sends(workerSession, "q", "queue")
	w := a.awaitWorker(workerSession).with("Lastword-Worker", "first", "Lastword-Retry", "no")
	w.with("Lastword-Stream", "own").pushes(offersOptions("chosen"), `{"type":"approval.requested","approval_id":"late","expires_in_ms":1}`)
	a.logs(workerSession, `{"type":"approval.resolved"}`)
	a.command(workerSession, `{"type":"approve","request_id":"r","approval_id":"chosen","option":"always"}`).OK()
	w.with("Lastword-Stream", "chat", "Lastword-Format", "openai-chat").pushes(
		`{"id":"1","choices":[{"index":0,"delta":{"content":"chat"}}]}`,
		`{"id":"1","choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"id":"c1","function":{"name":"pay","arguments":"{\"a\":"}}]}}]}`)
	w.with("Lastword-Stream", "responses", "Lastword-Format", "openai-responses").pushes(
		`{"type":"response.output_item.done","output_index":0,"item":{"type":"function_call","call_id":"c2","name":"look","arguments":"{\"b\":2}"}}`,
		`{"type":"response.output_text.delta","output_index":1,"content_index":0,"delta":"responses"}`)
}

func checkWorker(_ *testing.T, a *archive) {
	w := a.worker(workerSession, 2)
	w.with("Lastword-Worker", "second", "Lastword-Stream", "own").try().Refused(http.StatusConflict, "fenced")
	w = w.with("Lastword-Worker", "first")
	w.with("Lastword-Stream", "chat").
		pushes(`{"id":"1","choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":"1}"}}]},"finish_reason":"tool_calls"}]}`, doneChunk).
		Want(`{"closed":true,"approvals":[{"approval_id":"late","reason":"expired"},{"approval_id":"chosen","option":"always"}]}`)
	w.with("Lastword-Stream", "responses").pushes(`{"type":"response.completed","response":{}}`)
	a.worker(workerSession, 0).with("Lastword-Worker", "first").pushes(`{"id":"2","choices":[{"index":0,"delta":{"content":"unnamed"}}]}`)
	a.logs(workerSession, `{"type":"tool.started","call_id":"c1","name":"pay","input":{"a":1}}`)
	a.logs(workerSession, `{"type":"tool.started","call_id":"c2","name":"look","input":{"b":2}}`)
	a.logs(workerSession, `{"type":"assistant.delta","text":"unnamed"}`)

	// The worker has forbidden a retry.
	w.with("Lastword-Stream", "own").pushes(`{"type":"attempt.failed","error":{"status":503}}`)
	a.State(workerSession).Want(`{"turn":{"status":"failed","attempt":1}}`)
}

const (
	decidedThread = "agui:decided-pushed"
	decidedPath   = "/v1/ag-ui/" + decidedThread
)

// fillDecision leaves a request that has answered an interrupt, and that its worker can still refuse.
func fillDecision(_ *testing.T, a *archive) {
	a.routeWillSay(`{"type":"RUN_STARTED"}`, `{"type":"TOOL_CALL_CHUNK","toolCallId":"c","toolCallName":"pay","parentMessageId":"m","delta":"{}"}`,
		`{"type":"TOOL_CALL_CHUNK","toolCallId":"open","toolCallName":"look","parentMessageId":"m","delta":"{}"}`,
		fmt.Sprintf(`{"type":"RUN_FINISHED","outcome":{"type":"interrupt","interrupts":[{"id":%q,"reason":"ask","toolCallId":"c"}]}}`, longID("decided")))
	a.Post("/v1/ag-ui", fmt.Sprintf(`{"threadId":%q,"runId":"1","messages":[%s]}`, decidedThread, threadQuestion)).OK()
	page := a.Get(decidedPath + "/messages").OK()
	messages := fmt.Sprintf(`[{"id":"before","role":"user","content":"hi"},%s,%s]`, threadQuestion, page.At("messages.1.message"))
	a.Do(http.MethodPut, decidedPath+"/messages", `{"messages":`+messages+`}`).OK()
	a.Post(decidedPath+"/calls/open/claim", `{"owner":"page"}`).OK()
	a.With("Prefer", "respond-async").Post("/v1/ag-ui",
		fmt.Sprintf(`{"threadId":%q,"runId":"2","messages":%s,"resume":[{"interruptId":%q,"status":"resolved"}]}`, decidedThread, messages, longID("decided")))
	a.awaitWorker(decidedThread)
}

func checkDecision(_ *testing.T, a *archive) {
	a.worker(decidedThread, 0).pushes(`{"type":"RUN_STARTED"}`, `{"type":"RUN_ERROR","message":"no"}`)
	a.State(decidedThread).Want(`{"turn":{"refused":true},"approvals":[{"approval_id":%q}]}`, longID("decided"))
	a.Get(decidedPath + "/messages").OK().Want(`{"messages":[{"id":"before"},{"id":"q"},{"id":"m","open_calls":[{"id":"c"},{"id":"open"}]}]}`)
	a.Post(decidedPath+"/calls/open/claim", `{"owner":"another"}`).OK().Want(`{"claimed":false}`)
}
