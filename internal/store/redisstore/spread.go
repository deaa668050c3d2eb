package redisstore

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// spreadKeys is how many keys a spreadSet has in a Cluster. It is part of the stored format.
const spreadKeys = 32

// spread names keys in slots that are evenly apart, so that each shard has some.
func (k keyspace) spread(name string) []string {
	const width = slotCount / spreadKeys
	keys := make([]string, spreadKeys)
	for i := range keys {
		keys[i] = k.prefix + ":{" + slotTags()[i*width+width/2] + "}:" + name
	}
	return keys
}

// spreadSet is a sorted set of which each shard keeps the entries for its own sessions. An entry
// goes to the first of the keys that is on its session's server.
//
// So about one key of each shard is in use. A read takes those, and any other until it has been found
// empty. Only a node with another map of the Cluster can write to it after that.
type spreadSet struct {
	keys []string
	// readAllAfter is the longest that reads leave out a key.
	readAllAfter time.Duration

	mu sync.Mutex
	// idle has the keys that were found empty while they were not their shard's first.
	idle  map[string]bool
	since time.Time
}

// keysToRead returns a shard's first key, and those of the others that are not idle.
func (set *spreadSet) keysToRead(ofShard []string) []string {
	set.mu.Lock()
	defer set.mu.Unlock()
	if time.Since(set.since) >= set.readAllAfter {
		set.idle, set.since = map[string]bool{}, time.Now()
	}
	return slices.DeleteFunc(slices.Clone(ofShard), func(key string) bool { return key != ofShard[0] && set.idle[key] })
}

func (set *spreadSet) setIdle(key string, idle bool) {
	set.mu.Lock()
	defer set.mu.Unlock()
	set.idle[key] = idle
}

// placeOn returns which of a set's keys takes a server's entries, or -1 if the shard is too small to have one.
func (s *Store) placeOn(ctx context.Context, server *redis.Client, set *spreadSet) int {
	return slices.IndexFunc(set.keys, func(key string) bool {
		owner, _ := s.serverOf(ctx, key)
		return owner == server
	})
}

// spreadPage is the first entries of one key.
type spreadPage struct {
	key     string
	entries []redis.Z
}

// readSpread returns up to limit entries of each key. With an error it still returns those of the
// shards that answered.
func (s *Store) readSpread(ctx context.Context, set *spreadSet, limit int) ([]spreadPage, error) {
	var shards []shard
	var unrouted error
	keys := map[*redis.Client][]string{}
	for _, key := range set.keys {
		server, err := s.serverOf(ctx, key)
		if err != nil {
			unrouted = err
			s.cluster.ReloadState(ctx)
		} else if keys[server] = append(keys[server], key); len(keys[server]) == 1 {
			shards = append(shards, shard{server, key})
		}
	}
	found, err := askAll(ctx, s, shards, func(ctx context.Context, one shard) ([]spreadPage, error) {
		pages, err := s.readPages(ctx, one.server, set.keysToRead(keys[one.server]), limit)
		for _, page := range pages {
			set.setIdle(page.key, page.key != one.key && len(page.entries) == 0)
		}
		return pages, err
	})
	return slices.Concat(found...), cmp.Or(err, unrouted)
}

func (s *Store) readPages(ctx context.Context, server *redis.Client, keys []string, limit int) (pages []spreadPage, err error) {
	pipe, reads := server.Pipeline(), make([]*redis.ZSliceCmd, len(keys))
	for i, key := range keys {
		reads[i] = pipe.ZRangeWithScores(ctx, key, 0, int64(limit)-1)
	}
	if _, err := pipe.Exec(ctx); err != nil && !isSlotMove(err) {
		return nil, err
	}
	for i, read := range reads {
		if s.cluster != nil && isSlotMove(read.Err()) {
			read = s.cluster.ZRangeWithScores(ctx, keys[i], 0, int64(limit)-1) // This one follows the move.
		}
		if read.Err() != nil {
			return nil, read.Err()
		}
		pages = append(pages, spreadPage{keys[i], read.Val()})
	}
	return pages, nil
}
