package chats

import (
	"context"
	"sync"
	"time"

	"github.com/lastword-gateway/lastword/internal/backend/dispatch"
	"github.com/lastword-gateway/lastword/internal/panics"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/chatrequest"
	"github.com/lastword-gateway/lastword/internal/session/conversation"
	"github.com/lastword-gateway/lastword/internal/session/writer"
	"github.com/lastword-gateway/lastword/internal/waits"
)

// storeRetryWait is the pause before a queued request is tried again during an outage.
const storeRetryWait = 500 * time.Millisecond

var errStopping = problem.New(problem.Unavailable, "this node is shutting down; send the request again")

// Queue has a goroutine for each queued request that this node has taken, which starts it when its time
// comes. The request itself is in the store. Only what it forwards is here.
type Queue struct {
	ctx  context.Context
	stop context.CancelFunc

	mu      sync.Mutex
	waiters map[waiterKey]*waiter
	running sync.WaitGroup
}

type waiterKey struct{ session, name string }

// waiter's outcome and err are set once done is closed.
type waiter struct {
	done    chan struct{}
	outcome outcome
	err     error
}

// NewQueue returns a Queue, which must be closed.
func NewQueue() *Queue {
	q := &Queue{waiters: map[waiterKey]*waiter{}}
	q.ctx, q.stop = context.WithCancel(context.Background())
	return q
}

// Close leaves the waiting requests to other nodes.
func (q *Queue) Close() {
	q.mu.Lock()
	q.stop()
	q.mu.Unlock()
	q.running.Wait()
}

// wait returns the waiter of a queued request. own is false if an equal request has made it.
func (q *Queue) wait(rs *Routes, sessionID string, queued chatrequest.Result, toBackend *dispatch.Forward) (w *waiter, own bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	key := waiterKey{sessionID, queued.Ticket.Name}
	if w = q.waiters[key]; w != nil {
		return w, false
	}
	w = &waiter{done: make(chan struct{}), err: errStopping}
	if q.ctx.Err() != nil {
		close(w.done)
		return w, true
	}
	if queued.Joined && queued.Ticket.Pinned {
		// Only the request's own headers may go with it.
		toBackend = nil
	}
	q.waiters[key] = w
	q.running.Go(func() {
		defer close(w.done)
		w.err = rs.Guard.Run(panics.Request, sessionID, func() (err error) {
			w.outcome, err = rs.startWhenFree(q.ctx, sessionID, queued.Ticket, toBackend)
			return err
		})
		q.mu.Lock()
		defer q.mu.Unlock()
		delete(q.waiters, key)
	})
	return w, true
}

func (w *waiter) await(ctx context.Context, own bool) (outcome, error) {
	select {
	case <-w.done:
		result := w.outcome
		result.Started = result.Started && own
		return result, w.err
	case <-ctx.Done():
		return outcome{}, problem.StoreDown(ctx.Err())
	}
}

// startWhenFree tries to start a queued request after each change of its conversation.
func (rs *Routes) startWhenFree(ctx context.Context, sessionID string, ticket conversation.Ticket, toBackend *dispatch.Forward) (o outcome, err error) {
	var forward any
	if toBackend != nil {
		forward = toBackend
	}
	advance := func(tx *session.Tx) (chatrequest.Result, error) { return rs.Rules.Advance(tx, ticket, forward) }
	for {
		for err = range rs.Log.Changes(ctx, sessionID) {
			if err == nil {
				o.Result, err = writer.Get(rs.Writer, sessionID, 0, advance)
			}
			if err != nil || !o.Queued {
				break
			}
		}
		switch {
		case err == nil && o.Refusal != nil:
			return o, o.Refusal
		case err == nil && !o.Queued && toBackend != nil:
			// A drain lets the call go on, so it does not end this wait.
			o.response, _ = awaitRoute(ctx, o.Result, toBackend)
			return o, nil
		case err == nil && !o.Queued:
			return o, nil
		case ctx.Err() == nil && !problem.Is(err, problem.Unavailable):
			return o, err
		}
		if waits.Sleep(ctx, storeRetryWait) != nil {
			return o, errStopping
		}
	}
}
