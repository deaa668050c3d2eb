//go:build linux || darwin

package fleet

import (
	"slices"
	"sync"
	"time"

	"github.com/lastword-gateway/lastword/internal/waits"
)

// slots lets at most size sessions have a runner. The others get theirs in the order that they entered.
type slots struct {
	size int
	idle time.Duration

	mu    sync.Mutex
	seats []*seat
}

// seat is one session's place. Its fields are guarded by slots.mu.
type seat struct {
	slots   *slots
	changed chan struct{}
	// wants is true once the session is known to need a runner. Until then it keeps its place in the
	// order, but no runner is stopped for it.
	wants, holds bool
	// idleSince is zero unless the runner is idle. It is not stopped before it has been idle for atLeast.
	idleSince time.Time
	atLeast   time.Duration
	leaving   bool
}

// enter adds a seat at the end. One whose runner is alive holds a slot even if there is none to spare.
func (s *slots) enter(hasRunner bool) *seat {
	added := &seat{slots: s, changed: make(chan struct{}, 1), holds: hasRunner}
	s.change(func() { s.seats = append(s.seats, added) })
	return added
}

// review acts on the time that has passed.
func (s *slots) review() { s.change(func() {}) }

// change edits the seats, and then gives out the free slots and picks the runners to stop.
func (s *slots) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	free := s.size
	for _, seat := range s.seats {
		if seat.holds {
			free--
		}
	}
	var resting []*seat
	needed := max(0, -free)
	for _, seat := range s.seats {
		switch {
		case seat.leaving:
			needed--
		case !seat.idleSince.IsZero() && time.Since(seat.idleSince) >= seat.atLeast:
			resting = append(resting, seat)
		case seat.holds:
		case free > 0:
			seat.holds, free = true, free-1
			seat.wake()
		case seat.wants:
			needed++
		}
	}
	slices.SortStableFunc(resting, func(a, b *seat) int { return a.idleSince.Compare(b.idleSince) })
	for at, seat := range resting {
		if seat.leaving = at < needed || time.Since(seat.idleSince) >= s.idle; seat.leaving {
			seat.wake()
		}
	}
}

func (s *seat) wake() {
	waits.Wake(s.changed)
}

// Changed implements controller.Seat.
func (s *seat) Changed() <-chan struct{} { return s.changed }

// Take implements controller.Seat.
func (s *seat) Take() (holds bool) {
	s.slots.change(func() { s.wants, holds = true, s.holds })
	return holds
}

// Rest implements controller.Seat.
func (s *seat) Rest(atLeast time.Duration) (leave bool) {
	s.slots.change(func() {
		if s.idleSince.IsZero() {
			s.idleSince = time.Now()
		}
		s.atLeast = atLeast
	})
	s.slots.mu.Lock()
	defer s.slots.mu.Unlock()
	return s.leaving
}

// Work implements controller.Seat.
func (s *seat) Work() { s.slots.change(func() { s.idleSince, s.leaving = time.Time{}, false }) }

// hold takes a slot for a runner that exists, even if there is none to spare.
func (s *seat) hold() { s.slots.change(func() { s.holds = true }) }

func (s *seat) leave() {
	s.slots.change(func() { s.slots.seats = slices.DeleteFunc(s.slots.seats, func(other *seat) bool { return other == s }) })
}
