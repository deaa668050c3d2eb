package presence

import (
	"bytes"
	"time"

	"github.com/lastword-gateway/lastword/internal/delivery/frame"
	"github.com/lastword-gateway/lastword/internal/waits"
)

const (
	// A frame lists few viewers, and a large room gets fewer frames. So what a crowd costs grows with its
	// size, and not with the square of that.
	maxListedInFrame                       = 100
	sendPause, pausePerViewer, longestWait = 250 * time.Millisecond, 500 * time.Microsecond, 5 * time.Second
	// retryWait follows a failed read, or a frame that did not fit its connection's budget.
	retryWait = time.Second
)

// audience is the visits to a room that are sent its changes. It has a goroutine only while there is
// something to send. It implements store.Listener, and Board.mu guards it.
type audience struct {
	board   *Board
	session string
	unwatch func()
	// sent has the last frame that each visit was sent.
	sent           map[*Visit][]byte
	stale, sending bool
}

// addListener needs mu.
func (b *Board) addListener(v *Visit) {
	r := b.roomFor(v.session)
	if r.audience == nil {
		r.audience = &audience{board: b, session: v.session, sent: map[*Visit][]byte{}}
		r.audience.unwatch = b.store.Watch(nameOf(v.session), r.audience)
	}
	r.audience.sent[v] = nil
	r.audience.refresh()
}

// removeListener needs mu.
func (b *Board) removeListener(v *Visit) {
	r := b.rooms[v.session]
	if r == nil || r.audience == nil {
		return
	}
	if delete(r.audience.sent, v); len(r.audience.sent) == 0 {
		r.audience.unwatch()
		r.audience = nil
		b.dropIfUnused(r)
	}
}

func (a *audience) Notify([]byte) { a.Resync() }

func (a *audience) Resync() {
	a.board.mu.Lock()
	defer a.board.mu.Unlock()
	a.refresh()
}

// refresh has the presence read again, and sent to the visits for which it has changed. It needs Board.mu.
func (a *audience) refresh() {
	if a.stale = true; !a.sending && a.board.ctx.Err() == nil {
		a.sending = true
		a.board.workers.Go(func() {
			for a.takeStale() {
				_ = waits.Sleep(a.board.ctx, a.send())
			}
		})
	}
}

func (a *audience) takeStale() bool {
	a.board.mu.Lock()
	defer a.board.mu.Unlock()
	a.sending, a.stale = a.stale && len(a.sent) > 0 && a.board.ctx.Err() == nil, false
	return a.sending
}

// send returns how long to pause.
func (a *audience) send() time.Duration {
	b := a.board
	all, err := b.read(b.ctx, a.session)
	list := all.list(maxListedInFrame)
	listed, counted := frame.Presence(a.session, list), frame.Presence(a.session, Report{Count: list.Count})

	b.mu.Lock()
	defer b.mu.Unlock()
	if err != nil {
		a.stale = true
		return retryWait
	}
	pause := min(sendPause+time.Duration(max(list.Count, len(a.sent)))*pausePerViewer, longestWait)
	for v, last := range a.sent {
		next := counted
		if seesSubjects(v.page.identity, a.session) {
			next = listed
		}
		if bytes.Equal(next, last) || v.page.queue.Offer(next) {
			a.sent[v] = next
		} else {
			a.stale, pause = true, max(pause, retryWait)
		}
	}
	return pause
}
