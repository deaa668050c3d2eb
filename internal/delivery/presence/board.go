// Package presence knows who has a session open, on any node.
//
// Each connection is a Page, and its subscriptions are Visits to the node's room for their session
// (page.go). A node announces each room to the store when the room changes, and says every few seconds
// that it is alive (announce.go). So an idle viewer costs the store almost nothing. A reader adds up
// the rooms of the nodes that are alive (read.go), and a visit can ask to be sent that after each
// change (changes.go).
//
// The store holds neither a session's id nor a subject in the clear (record.go).
package presence

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/waits"
)

const (
	// A node's viewers count until nodeTTL after its last beat.
	beatInterval = 10 * time.Second
	nodeTTL      = 35 * time.Second
	// roomTTL only clears away what a dead node has left. A living one renews its rooms halfway.
	roomTTL = 10 * time.Minute
	// A room that has emptied is kept for this long, to say when it did. One subject may leave
	// maxEmptied such rooms behind on a node.
	emptiedTTL = time.Minute
	maxEmptied = 1000

	nodesName = "/presence/nodes"
	// erasedTopic gets the id of each session whose presence has been erased.
	erasedTopic = "/presence/erased"
)

// Source is the part of a store that presence needs.
type Source interface {
	store.Announcements
	store.Notifier
	Now() time.Time
}

// Board holds a node's rooms. It is safe for concurrent use.
type Board struct {
	store Source
	node  string

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	wake    chan struct{}
	// announced is true while the store should list this node as alive. It belongs to the goroutine of run.
	announced bool
	// alive are the nodes that the last beat found, and beats counts those. They belong to that goroutine too.
	alive map[string][]byte
	beats int

	// mu also guards every room, Page and Visit.
	mu    sync.Mutex
	rooms map[string]*room
	// changed are the rooms that wait to be announced, each with the subject whose share of a round it takes, if any.
	changed map[*room]string
	// emptied counts the empty rooms by who left them last.
	emptied map[string]int
	// steadySince is when this node last started, or had trouble with the store.
	steadySince int64
}

// room is one session's visits on this node. Its times are Unix milliseconds on the store's clock.
type room struct {
	session string
	// visits are those that count as viewers.
	visits []*Visit
	// visibleAt is when a visible page was last hidden or left, and openAt when any page last left.
	visibleAt, openAt int64
	// leftBy is the subject that the room is counted for in Board.emptied, if any.
	leftBy string
	// announcedAt is 0 if the store has nothing of the room.
	announcedAt int64
	// audience is nil unless a visit has asked for changes.
	audience *audience
}

// NewBoard starts a board, which must be closed.
func NewBoard(source Source) *Board {
	b := &Board{
		store: source, node: rand.Text(), wake: make(chan struct{}, 1), steadySince: source.Now().UnixMilli(),
		rooms: map[string]*room{}, changed: map[*room]string{}, emptied: map[string]int{},
	}
	b.ctx, b.stop = context.WithCancel(context.Background())
	unwatch := source.Watch(erasedTopic, erasures{b})
	b.workers.Go(func() {
		defer unwatch()
		b.run()
	})
	return b
}

// Close withdraws the node's viewers, once its connections have closed.
func (b *Board) Close() {
	b.mu.Lock()
	b.stop()
	b.mu.Unlock()
	b.workers.Wait()
}

// Erase removes a session's presence from the store. Viewers that are still connected are announced again.
func (b *Board) Erase(ctx context.Context, session string) error {
	_, err := store.Bounded(ctx, func(ctx context.Context) (any, error) {
		return nil, b.store.EraseAnnouncements(ctx, nameOf(session), store.Notification{Topic: erasedTopic, Payload: []byte(session)})
	})
	return err
}

// erasures implements store.Listener for erasedTopic.
type erasures struct{ *Board }

func (e erasures) Notify(session []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if r := e.rooms[string(session)]; r != nil {
		e.forgetTimes(r)
		e.markChanged(r)
	}
}

// Resync follows a lost link, which may mean a failover that lost announcements.
func (e erasures) Resync() { e.announceAllAgain() }

func (b *Board) now() int64 { return b.store.Now().UnixMilli() }

// wakeUp asks for a round of announcements.
func (b *Board) wakeUp() {
	waits.Wake(b.wake)
}

// The methods below need mu.

func (b *Board) roomFor(session string) *room {
	r := b.rooms[session]
	if r == nil {
		r = &room{session: session}
		b.rooms[session] = r
	}
	return r
}

// isBlank reports whether a room has nothing to announce.
func (r *room) isBlank() bool { return len(r.visits) == 0 && r.leftBy == "" }

// markChanged has a room announced, unless it can simply be dropped.
func (b *Board) markChanged(r *room) { b.markChangedBy(r, "") }

// markChangedBy is markChanged for a change that counts against a subject's share of a round.
func (b *Board) markChangedBy(r *room, subject string) {
	if b.dropIfUnused(r) {
		return
	}
	if _, waits := b.changed[r]; !waits {
		b.changed[r] = subject
	}
	b.wakeUp()
}

func (b *Board) dropIfUnused(r *room) bool {
	unused := r.isBlank() && r.announcedAt == 0 && r.audience == nil
	if unused && b.rooms[r.session] == r {
		delete(b.rooms, r.session)
		delete(b.changed, r)
	}
	return unused
}

// keepEmptied keeps a room that a subject has just left empty, if the subject has not left too many.
func (b *Board) keepEmptied(r *room, subject string) {
	if b.emptied[subject] < maxEmptied {
		r.leftBy = subject
		b.emptied[subject]++
	}
}

func (b *Board) releaseEmptied(r *room) {
	if r.leftBy == "" {
		return
	}
	if b.emptied[r.leftBy]--; b.emptied[r.leftBy] == 0 {
		delete(b.emptied, r.leftBy)
	}
	r.leftBy = ""
}

func (b *Board) forgetTimes(r *room) {
	b.releaseEmptied(r)
	r.visibleAt, r.openAt = 0, 0
}
