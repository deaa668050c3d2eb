package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/client"
)

// startProducer runs `publish --lease` on session "chat", and gives it its first lines.
func startProducer(n *node, lines ...string) *process {
	n.t.Helper()
	producer := start(n.t, n.clientEnv(), "publish", "--lease", "chat")
	producer.write(strings.Join(lines, "\n") + "\n")
	return producer
}

// wavered reports whether a lease lapsed while its holder lived.
func wavered(n *node, session string) bool {
	return len(ofType(n.history(session), "turn.recovering")) > 0
}

func TestAKilledProducersTurnEndsOnce(t *testing.T) {
	t.Parallel()
	withLongEnoughWait(t, time.Second, func(t *testing.T, ttl time.Duration) bool {
		a, b := startPair(t, "LASTWORD_LEASE_TTL="+ttl.String(), "LASTWORD_RECOVERY_WINDOW=300ms")
		v := b.watch("chat")
		producer := startProducer(a, turnStarted, pendingJob(0), delta("half"))
		v.readEvent("assistant.delta")
		tail := start(t, b.clientEnv(), "tail", "--until-end", "chat")
		producer.kill()
		v.readEvent("turn.failed")
		if len(ofType(v.events, "turn.resumed")) > 0 {
			return false
		}

		tail.expectExit(1, "the agent is gone", "agent_lost")
		a.pass(ttl)
		a.expectStory("chat", "turn.started tool.completed assistant.delta(half) turn.recovering background.updated(lost) turn.failed(agent_lost)")
		b.get("/v1/sessions/chat").expect(http.StatusOK, `"status":"failed"`, `"pending_jobs":[]`)
		return true
	})
}

func TestASilentAgentThatRenewsStaysRunning(t *testing.T) {
	t.Parallel()
	withLongEnoughWait(t, 800*time.Millisecond, func(t *testing.T, ttl time.Duration) bool {
		speak := make(chan struct{})
		agent := startBackend(t, func(w http.ResponseWriter, r *http.Request, _ client.Dispatch, _ int) {
			send := client.Stream(w)
			select {
			case <-speak:
				_ = send(json.RawMessage(delta("at last")))
			case <-r.Context().Done():
			}
		})
		a, b := startPair(t, append(agent.env, "LASTWORD_LEASE_TTL="+ttl.String(), "LASTWORD_RETRY_WAITS=1ms")...)
		v := b.watch("chat")
		producer := startProducer(a, turnStarted, pendingJob(0))
		a.say("streamed", "hi")
		v.readEvent("tool.completed")

		b.pass(6 * ttl)
		if wavered(b, "chat") || len(agent.callsFor("streamed")) > 1 {
			return false
		}
		if leased, streamed := b.status("chat"), b.status("streamed"); leased != "running" || streamed != "running" {
			t.Errorf("after the silence the turns are %s and %s", leased, streamed)
		}
		close(speak)
		producer.write(turnCompleted)
		producer.stdin.Close()
		producer.expectExit(0)
		b.await("streamed", "turn.completed")
		b.expectStory("chat", "turn.started tool.completed turn.completed")
		b.expectStory("streamed", "user.message(hi) turn.started assistant.delta(at last) turn.completed")
		// The lease was released, so this needs no fence.
		b.publish("chat", delta("free"))
		return true
	})
}

func TestAReplacedProducerStoresNothingMore(t *testing.T) {
	t.Parallel()
	a, b := startPair(t, "LASTWORD_LEASE_TTL=1h", "LASTWORD_RECOVERY_WINDOW=1h")
	a.kill()
	a.env = append(a.env, "LASTWORD_LEASE_TTL=500ms")
	a.restart()
	v := b.watch("chat")
	first := startProducer(a, turnStarted, delta("A before"))
	v.readEvent("assistant.delta")
	first.signal(syscall.SIGSTOP)
	first.write(delta("A after") + "\n" + turnCompleted + "\n")
	eventually(t, "the lease to lapse", func() bool { return b.status("chat") == "recovering" })

	second := startProducer(b, delta("B one, "))
	v.readEvent("assistant.delta")
	first.signal(syscall.SIGCONT)
	first.expectExit(1, "stop writing")
	run(t, a.clientEnv(), delta("C"), "publish", "--lease", "chat").expectExit(1, "lease is held", "lastword publish#")
	second.write(delta("B two") + "\n" + turnCompleted + "\n")
	v.readEvent("turn.completed")

	expectSameText(t, textOf(a.history("chat")), "A beforeB one, B two")
	expectSameText(t, shownText(v.events), "B one, B two")
	expectSameText(t, run(t, a.clientEnv(), "", "tail", "--until-end", "chat").expectExit(0).stdout.String(), "B one, B two")

	// A holder that waits for input learns of a takeover too.
	v = b.watch("idle")
	idle := start(t, a.clientEnv(), "publish", "--lease", "--text", "idle")
	v.readEvent("turn.started")
	b.call(http.MethodPost, "/v1/sessions/idle/lease?force=true", `{"owner":"admin"}`).expect(http.StatusOK)
	idle.expectExit(1, "stop writing")
}

