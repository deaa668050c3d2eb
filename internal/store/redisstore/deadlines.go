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
// moved, or behind a proxy. So the commit's script also notes the entry in the session itself, and
// restoreDeadlines puts back what an index has lost.

const (
	// indexMark joins a deadline's tag to the number of its index, unless that is 0.
	indexMark = "@"
	// recheckTag begins the tag of an entry that has taken the place of one that fired.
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
	err = s.throughSlotMoves(ctx, func() error {
		script := s.commitOperation(commit, version, false)
		for _, fired := range commit.Fired {
			script.write("fired", metaKey, fired.Due.UnixMilli())
		}
		server, err := s.serverOf(ctx, script.key)
		if err == nil && !commit.Due.IsZero() {
			var tag string
			if tag, err = s.addDeadline(ctx, server, commit, version); commit.Head != nil {
				script.write("HSET", metaKey, "d", commit.Due.UnixMilli(), "t", tag)
			}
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

func (s *Store) addDeadline(ctx context.Context, server *redis.Client, commit *store.Commit, version store.Version) (tag string, err error) {
	d := store.Deadline{Session: commit.Session, Due: commit.Due, Tag: string(version)}
	number := s.placeOn(ctx, server, s.deadlines)
	if number > 0 {
		d.Tag += indexMark + strconv.Itoa(number)
	}
	add := s.addOperation(d, commit.Erases())
	if number < 0 { // The shard is too small to have an index.
		_, err = s.do(ctx, add)
	} else {
		_, err = s.doOn(ctx, server, add)
	}
	return d.Tag, err
}

func (s *Store) addOperation(d store.Deadline, evenIfFull bool) *operation {
	key := s.indexOf(d)
	add := &operation{key: key, args: []any{"zadd", key}, writes: true}
	if evenIfFull {
		add = forcedAddScript.on(key)
	}
	return add.with(d.Due.UnixMilli(), deadlineMember(d))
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

// restoreDeadlines adds again the entry of each of some sessions, if it is long overdue. It ignores
// failures, since it is called again.
func (s *Store) restoreDeadlines(ctx context.Context, ids []string, notes []metaNotes) {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	var adding sync.WaitGroup
	for i, id := range ids {
		d := store.Deadline{Session: id, Due: time.UnixMilli(notes[i].Due), Tag: notes[i].Tag}
		if notes[i].Due != 0 && s.Now().Sub(d.Due) > recheckAfter {
			adding.Go(func() { _, _ = s.do(ctx, s.addOperation(d, false)) })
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
