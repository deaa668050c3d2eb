package dispatch

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastword-gateway/lastword/internal/memory"
	"github.com/lastword-gateway/lastword/internal/panics"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/chatrequest"
	"github.com/lastword-gateway/lastword/internal/session/writer"
	"github.com/lastword-gateway/lastword/internal/tracing"
	"github.com/lastword-gateway/lastword/internal/waits"
)

// storeRetryWait is the pause before a write is tried again during an outage.
const storeRetryWait = 500 * time.Millisecond

// call is one request to the backend, from its sending to the report of its result.
type call struct {
	*Dispatcher
	writer *writer.Writer
	// spec is what the rules asked to be sent.
	spec   session.Call
	span   *tracing.Span
	logger *slog.Logger
	// checkLease asks for a renewal now, which finds out whether the lease is still held.
	checkLease chan struct{}
	// turnEnded is set once the stream has ended its own turn, and needs no lease.
	turnEnded atomic.Bool

	forward *Forward
	// relayed is set when the backend is a route.
	relayed *chatrequest.Relay
	// body is what is sent.
	body  []byte
	claim memory.Claim
	// refusal is a route's error response. The viewer gets it only after the turn has
	// failed, so that a retry finds the session free.
	refusal        *RouteResponse
	viewerReleased bool
	// carried is true if the last report found that a worker has the attempt, whatever the response was.
	carried bool
	// epoch is that of the session at the last report, or 0 if it was gone.
	epoch uint64
	// networkFault is the kind of error that broke the connection, if one did.
	networkFault string
}

func (c *call) isRelay() bool { return c.relayed != nil }

// run makes the call and reports its result. Each step is guarded on its own, so that a
// panic in one does not skip those after it.
func (c *call) run() {
	if c.spec.Kind == session.KindPresenceCheck {
		_ = c.guard(c.checkPresence)
		return
	}
	_ = c.guard(c.startSpan)
	ctx, cancel := context.WithCancelCause(c.ctx)
	var renewing sync.WaitGroup
	if c.spec.RunsTurn() {
		renewing.Go(func() {
			if c.guard(func() { c.renewLease(ctx, cancel) }) != nil {
				cancel(endedByPanic)
			}
		})
	}
	var end callEnd
	if c.guard(func() { end = c.exchange(ctx, cancel) }) != nil {
		end = endedByPanic
	}
	cancel(nil)
	renewing.Wait()

	_ = c.guard(func() { c.observe(end) })
	_ = c.report(c.ctx, session.CallResult(end)) // If this fails, the lease lapses instead.
	_ = c.guard(func() { c.noteEnd(end) })
	if c.carried {
		c.refusal = nil
	}
	_ = c.guard(func() { c.releaseViewer(c.refusal) })
}

// guard runs a step, and returns panics.ErrPanicked if it panics.
func (c *call) guard(step func()) error {
	guard := c.Guard
	guard.Logger = c.logger
	return guard.Run(panics.Dispatch, c.spec.Session, func() error {
		step()
		return nil
	})
}

func (c *call) observe(end callEnd) {
	c.Observe(c.spec.Kind, end.Outcome)
	c.endSpan(end)
	if failed(end) {
		c.warn("a dispatch failed", "session", c.spec.Session, "kind", c.spec.Kind, "cause", end.Cause)
	}
}

func (c *call) report(ctx context.Context, result session.CallResult) error {
	return c.write(ctx, 0, func(tx *session.Tx) error {
		tx.Report(c.spec, result)
		c.epoch = tx.Head.Epoch
		c.carried = c.spec.RunsTurn() && tx.Pushes(c.spec.Fence).Carried()
		return nil
	})
}

// write is untilStored for a change of the call's session.
func (c *call) write(ctx context.Context, size int, apply func(*session.Tx) error) error {
	return untilStored(ctx, c.writer.For(c.spec.Session), size, apply)
}

// untilStored applies a change that is safe to repeat. While the store is down it keeps trying,
// until ctx ends.
func untilStored(ctx context.Context, do writer.Do, size int, apply func(*session.Tx) error) error {
	return whileUnavailable(ctx, func() error { return do(size, apply) })
}

func whileUnavailable(ctx context.Context, try func() error) error {
	for {
		err := try()
		if !problem.Is(err, problem.Unavailable) {
			return err
		}
		if waits.Sleep(ctx, storeRetryWait) != nil {
			return err
		}
	}
}

// renewLease keeps the lease while the backend is silent, and cancels the call once the
// lease is lost.
func (c *call) renewLease(ctx context.Context, cancel context.CancelCauseFunc) {
	ticker := time.NewTicker(c.LeaseTTL / 3)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-c.checkLease:
		}
		err := c.writer.Do(c.spec.Session, 0, func(tx *session.Tx) error { return tx.Dispatcher().Renew(c.spec.Fence) })
		switch {
		case c.turnEnded.Load():
			return
		case lostLease(err):
			cancel(turnHasEnded)
			return
		case errors.Is(err, panics.ErrPanicked):
			cancel(endedByPanic)
			return
		}
	}
}

func lostLease(err error) bool {
	return problem.Is(err, problem.Fenced) || problem.Is(err, problem.Gone)
}
