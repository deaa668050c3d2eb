package feed

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lastword-gateway/lastword/internal/store"
)

// A busy feed's next notification shows any hole. A quiet one must be compared with the store, in
// case its last notification was lost without a sign, or its session has expired. Most are idle, so
// a round compares only those that the directory lists as lately active, and those that should have
// expired. A slow sweep of all the others finds what the directory does not show, such as an erase.

const (
	roundInterval  = 10 * time.Second
	roundsPerSweep = 18
	quietAfter     = time.Second
	checksAtOnce   = 64
	// The directory is read in pages that grow from the first size to the largest.
	firstPage, largestPage = 16, 4096
)

func (h *Hub) checkHeadsPeriodically() {
	turn, since := 0, h.store.Now()
	store.Every(h.ctx, roundInterval, func() {
		// A failed round leaves since as it is, so that the next makes up for it.
		if now := h.store.Now(); h.checkQuietFeeds(turn, since, now) == nil {
			since = now
		}
		turn = (turn + 1) % roundsPerSweep
	})
}

func (h *Hub) checkQuietFeeds(turn int, since, now time.Time) error {
	h.mu.Lock()
	feeds := slices.Collect(maps.Values(h.feeds))
	h.mu.Unlock()
	feeds = slices.DeleteFunc(feeds, (*feed).isBusy)

	// A commit has the time at which it was begun.
	if active, known := h.activeSince(since.Add(-store.SettleAfter), len(feeds)); known {
		feeds = slices.DeleteFunc(feeds, func(f *feed) bool { return !active[f.session] && f.turn != turn && !f.mayHaveExpired(now) })
	}
	// It stops after a run of failures, since the store is then down for all, and not one shard of it.
	var group errgroup.Group
	var failedInARow atomic.Int64
	group.SetLimit(checksAtOnce)
	for _, f := range feeds {
		if failedInARow.Load() >= checksAtOnce {
			break
		}
		group.Go(func() error {
			err := f.checkHead(h.ctx)
			if err == nil {
				failedInARow.Store(0)
			} else {
				failedInARow.Add(1)
			}
			return err
		})
	}
	return group.Wait()
}

// activeSince finds the sessions that have had events since a time, on any node. It gives up if the
// directory fails, or if reading it would cost more than comparing so many feeds.
func (h *Hub) activeSince(since time.Time, feeds int) (active map[string]bool, known bool) {
	active = map[string]bool{}
	for next := (store.Selection{Limit: firstPage}); len(active)+next.Limit < feeds; next.Limit = min(2*next.Limit, largestPage) {
		page, err := store.Bounded(h.ctx, func(ctx context.Context) ([]store.Listed, error) { return h.store.Recent(ctx, next) })
		if err != nil {
			return nil, false
		}
		for _, next.After = range page {
			if next.After.Active.Before(since) {
				return active, true
			}
			active[next.After.Session] = true
		}
		if len(page) < next.Limit {
			return active, true
		}
	}
	return nil, false
}

func (f *feed) isBusy() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Since(f.notifiedAt) < quietAfter
}

func (f *feed) mayHaveExpired(now time.Time) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.expires.After(now)
}
