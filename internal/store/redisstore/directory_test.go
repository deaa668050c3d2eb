package redisstore

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/store/storetest"
	"github.com/lastword-gateway/lastword/internal/testkit/redistest"
)

func TestRedisPutsEachSlotsNamesInThatSlot(t *testing.T) {
	t.Parallel()
	pipe := redistest.StartCluster(t).Servers[0].Client().Pipeline()
	keys, slots := newKeyspace("p", 0), make([]*redis.IntCmd, slotCount)
	for slot := range slots {
		slots[slot] = pipe.ClusterKeySlot(t.Context(), keys.slotNames(slot))
	}
	if _, err := pipe.Exec(t.Context()); err != nil {
		t.Fatal(err)
	}
	for slot, got := range slots {
		if got.Val() != int64(slot) {
			t.Fatalf("%s is in slot %d, not %d", keys.slotNames(slot), got.Val(), slot)
		}
	}
}

func TestASweepGetsPastOldEntriesThatAreInUse(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s, long := open(t, server, "p"), time.Now().Add(-2*time.Hour)
	for i := range entriesPerSweep + 1 {
		commit(t, s, store.Commit{Session: fmt.Sprint("alive:", i), Head: []byte("h"), Active: long})
	}
	expired := storetest.Full("expired")
	expired.Active = long.Add(time.Second)
	commit(t, s, expired)
	server.Client().Del(t.Context(), "p:{expired}:m") // It expires before the other keys.
	redistest.Await(t, "the expired session is forgotten", func() bool { return len(server.Client().Keys(t.Context(), "*expired*").Val()) == 0 })
	if left, alive := server.Mentions("expired"), storetest.Walked(t, s, "alive:"); len(left) > 0 || len(alive) != entriesPerSweep+1 {
		t.Errorf("%q are left, and %d sessions are named", left, len(alive))
	}
}

func TestAClusterFindsSessionsThatItsListingsLost(t *testing.T) {
	t.Parallel()
	s := openURL(t, redistest.StartCluster(t).URL, "p")
	// All in one slot, and more than a page of it.
	var ids []string
	for n := 0; len(ids) < 2*idsPerSlot+1; n++ {
		if id := fmt.Sprint("a:", n); slotOf(id) == 7 {
			ids = append(ids, id)
			commit(t, s, storetest.Full(id))
		}
	}
	slices.Sort(ids)
	s.client.Del(t.Context(), s.keys.byTime(), s.keys.byName())
	if walked := storetest.Walked(t, s, "a:"); !slices.Equal(walked, ids) {
		t.Errorf("walked %q, want %q", walked, ids)
	}

	s.client.Del(t.Context(), s.keys.session(ids[0])[0])
	if err := (&repairer{Store: s}).repair(t.Context()); err != nil {
		t.Fatal(err)
	}
	listed, err := s.Named(t.Context(), "a:", "", 100)
	if err != nil || len(listed) != len(ids)-1 || time.Since(listed[0].Active).Abs() > 10*time.Minute {
		t.Errorf("listed %v, %v", listed, err)
	}
	if walked := storetest.Walked(t, s, "a:"); !slices.Equal(walked, ids[1:]) {
		t.Errorf("walked %q after the first expired", walked)
	}

	// An earlier release wrote only the two sets.
	s.client.Del(t.Context(), s.keys.slotNames(7))
	if walked := storetest.Walked(t, s, "a:"); !slices.Equal(walked, ids[1:]) {
		t.Errorf("walked %q without the slot's set", walked)
	}
}

func TestNoTryOfAnEraseSucceedsUntilTheConnectedReplicasHaveIt(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	host, port, _ := strings.Cut(primary.Addr, ":")
	replica := redistest.Start(t, "--replicaof", host, port)
	s := open(t, primary, "p")
	version := commit(t, s, storetest.Full("a:1"))
	redistest.Await(t, "the replica has the session", func() bool {
		return primary.Client().Wait(t.Context(), 1, time.Second).Val() == 1 && replica.Client().Exists(t.Context(), "p:{a:1}:m").Val() == 1
	})
	replica.Client().Do(t.Context(), "client", "pause", time.Hour.Milliseconds(), "write")

	commit(t, s, storetest.Full("other")) // It awaits no replica.
	_, first := s.Commit(t.Context(), &store.Commit{Session: "a:1", Prev: version, Erase: true})
	repeater := open(t, primary, "p")
	_, repeat := repeater.Commit(t.Context(), &store.Commit{Session: "a:1", Erase: true})
	walk := repeater.Walk(t.Context(), "a:", func([]string) error { return nil })
	for _, err := range []error{first, repeat, walk} {
		if err == nil || !strings.Contains(err.Error(), "0 of the 1 awaited replicas") {
			t.Errorf("while the replica has the session: %v", err)
		}
	}

	replica.Client().ClientUnpause(t.Context())
	redistest.Await(t, "a walk succeeds", func() bool { return repeater.Walk(t.Context(), "a:", func([]string) error { return nil }) == nil })
	if left := replica.Mentions("a:1"); len(left) > 0 {
		t.Errorf("the replica has %q", left)
	}
}

func TestOneFullPrimaryMakesAClusterFull(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	s := openURL(t, cluster.URL, "p")
	version := commit(t, s, storetest.Full("s"))
	if s.Full() {
		t.Fatal("full from the start")
	}
	cluster.Servers[2].Client().ConfigSet(t.Context(), "maxmemory", "1")
	redistest.Await(t, "the store is known to be full", s.Full)

	for _, server := range cluster.Servers {
		server.Client().ConfigSet(t.Context(), "maxmemory", "1")
	}
	late := openURL(t, cluster.URL, "p")
	if swapped, err := late.Swap(t.Context(), "name", nil, []byte("1")); !swapped {
		t.Errorf("swap: %v", err)
	}
	redaction := store.Commit{Session: "s", Prev: version, Head: []byte("h"), Redacts: true, Active: time.Now(), Due: time.Now()}
	commit(t, late, store.Commit{Session: "s", Prev: commit(t, late, redaction), Erase: true})
	if walked := storetest.Walked(t, late, "s"); len(walked) > 0 {
		t.Errorf("walked %q", walked)
	}
}
