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

func labelled(id, label string, at time.Time) store.Commit {
	return store.Commit{Session: id, Head: []byte("h"), State: []byte(label), Label: label, Active: at}
}

func wantRecent(t *testing.T, s *Store, group, label string, want ...string) {
	t.Helper()
	listed, err := s.Recent(t.Context(), store.Selection{Group: group, Label: label, Limit: 10})
	var got []string
	for _, l := range listed {
		got = append(got, l.Session+"="+l.Label)
	}
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("%q with %q has %q, want %q: %v", group, label, got, want, err)
	}
}

func reindex(t *testing.T, s *Store) {
	t.Helper()
	if err := s.Reindex(t.Context(), storetest.LabelInState); err != nil {
		t.Fatal(err)
	}
}

func TestAnIDHasFewEntriesHoweverManyColons(t *testing.T) {
	t.Parallel()
	s, id := open(t, redistest.Start(t), "p"), strings.Repeat(":", 200)
	commit(t, s, labelled(id, "x", time.Now()))
	if entries := s.client.ZCard(t.Context(), s.keys.index()).Val(); entries != 1+store.GroupDepth {
		t.Errorf("it has %d entries", entries)
	}
}

func TestOnlyTheFirstOfARunOfDeltasTouchesTheIndex(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s, at := open(t, server, "p"), time.Now().Add(-time.Minute)
	version := commit(t, s, labelled("a:s", "x", at))
	for range 2 {
		stop := server.RecordScripts()
		for i := range 20 {
			at = at.Add(time.Millisecond)
			delta, done := appending(version, "more"), make(chan store.Version, 1)
			delta.Session, delta.Active, delta.Label, delta.Notifications = "a:s", at, "x", []store.Notification{{Topic: "a:s"}}
			delta.ReserveRetry = i%2 == 1 // That takes the full script.
			s.StartCommit(&delta, time.Now().Add(time.Minute), func(v store.Version, _ error) { done <- v })
			version = storetest.Receive(t, done)
		}
		var touched []string
		for _, run := range stop() {
			touched = append(touched, slices.DeleteFunc(run.Touched, func(key string) bool { return !slices.Contains(s.keys.directory()[2:], key) })...)
		}
		if !slices.Equal(touched, []string{s.keys.unsettled()}) {
			t.Errorf("20 deltas touched %q", touched)
		}
		reindex(t, s)
	}
}

// Such a store has only the two sets. It has more sessions than a page of any pass, and all have one time.
func TestAStoreOfFormat1IsIndexed(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s, at := open(t, server, "p"), time.Now().Add(-time.Minute)
	large := labelled("a:0", "rare", at)
	large.State = append(large.State, strings.Repeat(" ", smallState)...)
	commit(t, s, large)
	for i := range 2*idsPerPage + 1 {
		commit(t, s, labelled(fmt.Sprint("b:", i), "usual", at))
	}
	s.client.Del(t.Context(), s.keys.index(), s.keys.filed())
	if others, err := s.Recent(t.Context(), store.Selection{Group: "a:", Label: "rare", Limit: 1}); err != nil || len(others) != 1 || others[0].Label != "" {
		t.Fatalf("without an index it lists %v: %v", others, err)
	}
	reindex(t, s)
	wantRecent(t, s, "", "rare", "a:0=rare")

	// That release erases a session, and stores one whose time the passes have left behind.
	s.client.ZRem(t.Context(), s.keys.byTime(), "a:0")
	s.client.ZRem(t.Context(), s.keys.byName(), "a:0")
	s.client.Del(t.Context(), s.keys.session("a:0")...)
	reindex(t, s)
	if left := server.Mentions("a:0"); len(left) > 0 {
		t.Errorf("%q name the erased session", left)
	}
	s.client.HSet(t.Context(), s.keys.session("a:1")[0], "v", "v", "h", "h", "n", 1, "s", "rare")
	s.client.ZAdd(t.Context(), s.keys.byTime(), redis.Z{Member: "a:1", Score: float64(at.UnixMicro())})
	reindex(t, s)
	wantRecent(t, s, "a:", "", "a:1=rare")
}

func TestAClusterMendsTheLabelsThatItLost(t *testing.T) {
	t.Parallel()
	s, at := openURL(t, redistest.StartCluster(t).URL, "p"), time.Now().Add(-time.Minute)
	id := "a:0"
	for n := 0; slotOf(id) >= slotsPerRepair; n++ {
		id = fmt.Sprint("a:", n)
	}
	relabel := func(label string, after time.Duration) {
		snapshot, _ := s.Read(t.Context(), store.Query{Session: id})
		next := labelled(id, label, at.Add(after))
		next.Prev = snapshot.Version
		if _, err := s.do(t.Context(), s.commitOperation(&next, s.versions.Next(), false)); err != nil {
			t.Fatal(err)
		}
	}
	first := labelled(id, "first", at)
	commit(t, s, first)

	// The node dies between a commit and its filing.
	relabel("second", time.Second)
	reindex(t, s)
	wantRecent(t, s, "a:", "second", id+"=second")

	// A filing comes late.
	s.fileCommitted(t.Context(), &first)
	wantRecent(t, s, "a:", "second", id+"=second")

	// A failover loses all that the directory was told of a commit.
	relabel("third", time.Second)
	s.client.Del(t.Context(), s.keys.unsettled())
	if err := (&repairer{Store: s}).repair(t.Context()); err != nil {
		t.Fatal(err)
	}
	reindex(t, s)
	wantRecent(t, s, "a:", "third", id+"=third")

	// A filing comes after the erase.
	snapshot, _ := s.Read(t.Context(), store.Query{Session: id})
	commit(t, s, store.Commit{Session: id, Prev: snapshot.Version, Erase: true})
	s.fileCommitted(t.Context(), &first)
	reindex(t, s)
	if left := s.client.Exists(t.Context(), s.keys.directory()...).Val(); left > 0 {
		t.Errorf("%d keys of the directory are left", left)
	}
}

func TestAFullRedisIsNotIndexedPastItsLimit(t *testing.T) {
	t.Parallel()
	s := open(t, redistest.Start(t), "p")
	commit(t, s, labelled("a:1", "x", time.Now().Add(-time.Minute)))
	s.client.Del(t.Context(), s.keys.index(), s.keys.filed())
	s.client.ConfigSet(t.Context(), "maxmemory", "1")
	if err := s.Reindex(t.Context(), storetest.LabelInState); err == nil {
		t.Error("the index grew")
	}
	wantRecent(t, s, "a:", "x", "a:1=")
	s.client.ConfigSet(t.Context(), "maxmemory", "0")
	reindex(t, s)
	wantRecent(t, s, "a:", "x", "a:1=x")
}

func TestAWaveOfExpiriesLeavesNoEntries(t *testing.T) {
	t.Parallel()
	s := open(t, redistest.Start(t), "p")
	for i := range entriesPerSweep + 10 {
		expired := labelled(fmt.Sprint("a:", i), "x", time.Now())
		expired.Expires = time.Now()
		commit(t, s, expired)
	}
	redistest.Await(t, "the directory is empty", func() bool { return s.client.Exists(t.Context(), s.keys.directory()...).Val() == 0 })
}
