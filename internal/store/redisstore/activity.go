package redisstore

import (
	"cmp"
	"context"
	_ "embed"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/lastword-gateway/lastword/internal/store"
)

// Most commits change nothing in the directory but their session's time. In a Cluster they leave
// that on their own shard, in a spreadSet, so that no one server is written for every commit. A node
// collects those times before it reads the directory, and at each Reindex. However many commits a
// session has had since, the directory then takes one entry.
//
// The directory itself stays in one slot. Split over the shards, it could not tell which listings
// are whole while one of them is down.

// maxCollected is the most times that one collection takes from a shard.
const maxCollected = 50_000

var (
	//go:embed collect.lua
	collectSource string
	collectScript = newScript(collectSource, false) // It awaits no replica, like the directory's other writes.

	//go:embed collected.lua
	collectedSource string
	// It is run by the library, which follows a key whose slot is moving.
	collectedScript = redis.NewScript(collectedSource)
)

// activity has the times that wait on the shards.
type activity struct {
	spreadSet
	// collecting holds a value while a collection runs, and guards collected.
	collecting chan struct{}
	// collected is when the last collection that succeeded began.
	collected time.Time
}

func newActivity(keys keyspace) *activity {
	return &activity{
		spreadSet:  spreadSet{keys: keys.spread("activity"), readAllAfter: 10 * time.Second},
		collecting: make(chan struct{}, 1),
	}
}

// staysInShard reports whether a commit leaves a Cluster's directory alone, since it can change
// no more than the time there. Nodes of format 1 neither collect times nor file what they write.
func (s *Store) staysInShard(commit *store.Commit) bool {
	keepsLabel := commit.Prev != "" && !commit.Erase && (commit.State == nil || commit.Active.IsZero())
	return keepsLabel && s.cluster != nil && !s.besideOldNodes.Load()
}

// appendActivity adds a commit's entry in the set by time, if it changes that.
func appendActivity(times []redis.Z, commit *store.Commit) []redis.Z {
	if commit.Erase || commit.Active.IsZero() {
		return times
	}
	return append(times, redis.Z{Member: commit.Session, Score: float64(commit.Active.UnixMicro())})
}

// recordActivity writes the times that a batch's scripts do not, ahead of the batch. Call finish
// once the pipeline has run.
func (s *Store) recordActivity(ctx context.Context, server *redis.Client, pipe redis.Pipeliner, batch []*operation) (finish func()) {
	var direct, waiting []redis.Z
	for _, c := range batch {
		if c.staysInShard {
			waiting = append(waiting, c.activity...)
		} else {
			direct = append(direct, c.activity...)
		}
	}
	if s.sharded {
		s.unsettleApart(ctx, direct)
	} else if len(direct) > 0 {
		pipe.ZAddXX(ctx, s.keys.byTime(), direct...) // XX, since the session may have been erased.
	}
	if len(waiting) == 0 {
		return func() {}
	}
	place := s.placeOn(ctx, server, &s.activity.spreadSet)
	if place < 0 {
		s.unsettleApart(ctx, waiting)
		return func() {}
	}
	write := pipe.ZAdd(ctx, s.activity.keys[place], waiting...)
	return func() {
		if isSlotMove(write.Err()) {
			s.cluster.ReloadState(ctx)
			s.unsettleApart(ctx, waiting)
		}
	}
}

// unsettleApart writes times to the directory, which may be on another server than their commits.
// So it has a short timeout, and a failure is repaired later.
func (s *Store) unsettleApart(ctx context.Context, times []redis.Z) {
	const timeout = 250 * time.Millisecond
	if len(times) > 0 {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		_, _ = s.unsettle(ctx, times).Exec(ctx) // Filing the session names it.
	}
}

// eraseActivity removes the time that an erased session has left on its shard.
func (s *Store) eraseActivity(ctx context.Context, session string) error {
	if s.cluster == nil {
		return nil
	}
	server, err := s.serverOf(ctx, session)
	if err != nil {
		return err
	}
	if place := s.placeOn(ctx, server, &s.activity.spreadSet); place >= 0 {
		key := s.activity.keys[place]
		_, err = s.do(ctx, &operation{key: key, args: []any{"zrem", key, session}, writes: true, erases: true})
	}
	return err
}

// collect gives the directory the times of all commits that ended before the call. Callers that
// wait together share one collection. A shard that does not answer keeps its times for a later one,
// and its sessions their earlier places.
func (s *Store) collect(ctx context.Context) error {
	if s.cluster == nil || s.readOnly {
		return nil
	}
	called := time.Now()
	select {
	case s.activity.collecting <- struct{}{}:
		defer func() { <-s.activity.collecting }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.activity.collected.After(called) {
		return nil
	}
	began := time.Now()
	pages, _ := s.readSpread(ctx, &s.activity.spreadSet, maxCollected)
	var group errgroup.Group
	for _, page := range pages {
		group.Go(func() error { return s.collectPage(ctx, page) })
	}
	if err := group.Wait(); err != nil || ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	}
	s.activity.collected = began
	return nil
}

// collectPage removes times from their shard only once the directory has them.
func (s *Store) collectPage(ctx context.Context, page spreadPage) error {
	for times := range slices.Chunk(page.entries, idsPerPage) {
		args := make([]any, 0, 2*len(times))
		for _, z := range times {
			args = append(args, z.Member, int64(z.Score))
		}
		result, err := s.do(ctx, collectScript.on(s.keys.byTime(), s.keys.unsettled()).with(args...))
		if err != nil {
			return err
		}
		// Most of these have been erased. The directory missed the others' beginning, or has lost it.
		unlisted := (&reply{items: []any{result}}).texts()
		bounded, cancel := context.WithTimeout(ctx, stragglerWait)
		if s.relist(bounded, unlisted, times) == nil {
			_ = collectedScript.Run(bounded, s.cluster, []string{page.key}, args...).Err() // What stays is collected again.
		}
		cancel()
	}
	return nil
}

// relist lists those of some sessions that exist, at their times.
func (s *Store) relist(ctx context.Context, ids []string, times []redis.Z) error {
	exist, err := s.existing(ctx, ids)
	if err != nil || len(exist) == 0 {
		return err
	}
	return s.list(ctx, slices.DeleteFunc(slices.Clone(times), func(z redis.Z) bool { return !exist[memberOf(z)] }))
}
