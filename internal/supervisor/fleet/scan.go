//go:build linux || darwin

package fleet

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lastword-gateway/lastword/client"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/waits"
)

// A watch does not report a message, since that changes no status. But a listing has the most recently
// active sessions first. So a poll reads its start, and a sweep now and then reads all of it, to find
// the sessions that have gone and any change that a poll has missed.
const (
	pollEvery           = 250 * time.Millisecond
	pollPage, sweepPage = 20, 1000
	// The pause after a sweep is sweepShare times as long as its listing took, and at least sweepEvery.
	sweepEvery, sweepShare = 2 * time.Second, 20
)

// stamp changes whenever a session gets an event. It is zero for a session that is not listed.
type stamp struct {
	Seq       uint64 `json:"seq"`
	UpdatedAt int64  `json:"updated_at"`
}

// listed is the part of a session's state that a scan needs.
type listed struct {
	stamp
	Session    string                   `json:"session"`
	Turn       session.Turn             `json:"turn"`
	Unanswered []session.WaitingMessage `json:"unanswered"`
}

func (s listed) hasUnfinishedTurn() bool {
	return s.Turn.ID != "" && (s.Turn.EndSeq == 0 || s.Turn.Reason == session.ReasonAgentLost)
}

func (s listed) mayHaveWork() bool { return len(s.Unanswered) > 0 || s.hasUnfinishedTurn() }

func (s listed) waitingSince() int64 {
	if s.hasUnfinishedTurn() {
		return s.Turn.StartedAt
	}
	return s.UpdatedAt
}

type scanner struct {
	*fleet
	changes chan<- []listed

	// mu is held from the comparison with seen until the report, so that reports keep their order.
	mu   sync.Mutex
	seen map[string]stamp
}

// scan reports every session once, and then those that change. It returns only with an error.
func (f *fleet) scan(ctx context.Context, changes chan<- []listed) error {
	s := &scanner{fleet: f, changes: changes, seen: map[string]stamp{}}
	group, ctx := errgroup.WithContext(ctx)
	startPolling := sync.OnceFunc(func() {
		group.Go(func() (err error) {
			for err == nil && waits.Sleep(ctx, pollEvery) == nil {
				err = s.poll(ctx)
			}
			return err
		})
	})
	group.Go(func() error {
		for eraser := (&eraser{fleet: f}); ; {
			began := time.Now()
			stamps, err := s.sweep(ctx)
			if err != nil {
				return err
			}
			wait := min(max(sweepEvery, sweepShare*time.Since(began)), time.Minute)
			startPolling()
			if eraser.check(ctx, stamps); waits.Sleep(ctx, wait) != nil {
				return ctx.Err()
			}
		}
	})
	return group.Wait()
}

// poll reads up to the first page on which nothing has changed.
func (s *scanner) poll(ctx context.Context) error {
	sessions, err := s.list(ctx, pollPage, func(page []listed) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return slices.ContainsFunc(page, s.hasChanged)
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.report(ctx, sessions)
	return err
}

func (s *scanner) sweep(ctx context.Context) (map[string]stamp, error) {
	sessions, err := s.list(ctx, sweepPage, func([]listed) bool { return true })
	if err != nil {
		return nil, err
	}
	stamps := make(map[string]stamp, len(sessions))
	for _, session := range sessions {
		stamps[session.Session] = session.stamp
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.report(ctx, sessions)
	for id := range s.seen {
		if _, exists := stamps[id]; !exists {
			delete(s.seen, id)
		}
	}
	return stamps, nil
}

func (s *scanner) hasChanged(session listed) bool { return s.seen[session.Session] != session.stamp }

// report sends the sessions that have changed, with those that have waited longest first.
func (s *scanner) report(ctx context.Context, sessions []listed) {
	sessions = slices.DeleteFunc(sessions, func(session listed) bool { return !s.hasChanged(session) })
	slices.Reverse(sessions)
	slices.SortStableFunc(sessions, func(a, b listed) int { return cmp.Compare(a.waitingSince(), b.waitingSince()) })
	for _, session := range sessions {
		s.seen[session.Session] = session.stamp
	}
	select {
	case s.changes <- sessions:
	case <-ctx.Done():
	}
}

// list reads pages for as long as more asks for the next. An empty page is not asked about.
func (s *scanner) list(ctx context.Context, limit int, more func(page []listed) bool) (sessions []listed, err error) {
	for query := (url.Values{"prefix": {s.Prefix}, "limit": {strconv.Itoa(limit)}}); ; {
		var page struct {
			Sessions []listed
			Next     string
		}
		if err := s.gateway.Call(ctx, client.Call{Method: http.MethodGet, Path: "/v1/sessions?" + query.Encode()}, &page); err != nil {
			return nil, err
		}
		if sessions = append(sessions, page.Sessions...); page.Next == "" || len(page.Sessions) > 0 && !more(page.Sessions) {
			return sessions, nil
		}
		query.Set("page", page.Next)
	}
}
