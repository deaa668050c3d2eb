//go:build linux || darwin

package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastword-gateway/lastword/client"
	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/recovery"
	"github.com/lastword-gateway/lastword/internal/session/run"
	"github.com/lastword-gateway/lastword/internal/supervisor/disk"
	"github.com/lastword-gateway/lastword/internal/supervisor/keeper"
	"github.com/lastword-gateway/lastword/internal/supervisor/spool"
	"github.com/lastword-gateway/lastword/internal/waits"
)

// term is the controller's state while it holds the lease under one fence. Only the
// goroutine that runs serve may use it, except for cursor (atomic) and saver (under
// saving).
type term struct {
	*controller
	lease *client.Lease
	// view is the run's state, as the gateway returned it for the last step.
	view run.View
	// takeover is why this controller could take the lease. It is recorded with the first
	// claim, and then cleared.
	takeover recovery.Reason

	// link is the connection to the runner. It is nil when there is no runner, or its exit
	// has been stored.
	link *keeper.Link
	// backlog is the offset at which the spool ended at the takeover. No turn or attempt
	// begins until the output up to there is in the log.
	backlog int64
	// sentAttempt is the id of the last attempt that was sent to the runner.
	sentAttempt string
	// sentSteer is the seq of the last steering message that was sent to the runner.
	sentSteer uint64
	// toldWaiting is the id of the last turn whose viewers were told that it waits for a runner.
	toldWaiting string
	// halted is true once the runner has been told to stop. draining is true if it was
	// already dead when this term attached. In both cases only its output remains to be
	// stored.
	halted, draining bool

	cursor atomic.Pointer[string]
	saving sync.Mutex
	saver  *disk.Saver
}

// runTerm takes the lease and serves until the term ends. It always returns an error,
// which is of type finished when the run ended normally.
func (c *controller) runTerm(ctx context.Context) error {
	view, reason, err := c.takeOver(ctx)
	if err != nil {
		return err
	}
	c.fence = view.Fence
	if err := c.noteHome(view.Home); err != nil {
		return err
	}
	held, leave := context.WithCancel(ctx)
	defer leave()
	lease, err := c.api.Client.Hold(held, c.api.ID, view.Fence)
	if err != nil {
		return err
	}
	t := &term{controller: c, lease: lease, view: view, takeover: reason}
	t.cursor.Store(new(view.Cursor))
	err = t.serve(lease.Context())

	_, over := errors.AsType[finished](err)
	if !over && lease.Context().Err() != nil {
		return context.Cause(lease.Context())
	}
	_, refused := errors.AsType[claimRefusedError](err)
	givesUp := c.LastTry && !over && !needsNewTerm(err)
	if givesUp {
		if failed := t.giveUp(ctx, err); failed != nil {
			return failed
		}
	}
	if over || refused || givesUp || t.view.Finished && !needsNewTerm(err) {
		if failed := lease.Release(ctx); failed != nil {
			return failed
		}
	}
	return err
}

func (t *term) serve(ctx context.Context) error {
	if err := t.adopt(ctx); err != nil {
		return err
	}
	if err := t.openFolder(ctx); err != nil {
		return err
	}
	events, failure := make(chan rawjson.Object), make(chan error, 1)
	follow := sync.OnceFunc(func() { go func() { failure <- t.follow(ctx, events) }() })
	var changed <-chan struct{}
	if t.Seat != nil {
		changed = t.Seat.Changed()
	}
	for stopping := t.stopping; ; {
		err := t.advance(ctx)
		if err != nil {
			return err
		}
		var frames <-chan spool.Frame
		if t.link != nil {
			frames = t.link.Frames
		}
		// A session that waits for a runner needs no socket, since its Seat tells it of changes.
		if t.link != nil || t.Seat == nil {
			follow()
		}
		select {
		case frame, open := <-frames:
			err = t.receive(ctx, frame, open)
		case e := <-events:
			err = t.handleEvent(ctx, e)
		case <-changed:
			if t.link == nil {
				err = t.commit(ctx, run.Step{})
			}
		case <-t.silence():
			err = t.explainSilence(ctx)
		case <-stopping:
			stopping = nil
		case err = <-failure:
		}
		if err != nil {
			return err
		}
	}
}

