package demo

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lastword-gateway/lastword/internal/waits"
)

const (
	wordInterval = 80 * time.Millisecond
	toolTime     = 900 * time.Millisecond
	jobTime      = 5 * time.Second
	approvalTime = 5 * time.Minute
	// renewInterval is how often an agent that waits for an approval pushes.
	renewInterval = time.Second
)

// agent is one attempt at a turn. Its methods are the verbs of a script.
type agent struct {
	demo          *Demo
	run           *run
	turnID, token string
}

func (a *agent) turn() turn { return a.run.turn(a.turnID) }

func (a *agent) stream(name string) *stream { return &stream{demo: a.demo, token: a.token, name: name} }

// stepID is unique in the session, and the same in each attempt.
func (a *agent) stepID() string { return fmt.Sprint(a.turnID, "-", a.turn().Step) }

// answer plays the script, from where the record says that it was left.
func (a *agent) answer(ctx context.Context) error {
	if err := a.stream("start").push(ctx, object{"type": "turn.started", "steerable": true}); err != nil {
		return err
	}
	left := a.turn()
	for _, m := range left.Messages {
		if err := a.say(ctx, m.ID, m.Text); err != nil {
			return err
		}
	}
	for _, step := range scriptFor(left)[left.Step:] {
		if err := a.answerSteers(ctx); err != nil {
			return err
		}
		if err := step(ctx, a); err != nil {
			return err
		}
		if err := a.run.changeTurn(a.turnID, func(t *turn) { t.Step++ }); err != nil {
			return err
		}
	}
	if err := a.answerSteers(ctx); err != nil {
		return err
	}
	return a.stream("end").push(ctx, object{"type": "turn.completed"})
}

// answerSteers replies once to each steering message, those that come meanwhile included.
func (a *agent) answerSteers(ctx context.Context) error {
	for answered := 0; ; answered++ {
		steers := a.turn().Steers
		if answered >= len(steers) {
			return nil
		}
		if err := a.say(ctx, steers[answered], steerReply); err != nil {
			return err
		}
	}
}

// say streams a message a word at a time, unless it has been sent whole. Its completion does
// not repeat the text, so a viewer has it right only if every delta arrived once and in order.
func (a *agent) say(ctx context.Context, id, text string) error {
	said := a.turn().Messages
	at := slices.IndexFunc(said, func(m message) bool { return m.ID == id })
	if at < 0 {
		at = len(said)
		if err := a.run.changeTurn(a.turnID, func(t *turn) { t.Messages = append(t.Messages, message{ID: id, Text: text}) }); err != nil {
			return err
		}
	} else if said[at].Whole {
		return nil
	}
	s := a.stream(id)
	for word := range strings.SplitAfterSeq(text, " ") {
		if err := a.pushAndPause(ctx, s, object{"type": "assistant.delta", "id": id, "text": word}, wordInterval); err != nil {
			return err
		}
	}
	if err := s.push(ctx, object{"type": "assistant.completed", "id": id}); err != nil {
		return err
	}
	return a.run.changeTurn(a.turnID, func(t *turn) { t.Messages[at].Whole = true })
}

func (a *agent) pushAndPause(ctx context.Context, s *stream, event object, pause time.Duration) error {
	if err := s.push(ctx, event); err != nil || s.catchingUp() {
		return err
	}
	return waits.Sleep(ctx, pause)
}

// tool is a make-believe call.
type tool struct {
	name, title   string
	input, output object
	// job, if set, is the id of a job that the call leaves running.
	job string
}

func (a *agent) use(ctx context.Context, t tool) error {
	id := a.stepID()
	s := a.stream(id)
	started := object{"type": "tool.started", "call_id": id, "name": t.name, "title": t.title, "input": t.input}
	if err := a.pushAndPause(ctx, s, started, toolTime); err != nil {
		return err
	}
	completed := object{"type": "tool.completed", "call_id": id, "name": t.name, "title": t.title, "success": true, "output": t.output}
	if t.job != "" {
		if err := a.demo.startJob(a.run, t.job); err != nil {
			return err
		}
		// With the deadline, the job is marked lost if the demo is stopped for good.
		completed["jobs"] = []object{{"job": t.job, "status": "running", "deadline_ms": (jobTime + time.Minute).Milliseconds()}}
	}
	return s.push(ctx, completed)
}

// ask waits for the user to answer an approval with these further fields, and records their choice.
func (a *agent) ask(ctx context.Context, request object) error {
	// The gateway declines the approval of an attempt that fails, so the next one asks anew.
	id := fmt.Sprint(a.stepID(), "-", a.turn().Attempt)
	request["type"], request["approval_id"], request["expires_in_ms"] = "approval.requested", id, approvalTime.Milliseconds()
	s := a.stream(id)
	for err := s.push(ctx, request); ; err = s.push(ctx) {
		if err != nil {
			return err
		}
		for _, answer := range s.last.Approvals {
			if answer.ID == id {
				return a.run.changeTurn(a.turnID, func(t *turn) {
					if answer.Approved {
						t.Choice = answer.Option
					}
				})
			}
		}
		if err := a.answerSteers(ctx); err != nil {
			return err
		}
		select {
		case <-a.run.news:
		case <-time.After(renewInterval):
		case <-ctx.Done():
		}
	}
}
