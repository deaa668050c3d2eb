package redisstore

import (
	"context"
	_ "embed"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	entriesPerSweep = 2000
	// sweepAgainAfter is how often every quiet session is looked at. That finds those whose entry in
	// the set of expiries was lost, or never written by a node of an earlier release.
	sweepAgainAfter = 24 * time.Hour
	// retryAfter is the wait for a session whose server has failed.
	retryAfter = 10 * time.Second
)

//go:embed forget.lua
var forgetSource string

var forgetScript = newScript("#!lua flags=allow-oom\n"+indexSource+forgetSource, true)

// sweeper keeps the directory true, a little at a time. It is for one goroutine.
type sweeper struct {
	*Store
	// The set by time has been read up to the score from, and the skipped entries with that score
	// which stay. The reading began at started.
	from    float64
	skipped int64
	started time.Time
	// forgotten counts the sessions that the last batches found gone.
	forgotten int
}

// removeExpired takes expired sessions out of the directory. It looks at each session once when
// that has been quiet for the store's TTL, and at any other time that the set of expiries has for it.
func (w *sweeper) removeExpired(ctx context.Context) error {
	// Listings must read past whatever is left, so a wave of expiries is taken a few batches at a time.
	for began := time.Now(); ; {
		w.forgotten = 0
		err := errors.Join(w.sweepQuiet(ctx), w.sweepDue(ctx))
		if err != nil || w.forgotten < entriesPerSweep/2 || time.Since(began) > upkeepInterval/2 {
			return err
		}
	}
}

func (w *sweeper) sweepQuiet(ctx context.Context) error {
	now := w.Now()
	if now.Sub(w.started) > sweepAgainAfter {
		w.from, w.skipped, w.started = 0, 0, now
	}
	quiet, err := w.client.ZRangeByScoreWithScores(ctx, w.keys.byTime(), &redis.ZRangeBy{
		Min: strconv.FormatFloat(w.from, 'f', -1, 64), Max: strconv.FormatInt(now.Add(-w.ttl).UnixMicro(), 10),
		Offset: w.skipped, Count: entriesPerSweep,
	}).Result()
	if err != nil {
		return err
	}
	ids := make([]string, len(quiet))
	for i, z := range quiet {
		ids[i] = memberOf(z)
	}
	left, err := w.sweep(ctx, ids)
	if err != nil {
		return err
	}
	var expiring []string
	for i, z := range quiet {
		if left[i] >= 0 {
			expiring = append(expiring, ids[i])
		}
		if z.Score != w.from {
			w.from, w.skipped = z.Score, 0
		}
		if left[i] != noSuchKey {
			w.skipped++
		}
	}
	// One that was erased while it was given its entry must not be named by that.
	_, err = w.sweep(ctx, expiring)
	return err
}

func (w *sweeper) sweepDue(ctx context.Context) error {
	due := &redis.ZRangeBy{Min: "-inf", Max: strconv.FormatInt(w.Now().UnixMilli(), 10), Count: entriesPerSweep}
	ids, err := w.client.ZRangeByScore(ctx, w.keys.expiries(), due).Result()
	if err == nil {
		_, err = w.sweep(ctx, ids)
	}
	return err
}

// sweep forgets those of some sessions that are gone, and notes when the others will be. It returns
// their TTLs.
func (w *sweeper) sweep(ctx context.Context, ids []string) ([]int64, error) {
	left := w.forgetExpired(ctx, ids)
	var gone, settled []any
	var later []redis.Z
	for i, id := range ids {
		switch left[i] {
		case noSuchKey:
			gone, settled = append(gone, id), append(settled, id)
		case noExpiry:
			settled = append(settled, id)
		case unknownTTL:
			later = append(later, redis.Z{Member: id, Score: float64(w.Now().Add(retryAfter).UnixMilli())})
		default:
			later = append(later, redis.Z{Member: id, Score: float64(w.Now().UnixMilli() + left[i] + 1)})
		}
	}
	if w.forgotten += len(gone); w.sharded && len(gone) > 0 {
		if err := w.unlist(ctx, gone...); err != nil {
			return nil, err
		}
	}
	pipe := w.client.Pipeline()
	if len(settled) > 0 {
		pipe.ZRem(ctx, w.keys.expiries(), settled...)
	}
	if len(later) > 0 && !w.Full() {
		pipe.ZAdd(ctx, w.keys.expiries(), later...)
	}
	_, err := pipe.Exec(ctx)
	return left, err
}

// forgetExpired returns the TTLs of sessions in milliseconds, and runs forget.lua on those that are
// gone. One whose server fails has unknownTTL.
func (s *Store) forgetExpired(ctx context.Context, ids []string) []int64 {
	pipe, results := s.client.Pipeline(), make([]*redis.Cmd, len(ids))
	for i, id := range ids {
		results[i] = pipe.Do(ctx, "pttl", string(s.keys.appendKey(nil, id, metaKey)))
	}
	_, _ = pipe.Exec(ctx) // Each result has its own error.
	for i, id := range ids {
		if ttl, _ := results[i].Int64(); ttl == noSuchKey {
			results[i] = pipe.Eval(ctx, forgetScript.source, s.keysWithDirectory(id), id)
		}
	}
	_, _ = pipe.Exec(ctx)
	left := make([]int64, len(ids))
	for i, result := range results {
		var err error
		if left[i], err = result.Int64(); err != nil {
			left[i] = unknownTTL
		}
	}
	return left
}
