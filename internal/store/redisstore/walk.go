package redisstore

import (
	"context"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/lastword-gateway/lastword/internal/store"
)

const (
	idsPerPage = 1000
	// The slots' sets are read many at once, and few of them have anything under a prefix.
	slotsPerPage, idsPerSlot = 2048, 16
)

// position is how far a set of names has been read.
type position struct{ key, after string }

// Walk implements store.Directory.
func (s *Store) Walk(ctx context.Context, prefix string, visit func(ids []string) error) error {
	// Found first, so that none belongs to a session that begins again after its erase.
	var deadlines []store.Deadline
	for _, index := range s.deadlines.keys {
		found, err := s.deadlinesUnder(ctx, index, prefix)
		if err != nil {
			return err
		}
		deadlines = append(deadlines, found...)
	}
	if err := s.walkDirectory(ctx, prefix, visit); err != nil {
		return err
	}
	for page := range slices.Chunk(deadlines, idsPerPage) {
		if _, err := store.Bounded(ctx, func(ctx context.Context) (any, error) { return nil, s.removeIfGone(ctx, page) }); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) deadlinesUnder(ctx context.Context, index, prefix string) (deadlines []store.Deadline, err error) {
	pattern := deadlineMember(store.Deadline{Tag: "*", Session: prefix + "*"}) // No id has a wildcard.
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		pairs, err := store.Bounded(ctx, func(ctx context.Context) (pairs []string, err error) {
			pairs, cursor, err = s.client.ZScan(ctx, index, cursor, pattern, idsPerPage).Result()
			return pairs, err
		})
		if err != nil {
			return nil, err
		}
		for memberAndScore := range slices.Chunk(pairs, 2) {
			tag, session, _ := strings.Cut(memberAndScore[0], " ")
			deadlines = append(deadlines, store.Deadline{Session: session, Tag: tag})
		}
	}
	return deadlines, nil
}

// removeIfGone removes the deadlines of sessions that do not exist. Each would otherwise keep
// its session's id until it is due.
func (s *Store) removeIfGone(ctx context.Context, deadlines []store.Deadline) error {
	ids := make([]string, len(deadlines))
	for i, d := range deadlines {
		ids[i] = d.Session
	}
	exist, err := s.existing(ctx, ids)
	if err != nil {
		return err
	}
	return s.RemoveDeadlines(ctx, slices.DeleteFunc(slices.Clone(deadlines), func(d store.Deadline) bool { return exist[d.Session] }))
}

// existing returns those of some sessions that exist.
func (s *Store) existing(ctx context.Context, ids []string) (map[string]bool, error) {
	pipe, metas := s.client.Pipeline(), make([]*redis.IntCmd, len(ids))
	for i, id := range ids {
		metas[i] = pipe.Exists(ctx, string(s.keys.appendKey(nil, id, metaKey)))
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	exist := map[string]bool{}
	for i, id := range ids {
		if metas[i].Val() > 0 {
			exist[id] = true
		}
	}
	return exist, nil
}

func (s *Store) walkDirectory(ctx context.Context, prefix string, visit func([]string) error) error {
	for first := 0; s.sharded && first < slotCount; first += slotsPerPage {
		sets := make([]position, slotsPerPage)
		for i := range sets {
			sets[i].key = s.keys.slotNames(first + i)
		}
		if err := s.walkSets(ctx, sets, prefix, idsPerSlot, visit); err != nil {
			return err
		}
	}
	// In a Cluster this finds what an earlier release stored, and entries that outlived a session.
	return s.walkSets(ctx, []position{{key: s.keys.byName()}}, prefix, idsPerPage, visit)
}

func (s *Store) walkSets(ctx context.Context, sets []position, prefix string, limit int, visit func([]string) error) error {
	for len(sets) > 0 {
		pages, err := store.Bounded(ctx, func(ctx context.Context) (pages [][]string, err error) {
			err = s.throughSlotMoves(ctx, func() error {
				pages, err = s.readSets(ctx, sets, prefix, limit)
				return err
			})
			return pages, err
		})
		if err != nil {
			return err
		}
		if ids := slices.Concat(pages...); len(ids) > 0 {
			if err := visit(ids); err != nil {
				return err
			}
		}
		var unfinished []position
		for i, page := range pages {
			if len(page) == limit {
				unfinished = append(unfinished, position{key: sets[i].key, after: page[limit-1]})
			}
		}
		sets = unfinished
	}
	return nil
}

// readSets returns the next page of each set, once the replicas have what was read. A name
// may be missing because of an erase that failed to reach them, and a failover would undo that.
func (s *Store) readSets(ctx context.Context, sets []position, prefix string, limit int) ([][]string, error) {
	byServer := map[*redis.Client][]int{}
	for i, set := range sets {
		server, err := s.serverOf(ctx, set.key)
		if err != nil {
			return nil, err
		}
		byServer[server] = append(byServer[server], i)
	}
	pages := make([][]string, len(sets))
	for server, places := range byServer {
		pipe, reads := server.Pipeline(), make([]*redis.StringSliceCmd, len(places))
		for i, place := range places {
			reads[i] = pipe.ZRangeByLex(ctx, sets[place].key, idsAfter(prefix, sets[place].after, limit))
		}
		confirmed := queueWait(ctx, pipe, sets[places[0]].key, s.replicasToAwait(ctx, pipeline{server: server, writes: true, erases: true}))
		if _, err := pipe.Exec(ctx); err != nil {
			return nil, err
		}
		if err := confirmed(); err != nil {
			return nil, err
		}
		for i, place := range places {
			pages[place] = reads[i].Val()
		}
	}
	return pages, nil
}
