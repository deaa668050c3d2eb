//go:build unix

package faultrun

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/lastword-gateway/lastword/e2e/faultrun/check"
)

// answer is what a chat's agent says to one call.
type answer struct {
	chat   *chat
	random *rand.Rand
	// record is guarded by run.mu.
	record      *check.Call
	contentType string
	chunks      []chunk
}

// chunk is one event of an answer's stream.
type chunk struct {
	data string
	// due is when the model gives it, from the start of the answer.
	due time.Duration
	// bytes is the length of the answer's text up to and with it.
	bytes int
}

// answerChat is the agent of every chat, in either format. It streams every other answer in
// its response, and has a worker push the rest.
func (r *run) answerChat(ctx context.Context, w http.ResponseWriter, request *http.Request) {
	var dispatch struct {
		Request  string
		TurnID   string `json:"turn_id"`
		Messages []json.RawMessage
		Body     struct{ Request string }
		// A continuation has in Message what a first attempt has in Event.
		Event, Message struct {
			RequestID string `json:"request_id"`
		}
	}
	found, _ := r.chats.Load(request.Header.Get("Lastword-Session"))
	if json.NewDecoder(request.Body).Decode(&dispatch) != nil || request.Header.Get("Lastword-Kind") == "cancel" {
		return
	}
	c := found.(*chat)
	n := c.answers.Add(1)
	call := &check.Call{
		Name: r.newName("a"), Turn: dispatch.TurnID, Given: dispatch.Messages, Span: check.Span{From: now(), To: now()}, Pushed: n%2 == 0,
		Request: cmp.Or(dispatch.Request, dispatch.Body.Request, dispatch.Message.RequestID, dispatch.Event.RequestID),
	}
	a := &answer{chat: c, record: call, random: rand.New(rand.NewPCG(r.seed, r.names.Load()))}
	a.compose()
	c.note(func() { c.record.Calls = append(c.record.Calls, call) })
	if call.Pushed {
		a.handOver(ctx, w, request)
	} else {
		a.relay(request.Context(), w)
	}
}

// compose gives the words a model's pace, with a pause now and then, so that some wait in the
// window for deltas and others do not.
func (a *answer) compose() {
	opening := []string{}
	delta, closing := `{"type":"assistant.delta","text":%q}`, []string{`{"type":"assistant.completed"}`, `{"type":"turn.completed"}`}
	framing := "%s\n"
	a.contentType = "application/x-ndjson"
	if a.chat.framework {
		opening = []string{fmt.Sprintf(`{"type":"start","messageId":%q}`, a.record.Name), `{"type":"text-start","id":"t"}`}
		delta, closing = `{"type":"text-delta","id":"t","delta":%q}`, []string{`{"type":"text-end","id":"t"}`, `{"type":"finish"}`, "[DONE]"}
		framing, a.contentType = "data: %s\n\n", "text/event-stream"
	}
	var due time.Duration
	add := func(events ...string) {
		for _, data := range events {
			a.chunks = append(a.chunks, chunk{fmt.Sprintf(framing, data), due, len(a.record.Text)})
		}
	}
	add(opening...)
	for n := range 4 + a.random.IntN(24) {
		if due += time.Duration(5+a.random.IntN(20)) * time.Millisecond; a.random.IntN(20) == 0 {
			due += 150 * time.Millisecond
		}
		word := fmt.Sprint(check.Tag(a.record.Name), n, " é ")
		a.record.Text += word
		add(fmt.Sprintf(delta, word))
	}
	add(closing...)
}

func joined(chunks []chunk) string {
	var body strings.Builder
	for _, c := range chunks {
		body.WriteString(c.data)
	}
	return body.String()
}

func (a *answer) relay(ctx context.Context, w http.ResponseWriter) {
	w.Header().Set("Content-Type", a.contentType)
	began := time.Now()
	for _, c := range a.chunks {
		if !sleep(ctx, time.Until(began.Add(c.due))) {
			return
		}
		fmt.Fprint(w, c.data)
		_ = http.NewResponseController(w).Flush() // A node that has gone ends the request.
	}
	a.chat.note(func() { a.record.Span.To, a.record.Finished = now(), true })
}
