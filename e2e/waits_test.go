package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/client"
)

// cutWait is a wait whose gateway is killed. Each has a session of its name.
type cutWait struct {
	name string
	// arm returns once the wait is running.
	arm func(n *node, agent *backend, session string, wait time.Duration)
	// before and after are the session's story on either side of the kill.
	before, after string
	calls         int
}

const (
	asked    = "user.message(hi) turn.started"
	halfDone = asked + " assistant.delta(half)"
	answered = "assistant.delta(whole) turn.completed"
)

func armFailedAttempt(n *node, agent *backend, session string, _ time.Duration) {
	n.say(session, "hi")
	eventually(n.t, "the gateway to take the failure", func() bool { return agent.hasReturned(session) })
}

var cutWaits = []cutWait{
	{name: "lease-lapse", before: "turn.started", after: "turn.recovering",
		arm: func(n *node, _ *backend, session string, wait time.Duration) {
			n.publishLeased(session, wait, turnStarted)
		}},
	{name: "recovery-window", before: "turn.started tool.completed turn.recovering", after: "background.updated(lost) turn.failed(agent_lost)",
		arm: func(n *node, _ *backend, session string, _ time.Duration) {
			fence := n.publishLeased(session, time.Hour, turnStarted, pendingJob(0))
			n.call(http.MethodDelete, "/v1/sessions/"+session+"/lease", "", fence).expect(http.StatusOK)
		}},
	{name: "cancel-timeout", before: "turn.started turn.cancel_requested", after: "turn.cancelled(cancel_timeout)",
		arm: func(n *node, _ *backend, session string, _ time.Duration) {
			n.publishLeased(session, time.Hour, turnStarted)
			n.command(session, "cancel")
		}},
	{name: "approval-expiry", before: "turn.started approval.requested", after: "approval.resolved(expired)",
		arm: func(n *node, _ *backend, session string, wait time.Duration) {
			n.publishLeased(session, time.Hour, turnStarted,
				fmt.Sprintf(`{"type":"approval.requested","approval_id":"a1","expires_in_ms":%d}`, wait.Milliseconds()))
		}},
	{name: "job-deadline", before: "tool.completed", after: "background.updated(lost)",
		arm: func(n *node, _ *backend, session string, wait time.Duration) { n.publish(session, pendingJob(wait)) }},
	{name: "heal-wait", before: halfDone, after: "turn.continuation " + answered, calls: 2, arm: armFailedAttempt},
	{name: "transient-wait", before: halfDone, after: "turn.continuation " + answered, calls: 2, arm: armFailedAttempt},
	{name: "unanswered-dispatch", before: asked, after: answered, calls: 2,
		arm: func(n *node, agent *backend, session string, _ time.Duration) {
			n.say(session, "hi")
			eventually(n.t, "the dispatch", func() bool { return len(agent.callsFor(session)) > 0 })
		}},
	{name: "held-stream", before: halfDone, after: "turn.continuation " + answered, calls: 2,
		arm: func(n *node, _ *backend, session string, _ time.Duration) {
			n.say(session, "hi")
			n.await(session, "assistant.delta")
		}},
}

// stumbleOnce answers a session's first call as its wait needs, and any other in full.
func stumbleOnce(w http.ResponseWriter, r *http.Request, d client.Dispatch, earlier int) {
	if earlier > 0 {
		_ = client.Stream(w)(json.RawMessage(delta("whole")))
		return
	}
	if d.Session != "unanswered-dispatch" {
		send := client.Stream(w)
		_ = send(json.RawMessage(delta("half")))
		if status, fails := map[string]int{"heal-wait": http.StatusUnauthorized, "transient-wait": http.StatusServiceUnavailable}[d.Session]; fails {
			_ = send(json.RawMessage(attemptFailed(status)))
		}
	}
	<-r.Context().Done()
}

func TestEachWaitOutlivesItsGatewayAndFiresOnce(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		// A Redis is kept for every try, so each has its own keys.
		withLongEnoughWait(t, 2*time.Second, func(t *testing.T, wait time.Duration) bool {
			return cutEveryWait(t, wait, store, fmt.Sprint("LASTWORD_KEY_PREFIX=try", wait.Milliseconds()))
		})
	})
}

func cutEveryWait(t *testing.T, wait time.Duration, store, prefix string) (inTime bool) {
	agent := startBackend(t, stumbleOnce)
	// Whatever fires was set by the victim: the others' own waits are too long, bar the
	// retry that follows a dead node's stream.
	short := slices.Concat(agent.env, []string{store, prefix})
	long := append(slices.Clone(short), "LASTWORD_RETRY_WAITS=1ms")
	for _, name := range []string{"LEASE_TTL", "RECOVERY_WINDOW", "CANCEL_TIMEOUT", "HEAL_WAIT"} {
		short, long = append(short, fmt.Sprint("LASTWORD_", name, "=", wait)), append(long, "LASTWORD_"+name+"=1h")
	}
	victim := startNode(t, append(short, fmt.Sprint("LASTWORD_RETRY_WAITS=", wait))...)
	survivors := []*node{victim}
	embedded := store == "LASTWORD_STORE="
	if !embedded {
		survivors = []*node{startNode(t, long...), startNode(t, long...)}
	}

	began := time.Now()
	for _, w := range cutWaits {
		w.arm(victim, agent, w.name, wait)
	}
	victim.kill()
	if time.Since(began) >= wait {
		return false
	}
	if embedded {
		victim.env = append(victim.env, long...)
		victim.restart()
	}

	n := survivors[0]
	for _, w := range cutWaits {
		last, _, _ := strings.Cut(w.after[strings.LastIndex(w.after, " ")+1:], "(")
		n.await(w.name, last)
	}
	// Nothing fires again, on a node that stays up or on one that starts afresh.
	n.kill()
	n.restart()
	for _, survivor := range survivors {
		survivor.pass(300 * time.Millisecond)
	}
	for _, w := range cutWaits {
		n.expectStory(w.name, w.before+" "+w.after)
		events := n.history(w.name)
		stamped := slices.DeleteFunc(slices.Clone(events[len(strings.Fields(w.before)):]), func(e event) bool { return e.TS == 0 })
		if fired := stamped[0]; fired.TS < began.Add(wait).UnixMilli() {
			t.Errorf("%s fired %d ms after it was set, before its %v were over", w.name, fired.TS-began.UnixMilli(), wait)
		}
		if calls := agent.callsFor(w.name); len(calls) != w.calls {
			t.Errorf("%s: the backend was called %d times, want %d", w.name, len(calls), w.calls)
		} else if w.calls > 0 {
			expectSameText(t, shownText(events), "whole")
			if repeated := calls[0].ID == calls[1].ID; repeated != (w.before == asked) || calls[1].Fence <= calls[0].Fence {
				t.Errorf("%s: the calls were %+v", w.name, calls)
			}
		}
	}
	return true
}
