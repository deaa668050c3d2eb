package gateway_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/gateway"
	gt "github.com/lastword-gateway/lastword/internal/testkit/gatewaytest"
	"github.com/lastword-gateway/lastword/internal/testkit/pgtest"
)

func wantRetryLater(t *testing.T, response gt.Response) {
	t.Helper()
	if response.Refused(503, "unavailable"); response.Header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
}

func TestSocketsOutlastAStoreOutage(t *testing.T) {
	t.Parallel()
	gt.EachOwnServer(t, func(t *testing.T, n *gt.Node, server gt.Server) {
		token, keyed := n.Token("u", "", "s"), n.With("Idempotency-Key", "k")
		v, stream, late := n.As(token).Watch("s"), n.SSE(eventsPath), n.Connect()
		keyed.Publish("s", gt.Delta("a"))
		v.EventsThrough(1)

		server.Kill()
		wantRetryLater(t, keyed.With("Lastword-Offset", "1").Post(eventsPath, gt.Delta("b")))
		wantRetryLater(t, n.As(token).Get("/v1/sessions/s"))
		wantRetryLater(t, n.Get("/readyz"))
		n.Get("/healthz").OK()
		late.Send(`{"type":"publish","session":"s","events":[%s],"id":1}`, ping)
		late.Expect(`{"type":"error","id":1,"code":"unavailable"}`)
		late.Subscribe("s", "")
		newcomer := n.Dial()
		newcomer.Send(`{"type":"auth","token":%q}`, token)
		wantClose(t, newcomer, 1013)
		wantOpen(v)

		server.Restart()
		n.Eventually("the node is ready", func() bool { return n.Get("/readyz").Status == 200 })
		keyed.Publish("s", gt.Delta("a"), gt.Delta("b")).Want(`{"seq":2,"duplicates":1}`)
		v.Expect(`{"type":"events","events":[{"text":"b","seq":2}]}`)
		wantText(t, stream.EventsThrough(2), "ab")
		wantText(t, late.EventsThrough(2), "ab")
	})
}

func TestAnOutageBeforeARouteIsCalledDoesNotTakeTheMessageBack(t *testing.T) {
	t.Parallel()
	gt.EachOwnServer(t, func(t *testing.T, n *gt.Node, server gt.Server) {
		route := withPuppet(t, n)
		// Another chat holds the only slot, so the second call is made only once the store is down.
		other := beginChat(n, n.Caller, `{"id":"other","messages":[`+asked("other")+`]}`)
		holder := route.next("")
		answer := beginChat(n, n.With("Lastword-History", "whole"), submit(asked("one")))
		n.Eventually("its turn is open", func() bool { return len(lastPage(n).At("messages").List()) == 2 })

		server.Kill()
		holder.answers(http.StatusAccepted).ends()
		wantRetryLater(t, n.Get(nativeChat))
		wantRetryLater(t, n.Get(nativeChat))
		server.Restart()
		route.next("").replies("ONE")
		chatBecomes(t, n, "one ONE")
		n.Post("/v1/ai-sdk/chat/other/stop", "").OK()
		other()
		answer()
	}, speakingAISDK, longLeases, func(c *gateway.Config) { c.MaxAgentCalls = 1 })
}

func TestARepeatedChatRequestIsAcknowledgedOnlyOnceTheReplicasHaveIt(t *testing.T) {
	t.Parallel()
	n := gt.OnRedis(t, longLeases, queueing)
	// There is no replica, so nothing that waits for one succeeds.
	careful := n.Peer(func(c *gateway.Config) { c.Store += "?await_replicas=1" }).With("Prefer", "respond-async")
	post(n.With("Idempotency-Key", "started"), submit(asked("started")))
	workerOf(t, n).begins("started")
	post(n.With("Idempotency-Key", "queued"), submit(asked("queued"))).Want(`{"queued":true}`)
	for _, text := range []string{"started", "queued"} {
		wantRetryLater(t, careful.With("Idempotency-Key", text).Post(chatPath, submit(asked(text))))
	}
}

