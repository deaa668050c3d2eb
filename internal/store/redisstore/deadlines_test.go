package redisstore

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/testkit/redistest"
)

func TestAPollReadsOneIndexOfEachShardAndAtTimesAll(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	s := openURL(t, cluster.URL, "p")
	poll := func(sinceAll time.Duration) (found, reads int) {
		t.Helper()
		before := calls(t, "zrange", cluster.Servers...)
		s.deadlines.since = time.Now().Add(-sinceAll)
		deadlines, err := s.Earliest(t.Context(), 10)
		if err != nil {
			t.Fatal(err)
		}
		return len(deadlines), calls(t, "zrange", cluster.Servers...) - before
	}
	const lately = -time.Hour // However slow the machine is.
	poll(s.deadlines.readAllAfter)
	if _, reads := poll(lately); reads != len(cluster.Servers) {
		t.Errorf("an idle poll made %d reads", reads)
	}
	// A node with another map of the Cluster adds this.
	s.client.ZAdd(t.Context(), s.deadlines.keys[spreadKeys], redis.Z{Member: "tag@32 s"})
	if found, _ := poll(s.deadlines.readAllAfter); found != 1 {
		t.Errorf("a poll of all found %d", found)
	}
	if found, reads := poll(lately); found != 1 || reads != len(cluster.Servers)+1 {
		t.Errorf("the next found %d in %d reads", found, reads)
	}
}

func TestAClustersDeadlinesOutliveSlotMovesAndOtherShards(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, "--cluster-require-full-coverage", "no")
	s := openURL(t, cluster.URL, "p")
	// An earlier release kept every deadline here.
	s.client.ZAdd(t.Context(), "p:{/deadlines}", redis.Z{Member: "tag earlier"})
	want, versions := []string{"earlier"}, map[string]store.Version{}
	for i := range 30 {
		id := fmt.Sprint("s", i)
		want, versions[id] = append(want, id), commit(t, s, store.Commit{Session: id, Head: []byte("h"), Due: time.UnixMilli(int64(1 + i))})
	}
	check := func(when string, wantError bool) []store.Deadline {
		t.Helper()
		deadlines, err := s.Earliest(t.Context(), 100)
		var got []string
		for _, d := range deadlines {
			got = append(got, d.Session)
		}
		if !slices.Equal(got, want) || (err != nil) != wantError {
			t.Fatalf("%s: got %q, %v; want %q", when, got, err, want)
		}
		return deadlines
	}
	dead := cluster.OwnerOf("{/deadlines}")
	deadlines := check("at first", false)[1:]

	moved := deadlines[slices.IndexFunc(deadlines, func(d store.Deadline) bool { return cluster.OwnerOf("{"+d.Session+"}") == cluster.Servers[2] })]
	cluster.MoveSlot(s.indexOf(moved), func() { check("during a move", false) })
	version := commit(t, s, store.Commit{Session: moved.Session, Prev: versions[moved.Session], Head: []byte("h"), Fired: []store.Deadline{moved}})
	others := slices.DeleteFunc(want, func(id string) bool { return id == moved.Session })
	want = slices.Concat(others, []string{moved.Session})
	recheck := check("after a move", false)[len(others):]
	commit(t, s, store.Commit{Session: moved.Session, Prev: version, Head: []byte("h"), Fired: recheck})
	want = others
	check("after its recheck", false)

	want = slices.DeleteFunc(want[1:], func(id string) bool { return cluster.OwnerOf("{"+id+"}") == dead })
	dead.Kill()
	check("without a shard", true)
}

func TestAReplacedPrimarysCommitUsesUpNoDeadlineOfItsSuccessor(t *testing.T) {
	t.Parallel()
	cluster, ctx := redistest.StartCluster(t), t.Context()
	s, old := openURL(t, cluster.URL, "p"), cluster.OwnerOf("{s}")
	commit(t, s, store.Commit{Session: "s", Head: []byte("h"), Due: time.UnixMilli(1)})
	fired, err := s.Earliest(ctx, 10)
	if err != nil || len(fired) != 1 {
		t.Fatalf("got %v, %v", fired, err)
	}
	replica := cluster.AddReplica(old)
	if err := replica.Client().Do(ctx, "cluster", "failover", "takeover").Err(); err != nil {
		t.Fatal(err)
	}
	redistest.Await(t, "the old primary redirects", func() bool {
		return redis.HasErrorPrefix(old.Client().Exists(ctx, "{s}").Err(), "MOVED")
	})

	// The node was held up between its commit on the old primary and this.
	s.removeFired(ctx, old.Client(), "{s}", fired, true)
	if left, err := replica.Client().ZRange(ctx, s.indexOf(fired[0]), 0, -1).Result(); !slices.Equal(left, []string{deadlineMember(fired[0])}) {
		t.Errorf("the new primary has the deadlines %q: %v", left, err)
	}
}

