package watch

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/lastword-gateway/lastword/auth"
	"github.com/lastword-gateway/lastword/internal/delivery/frame"
	"github.com/lastword-gateway/lastword/internal/delivery/query"
	"github.com/lastword-gateway/lastword/internal/panics"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/waits"
)

func render(change session.StatusChange) []byte {
	frame, _ := json.Marshal(struct { // Strings and numbers cannot fail to encode.
		Type string `json:"type"`
		session.StatusChange
	}{"session", change})
	return frame
}

// tell queues a change, or keeps it until there is room. It needs Board.mu.
func (w *Watcher) tell(change session.StatusChange) {
	if !w.sending && w.queue.Offer(render(change)) {
		return
	}
	if replaced, ok := w.waiting[change.Session]; ok {
		w.waitingBytes -= costOf(replaced)
	} else if w.waitingBytes+costOf(change) > w.board.budget {
		w.repairFrom(change.UpdatedAt)
		return
	}
	w.waitingBytes += costOf(change)
	w.waiting[change.Session] = change
	w.wake()
}

// costOf is about how much memory a waiting change holds.
func costOf(change session.StatusChange) int {
	return changeBytes + len(change.Session) + len(change.Title) + len(change.Metadata)
}

// repairFrom asks for the changes since a time to be read from the store. It needs Board.mu.
func (w *Watcher) repairFrom(at int64) {
	if w.missedSince == 0 || at < w.missedSince {
		w.missedSince = at
	}
	w.wake()
}

func (w *Watcher) wake() {
	if !w.sending {
		w.sending = true
		go w.sendOrFail()
	}
}

// sendOrFail is the watcher's goroutine. A panic drops the changes that were waiting, and an
// error frame says so. The watch goes on, because a client may ignore an error that names no
// request or session, and would then wait for ever on a watch that had ended.
func (w *Watcher) sendOrFail() {
	err := w.board.reader.Guard.Run(panics.Delivery, "", w.send)
	if err == nil {
		return
	}
	w.board.mu.Lock()
	defer w.board.mu.Unlock()
	clear(w.waiting)
	w.waitingBytes, w.missedSince, w.sending = 0, 0, false
	w.queue.Control(frame.Error(nil, "", problem.From(err)))
}

// send runs while anything waits. It takes a change only once there is room for it,
// so that it is the latest. It fails only if a listing has panicked.
func (w *Watcher) send() error {
	for w.queue.WaitRoom(w.ctx, 2*changeBytes) == nil {
		change, missedSince, more := w.next()
		if !more {
			break
		}
		if missedSince == 0 {
			w.put(change)
		} else if err := w.repair(missedSince); errors.Is(err, panics.ErrPanicked) {
			return err
		} else if err != nil {
			w.board.mu.Lock()
			w.repairFrom(missedSince)
			w.board.mu.Unlock()
			_ = waits.Sleep(w.ctx, repairWait)
		}
	}
	return nil
}

func (w *Watcher) next() (change session.StatusChange, missedSince int64, more bool) {
	w.board.mu.Lock()
	defer w.board.mu.Unlock()
	for id, change := range w.waiting {
		delete(w.waiting, id)
		w.waitingBytes -= costOf(change)
		return change, 0, true
	}
	missedSince, w.missedSince = w.missedSince, 0
	w.sending = missedSince != 0
	return change, missedSince, w.sending
}

// put leaves out a session that is no longer watched, or no longer granted.
func (w *Watcher) put(change session.StatusChange) {
	if w.wants(change.Session) {
		_ = w.queue.Put(w.ctx, render(change)) // If it fails, so does send's next wait.
	}
}

func (w *Watcher) wants(id string) bool {
	w.board.mu.Lock()
	defer w.board.mu.Unlock()
	return slices.ContainsFunc(w.ranges, func(prefix string) bool { return strings.HasPrefix(id, prefix) }) && w.identity.May(auth.Read, id)
}

// repair sends the present status of every watched session that was active since a time.
func (w *Watcher) repair(since int64) error {
	w.board.mu.Lock()
	identity, prefixes := w.identity, w.prefixes
	w.board.mu.Unlock()
	for _, prefix := range prefixes {
		if err := w.repairUnder(query.Filter{Grant: identity.Readable(), Prefix: prefix, Limit: 100}, since); err != nil {
			return err
		}
	}
	return nil
}

func (w *Watcher) repairUnder(filter query.Filter, since int64) error {
	for {
		listing, err := w.board.reader.List(w.ctx, filter)
		if err != nil {
			return err
		}
		for _, s := range listing.Sessions {
			if s.UpdatedAt < since {
				return nil
			}
			w.put(session.StatusChange{Session: s.Session, Status: s.Status, UpdatedAt: s.UpdatedAt, Label: s.Label})
		}
		if listing.Next == nil {
			return nil
		}
		filter.Page = *listing.Next
	}
}