func TestARepeatedLastPushIsAcknowledgedOnlyOnceTheReplicasHaveIt(t *testing.T) {
	t.Parallel()
	n := gt.OnRedis(t, longLeases)
	backend := withPuppet(t, n)
	sendWhen(n.Caller, "one", "").OK()
	call := backend.next("message").accepts()
	call.worker(n).pushes(gt.Delta("O"), `{"type":"turn.completed"}`).Want(`{"ended":true}`)
	// There is no replica, so nothing that waits for one succeeds.
	careful := n.Peer(func(c *gateway.Config) { c.Store += "?await_replicas=1" })
	wantRetryLater(t, call.worker(careful).try(gt.Delta("O"), `{"type":"turn.completed"}`))
}

func pauseStore(t *testing.T, n *gt.Node, pause time.Duration) {
	if n.Redis != nil {
		mustSucceed(t, n.Redis.Client().ClientPause(t.Context(), pause).Err())
		return
	}
	// The server ends this transaction, and its locks, after the pause.
	_, err := n.Postgres.Connect(t).Exec(t.Context(), fmt.Sprintf("set idle_in_transaction_session_timeout = %d; begin; lock %[2]s.sessions, %[2]s.shared_values",
		pause.Milliseconds(), n.Config.KeyPrefix))
	mustSucceed(t, err)
}

func TestStoreThatHangs(t *testing.T) {
	t.Parallel()
	gt.EachServer(t, func(t *testing.T, n *gt.Node) {
		token, keyed, v := n.Token("u", "", "s"), n.With("Idempotency-Key", "k"), n.Watch("s")
		keyed.Publish("s", gt.Delta("a"))

		// The pause outlasts the five seconds within which an answer is promised, so a
		// gateway that waited for the store would answer 200.
		pauseStore(t, n, 5500*time.Millisecond)
		newcomer := n.Dial()
		newcomer.Send(`{"type":"auth","token":%q}`, token)
		wantRetryLater(t, keyed.With("Lastword-Offset", "1").Post(eventsPath, gt.Delta("b")))
		wantClose(t, newcomer, 1013)

		n.Eventually("the node is ready", func() bool { return n.Get("/readyz").Status == 200 })
		keyed.Publish("s", gt.Delta("a"), gt.Delta("b"), gt.Delta("c")).Want(`{"seq":3}`)
		wantText(t, v.EventsThrough(3), "abc")
	}, func(c *gateway.Config) { c.AuthTimeout = 2 * time.Second })
}

func TestLastNoticeLostWithTheLink(t *testing.T) {
	t.Parallel()
	gt.EachServer(t, func(_ *testing.T, n *gt.Node) {
		v := n.Peer().Watch("s")
		n.CutNotifications()
		n.Publish("s", ping)
		v.Expect(`{"type":"events","events":[{"seq":1}]}`)
	})
}

func TestAPromotedPostgresReplicaResetsViewersOfWhatItLost(t *testing.T) {
	t.Parallel()
	primary := pgtest.Start(t)
	replica := primary.Replica(primary.Addr)
	n := gt.Embedded(t, func(c *gateway.Config) { c.Store = pgtest.URL(primary.Addr, replica.Addr) })
	peer := n.Peer()
	live, unaffected := peer.Watch("s"), peer.Watch("other")
	n.Publish("s", gt.Delta("kept"))
	n.Publish("other", gt.Delta("a"))
	kept := latestCursor(live, 1)
	unaffected.EventsThrough(1)
	replica.AwaitReplay(primary)
	replica.Kill()
	n.Publish("s", gt.Delta("lost"), gt.Delta("lost"))
	lost := latestCursor(live, 3)

	primary.Kill()
	replica.Restart()
	wantRetryLater(t, n.Get("/readyz"))
	replica.Promote()
	live.Expect(`{"type":"subscribed","reset":true}`)
	n.Eventually("the node is ready", func() bool { return n.Get("/readyz").Status == 200 })
	n.Publish("s", gt.Delta("new"), gt.Delta("new")).Want(`{"seq":3}`)
	wantText(t, live.EventsThrough(3), "keptnewnew")
	n.Publish("other", gt.Delta("b"))
	unaffected.Expect(`{"type":"events","events":[{"text":"b","seq":2}]}`)
	for cursor, reset := range map[string]bool{kept: false, lost: true} {
		v := n.Connect()
		v.Subscribe("s", cursor)
		v.Expect(`{"type":"subscribed","reset":%t}`, reset)
	}
}
