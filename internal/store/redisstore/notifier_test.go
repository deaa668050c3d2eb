package redisstore

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/store/storetest"
	"github.com/lastword-gateway/lastword/internal/testkit/redistest"
)

// calls is how often some servers have run a command.
func calls(t *testing.T, command string, servers ...*redistest.Server) (total int) {
	for _, server := range servers {
		var count int
		_, _ = fmt.Sscanf(server.Client().InfoMap(t.Context(), "commandstats").Item("Commandstats", "cmdstat_"+command), "calls=%d", &count)
		total += count
	}
	return total
}

// count commits a session's next number, which is its head and its notification.
func count(ctx context.Context, s *Store, session string) (number int, err error) {
	snapshot, err := store.Read(ctx, s, store.Query{Session: session})
	if err != nil {
		return 0, err
	}
	number, _ = strconv.Atoi(string(snapshot.Head))
	next := []byte(strconv.Itoa(number + 1))
	_, err = store.Bounded(ctx, func(ctx context.Context) (store.Version, error) {
		return s.Commit(ctx, &store.Commit{Session: session, Prev: snapshot.Version, Head: next, Notifications: []store.Notification{{Topic: session, Payload: next}}})
	})
	return number + 1, err
}

// follower holds a store to the contract of store.Listener. Unlike a feed, it reads the store for
// no reason but a Resync, so a notification that is lost without one leaves it behind for good.
type follower struct {
	store   *Store
	session string

	mu            sync.Mutex
	heard         map[int]bool
	read, resyncs int
	stale         bool
}

func follow(t *testing.T, s *Store, session string) *follower {
	f := &follower{store: s, session: session, heard: map[int]bool{}}
	t.Cleanup(s.Watch(session, f))
	redistest.Await(t, session+" is subscribed", func() bool { return f.resynced() > 0 })
	f.has(t.Context(), 0)
	return f
}

func (f *follower) Notify(payload []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	number, _ := strconv.Atoi(string(payload))
	f.heard[number] = true
}

func (f *follower) Resync() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.resyncs, f.stale = f.resyncs+1, true
}

func (f *follower) resynced() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.resyncs
}

// has makes any read that is due, and reports whether every number up to last was read or heard.
func (f *follower) has(ctx context.Context, last int) bool {
	f.mu.Lock()
	stale := f.stale
	f.stale = false
	f.mu.Unlock()
	var snapshot store.Snapshot
	var err error
	if stale {
		snapshot, err = store.Read(ctx, f.store, store.Query{Session: f.session})
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	read, _ := strconv.Atoi(string(snapshot.Head))
	f.read, f.stale = max(f.read, read), f.stale || err != nil
	for number := f.read + 1; number <= last; number++ {
		if !f.heard[number] {
			return false
		}
	}
	return true
}

// awaitNext commits once more, and waits until the follower has all.
func (f *follower) awaitNext(t *testing.T, writer *Store) {
	t.Helper()
	var last int
	redistest.Await(t, "a commit gets through", func() bool {
		var err error
		last, err = count(t.Context(), writer, f.session)
		return err == nil
	})
	redistest.Await(t, fmt.Sprint(f.session, " has all up to ", last), func() bool { return f.has(t.Context(), last) })
}

// underLoad has one store commit to sessions that another follows. After each step, and so before a
// later one could repair it by chance, every follower must catch up.
func underLoad(t *testing.T, writer, reader *Store, sessions int, steps ...func()) {
	var followers []*follower
	for i := range sessions {
		followers = append(followers, follow(t, reader, fmt.Sprint("s", i)))
	}
	for _, step := range steps {
		var writing sync.WaitGroup
		var done atomic.Bool
		for _, f := range followers {
			writing.Go(func() {
				for ; !done.Load() && t.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
					_, _ = count(t.Context(), writer, f.session)
					f.has(t.Context(), 0)
				}
			})
		}
		step()
		done.Store(true)
		writing.Wait()
		for _, f := range followers {
			f.awaitNext(t, writer)
			f.awaitNext(t, writer)
		}
	}
}

func TestNoNotificationIsLostUnnoticedAsAClusterChanges(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB, ...string) *redistest.Cluster{"redis": redistest.StartCluster, "valkey": redistest.StartValkeyCluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			changeUnderLoad(t, start(t, "--cluster-node-timeout", "3600000", "--cluster-allow-replica-migration", "no"))
		})
	}
}