func TestAnInterruptedPublisherEndsItsTurnAndFreesTheLease(t *testing.T) {
	t.Parallel()
	n := startNode(t, "LASTWORD_LEASE_TTL=1h")
	v := n.watch("chat")
	producer := start(t, n.clientEnv(), "publish", "--lease", "--text", "chat")
	producer.write("half")
	v.readEvent("assistant.delta")
	producer.signal(syscall.SIGINT)
	producer.expectExit(130)
	n.publish("chat", delta("free"))
	n.expectStory("chat", "turn.started assistant.delta(half) turn.cancelled(interrupted) assistant.delta(free)")
}

func TestStopEndsATurnAndClosingTheTabDoesNot(t *testing.T) {
	t.Parallel()
	words := make(chan string, 1)
	agent := startBackend(t, func(w http.ResponseWriter, r *http.Request, _ client.Dispatch, _ int) {
		for send := client.Stream(w); r.Context().Err() == nil; {
			select {
			case word := <-words:
				_ = send(json.RawMessage(delta(word)))
			case <-r.Context().Done():
			}
		}
	})
	// Neither a renewal nor the cancel's timeout can be what stops the agent.
	a, b := startPair(t, append(agent.env, "LASTWORD_LEASE_TTL=1h", "LASTWORD_CANCEL_TIMEOUT=1h")...)
	tab := a.dial()
	tab.subscribe(a.mint("ann", "chat"), "chat")
	tab.send(map[string]string{"type": "send", "session": "chat", "request_id": "r1", "text": "hi"})
	words <- "watched"
	tab.readEvent("assistant.delta")
	tab.leave()
	eventually(t, "the gateway to notice", func() bool { return a.metric("lastword_connections") == 0 })

	words <- "unwatched"
	eventually(t, "the text that nobody watches", func() bool { return len(ofType(b.history("chat"), "assistant.delta")) == 2 })
	if status := b.status("chat"); status != "running" || agent.hasReturned("chat") {
		t.Fatalf("closing the tab stopped the run; the turn is %s", status)
	}

	tab.dial(b)
	tab.subscribe(b.mint("ann", "chat"), "chat")
	tab.send(map[string]string{"type": "cancel", "session": "chat", "request_id": "r2"})
	tab.readEvent("turn.cancelled")
	eventually(t, "the other node to abort its request", func() bool { return agent.hasReturned("chat") })
	a.expectStory("chat", "user.message(hi) turn.started assistant.delta(watched) assistant.delta(unwatched) "+
		"turn.cancel_requested turn.cancelled(cancel_requested)")
}

func TestAnEndless401GetsOneRetryAndOneCard(t *testing.T) {
	t.Parallel()
	const healWait = 200 * time.Millisecond
	agent := startBackend(t, func(w http.ResponseWriter, _ *http.Request, _ client.Dispatch, _ int) {
		_ = client.Stream(w)(json.RawMessage(attemptFailed(http.StatusUnauthorized)))
	})
	a, b := startPair(t, append(agent.env, "LASTWORD_HEAL_WAIT="+healWait.String(), "LASTWORD_RETRY_WAITS=1ms")...)
	var sessions []string
	for i, n := range slices.Repeat([]*node{a, b}, 12) {
		sessions = append(sessions, fmt.Sprint("run-", i))
		n.say(sessions[i], "hi")
	}
	for _, session := range sessions {
		a.await(session, "turn.failed")
	}
	b.pass(3 * healWait)
	for _, session := range sessions {
		b.expectStory(session, "user.message(hi) turn.started turn.continuation notice(auth_failed) turn.failed(auth_failed)")
		if calls := agent.callsFor(session); len(calls) != 2 || calls[1].Message.Text != "hi" {
			t.Errorf("%s: the backend was called with %+v", session, calls)
		}
	}
}
