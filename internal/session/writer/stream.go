package writer

import (
	"sync"
	"time"

	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/waits"
)

const (
	// A stream's body is read during a commit, up to readAheadBytes ahead of what is stored.
	readAheadBytes = 512 << 10
	// partOverhead is counted for each part, which bounds the number of tiny ones.
	partOverhead = 256
	// maxHeldBytes is enough for a commit of its own, so more does not wait for the window's end.
	maxHeldBytes = 16 << 10
)

// Do stores one change, as Writer.Do does.
type Do func(size int, apply func(*session.Tx) error) error

// Stream stores the parts of a streamed body in order, while its caller goes on reading. Parts that
// arrive together share a commit.
//
// Deltas that closely follow a delta are held until the window ends, since a commit for each token would be
// most of what an answer costs. Whatever else arrives goes at once, and takes those along. So does any
// other change of the session on this node, though that can overtake a part which arrived during a commit.
//
// Add and Flush are for one goroutine, whose last call must be Flush.
type Stream[T any] struct {
	writer *Writer
	id     string
	commit func(Do, []T) error
	failed func(error)
	// wake ends a hold early.
	wake chan struct{}

	mu       sync.Mutex
	progress sync.Cond
	parts    []T
	// waitingBytes is the size of parts, and unstoredBytes adds that of the commit under way.
	waitingBytes, unstoredBytes int
	// afterDelta is true if the last event was a delta, and urgent if parts must not be held.
	afterDelta, urgent bool
	addedAt            time.Time
	// running is true while run has a goroutine.
	running bool
	err     error
}

// NewStream returns a stream that stores its parts by calling commit, which must not keep them. At the
// first error it calls failed, so that the caller can stop reading, and stores no more.
func NewStream[T any](w *Writer, id string, commit func(Do, []T) error, failed func(error)) *Stream[T] {
	s := &Stream[T]{writer: w, id: id, commit: commit, failed: failed, wake: make(chan struct{}, 1)}
	s.progress.L = &s.mu
	return s
}

// Add queues a part that has these events and holds size bytes. It waits only if too much is
// unstored, and returns the error of an earlier commit.
func (s *Stream[T]) Add(part T, events []event.Event, size int) error {
	size += partOverhead
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.err == nil && s.unstoredBytes > 0 && s.unstoredBytes+size > readAheadBytes {
		s.hurry()
		s.progress.Wait()
	}
	if s.err != nil {
		return s.err
	}
	s.parts, s.waitingBytes, s.unstoredBytes = append(s.parts, part), s.waitingBytes+size, s.unstoredBytes+size
	now := time.Now()
	mayHold := s.afterDelta && now.Sub(s.addedAt) < s.writer.opts.DeltaWindow && s.waitingBytes < maxHeldBytes
	s.addedAt = now
	for i := range events {
		s.afterDelta = events[i].Type() == event.Delta
		mayHold = mayHold && s.afterDelta
	}
	if !mayHold {
		s.hurry()
	}
	if !s.running {
		s.running = true
		go s.run()
	}
	return nil
}

// Flush waits until every part is stored, or a commit has failed.
func (s *Stream[T]) Flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.afterDelta = false
	for s.running {
		s.hurry()
		s.progress.Wait()
	}
	return s.err
}

// hurry needs mu.
func (s *Stream[T]) hurry() {
	s.urgent = true
	waits.Wake(s.wake)
}

// run commits until a window has passed with nothing new.
func (s *Stream[T]) run() {
	var held hold
	var spare []T
	for {
		parts, size := s.take(spare)
		if len(parts) == 0 {
			held.release()
			return
		}
		// A commit that outlasts this window is followed by the next at once.
		windowEnd := s.writer.windowEnd()
		err := s.writer.guard(s.id, func() error {
			return s.commit(func(size int, apply func(*session.Tx) error) error {
				return s.writer.wait(s.id, Change{Size: size, Apply: apply}, &held)
			}, parts)
		})
		held.release()
		if err != nil {
			s.failed(err)
		}
		clear(parts)
		if spare = parts[:0]; s.noteCommit(size, err) && held.begin(s.writer, s.id, s.wake) {
			select {
			case <-windowEnd:
			case <-s.wake:
			}
		}
	}
}

// take removes the waiting parts, and leaves empty in their place. If there are none, run must end.
func (s *Stream[T]) take(empty []T) (parts []T, size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	parts, size = s.parts, s.waitingBytes
	s.parts, s.waitingBytes, s.urgent, s.running = empty, 0, false, len(parts) > 0
	select {
	case <-s.wake:
	default:
	}
	s.progress.Broadcast()
	return parts, size
}

// noteCommit reports whether to hold the next deltas.
func (s *Stream[T]) noteCommit(size int, err error) (holds bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unstoredBytes -= size; err != nil {
		s.err, s.parts = err, nil
	}
	s.progress.Broadcast()
	return err == nil && s.afterDelta && !s.urgent && s.writer.opts.DeltaWindow > 0
}
