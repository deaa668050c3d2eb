package redisstore

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lastword-gateway/lastword/internal/store"
)

// Deadlines are kept in a sorted set, which the commit's own script writes if Redis is not sharded.
//
// A Cluster has several such indexes, in slots that are spread evenly. A deadline goes to the first
// that is on its session's server. So a shard that is down takes only its own deadlines with it. It
// is added before the commit and removed after it, on that same server. A replica gets writes in
// order, so after a failover an index may hold stale entries, but lacks none.
//
// So only about one index of each shard is in use, and a poll reads only those (indexPolling).

const (
	clusterIndexes = 32
	// indexMark joins a deadline's tag to the number of its index, unless that is 0.
	indexMark = "@"
	// pollAllAfter is the longest that an index goes unread. One that seems out of use can only be
	// written by a node with another map of the Cluster, and that node does poll it.
	pollAllAfter = 2 * time.Second
)

// deadlineIndex names an index. Number 0 is the only one outside a Cluster, and for earlier releases.
func (k keyspace) deadlineIndex(number int) string {
	if number == 0 {
		return k.deadlines()
	}
	const width = slotCount / clusterIndexes
	return k.prefix + ":{" + slotTags()[(number-1)*width+width/2] + "}:deadlines"
}

func (k keyspace) indexOf(d store.Deadline) string {
	_, digits, _ := strings.Cut(d.Tag, indexMark)
	number, _ := strconv.Atoi(digits)
	return k.deadlineIndex(number)
}

func (s *Store) deadlineIndexes() []string {
	keys := []string{s.keys.deadlineIndex(0)}
	for number := 1; s.cluster != nil && number <= clusterIndexes; number++ {
		keys = append(keys, s.keys.deadlineIndex(number))
	}
	return keys
}

func deadlineMember(d store.Deadline) string { return d.Tag + " " + d.Session }

// commitBetweenDeadlines runs a commit's script on a sharded Redis, where it cannot reach the index.
func (s *Store) commitBetweenDeadlines(ctx context.Context, commit *store.Commit, version store.Version) (applied any, err error) {
	script := s.commitOperation(commit, version, false)
	err = s.throughSlotMoves(ctx, func() error {
		server, err := s.serverOf(ctx, script.key)
		if err == nil && !commit.Due.IsZero() {
			err = s.addDeadline(ctx, server, commit, version)
		}
		if err == nil {
			applied, err = s.doOn(ctx, server, script)
		}
		if err == nil && applied == int64(1) {
			s.removeFired(ctx, server, commit.Fired)
		}
		return err
	})
	return applied, err
}

var forcedAddScript = newScript("#!lua flags=allow-oom\nreturn redis.call('ZADD', KEYS[1], ARGV[1], ARGV[2])", true)

func (s *Store) addDeadline(ctx context.Context, server *redis.Client, commit *store.Commit, version store.Version) error {
	d := store.Deadline{Session: commit.Session, Tag: string(version)}
	number := slices.IndexFunc(s.deadlineIndexes(), func(key string) bool {
		owner, _ := s.serverOf(ctx, key)
		return owner == server
	})
	if number > 0 {
		d.Tag += indexMark + strconv.Itoa(number)
	}
	key := s.keys.indexOf(d)
	add := &operation{key: key, args: []any{"zadd", key}, writes: true}
	if commit.Erases() { // It must succeed on a full Redis.
		add = forcedAddScript.on(key)
	}
	add.with(commit.Due.UnixMilli(), deadlineMember(d))
	var err error
	if number < 0 { // The shard is too small to have an index.
		_, err = s.do(ctx, add)
	} else {
		_, err = s.doOn(ctx, server, add)
	}
	return err
}

// removeFired ignores failures. A deadline that stays fires again, harmlessly.
func (s *Store) removeFired(ctx context.Context, server *redis.Client, fired []store.Deadline) {
	for key, members := range s.byIndex(fired) {
		if err := server.ZRem(ctx, key, members...).Err(); isSlotMove(err) {
			s.client.ZRem(ctx, key, members...)
		}
	}
}

func (s *Store) byIndex(deadlines []store.Deadline) map[string][]any {
	members := map[string][]any{}
	for _, d := range deadlines {
		key := s.keys.indexOf(d)
		members[key] = append(members[key], deadlineMember(d))
	}
	return members
}

// Owns implements store.Deadlines. A tag begins with its commit's version.
func (s *Store) Owns(d store.Deadline) bool { return s.versions.Made(store.Version(d.Tag)) }

// RemoveDeadlines implements store.Deadlines.
func (s *Store) RemoveDeadlines(ctx context.Context, deadlines []store.Deadline) error {
	for key, members := range s.byIndex(deadlines) {
		for page := range slices.Chunk(members, idsPerPage) {
			if err := s.client.ZRem(ctx, key, page...).Err(); err != nil {
				return err
			}
		}
	}
	return nil
}

// indexPolling chooses the indexes that a poll reads: each shard's first, which gets its new
// deadlines, and any other until it has been found empty.
type indexPolling struct {
	mu sync.Mutex
	// idle has the indexes that were found empty while they were not their shard's first.
	idle  map[string]bool
	since time.Time
}

func (p *indexPolling) isIdle(key string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.idle[key]
}

func (p *indexPolling) setIdle(key string, idle bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle[key] = idle
}

// begin starts a poll, and now and then makes it read every index.
func (p *indexPolling) begin() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.since) >= pollAllAfter {
		p.idle, p.since = map[string]bool{}, time.Now()
	}
}

// Earliest implements store.Deadlines.
func (s *Store) Earliest(ctx context.Context, limit int) ([]store.Deadline, error) {
	var shards []shard
	var unrouted error
	indexes := map[*redis.Client][]string{}
	s.polling.begin()
	for _, key := range s.deadlineIndexes() {
		switch server, err := s.serverOf(ctx, key); {
		case err != nil:
			unrouted = err
			s.cluster.ReloadState(ctx)
		case indexes[server] == nil:
			shards, indexes[server] = append(shards, shard{server, key}), []string{key}
		case !s.polling.isIdle(key):
			indexes[server] = append(indexes[server], key)
		}
	}
	found, err := askAll(ctx, s, shards, func(ctx context.Context, one shard) ([]store.Deadline, error) {
		return s.readIndexes(ctx, one.server, indexes[one.server], limit)
	})
	deadlines := slices.Concat(found...)
	slices.SortStableFunc(deadlines, func(a, b store.Deadline) int { return a.Due.Compare(b.Due) })
	return deadlines[:min(limit, len(deadlines))], cmp.Or(err, unrouted)
}

// readIndexes takes a shard's first index first.
func (s *Store) readIndexes(ctx context.Context, server *redis.Client, keys []string, limit int) (deadlines []store.Deadline, err error) {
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
		s.polling.setIdle(keys[i], i > 0 && len(read.Val()) == 0)
		for _, z := range read.Val() {
			tag, session, _ := strings.Cut(memberOf(z), " ")
			deadlines = append(deadlines, store.Deadline{Session: session, Due: time.UnixMilli(int64(z.Score)), Tag: tag})
		}
	}
	return deadlines, nil
}
