package redisstore

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/lastword-gateway/lastword/internal/store"
)

// The directory is two sorted sets of session ids, one by time and one by name. An erase
// relies on it, so a session is named by the same script that creates it, and keeps its name
// until its last key is removed. No failover can then separate the two.
//
// In a Cluster a script cannot reach those two sets. There each slot has a set of its own,
// which the script writes and an erase reads (walk.go). The two sets serve listings. They
// are written beside the commit or later (activity.go), and repaired from the slots' sets (repair.go).
//
// index.go explains the keys that serve listings by group and label.

// keysWithDirectory returns the KEYS of commit.lua and forget.lua.
func (s *Store) keysWithDirectory(session string) []string {
	if s.sharded {
		return append(s.keys.session(session), s.keys.slotNames(slotOf(session)))
	}
	return append(s.keys.session(session), s.keys.directory()...)
}

// writeEntries adds to a commit's script its changes of the directory.
func (s *Store) writeEntries(commit *store.Commit, write func(command string, key int, rest ...any)) {
	session, relabels := commit.Session, s.mayRelabel(commit)
	switch {
	case commit.Erase && s.sharded:
		write("ZREM", namesKey, session)
	case commit.Erase:
		write("unlist", namesKey, session)
	}
	if !isListed(commit) {
		return
	}
	// Not only a new session is named, since an earlier release may have left one unnamed.
	if relabels {
		write("ZADD", namesKey, 0, session)
	}
	if s.sharded {
		if relabels && commit.Label != "" {
			write("HSET", metaKey, "l", commit.Label)
		}
		return
	}
	if !commit.Active.IsZero() {
		write("ZADD", timesKey, commit.Active.UnixMicro(), session)
	} else if relabels {
		write("ZADD", timesKey, "NX", s.Now().UnixMicro(), session)
	}
	if relabels {
		write("file", namesKey, session, commit.Label)
	} else if !commit.Active.IsZero() {
		write("unsettle", namesKey, session)
	}
}

// unsettle returns a pipeline that gives sessions of a Cluster their times.
func (s *Store) unsettle(ctx context.Context, times []redis.Z) redis.Pipeliner {
	pipe := s.client.Pipeline()
	pipe.ZAdd(ctx, s.keys.byTime(), times...)
	pipe.ZAdd(ctx, s.keys.unsettled(), unsettledMembers(times)...)
	return pipe
}

// list adds sessions to a Cluster's two sets.
func (s *Store) list(ctx context.Context, times []redis.Z) error {
	names := make([]redis.Z, len(times))
	for i, z := range times {
		names[i].Member = z.Member
	}
	pipe := s.unsettle(ctx, times)
	pipe.ZAdd(ctx, s.keys.byName(), names...)
	_, err := pipe.Exec(ctx)
	return err
}

var unlistScript = newScript("#!lua flags=allow-oom\n"+indexSource+"for _, id in ipairs(ARGV) do unlist(1, id) end return 1", true)

// unlist removes sessions from a Cluster's two sets, and from the index.
func (s *Store) unlist(ctx context.Context, sessions ...any) error {
	removal := unlistScript.on(s.keys.directory()...).with(sessions...)
	removal.erases = true
	_, err := s.do(ctx, removal)
	return err
}

// idsAfter selects from a set by name the first ids that have a prefix and follow after.
func idsAfter(prefix, after string, limit int) *redis.ZRangeBy {
	span := &redis.ZRangeBy{Min: "[" + prefix, Max: "(" + prefix + "\xff", Count: int64(limit)}
	if after >= prefix {
		span.Min = "(" + after
	}
	return span
}
