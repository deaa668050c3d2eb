package writer

import (
	"slices"
	"time"

	"github.com/lastword-gateway/lastword/internal/session/quota"
	"github.com/lastword-gateway/lastword/internal/waits"
)

const (
	// maxGroupBytes keeps a commit small enough for its notification to carry its events.
	maxGroupBytes   = 512 << 10
	maxGroupChanges = 4096
	// idleLimit is the least time for which an unused session stays cached.
	idleLimit = 30 * time.Second
)

// queue holds one session's waiting changes. At most one group of them is under way.
type queue struct {
	id string

	// These are guarded by Writer.mu.
	waiting []Change
	// busy is true while a group is under way.
	busy bool
	// used is true if a change has come since unloadIdle last ran.
	used bool
	// holder is set during a hold, and is told of each change that must wait for it.
	holder chan<- struct{}

	// cached belongs to the group that is under way. It is nil until the session is loaded.
	cached *cachedSession
	// account belongs to that group too, and outlasts a reload.
	account *quota.Account
}

// enqueue returns the queue if it was idle. The caller must then start its next group.
func (w *Writer) enqueue(id string, change Change) *queue {
	w.mu.Lock()
	if w.closed {
		w.mu.Unlock()
		w.callDone(id, &change, errClosed)
		return nil
	}
	defer w.mu.Unlock()
	q := w.queues[id]
	if q == nil {
		q = &queue{id: id}
		w.queues[id] = q
	}
	q.waiting, q.used = append(q.waiting, change), true
	return w.claim(q)
}

// claim marks a queue as busy and returns it, if its next group can start. It needs mu.
func (w *Writer) claim(q *queue) *queue {
	if len(q.waiting) == 0 || q.busy {
		return nil
	}
	if q.holder != nil {
		waits.Wake(q.holder)
		return nil
	}
	q.busy = true
	w.running.Add(1)
	return q
}

// nextGroup removes the changes of the next commit from a busy queue.
func (w *Writer) nextGroup(q *queue) *group {
	w.mu.Lock()
	defer w.mu.Unlock()
	count := groupSize(q.waiting)
	g, _ := groupPool.Get().(*group)
	g.Writer, g.queue, g.changes = w, q, q.waiting[:count]
	q.waiting = q.waiting[count:]
	return g
}

// groupSize is how many changes go into the next commit. An erasure goes alone.
func groupSize(waiting []Change) int {
	size := waiting[0].Size
	for i := 1; i < len(waiting); i++ {
		change := &waiting[i]
		size += change.Size
		if size > maxGroupBytes || i == maxGroupChanges || change.startsGroup || change.erasure != nil || waiting[0].erasure != nil {
			return i
		}
	}
	return len(waiting)
}

// putBack returns changes to the front of a busy queue, as a group of their own.
func (w *Writer) putBack(q *queue, changes []Change) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(q.waiting) > 0 {
		q.waiting[0].startsGroup = true
	}
	q.waiting = slices.Concat(changes, q.waiting)
}

// advance follows each group. It starts the next, or else marks the queue idle.
func (w *Writer) advance(q *queue) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if q.busy = false; w.claim(q) != nil {
		go func() { w.nextGroup(q).start() }()
	} else if len(q.waiting) == 0 {
		q.waiting = nil
	}
	w.running.Done()
}

// unloadIdle forgets the sessions that have had no change since it last ran.
func (w *Writer) unloadIdle() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, q := range w.queues {
		if !q.used && !q.busy && q.holder == nil {
			delete(w.queues, id)
		}
		q.used = false
	}
	if !w.closed {
		w.sweeper.Reset(idleLimit)
	}
}