func TestADeadlineInAMovedSlotOutlivesEachLossOfACommitThatUsedItUp(t *testing.T) {
	t.Parallel()
	cluster, ctx := redistest.StartCluster(t), t.Context()
	s, old := openURL(t, cluster.URL, "p"), cluster.OwnerOf("{s}")
	version := commit(t, s, store.Commit{Session: "s", Head: []byte("h"), Due: time.Now()})
	fired, err := s.Earliest(ctx, 10)
	if err != nil || len(fired) != 1 {
		t.Fatalf("got %v, %v", fired, err)
	}
	cluster.MoveSlot(s.indexOf(fired[0]), func() {})
	for range 2 {
		replica := cluster.AddReplica(old)
		replica.Starve()
		commit(t, s, store.Commit{Session: "s", Prev: version, Head: []byte("h"), Fired: fired})
		if err := replica.Client().Do(ctx, "cluster", "failover", "takeover").Err(); err != nil {
			t.Fatal(err)
		}
		redistest.Await(t, "the commit is lost", func() bool {
			snapshot, _ := s.Read(ctx, store.Query{Session: "s"})
			return snapshot.Version == version
		})
		redistest.Await(t, "the indexes can be read", func() bool {
			fired, err = s.Earliest(ctx, 10)
			return err == nil
		})
		// The store's own repair may have come by.
		fired = slices.DeleteFunc(fired, func(d store.Deadline) bool { return !strings.HasPrefix(d.Tag, recheckTag) })
		if len(fired) != 1 || fired[0].Session != "s" || fired[0].Due.After(s.Now().Add(recheckAfter+time.Second)) {
			t.Fatalf("the session is to be woken by %v", fired)
		}
		cluster.Servers[slices.Index(cluster.Servers, old)], old = replica, replica
	}
}

// The node that made the commit that needed the deadline may have died before it could remove the entry.
func TestADeadlineThatIsApartIsRecheckedAtLeastOnce(t *testing.T) {
	t.Parallel()
	s, fired := open(t, redistest.Start(t), "p"), []store.Deadline{{Session: "s", Tag: "tag"}}
	for _, want := range []int{1, 0} {
		s.removeApart(t.Context(), fired[0], false)
		if fired, _ = s.Earliest(t.Context(), 10); len(fired) != want {
			t.Fatalf("the index has %v", fired)
		}
	}
}

func TestOverdueDeadlinesThatAnIndexHasLostArePutBack(t *testing.T) {
	t.Parallel()
	for name, url := range map[string]string{
		"cluster": redistest.StartCluster(t).URL,
		"proxy":   asApp("redis", redistest.StartOneShard(t, userWithout("cluster")...)),
	} {
		t.Run(name, func(t *testing.T) {
			s, ctx := openURL(t, url, "p"), t.Context()
			overdue, later := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
			at := func(due time.Time) []store.Deadline { return []store.Deadline{{Due: due}} }
			for id, commits := range map[string][]store.Commit{
				"waits":           {{Due: overdue}, {}},
				"waits-again":     {{Due: overdue.Add(-time.Minute)}, {Fired: at(overdue.Add(-time.Minute)), Due: overdue}},
				"woken-too-early": {{Due: overdue}, {Fired: at(overdue.Add(-time.Minute))}},
				"done":            {{Due: overdue}, {Fired: at(overdue)}},
				"not-due":         {{Due: overdue}, {Fired: at(overdue), Due: later}},
				"begun-anew":      {{Due: overdue}, {Erase: true}},
			} {
				var version store.Version
				for _, c := range commits {
					c.Session, c.Prev, c.Head = id, version, []byte("h")
					version = commit(t, s, c)
				}
			}
			for _, index := range s.deadlines.keys {
				s.client.Del(ctx, index)
			}
			// A second pass stands for another node.
			for r, rounds := (&repairer{Store: s}), 0; rounds < 2*slotCount/slotsPerRepair; rounds++ {
				if err := r.repair(ctx); err != nil {
					t.Fatal(err)
				}
			}
			deadlines, err := s.Earliest(ctx, 10)
			var got []string
			for _, d := range deadlines {
				if got = append(got, d.Session); d.Due.UnixMilli() != overdue.UnixMilli() {
					t.Errorf("%s is due at %v", d.Session, d.Due)
				}
			}
			if slices.Sort(got); err != nil || !slices.Equal(got, []string{"waits", "waits-again", "woken-too-early"}) {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
}
