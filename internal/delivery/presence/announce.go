package presence

import (
	"bytes"
	"context"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/waits"
)

const (
	// The pause after a round of announcements lets many changes share the next. It grows with the largest
	// room, which is written whole.
	roundPause, pausePerVisit, longestPause = 100 * time.Millisecond, 50 * time.Microsecond, time.Second
	announcedAtOnce                         = 16
	// roomsPerRound keeps a round from delaying a beat.
	roomsPerRound = 10_000
	// One frame changes all of a socket's rooms. roomsPerSubject bounds what that costs the store, and other subjects.
	roomsPerSubject = 200
	// beatsPerRefresh is how often audiences read presence for no reason, in case a notification was lost.
	beatsPerRefresh = 6
	// closeTimeout is short, since what a stopping node fails to withdraw lapses anyway.
	closeTimeout = time.Second
)

// run makes all of the node's announcements, so those of one room are in order.
func (b *Board) run() {
	beats := time.NewTicker(beatInterval)
	defer beats.Stop()
	for b.ctx.Err() == nil {
		select {
		case <-b.ctx.Done():
		case <-beats.C:
			b.beat()
		case <-b.wake:
			_ = waits.Sleep(b.ctx, b.announceChanged(b.ctx))
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if b.announceChanged(ctx); b.announced {
		_ = b.store.Announce(ctx, store.Announcement{Name: nodesName, Node: b.node})
	}
}

// beat looks after the rooms, and says that the node is alive if it has any.
func (b *Board) beat() {
	alive, err := b.readAnnounced(b.ctx, nodesName)
	b.beats++
	// No notification tells of a node's death.
	occupied := b.tendRooms(!maps.EqualFunc(alive, b.alive, bytes.Equal) || b.beats%beatsPerRefresh == 0)
	b.alive = alive
	lost := b.announced && alive[b.node] == nil
	if b.announced = false; err == nil && occupied {
		err = b.announceNode(b.ctx)
	}
	if err != nil || lost {
		b.announceAllAgain()
	}
}

// tendRooms reports whether any room has a viewer. With refresh, every audience reads presence again.
func (b *Board) tendRooms(refresh bool) (occupied bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := b.now()
	for _, r := range b.rooms {
		if refresh && r.audience != nil {
			r.audience.refresh()
		}
		switch {
		case len(r.visits) > 0:
			occupied = true
			if now-r.announcedAt > roomTTL.Milliseconds()/2 {
				b.markChanged(r)
			}
		case r.leftBy != "" && now-r.openAt > emptiedTTL.Milliseconds():
			b.forgetTimes(r)
			b.markChanged(r)
		}
	}
	return occupied
}

func (b *Board) announceAllAgain() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.steadySince = b.now()
	for _, r := range b.rooms {
		b.markChanged(r)
	}
}

func (b *Board) announce(ctx context.Context, a store.Announcement) error {
	a.Node = b.node
	_, err := store.Bounded(ctx, func(ctx context.Context) (any, error) { return nil, b.store.Announce(ctx, a) })
	return err
}

func (b *Board) announceNode(ctx context.Context) error {
	err := b.announce(ctx, store.Announcement{Name: nodesName, Value: []byte("alive"), TTL: nodeTTL})
	b.announced = err == nil
	return err
}

// chooseRound returns the changed rooms to announce now, and the most visits that one of them has.
func (b *Board) chooseRound() (rooms []*room, largest int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := map[string]int{}
	for r, subject := range b.changed {
		if len(rooms) == roomsPerRound {
			break
		}
		if taken[subject]++; subject == "" || taken[subject] <= roomsPerSubject {
			rooms, largest = append(rooms, r), max(largest, len(r.visits))
		}
	}
	if len(rooms) < len(b.changed) {
		b.wakeUp()
	}
	return rooms, largest
}

// announceChanged announces the rooms that have changed, and returns how long to pause. A room whose
// announcement fails stays changed.
func (b *Board) announceChanged(ctx context.Context) (pause time.Duration) {
	rooms, largest := b.chooseRound()
	// The node comes first, or those who are notified of a room would take it for a dead node's.
	if largest > 0 && !b.announced && b.announceNode(ctx) != nil {
		b.wakeUp()
		return longestPause
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(announcedAtOnce)
	for _, r := range rooms {
		group.Go(func() error { return b.announceRoom(ctx, r) })
	}
	if group.Wait() != nil {
		b.wakeUp()
		return longestPause
	}
	return min(roundPause+time.Duration(largest)*pausePerVisit, longestPause)
}

func (b *Board) announceRoom(ctx context.Context, r *room) error {
	b.mu.Lock()
	if _, changed := b.changed[r]; !changed || ctx.Err() != nil {
		b.mu.Unlock()
		return ctx.Err()
	}
	delete(b.changed, r)
	current, blank := r.record(), r.isBlank()
	r.announcedAt = b.now()
	b.mu.Unlock()

	announcement := store.Announcement{Name: nameOf(r.session), TTL: roomTTL}
	if len(current.Viewers) == 0 {
		announcement.TTL = emptiedTTL
	}
	if !blank {
		announcement.Value = current.seal(r.session)
	}
	err := b.announce(ctx, announcement)

	b.mu.Lock()
	defer b.mu.Unlock()
	if err != nil {
		b.markChanged(r)
	} else if blank {
		r.announcedAt = 0
		b.dropIfUnused(r)
	}
	return err
}
