package feed

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/lastword-gateway/lastword/internal/delivery/frame"
	"github.com/lastword-gateway/lastword/internal/panics"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/waits"
	"github.com/lastword-gateway/lastword/outbound"
)

// schedule puts a subscription at the back of those that wait to read the log.
func (v *Viewer) schedule(s *subscription) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.waiting = append(v.waiting, s)
	if !v.catchingUp {
		v.catchingUp = true
		go v.catchUp()
	}
}

// nextBehind returns the subscription that reads next, and a context that ends if it is
// unsubscribed. It returns nil when none waits, and catchUp must then end.
func (v *Viewer) nextBehind() (context.Context, *subscription) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.cancelCurrent != nil {
		v.cancelCurrent()
	}
	if len(v.waiting) == 0 {
		v.waiting, v.catchingUp, v.current, v.cancelCurrent = nil, false, nil, nil
		return nil, nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	v.current, v.cancelCurrent, v.waiting = v.waiting[0], cancel, v.waiting[1:]
	return ctx, v.current
}

// catchUp gives the subscriptions that are behind one read each, in rotation, so that a
// long replay does not hold up the others.
func (v *Viewer) catchUp() {
	failures := 0
	for ctx, s := v.nextBehind(); s != nil; ctx, s = v.nextBehind() {
		switch err := s.feed.guard(func() error { return s.catchUpOnce(ctx) }); {
		case err == nil:
			failures = 0
		case ctx.Err() != nil || errors.Is(err, outbound.ErrClosed):
		case problem.Is(err, problem.Unavailable):
			failures++
			backOff(ctx, failures)
			s.finishReading(false)
		default:
			v.fail(s, problem.From(err))
		}
	}
}

// fail ends a subscription with an error, unless it has ended already.
func (v *Viewer) fail(s *subscription, cause *problem.Error) {
	if cause.Code == problem.Internal && !errors.Is(cause, panics.ErrPanicked) {
		v.hub.Logger.Error("a session cannot be read", "session", s.feed.session, "cause", cause.Cause)
	}
	var id frame.ID
	if s.ack != nil {
		id = s.ack.id
	}
	v.changing.Lock()
	stillWanted := v.end(func(other *subscription) bool { return other == s }) != nil
	if stillWanted {
		v.queue.fail(id, s.feed.session, cause)
	}
	v.changing.Unlock()
	if stillWanted && v.onFailure != nil {
		v.onFailure()
	}
}

// backOff waits out a store failure, with jitter so that viewers come back spread out.
func backOff(ctx context.Context, failures int) {
	const step, longest = 200 * time.Millisecond, 2 * time.Second
	wait := min(time.Duration(failures)*step, longest)
	_ = waits.Sleep(ctx, wait/2+rand.N(wait/2))
}
