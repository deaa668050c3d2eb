package redisstore

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/lastword-gateway/lastword/internal/store"
)

// The release of format 1 writes only the sets by time and by name. So the nodes follow the set by
// time, and file each session whose time there is not the one that it was filed at. The first pass
// covers all that such a release has stored, and later ones what its nodes write during an upgrade.

const (
	// Sessions are filed side by side, but a state of over smallState bytes is read alone.
	filedAtOnce, smallState = 256, 16 << 10
	// recheckAllAfter is the least time between a node's passes over the whole directory.
	recheckAllAfter = time.Minute
)

// checked has the time up to which the set by time has been followed.
func (k keyspace) checked() string { return k.prefix + ":{/directory}:checked" }

// reindexing is one call of Reindex.
type reindexing struct {
	*Store
	labelOf store.Labeler
	settled time.Time
	// readingLarge holds a value while a large state is in memory.
	readingLarge chan struct{}
}

// Reindex implements store.Directory.
func (s *Store) Reindex(ctx context.Context, labelOf store.Labeler) error {
	r := reindexing{Store: s, labelOf: labelOf, readingLarge: make(chan struct{}, 1)}
	_, err := store.Bounded(ctx, func(ctx context.Context) (any, error) { return nil, s.collect(ctx) })
	return errors.Join(err, r.settle(ctx), r.follow(ctx, false), r.reconcile(ctx))
}

// reconcile acts if the index has more sessions than the set by time, or fewer.
func (r *reindexing) reconcile(ctx context.Context) error {
	surplus, err := store.Bounded(ctx, r.surplus)
	switch {
	case surplus > 0:
		return r.prune(ctx)
	case surplus < 0 && time.Since(r.recheckedAll) > recheckAllAfter:
		r.recheckedAll = time.Now()
		return r.follow(ctx, true)
	}
	return err
}

// settle files the unsettled sessions that have become quiet.
func (r *reindexing) settle(ctx context.Context) error {
	r.settled = time.Now()
	for after, more := "", true; more; {
		listed, err := store.Bounded(ctx, func(ctx context.Context) ([]store.Listed, error) {
			ids, err := r.client.ZRangeByLex(ctx, r.keys.unsettled(), idsAfter("", after, idsPerPage)).Result()
			if err != nil {
				return nil, err
			}
			return r.describe(ctx, ids)
		})
		if err != nil {
			return err
		}
		if more = len(listed) == idsPerPage; more {
			after = listed[idsPerPage-1].Session
		}
		if err := r.refile(ctx, slices.DeleteFunc(listed, r.isBusy)); err != nil {
			return err
		}
	}
	return nil
}

func (r *reindexing) isBusy(l store.Listed) bool { return r.Now().Sub(l.Active) < store.SettleAfter }

// follow files the sessions of unknown label that were active since the last pass, or all of them.
func (r *reindexing) follow(ctx context.Context, all bool) error {
	began := r.Now()
	var since time.Time
	count, err := store.Bounded(ctx, func(ctx context.Context) (int64, error) {
		micros, err := r.client.Get(ctx, r.keys.checked()).Int64()
		if err != nil && !errors.Is(err, redis.Nil) {
			return 0, err
		}
		if all {
			micros = 0
		}
		since = time.UnixMicro(micros)
		return r.client.ZCount(ctx, r.keys.byTime(), strconv.FormatInt(micros, 10), "+inf").Result()
	})
	if err != nil || count == 0 {
		return err
	}
	for page, more := (store.Selection{Limit: int(min(count+1, idsPerPage))}), true; more; page.Limit = idsPerPage {
		listed, err := store.Bounded(ctx, func(ctx context.Context) ([]store.Listed, error) { return r.recent(ctx, page) })
		if err != nil {
			return err
		}
		if more = len(listed) == page.Limit; more {
			page.After = listed[page.Limit-1]
			more = !page.After.Active.Before(since)
		}
		if err = r.refile(ctx, slices.DeleteFunc(listed, func(l store.Listed) bool { return l.Label != "" })); err == nil && time.Since(r.settled) > store.SettleAfter {
			err = r.settle(ctx) // The first pass may be long.
		}
		if err != nil {
			return err
		}
	}
	_, err = store.Bounded(ctx, func(ctx context.Context) (string, error) {
		return r.client.Set(ctx, r.keys.checked(), began.Add(-store.SettleAfter).UnixMicro(), 0).Result()
	})
	return err
}

