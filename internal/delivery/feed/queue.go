package feed

import (
	"context"
	"slices"
	"sync"

	"github.com/lastword-gateway/lastword/internal/delivery/frame"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/waits"
	"github.com/lastword-gateway/lastword/outbound"
)

// queue is where a viewer's messages wait for their reader, within a budget. Its methods
// mean what those of outbound.Queue do.
type queue interface {
	Fits(size int) bool
	WaitRoom(ctx context.Context, size int) error
	offer(p payload) bool
	put(ctx context.Context, p payload) error
	// fail queues the error that ends a subscription, even if the budget is used up.
	fail(id frame.ID, session string, cause *problem.Error)
}

// frameQueue is the queue of a connection.
type frameQueue struct{ *outbound.Queue }

func (q frameQueue) offer(p payload) bool { return q.Offer(p.frame) }

func (q frameQueue) put(ctx context.Context, p payload) error { return q.Put(ctx, p.frame) }

func (q frameQueue) fail(id frame.ID, session string, cause *problem.Error) {
	q.Control(frame.Error(id, session, cause))
}

// updateQueue is the queue behind Hub.Updates. It has one subscription and one reader,
// so at most one goroutine waits at each end, and room that the writer has found stays free.
type updateQueue struct {
	budget int
	// pushed and popped each hold one wake-up for the other end.
	pushed, popped chan struct{}

	mu      sync.Mutex
	updates []*Update
	used    int
}

func newUpdateQueue(budget int) *updateQueue {
	return &updateQueue{budget: budget, pushed: make(chan struct{}, 1), popped: make(chan struct{}, 1)}
}

func (q *updateQueue) Fits(size int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.used == 0 || q.used+size <= q.budget
}

func (q *updateQueue) WaitRoom(ctx context.Context, size int) error {
	for ctx.Err() == nil && !q.Fits(size) {
		await(ctx, q.popped)
	}
	return ctx.Err()
}

func (q *updateQueue) offer(p payload) bool {
	fits := q.Fits(p.size())
	if fits {
		q.push(p.update)
	}
	return fits
}

func (q *updateQueue) put(ctx context.Context, p payload) error {
	err := q.WaitRoom(ctx, p.size())
	if err == nil {
		q.push(p.update)
	}
	return err
}

func (q *updateQueue) fail(_ frame.ID, _ string, cause *problem.Error) {
	q.push(&Update{Kind: Failed, Err: cause})
}

func (q *updateQueue) push(update *Update) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.updates, q.used = append(q.updates, update), q.used+update.size()
	waits.Wake(q.pushed)
}

// peek waits for the first update, which counts against the budget until pop. It reports
// false once ctx has ended.
func (q *updateQueue) peek(ctx context.Context) (*Update, bool) {
	for ctx.Err() == nil {
		if update := q.first(); update != nil {
			return update, true
		}
		await(ctx, q.pushed)
	}
	return nil, false
}

func (q *updateQueue) first() *Update {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.updates) == 0 {
		return nil
	}
	return q.updates[0]
}

func (q *updateQueue) pop() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.used -= q.updates[0].size()
	q.updates = slices.Delete(q.updates, 0, 1)
	waits.Wake(q.popped)
}

func await(ctx context.Context, wake <-chan struct{}) {
	select {
	case <-wake:
	case <-ctx.Done():
	}
}
