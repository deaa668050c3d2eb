package redisstore

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lastword-gateway/lastword/internal/store"
)

// In a sharded Redis, a session's deadline and its entries in the directory are in other slots than its
// keys, so a failover can lose them. The nodes go round the slots' sets, and put back what is missing.

const slotsPerRepair, sessionsPerRepair = 128, 2000

// repairer is for one goroutine. Each of its steps has a timeout of its own, so that a shard that
// hangs does not use up the time of the others' sessions.
type repairer struct {
	*Store
	// slot and after are where the reading goes on, and unchecked has what was read ahead.
	slot      int
	after     string
	unchecked []string
}

func (s *Store) runRepair(ctx context.Context) {
	// Nodes start at different slots, so that together they are done sooner.
	r := repairer{Store: s, slot: rand.IntN(slotCount)}
	store.Every(ctx, upkeepInterval, func() { _ = r.repair(ctx) }) // Requests and Ready report an outage.
}

// repair checks the next few sessions. What fails is left for the next pass.
func (r *repairer) repair(ctx context.Context) error {
	if len(r.unchecked) == 0 {
		r.readNames(ctx)
	}
	ids := r.unchecked[:min(sessionsPerRepair, len(r.unchecked))]
	if r.unchecked = r.unchecked[len(ids):]; len(ids) == 0 {
		return nil
	}
	notes := r.readNotes(ctx, ids)
	r.restoreDeadlines(ctx, ids, notes)
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	return errors.Join(r.checkLabels(ctx, ids, notes), r.checkListed(ctx, ids))
}

// readNames reads on through the slots' sets.
func (r *repairer) readNames(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	pipe, pages := r.client.Pipeline(), make([]*redis.StringSliceCmd, slotsPerRepair)
	for i := range pages {
		key := r.keys.slotNames((r.slot + i) % slotCount)
		// One key of a shard that the Cluster reports as failed would fail the whole pipeline.
		if _, err := r.serverOf(ctx, key); err != nil {
			pages[i] = redis.NewStringSliceResult(nil, err)
		} else {
			pages[i] = pipe.ZRangeByLex(ctx, key, idsAfter("", r.after, sessionsPerRepair))
		}
		r.after = ""
	}
	_, _ = pipe.Exec(ctx) // Each result has its own error.
	for _, page := range pages {
		ids := page.Val()
		if r.unchecked = append(r.unchecked, ids...); len(ids) == sessionsPerRepair {
			r.after = ids[len(ids)-1]
			return
		}
		r.slot = (r.slot + 1) % slotCount
	}
}

// metaNotes are what a session notes of its entries in other slots.
type metaNotes struct {
	Label string `redis:"l"`
	// Due and Tag are those of its deadline.
	Due int64  `redis:"d"`
	Tag string `redis:"t"`
}

// readNotes gives empty notes for a session whose server fails.
func (s *Store) readNotes(ctx context.Context, ids []string) []metaNotes {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	pipe, reads := s.client.Pipeline(), make([]*redis.SliceCmd, len(ids))
	for i, id := range ids {
		reads[i] = pipe.HMGet(ctx, string(s.keys.appendKey(nil, id, metaKey)), "l", "d", "t")
	}
	_, _ = pipe.Exec(ctx) // Each result has its own error.
	notes := make([]metaNotes, len(ids))
	for i, read := range reads {
		_ = read.Scan(&notes[i])
	}
	return notes
}

// checkListed lists again those of some sessions that the set by time lacks, or forgets them if they have expired.
func (s *Store) checkListed(ctx context.Context, ids []string) error {
	times, err := s.client.ZMScore(ctx, s.keys.byTime(), ids...).Result()
	if err != nil {
		return err
	}
	var unlisted []string
	for i, id := range ids {
		if times[i] == 0 {
			unlisted = append(unlisted, id)
		}
	}
	unlisted = s.stillNamed(ctx, unlisted)
	var alive []redis.Z
	for i, left := range s.forgetExpired(ctx, unlisted) {
		if left >= noExpiry {
			// With the store's TTL, this is the time of its last commit.
			committed := s.Now().Add(min(0, time.Duration(left)*time.Millisecond-s.ttl))
			alive = append(alive, redis.Z{Member: unlisted[i], Score: float64(committed.UnixMicro())})
		}
	}
	if len(alive) > 0 {
		return s.list(ctx, alive)
	}
	return nil
}

// stillNamed leaves out the sessions that have been erased since their names were read. The seal of one would
// otherwise pass for a session.
func (s *Store) stillNamed(ctx context.Context, ids []string) (named []string) {
	pipe, scores := s.client.Pipeline(), make([]*redis.FloatCmd, len(ids))
	for i, id := range ids {
		scores[i] = pipe.ZScore(ctx, s.keys.slotNames(slotOf(id)), id)
	}
	_, _ = pipe.Exec(ctx) // Each result has its own error.
	for i, score := range scores {
		if score.Err() == nil {
			named = append(named, ids[i])
		}
	}
	return named
}