// refile gives sessions the labels of their stored states.
func (r *reindexing) refile(ctx context.Context, listed []store.Listed) error {
	return together(ctx, listed, func(ctx context.Context, l store.Listed) error {
		// A session's time may be written ahead of its commit, so a busy one is not yet judged.
		if r.isBusy(l) {
			return r.doubt(ctx, l)
		}
		// One server of a Cluster must not hold up the rest. A session that cannot be read is left
		// unsettled, and so is tried again.
		snapshot, err := store.Read(ctx, r.Store, store.Query{Session: l.Session, State: true, MaxState: smallState})
		if snapshot.StateLeftOut {
			r.readingLarge <- struct{}{}
			defer func() { <-r.readingLarge }()
			snapshot, err = store.Read(ctx, r.Store, store.Query{Session: l.Session, State: true})
		}
		switch {
		case err != nil && l.Label == "":
			return r.doubt(ctx, l)
		case err != nil:
			return ctx.Err()
		case r.sharded && snapshot.Version == "":
			// Outside a Cluster its entries stay, since the sweep finds its last keys by them.
			return r.file(ctx, "gone", l, "")
		}
		return r.file(ctx, "read", l, r.labelOf(snapshot))
	})
}

func together(ctx context.Context, listed []store.Listed, work func(context.Context, store.Listed) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(filedAtOnce)
	for _, l := range listed {
		group.Go(func() error { return work(ctx, l) })
	}
	return group.Wait()
}

func (s *Store) file(ctx context.Context, reason string, l store.Listed, label string) error {
	_, err := store.Bounded(ctx, func(ctx context.Context) (any, error) {
		return s.do(ctx, s.fileApart(reason, l.Session, l.Active.UnixMicro(), label))
	})
	return err
}

// doubt makes a session unsettled, and its label unknown.
func (s *Store) doubt(ctx context.Context, l store.Listed) error {
	return s.file(ctx, "doubted", l, "")
}

var surplusScript = newScript(`#!lua flags=no-writes
local surplus = redis.call('HLEN', KEYS[4]) - redis.call('ZCARD', KEYS[2])
return surplus > 0 and surplus or math.min(0, surplus + redis.call('ZCARD', KEYS[5]))`, false)

// surplus is how many more sessions are filed than listed. It is negative if the index lacks some
// that are not unsettled either.
func (r *reindexing) surplus(ctx context.Context) (int64, error) {
	result, err := r.do(ctx, surplusScript.on(r.keys.directory()...))
	surplus, _ := result.(int64)
	return surplus, err
}

// prune removes the entries of sessions that a node of format 1 has erased or seen expire.
func (r *reindexing) prune(ctx context.Context) error {
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		listed, err := store.Bounded(ctx, func(ctx context.Context) (_ []store.Listed, err error) {
			var pairs, ids []string
			if pairs, cursor, err = r.client.HScan(ctx, r.keys.filed(), cursor, "", idsPerPage).Result(); err != nil {
				return nil, err
			}
			for idAndFiled := range slices.Chunk(pairs, 2) {
				ids = append(ids, idAndFiled[0])
			}
			return r.describe(ctx, ids)
		})
		if err == nil {
			unlisted := slices.DeleteFunc(listed, func(l store.Listed) bool { return l.Active.UnixMicro() != 0 })
			err = together(ctx, unlisted, func(ctx context.Context, l store.Listed) error { return r.file(ctx, "gone", l, "") })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkLabels doubts those sessions of a Cluster that are filed under another label than their
// meta has, as after a failover of either server.
func (s *Store) checkLabels(ctx context.Context, ids []string, notes []metaNotes) error {
	listed, err := s.describe(ctx, ids)
	if err != nil {
		return err
	}
	var differing []store.Listed
	for i, l := range listed {
		if label := notes[i].Label; label != "" && l.Label != "" && l.Label != label {
			differing = append(differing, l)
		}
	}
	return together(ctx, differing, s.doubt)
}
