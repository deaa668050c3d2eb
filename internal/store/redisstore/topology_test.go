package redisstore

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/store/storetest"
	"github.com/lastword-gateway/lastword/internal/testkit/redistest"
)

// leastPrivilege is the user that docs/redis.md gives.
const leastPrivilege = "~lastword* &lastword* +@read +@write +@scripting +@pubsub +@connection +time -@dangerous +info"

func TestConformanceAsPeopleRunRedis(t *testing.T) {
	for name, start := range map[string]func(*testing.T) string{
		"valkey":   func(t *testing.T) string { return redistest.StartValkey(t).URL },
		"sentinel": func(t *testing.T) string { return redistest.StartSentinel(t).URL + "&await_replicas=1" },
		"cluster": func(t *testing.T) string {
			cluster := redistest.StartCluster(t, strings.Fields("--user gateway on >pass +cluster|slots +cluster|shards "+leastPrivilege)...)
			return strings.Replace(cluster.URL, "://", "://gateway:pass@", 1)
		},
		"valkey cluster": func(t *testing.T) string { return redistest.StartValkeyCluster(t).URL },
		"tls":            redistest.StartTLS,
		"acl": func(t *testing.T) string {
			server := redistest.Start(t, strings.Fields("--user default off --user gateway on >p@ss "+leastPrivilege)...)
			return "redis://gateway:p%40ss@" + server.Addr + "/2"
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := start(t)
			storetest.Run(t, func(t *testing.T) store.Store { return openURL(t, url, "lastword"+rand.Text()) })
		})
	}
}

func wantOpenToFail(t *testing.T, url, cause string) {
	t.Helper()
	_, err := Open(t.Context(), Options{URL: url, Prefix: "p", TTL: time.Hour, Logger: slog.New(slog.DiscardHandler)})
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Fatalf("want a failure that names %q, got %v", cause, err)
	}
}

func TestUntrustedCertificateIsRefused(t *testing.T) {
	t.Parallel()
	url, _, _ := strings.Cut(redistest.StartTLS(t), "?")
	wantOpenToFail(t, url, "certificate")
}

func TestUserWithoutChannelsIsRefused(t *testing.T) {
	t.Parallel()
	wantOpenToFail(t, redistest.Start(t, strings.Fields("--user default on nopass ~* resetchannels +@all")...).URL, "subscribe on p:0|*")
}

// retry repeats a commit through an outage, as a producer would.
func retry(t *testing.T, s *Store, text string) {
	t.Helper()
	redistest.Await(t, "a commit gets through", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), store.Timeout)
		defer cancel()
		snapshot, err := s.Read(ctx, store.Query{Session: "s", Tail: true})
		if err != nil || strings.HasSuffix(string(snapshot.Tail), text) {
			return err == nil
		}
		next := appending(snapshot.Version, text)
		_, err = s.Commit(ctx, &next)
		return err == nil
	})
}

func TestAwaitedCommitsSurviveAFailover(t *testing.T) {
	t.Parallel()
	group := redistest.StartSentinel(t)
	s := openURL(t, group.URL+"&await_replicas=1", "p")
	recorder := storetest.Listen(t, s, "s")
	commit(t, s, appending("", "a"))
	for len(recorder.Resyncs) > 0 {
		<-recorder.Resyncs
	}
	old := group.Primary()
	old.Kill()
	if s.Ready(t.Context()) == nil {
		t.Fatal("ready without a primary")
	}
	storetest.Receive(t, recorder.Resyncs)
	retry(t, s, "b")
	if tail := read(t, s).Tail; string(tail) != "ab" || group.Primary() == old {
		t.Fatalf("tail %q", tail)
	}
}

func TestCommitIsRefusedWithoutItsReplicas(t *testing.T) {
	t.Parallel()
	s := openURL(t, redistest.Start(t).URL+"?await_replicas=1", "p")
	first := appending("", "a")
	if _, err := s.Commit(t.Context(), &first); err == nil || !strings.Contains(err.Error(), "0 of the 1 awaited replicas") {
		t.Fatalf("commit: %v", err)
	}
	if s.Ready(t.Context()) == nil {
		t.Fatal("ready without its replica")
	}
}

func TestSessionIsWholeThroughSlotMoves(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	wantOpenToFail(t, cluster.OwnerOf("{/directory}").URL, "redis+cluster://")
	s := openURL(t, cluster.URL, "p")
	recorder := storetest.Listen(t, s, "s")
	version, want := commit(t, s, storetest.Full("s")), string(read(t, s).Tail)
	for move := range 3 {
		next := appending(version, fmt.Sprint(move))
		want += fmt.Sprint(move)
		done := make(chan error, 1)
		cluster.MoveSlot("{s}", func() {
			// Half of the session's keys have gone over.
			before := cluster.Refusals()
			go func() {
				var err error
				version, err = s.Commit(t.Context(), &next)
				done <- err
			}()
			redistest.Await(t, "the commit meets the move", func() bool { return cluster.Refusals() > before })
		})
		if err := <-done; err != nil {
			t.Fatal(err)
		}
		// The subscription follows the slot, and says so.
		storetest.Receive(t, recorder.Resyncs)
		version = commit(t, s, store.Commit{Session: "s", Prev: version, Head: []byte("h"), Notifications: []store.Notification{{Topic: "s", Payload: next.Tail.Append}}})
		if got := read(t, s); string(got.Tail) != want || got.Records[0] == nil || storetest.Receive(t, recorder.Notifications) != fmt.Sprint(move) {
			t.Fatalf("after move %d: %+v", move, got)
		}
	}
}
