package redisstore

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lastword-gateway/lastword/internal/store"
)

// Listings by group and label use three more keys, in the slot of the directory's two sets:
//
//   - index is a sorted set of entries, each "GROUP LABEL TIMErest", where rest is what follows
//     the group in the id. All scores are 0, so the entries are in the order of their bytes.
//   - filed maps an id to the TIME and LABEL of its entries.
//   - unsettled has the ids whose time has moved on from there. Outside a Cluster a session's
//     meta says whether it is in that set, so only the first of a run of deltas writes it.
//
// A commit that may change the label files its session anew. In a Cluster that is a call of its
// own, after the commit. The session is unsettled from before the commit, so that Reindex makes up
// for a call that is lost.

// timeDigits is the width of TIME, which is in microseconds.
const timeDigits = 16

var (
	//go:embed index.lua
	indexSource string

	//go:embed recent.lua
	recentSource string
	recentScript = newScript(recentSource, false)

	//go:embed file.lua
	fileSource string
	fileScript = newScript("#!lua\n"+indexSource+fileSource, true)
	// A full Redis still lets go of a session that is gone.
	unfileScript = newScript("#!lua flags=allow-oom\n"+indexSource+fileSource, true)

	errForeignEntry = errors.New("the index in Redis holds an entry that Lastword did not write")
)

func (k keyspace) index() string     { return k.prefix + ":{/directory}:index" }
func (k keyspace) filed() string     { return k.prefix + ":{/directory}:filed" }
func (k keyspace) unsettled() string { return k.prefix + ":{/directory}:unsettled" }

// directory returns the keys that index.lua needs, in its order.
func (k keyspace) directory() []string {
	return []string{k.byName(), k.byTime(), k.index(), k.filed(), k.unsettled()}
}

// mayRelabel is true for a commit that follows another writer's too, since that may have been an
// earlier release, which files nothing.
func (s *Store) mayRelabel(commit *store.Commit) bool {
	return commit.State != nil || commit.Erase || !s.versions.Made(commit.Prev)
}

// isListed reports whether the session is in the directory after the commit. What an erase leaves
// behind to refuse the id is not.
func isListed(commit *store.Commit) bool {
	return commit.Head != nil && (!commit.Erase || !commit.Active.IsZero())
}

// fileApart returns a call of file.lua.
func (s *Store) fileApart(reason, session string, at any, label string) *operation {
	keys := s.keys.directory()
	if !s.sharded {
		keys = append(keys, string(s.keys.appendKey(nil, session, metaKey)))
	}
	script := fileScript
	if reason == "gone" {
		script = unfileScript
	}
	return script.on(keys...).with(reason, session, at, label)
}

// fileCommitted follows a commit in a Cluster. The commit stands even if this fails.
func (s *Store) fileCommitted(ctx context.Context, commit *store.Commit) {
	if !isListed(commit) || !s.mayRelabel(commit) || s.staysInShard(commit) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var at any = ""
	if !commit.Active.IsZero() {
		at = commit.Active.UnixMicro()
	}
	filing := s.fileApart("committed", commit.Session, at, commit.Label).with(s.Now().UnixMicro())
	filing.writes = false // It need not await the replicas, since what a failover loses is repaired.
	_, _ = s.do(ctx, filing)
}

// Recent implements store.Directory.
func (s *Store) Recent(ctx context.Context, selection store.Selection) ([]store.Listed, error) {
	if err := s.collect(ctx); err != nil {
		return nil, err
	}
	return s.recent(ctx, selection)
}

