package demo

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/lastword-gateway/lastword/internal/webhook"
)

const maxDispatchBytes = 1 << 20

type dispatch struct {
	Kind    string `json:"kind"`
	Session string `json:"session"`
	TurnID  string `json:"turn_id"`
	Event   *cause `json:"event"`
	Message *cause `json:"message"`
}

// cause has the fields that the agent reads from a user.message or an approval.resolved.
type cause struct {
	RequestID  string `json:"request_id"`
	Text       string `json:"text"`
	ApprovalID string `json:"approval_id"`
	Approved   bool   `json:"approved"`
}

func (d *Demo) serveDispatch(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxDispatchBytes))
	if err != nil {
		http.Error(w, "the demo takes messages of up to 1 MiB", http.StatusRequestEntityTooLarge)
		return
	}
	if _, err := webhook.Verify(r.Header, d.secret, time.Now(), body); err != nil {
		http.Error(w, err.Error(), http.StatusUnauthorized)
		return
	}
	var call dispatch
	if json.Unmarshal(body, &call) != nil || call.Event == nil {
		http.Error(w, "the body is not a dispatch", http.StatusBadRequest)
		return
	}
	run := d.runOf(call.Session)
	switch call.Kind {
	case "message", "continuation":
		d.answerTurn(w, r, run, call)
	case "approval":
		select {
		case run.decisions <- decision{call.Event.ApprovalID, call.Event.Approved}:
		default:
		}
	}
}

// answerTurn streams one attempt, from the first step that no earlier one finished.
func (d *Demo) answerTurn(w http.ResponseWriter, r *http.Request, run *run, call dispatch) {
	ctx, end := context.WithCancel(r.Context())
	defer end()
	defer context.AfterFunc(d.ctx, end)()
	w.Header().Set("Content-Type", "application/x-ndjson")
	a := &agent{ctx: ctx, end: end, demo: d, run: run, turn: call.TurnID, w: w}
	run.locked(func() { a.checkpoint = run.checkpoints[a.turn] })

	for _, step := range scriptFor(*cmp.Or(call.Message, call.Event))[a.steps:] {
		if step(a); ctx.Err() != nil {
			if d.ctx.Err() != nil {
				// A stream that merely stopped would complete the turn.
				a.emit("turn.cancelled", object{"reason": "demo_stopped"})
			}
			return
		}
		a.steps++
		run.locked(func() { run.checkpoints[a.turn] = a.checkpoint })
	}
	run.locked(func() { run.record.Turns[a.turn] = a.messages })
}