func changeUnderLoad(t *testing.T, cluster *redistest.Cluster) {
	replicas := map[*redistest.Server]*redistest.Server{}
	for _, primary := range cluster.Servers[:2] {
		replicas[primary] = cluster.AddReplica(primary)
	}
	const sessions = 12
	writer, reader := openURL(t, cluster.URL, "p"), openURL(t, cluster.URL, "p")
	random := rand.New(rand.NewPCG(19, 1))
	moveSessions := func() {
		for range 4 {
			cluster.MoveSlot(fmt.Sprintf("{s%d}", random.IntN(sessions)), func() {})
		}
	}
	moveProbes := func() {
		reader.routing.Lock()
		topic := reader.shardOf[slotOf("s0")].probed()
		reader.routing.Unlock()
		cluster.MoveSlot("{"+topic+"}", func() {})
	}
	// A new shard gets one session's slot, and then gives up that only slot.
	var wanderer string
	addShard := func() {
		for i := 0; wanderer == "" || cluster.OwnerOf(wanderer) != cluster.Servers[2]; i++ {
			wanderer = fmt.Sprintf("{s%d}", i)
		}
		cluster.AddShard()
		cluster.MoveSlot(wanderer, func() {})
	}
	emptyShard := func() {
		cluster.MoveSlot(wanderer, func() {})
		cluster.Servers = cluster.Servers[:3]
	}
	dropLinks := func() {
		for _, server := range cluster.Servers {
			server.Client().ClientKillByFilter(t.Context(), "type", "pubsub")
		}
	}
	restart := func() {
		cluster.Servers[2].Restart()
		redistest.Await(t, "it serves again", func() bool {
			return strings.Contains(cluster.Servers[2].Client().ClusterInfo(t.Context()).Val(), "cluster_state:ok")
		})
	}
	handOver := func() {
		replica := replicas[cluster.Servers[0]]
		replica.Client().ClusterFailover(t.Context())
		redistest.Await(t, "the old primary is a replica", func() bool {
			return cluster.Servers[0].Client().InfoMap(t.Context(), "replication").Item("Replication", "role") == "slave"
		})
	}
	crash := func() {
		// No commit is lost with it, since a follower would then rightly be ahead of the store.
		primary := cluster.Servers[1]
		primary.Client().Do(t.Context(), "client", "pause", time.Hour.Milliseconds(), "write")
		offset := func(s *redistest.Server) string {
			return s.Client().InfoMap(t.Context(), "replication").Item("Replication", "master_repl_offset")
		}
		redistest.Await(t, "the replica has all", func() bool { return offset(primary) == offset(replicas[primary]) })
		cluster.FailOver(primary, replicas[primary])
	}
	underLoad(t, writer, reader, sessions, addShard, emptyShard, moveSessions, moveProbes, dropLinks, moveSessions, restart, crash, handOver)
}

func TestSessionsNotifyOnlyTheirShardOnceOldNodesAreShutOut(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	old := cluster.OwnerOf("{/values}").Client() // It stands for a node of format 1.
	old.HSet(t.Context(), "p:{/values}", "format", "1")
	writer, reader := openURL(t, cluster.URL, "p"), openURL(t, cluster.URL, "p")
	storetest.Listen(t, reader, store.ValuesTopic) // The writer has to find out by itself.

	recorder, subscription := storetest.Listen(t, reader, "mixed"), old.Subscribe(t.Context(), "p:0|mixed")
	defer subscription.Close()
	if _, err := subscription.Receive(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := count(t.Context(), writer, "mixed"); err != nil {
		t.Fatal(err)
	}
	if got := storetest.Receive(t, subscription.Channel()).Payload; got != "1" {
		t.Fatalf("an old node heard %q", got)
	}
	first := storetest.Receive(t, recorder.Notifications)
	old.Publish(t.Context(), "p:0|mixed", "from an old node")
	if second := storetest.Receive(t, recorder.Notifications); first != "1" || second != "from an old node" {
		t.Fatalf("a new node heard %q and %q", first, second)
	}
	storetest.Receive(t, subscription.Channel())

	underLoad(t, writer, reader, 6, func() {
		if swapped, err := reader.Swap(t.Context(), store.FormatValue, []byte("1"), []byte("2")); !swapped {
			t.Fatal(err)
		}
		redistest.Await(t, "both nodes know", func() bool { return !writer.besideOldNodes.Load() && !reader.besideOldNodes.Load() })
	})
	// A marker is sent the classic way, by the same server, after the commit.
	if _, err := count(t.Context(), writer, "mixed"); err != nil {
		t.Fatal(err)
	}
	cluster.OwnerOf("{mixed}").Client().Publish(t.Context(), "p:0|mixed", "marker")
	if got := storetest.Receive(t, subscription.Channel()).Payload; got != "marker" {
		t.Errorf("%q still went to every server", got)
	}
}

func TestALostShardLeavesOtherSessionsSubscribed(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, "--cluster-require-full-coverage", "no", "--cluster-node-timeout", "3600000")
	s, lost := openURL(t, cluster.URL, "p"), cluster.OwnerOf("{/values}") // A store opens even without the format.
	var followers []*follower
	for i := range 10 {
		followers = append(followers, follow(t, s, fmt.Sprint("s", i)))
	}
	healthy := slices.DeleteFunc(slices.Clone(followers), func(f *follower) bool { return cluster.OwnerOf("{"+f.session+"}") == lost })
	lost.Kill()
	for _, f := range healthy {
		f.awaitNext(t, s)
		follow(t, openURL(t, cluster.URL, "p"), f.session).awaitNext(t, s)
	}
	lost.Restart()
	for _, f := range followers {
		f.awaitNext(t, s)
	}
	for _, f := range healthy {
		if resyncs := f.resynced(); resyncs != 1 {
			t.Errorf("%s was subscribed %d times", f.session, resyncs)
		}
	}
}

func TestAClusterThatRefusesShardedPubSubSaysSo(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"spublish", "ssubscribe"} {
		wantOpenToFail(t, asApp("redis+cluster", redistest.StartOneShard(t, userWithout(command)...)), "SPUBLISH, SSUBSCRIBE and SUNSUBSCRIBE")
	}
}

func TestARedisThatRefusesToUnsubscribeSaysSo(t *testing.T) {
	t.Parallel()
	wantOpenToFail(t, asApp("redis+cluster", redistest.StartOneShard(t, userWithout("sunsubscribe")...)), "refuses SUNSUBSCRIBE")
	wantOpenToFail(t, asApp("redis", redistest.Start(t, userWithout("unsubscribe")...)), "refuses UNSUBSCRIBE")
	wantOpenToFail(t, redistest.Start(t, "--rename-command", "unsubscribe", "").URL, "refuses UNSUBSCRIBE")
}