func (s *Store) recent(ctx context.Context, selection store.Selection) ([]store.Listed, error) {
	at, rest := selection.Bound()
	after, bound := selection.After, fmt.Sprintf("%0*d%s", timeDigits, at.UnixMicro(), rest)
	result, err := s.do(ctx, recentScript.on(s.keys.directory()...).with(
		selection.Group, selection.Label, selection.Limit, after.Active.UnixMicro(), after.Session, bound, flag(s.sharded, "s")))
	if err != nil {
		return nil, err
	}
	items, _ := result.([]any)
	in := reply{items: items}
	if in.text() == "all" {
		return s.labelled(ctx, in.texts())
	}
	listed, err := s.describe(ctx, in.texts())
	if err != nil {
		return nil, err
	}
	for _, entry := range in.texts() {
		group, entry, _ := strings.Cut(entry, " ")
		label, entry, _ := strings.Cut(entry, " ")
		at, rest, ok := cutTime(entry)
		if !ok {
			return nil, errForeignEntry
		}
		listed = append(listed, store.Listed{Session: group + rest, Active: at, Label: label})
	}
	return selection.First(listed), nil
}

func cutTime(text string) (at time.Time, rest string, ok bool) {
	if len(text) < timeDigits {
		return at, "", false
	}
	micros, err := strconv.ParseInt(text[:timeDigits], 10, 64)
	return time.UnixMicro(micros), text[timeDigits:], err == nil
}

func (r *reply) texts() (texts []string) {
	items, _ := r.next().([]any)
	for _, item := range items {
		text, _ := item.(string)
		texts = append(texts, text)
	}
	return texts
}

// labelled makes entries of ids and times, which alternate. They keep those times, and so their order.
func (s *Store) labelled(ctx context.Context, idsAndTimes []string) ([]store.Listed, error) {
	ids := make([]string, len(idsAndTimes)/2)
	for i := range ids {
		ids[i] = idsAndTimes[2*i]
	}
	listed, err := s.describe(ctx, ids)
	for i := range listed {
		micros, err := strconv.ParseFloat(idsAndTimes[2*i+1], 64)
		if err != nil {
			return nil, errForeignEntry
		}
		listed[i].Active = time.UnixMicro(int64(micros))
	}
	return listed, err
}

// describe returns the entries of sessions. One that is not listed has the time 0. A label is
// known only if the session was filed at its present time, or is unsettled. Otherwise an earlier
// release has written since.
func (s *Store) describe(ctx context.Context, ids []string) ([]store.Listed, error) {
	listed := make([]store.Listed, 0, len(ids))
	for ids := range slices.Chunk(ids, 2*idsPerPage) {
		pipe := s.client.Pipeline()
		times, filed := pipe.ZMScore(ctx, s.keys.byTime(), ids...), pipe.HMGet(ctx, s.keys.filed(), ids...)
		unsettled := pipe.ZMScore(ctx, s.keys.unsettled(), ids...)
		if _, err := pipe.Exec(ctx); err != nil {
			return nil, err
		}
		for i, id := range ids {
			l := store.Listed{Session: id, Active: time.UnixMicro(int64(times.Val()[i]))}
			text, _ := filed.Val()[i].(string)
			if at, label, _ := cutTime(text); at.Equal(l.Active) || unsettled.Val()[i] == unsettledScore {
				l.Label = label
			}
			listed = append(listed, l)
		}
	}
	return listed, nil
}

// unsettledScore is the score of every member of the unsettled set. It is not 0, which the
// client also gives for a member that is missing.
const unsettledScore = 1

// Named implements store.Directory.
func (s *Store) Named(ctx context.Context, prefix, after string, limit int) ([]store.Listed, error) {
	if err := s.collect(ctx); err != nil {
		return nil, err
	}
	names, err := s.client.ZRangeByLex(ctx, s.keys.byName(), idsAfter(prefix, after, limit)).Result()
	if err != nil {
		return nil, err
	}
	return s.describe(ctx, names)
}

// unsettledMembers returns the members of the unsettled set for entries of the set by time.
func unsettledMembers(times []redis.Z) []redis.Z {
	members := slices.Clone(times)
	for i := range members {
		members[i].Score = unsettledScore
	}
	return members
}
