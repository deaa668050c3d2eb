//go:build unix

package faultrun

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// runDispatchedTurns is a user who writes, sometimes cancels, and waits for the end
// of the answer, until the run winds down.
func (s *session) runDispatchedTurns(ctx context.Context) {
	for n := 1; !s.run.windingDown.Load(); n++ {
		c, request := s.run.caller(), fmt.Sprint("r", n)
		answer, ok := c.call(ctx, http.MethodPost, s.path("/commands"), fmt.Sprintf(`{"type":"send","request_id":%q,"text":"Go on"}`, request), nil)
		if !ok {
			return
		}
		ack := answer.ack()
		ack.Message = request
		if s.note(ack); n%5 == 0 && sleep(ctx, 400*time.Millisecond) {
			s.run.caller().call(ctx, http.MethodPost, s.path("/commands"), fmt.Sprintf(`{"type":"cancel","request_id":%q}`, request), nil, "not_found")
		}
		s.awaitEnding(ctx)
	}
}

// answerDispatch is the agent backend, which streams each turn in its response.
func (r *run) answerDispatch(w http.ResponseWriter, request *http.Request) {
	var dispatch struct {
		Kind, Session string
		TurnID        string `json:"turn_id"`
		Fence         int64
	}
	if json.NewDecoder(request.Body).Decode(&dispatch) != nil || dispatch.Kind == "cancel" {
		return
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	send := func(lines []line) {
		for _, l := range lines {
			fmt.Fprintln(w, l.json)
		}
		_ = http.NewResponseController(w).Flush() // A node that has gone ends the request.
	}
	script := newScript(r.sessionNamed(dispatch.Session), dispatch.Fence)
	for range script.steps() {
		if send(script.step()); !sleep(request.Context(), script.rest()) {
			return
		}
	}
	send(script.finish(dispatch.TurnID))
}
