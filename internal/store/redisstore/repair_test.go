package redisstore

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/store/storetest"
	"github.com/lastword-gateway/lastword/internal/testkit/redistest"
)

func TestARepairReadsEachNameOnceInAPass(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	s, ctx := openURL(t, cluster.URL, "p"), t.Context()
	// The store's own repair would forget these names, which have no sessions.
	r := repairer{Store: &Store{client: s.client, keys: newKeyspace("other", 0)}}
	var want []string
	for slot, count := range map[int]int{0: 1, 5: 2*sessionsPerRepair + 1, 6: sessionsPerRepair, 7: 3, slotCount - 1: 2} {
		names := make([]redis.Z, count)
		for i := range names {
			want = append(want, fmt.Sprintf("%05d-%05d", slot, i))
			names[i].Member = want[len(want)-1]
		}
		s.client.ZAdd(ctx, r.keys.slotNames(slot), names...)
	}
	for before := 0; r.slot >= before; r.readNames(ctx) {
		before = r.slot
	}
	if slices.Sort(want); len(r.unchecked) < len(want) || !slices.Equal(r.unchecked[:len(want)], want) {
		t.Errorf("%d names were read, which do not begin with the %d in order", len(r.unchecked), len(want))
	}
}

// idIn returns a session id of a slot.
func idIn(slot int) string {
	for i := 0; ; i++ {
		if id := fmt.Sprint("s", i); slotOf(id) == slot%slotCount {
			return id
		}
	}
}

// loseDeadline gives a session an overdue deadline that its index lacks. It returns a check of whether that is back.
func loseDeadline(t *testing.T, s *Store, cluster *redistest.Cluster, id string) (restored func() bool) {
	t.Helper()
	commit(t, s, store.Commit{Session: id, Head: []byte("h"), Due: time.Now().Add(-time.Hour)})
	lost, err := s.Earliest(t.Context(), 1)
	if err != nil || len(lost) != 1 {
		t.Fatalf("got %v, %v", lost, err)
	}
	index, home := s.indexOf(lost[0]), cluster.OwnerOf("{"+id+"}").Client()
	home.Del(t.Context(), index)
	return func() bool { return home.ZScore(t.Context(), index, deadlineMember(lost[0])).Err() == nil }
}

// lastWindowOf returns the first of a repair's slots, of which some are a server's and the last is not.
func lastWindowOf(cluster *redistest.Cluster, server *redistest.Server) (first int) {
	has := func(slot int) bool { return cluster.OwnerOf("{"+slotTags()[slot%slotCount]+"}") == server }
	for !has(first) || has(first+slotsPerRepair-1) {
		first += slotsPerRepair / 2
	}
	return first
}

func TestARepairPutsBackADeadlineWhileAnotherShardHasFailed(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, "--cluster-require-full-coverage", "no", "--cluster-node-timeout", "1500")
	s, ctx, dead := openURL(t, cluster.URL, "p"), t.Context(), cluster.OwnerOf("{/directory}")
	first := lastWindowOf(cluster, dead)
	restored := loseDeadline(t, s, cluster, idIn(first+slotsPerRepair-1))
	dead.Kill()
	redistest.Await(t, "the shard is reported as failed", func() bool {
		s.cluster.ReloadState(ctx)
		_, err := s.serverOf(ctx, slotTags()[first])
		return errors.Is(err, redis.ErrClusterTopologyUnhealthy)
	})
	if err := (&repairer{Store: s, slot: first}).repair(ctx); err == nil || !restored() {
		t.Errorf("the repair returned %v, and the deadline is back: %v", err, restored())
	}
}

func TestANodeRepairsByItself(t *testing.T) {
	t.Parallel()
	s, ctx := openURL(t, redistest.StartCluster(t).URL, "p"), t.Context()
	// One session for each step of a pass, wherever that begins.
	for i, steps := 0, map[int]bool{}; len(steps) < slotCount/slotsPerRepair; i++ {
		if id := fmt.Sprint("s", i); !steps[slotOf(id)/slotsPerRepair] {
			steps[slotOf(id)/slotsPerRepair] = true
			commit(t, s, store.Commit{Session: id, Head: []byte("h"), Due: time.Now().Add(-time.Hour)})
		}
	}
	for _, index := range s.deadlines.keys {
		s.client.Del(ctx, index)
	}
	redistest.Await(t, "a deadline is back", func() bool {
		deadlines, _ := s.Earliest(ctx, 1)
		return len(deadlines) > 0
	})
}

func TestARepairChecksTheNamesThatItReadAheadAndListsNoSeal(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	s, ctx, sealed := openURL(t, cluster.URL, "p"), t.Context(), idIn(1)
	restored := loseDeadline(t, s, cluster, idIn(2))
	version := commit(t, s, storetest.Full(sealed))
	expired := make([]redis.Z, sessionsPerRepair-1)
	for i := range expired {
		expired[i].Member = fmt.Sprint("expired", i)
	}
	s.client.ZAdd(ctx, s.keys.slotNames(0), expired...)
	commit(t, s, storetest.Full(idIn(slotCount-1)))

	r := &repairer{Store: s, slot: slotCount - 1}
	first := r.repair(ctx)
	commit(t, s, store.Commit{Session: sealed, Prev: version, Erase: true, Head: []byte("seal")})
	if err := errors.Join(first, r.repair(ctx)); err != nil || !restored() {
		t.Errorf("the repairs returned %v, and the deadline is back: %v", err, restored())
	}
	if listed, err := s.Named(ctx, sealed, "", 1); err != nil || (len(listed) > 0 && listed[0].Session == sealed) {
		t.Errorf("listed %v, %v", listed, err)
	}
}