// commit sends a step to the gateway, and replaces t.view with the response.
func (t *term) commit(ctx context.Context, step run.Step) error {
	step.Number = t.view.Step + 1
	if t.openTurn() == nil {
		step.Cursor = *t.cursor.Load()
	}
	view, err := t.api.Step(ctx, t.fence, step)
	// A retry cannot cure a 413, and the run would be stuck on this line for ever. Store a
	// warning in place of the event.
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status == http.StatusRequestEntityTooLarge && len(step.Events) > 0 {
		step.Events[len(step.Events)-1] = run.RefusedOutput(refusal).Fields.Bytes()
		view, err = t.api.Step(ctx, t.fence, step)
	}
	if err == nil {
		t.view = view
	}
	return err
}

func (t *term) openTurn() *session.Turn {
	if turn := t.view.Turn; turn != nil && turn.EndSeq == 0 {
		return turn
	}
	return nil
}

// follow subscribes to the session, and sends the events that the controller must act on.
// It sends nil after a gap or a reset, when such events may have been missed. It returns
// only with an error.
func (t *term) follow(ctx context.Context, events chan<- rawjson.Object) error {
	for update, err := range t.api.Client.Follow(ctx, t.api.ID, client.FollowOptions{Cursor: *t.cursor.Load()}) {
		if err != nil {
			return err
		}
		var wanted []rawjson.Object
		for _, raw := range update.Events {
			switch fields := rawjson.Members(raw); event.Type(fields.Text("type")) {
			case event.UserMessage, event.TurnContinuation, event.TurnCancelRequested, event.ApprovalResolved, event.TurnCancelled, event.TurnFailed:
				wanted = append(wanted, fields)
			default:
			}
		}
		if update.Kind == client.Gap || update.Kind == client.Reset {
			wanted = append(wanted, nil)
		}
		for _, e := range wanted {
			select {
			case events <- e:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		t.cursor.Store(&update.Cursor)
	}
	return nil
}

// handleEvent refreshes the view if e is newer than it, or is nil because events were
// missed. It then forwards approvals and cancel requests to the runner.
func (t *term) handleEvent(ctx context.Context, e rawjson.Object) error {
	seq, _ := e.Count("seq")
	if e == nil || uint64(seq) > t.view.Seq {
		// An empty step, unlike a read, also shows whether the fence still holds.
		if err := t.commit(ctx, run.Step{}); err != nil {
			return err
		}
	}
	if t.link == nil || t.view.Runner.Text {
		return nil
	}
	turn, kind := t.openTurn(), event.Type(e.Text("type"))
	if kind == event.ApprovalResolved && uint64(seq) > t.view.Runner.Seq ||
		kind == event.TurnCancelRequested && turn != nil && turn.ID == e.Text("turn_id") {
		t.link.Command(fmt.Sprint(seq), t.withoutStrangersDecision(e).Bytes())
	}
	return nil
}

// attach opens a link to the runner, starting at the first frame that is not in the log.
func (t *term) attach(ctx context.Context) {
	t.link, t.sentAttempt, t.sentSteer, t.halted = t.host.Link(ctx, *t.view.Runner), "", 0, false
	t.current.Store(t.view.Runner)
	t.speech.attach(*t.view.Runner)
	t.supervised, t.Text = t.supervised || !t.draining, t.view.Runner.Text
}

// relink handles a broken link, such as an ssh to the sandbox that lost its connection.
// It returns errRelink to start a new term, unless the link keeps breaking.
func (t *term) relink(ctx context.Context) error {
	const maxRelinks = 5
	t.link.Close()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if time.Since(t.lastBreak) > time.Minute {
		t.relinks = 0
	}
	if t.relinks, t.lastBreak = t.relinks+1, time.Now(); t.relinks > maxRelinks {
		return fmt.Errorf("the link to the runner keeps breaking, so the runner is left as it is: %w", t.link.Err())
	}
	t.Note("the link to the runner broke; trying again: %v", t.link.Err())
	if err := waits.Sleep(ctx, time.Duration(t.relinks-1)*time.Second); err != nil {
		return err
	}
	// Commands in flight may have been lost. The new term sends them again.
	return errRelink
}

var errRelink = errors.New("the link to the runner broke")

func encode(kind event.Type, fields ...rawjson.Member) json.RawMessage {
	return event.New(kind, fields...).Fields.Bytes()
}

func notice(level, code, text string) json.RawMessage {
	return encode(event.Notice, event.Text("level", level), event.Text("code", code), event.Text("text", text))
}

func ending(kind event.Type, turnID, reason string) rawjson.Object {
	return event.New(kind, event.Text("turn_id", turnID), event.Text("reason", reason)).Fields
}
