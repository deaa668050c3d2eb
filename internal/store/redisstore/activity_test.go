package redisstore

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/testkit/redistest"
)

// timeline writes sessions at ever later times, and knows what the directory must then have.
type timeline struct {
	*testing.T
	now      time.Time
	versions map[string]store.Version
	times    map[string]time.Time
}

func newTimeline(t *testing.T) *timeline {
	return &timeline{T: t, now: time.Now().Truncate(time.Microsecond), versions: map[string]store.Version{}, times: map[string]time.Time{}}
}

// touch begins a session, or gives it a delta.
func (l *timeline) touch(s *Store, id string) {
	l.Helper()
	l.now = l.now.Add(time.Microsecond)
	next := store.Commit{Session: id, Prev: l.versions[id], Head: []byte("h"), Active: l.now}
	if next.Prev == "" {
		next.State, next.Label = []byte("s"), "x"
	}
	l.versions[id], l.times[id] = commit(l.T, s, next), l.now
}

func (l *timeline) erase(s *Store, id string) {
	l.Helper()
	l.versions[id] = commit(l.T, s, store.Commit{Session: id, Prev: l.versions[id], Erase: true})
	delete(l.times, id)
}

func (l *timeline) wantListed(s *Store, selection store.Selection) {
	l.Helper()
	var want []store.Listed
	for id, at := range l.times {
		want = append(want, store.Listed{Session: id, Active: at})
	}
	slices.SortFunc(want, store.NewestFirst)
	selection.Limit = len(want) + 1
	got, err := s.Recent(l.Context(), selection)
	if err != nil || !slices.EqualFunc(got, want, func(a, b store.Listed) bool { return store.NewestFirst(a, b) == 0 }) {
		l.Fatalf("listed %v, %v; want %v", got, err, want)
	}
}

func TestDeltasLeaveTheDirectorysShardAlone(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	nodes, directory := []*Store{openURL(t, cluster.URL, "p"), openURL(t, cluster.URL, "p")}, cluster.OwnerOf("{/directory}")
	l := newTimeline(t)
	// One shard then has more times than one script takes.
	var ids []string
	other := cluster.Servers[slices.IndexFunc(cluster.Servers, func(s *redistest.Server) bool { return s != directory })]
	for i := 0; len(ids) <= idsPerPage; i++ {
		if server, _ := nodes[0].serverOf(t.Context(), fmt.Sprint("a:", i)); server.Options().Addr == other.Addr {
			ids = append(ids, fmt.Sprint("a:", i))
			l.touch(nodes[0], ids[len(ids)-1])
		}
	}
	before := calls(t, "zadd", directory)
	for i, id := range ids {
		l.touch(nodes[i%2], id)
	}
	if writes := calls(t, "zadd", directory) - before; writes > 0 {
		t.Errorf("the directory's shard took %d writes", writes)
	}
	l.wantListed(nodes[1], store.Selection{})
	if left := other.Client().Keys(t.Context(), "*:activity").Val(); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
}

func TestListingsOfAClusterHaveEveryCommitThatHasEnded(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	nodes, random := []*Store{openURL(t, cluster.URL, "p"), openURL(t, cluster.URL, "p")}, rand.New(rand.NewPCG(19, 3))
	l := newTimeline(t)
	// Other listings are always collecting, so commits fall between their reads and their removals.
	var others errgroup.Group
	done := make(chan struct{})
	defer func() {
		close(done)
		if err := others.Wait(); err != nil {
			t.Error(err)
		}
	}()
	for _, s := range nodes {
		others.Go(func() error {
			for {
				select {
				case <-done:
					return nil
				case <-time.After(time.Millisecond):
					if _, err := s.Named(t.Context(), "", "", 1); err != nil {
						return err
					}
				}
			}
		})
	}
	for range 600 {
		switch s, id := nodes[random.IntN(2)], fmt.Sprint("a:", random.IntN(6)); random.IntN(10) {
		case 0:
			l.erase(s, id)
		case 1:
			l.wantListed(s, store.Selection{})
		case 2:
			l.wantListed(s, store.Selection{Group: "a:", Label: "x"})
		default:
			l.touch(s, id)
		}
	}
}

func TestATimeOnAShardOutlivesSlotMovesAndTheDirectorysLoss(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	s, l := openURL(t, cluster.URL, "p"), newTimeline(t)
	l.touch(s, "s")
	for range 2 {
		server, _ := s.serverOf(t.Context(), "s")
		key := s.activity.keys[s.placeOn(t.Context(), server, &s.activity.spreadSet)]
		l.touch(s, "s")
		cluster.MoveSlot(key, func() { l.wantListed(s, store.Selection{}) })
		l.touch(s, "s")
		l.wantListed(s, store.Selection{})
	}

	s.client.Del(t.Context(), s.keys.directory()...)
	l.touch(s, "s")
	l.wantListed(s, store.Selection{})

	l.touch(s, "s")
	l.erase(s, "s")
	for _, server := range cluster.Servers {
		if left := server.Client().Keys(t.Context(), "*").Val(); len(left) > 0 {
			t.Errorf("an erase left %q", left)
		}
	}
}
