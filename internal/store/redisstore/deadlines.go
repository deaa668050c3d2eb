package redisstore

import (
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
// A Cluster has several such indexes, which make a spreadSet. So a shard that is down takes only its
// own deadlines with it. A deadline is added before the commit and removed after it, on the session's
// server. A replica gets writes in order, so after a failover an index may hold stale entries, but
// lacks none.
//
// That does not hold for an entry that is on another server than its session, as after a slot has
// moved, or behind a proxy. So the commit's script also notes the time in the session itself, and
// restoreDeadlines puts back what an index has lost.

const (
	// indexMark joins a deadline's tag to the number of its index, unless that is 0.
	indexMark = "@"
	// recheckTag begins the tag of an entry that no commit has added.
	recheckTag = "recheck"
	// recheckAfter is long enough for most failovers, and for a deadline that is not lost to fire.
	recheckAfter = 10 * time.Second
)

// newDeadlines returns the indexes. Number 0 is the only one outside a Cluster, and for earlier releases.
func newDeadlines(keys keyspace, cluster bool) *spreadSet {
	set := &spreadSet{keys: []string{keys.deadlines()}, readAllAfter: 2 * time.Second}
	if cluster {
		set.keys = append(set.keys, keys.spread("deadlines")...)
	}
	return set
}

func (s *Store) indexOf(d store.Deadline) string {
	_, digits, _ := strings.Cut(d.Tag, indexMark)
	number, _ := strconv.Atoi(digits)
	if number < 0 || number >= len(s.deadlines.keys) { // Lastword did not write it here.
		number = 0
	}
	return s.deadlines.keys[number]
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
		if err == nil && isApplied(applied) {
			s.removeFired(ctx, server, script.key, commit.Fired, applied == int64(1))
		}
		return err
	})
	return applied, err
}

var forcedAddScript = newScript("#!lua flags=allow-oom\nreturn redis.call('ZADD', KEYS[1], ARGV[1], ARGV[2])", true)

func (s *Store) addDeadline(ctx context.Context, server *redis.Client, commit *store.Commit, version store.Version) error {
	d := store.Deadline{Session: commit.Session, Tag: string(version)}
	number := s.placeOn(ctx, server, s.deadlines)
	if number > 0 {
		d.Tag += indexMark + strconv.Itoa(number)
	}
	key := s.indexOf(d)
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

// noteDeadline adds to a commit's script the time of the entry that the session relies on.
func noteDeadline(commit *store.Commit, write func(command string, key int, rest ...any)) {
	for _, fired := range commit.Fired {
		write("fired", metaKey, fired.Due.UnixMilli())
	}
	if !commit.Due.IsZero() {
		write("HSET", metaKey, "d", commit.Due.UnixMilli())
	}
}

// removeFired ignores failures. A deadline that stays fires again, harmlessly.
//
// It follows a redirect only while the server still has the session. A primary that has been replaced
// redirects too, and its successor may lack the commit that used the deadlines up.
func (s *Store) removeFired(ctx context.Context, server *redis.Client, sessionKey string, fired []store.Deadline, needed bool) {
	for _, d := range fired {
		if err := server.ZRem(ctx, s.indexOf(d), deadlineMember(d)).Err(); isSlotMove(err) && server.Exists(ctx, sessionKey).Err() == nil {
			s.removeApart(ctx, d, needed)
		}
	}
}

// removeApart removes an entry from another server than its session's. A failover could undo the commit
// and leave this removal, so another entry takes its place, until one finds that the session no longer
// needed it. That is quicker than restoreDeadlines.
func (s *Store) removeApart(ctx context.Context, fired store.Deadline, needed bool) {
	pipe, index := s.client.Pipeline(), s.indexOf(fired)
	if needed || !strings.HasPrefix(fired.Tag, recheckTag) {
		recheck := store.Deadline{Session: fired.Session, Tag: recheckTag + fired.Tag}
		pipe.ZAdd(ctx, index, redis.Z{Member: deadlineMember(recheck), Score: float64(s.Now().Add(recheckAfter).UnixMilli())})
	}
	pipe.ZRem(ctx, index, deadlineMember(fired))
	_, _ = pipe.Exec(ctx)
}

// restoreDeadlines adds an entry for each of some sessions whose own is long overdue. It ignores
// failures, since it is called again.
func (s *Store) restoreDeadlines(ctx context.Context, ids []string, notes []metaNotes) {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	var adding sync.WaitGroup
	for i, id := range ids {
		if due := time.UnixMilli(notes[i].Due); notes[i].Due != 0 && s.Now().Sub(due) > recheckAfter {
			adding.Go(func() {
				if server, err := s.serverOf(ctx, string(s.keys.appendKey(nil, id, metaKey))); err == nil {
					_ = s.addDeadline(ctx, server, &store.Commit{Session: id, Due: due}, recheckTag)
				}
			})
		}
	}
	adding.Wait()
}

// Owns implements store.Deadlines. A tag begins with its commit's version.
func (s *Store) Owns(d store.Deadline) bool { return s.versions.Made(store.Version(d.Tag)) }

// RemoveDeadlines implements store.Deadlines.
func (s *Store) RemoveDeadlines(ctx context.Context, deadlines []store.Deadline) error {
	byIndex := map[string][]any{}
	for _, d := range deadlines {
		key := s.indexOf(d)
		byIndex[key] = append(byIndex[key], deadlineMember(d))
	}
	for key, members := range byIndex {
		for page := range slices.Chunk(members, idsPerPage) {
			if err := s.client.ZRem(ctx, key, page...).Err(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Earliest implements store.Deadlines.
func (s *Store) Earliest(ctx context.Context, limit int) ([]store.Deadline, error) {
	pages, err := s.readSpread(ctx, s.deadlines, limit)
	var deadlines []store.Deadline
	for _, page := range pages {
		for _, z := range page.entries {
			tag, session, _ := strings.Cut(memberOf(z), " ")
			deadlines = append(deadlines, store.Deadline{Session: session, Due: time.UnixMilli(int64(z.Score)), Tag: tag})
		}
	}
	slices.SortStableFunc(deadlines, func(a, b store.Deadline) int { return a.Due.Compare(b.Due) })
	return deadlines[:min(limit, len(deadlines))], err
}
