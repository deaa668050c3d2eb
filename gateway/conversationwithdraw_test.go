package gateway_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastword-gateway/lastword/gateway"
	gt "github.com/lastword-gateway/lastword/internal/testkit/gatewaytest"
)

// nextWithin checks that the backend's next call is for a message, and comes in time.
func nextWithin(t *testing.T, n *gt.Node, backend *puppet, text string, limit time.Duration) {
	t.Helper()
	began := time.Now()
	call := backend.nextOfAnyKind()
	if took := time.Since(began); took > limit {
		t.Errorf("the next call came after %v", took)
	}
	wantSame(t, "the next call", fmt.Sprint(call.Kind, " ", parsed(n, call.body).At("event.text").Text()), "message "+text)
	call.streams(gt.Delta("A")).ends()
}

func TestAQueuedRequestDoesNotWaitForAMessageWithdrawnOnADrainingNode(t *testing.T) {
	for name, c := range map[string]struct{ path, next string }{
		"kept": {"", "two"}, "withdrawn": {"/queue/two", "three"}, "erased": {"/messages/two", "three"},
	} {
		t.Run(name, func(t *testing.T) {
			gt.Fake(t, func(t *testing.T, n *gt.Node) {
				backend := withPuppet(t, n)
				sendWhen(n.Caller, "one", "").OK()
				backend.next("message").streams(failsForAMinute).ends()
				synctest.Wait()
				drained := beginShutdown(t, n, time.Hour)
				sendWhen(n.Caller, "two", "").OK()
				post(n.Caller, submit(asked("three"))).Want(`{"queued":true}`)
				if c.path != "" {
					n.Delete(nativeChat + c.path).OK()
				}
				drained()
				n.Restart()
				nextWithin(t, n, backend, c.next, 6*time.Second)
			}, queueing, func(c *gateway.Config) { c.DrainDelay = time.Second })
		})
	}
}

// retryBehindARequest leaves a turn that waits for its retry, and the request "two", which no node waits to start.
// The early messages are sent behind that before the attempt fails.
func retryBehindARequest(t *testing.T, n *gt.Node, early ...string) *puppet {
	backend := withPuppet(t, n)
	sendWhen(n.Caller, "one", "").OK()
	backend.next("message").streams(gt.Delta("O"))
	post(n.Caller, submit(asked("two"))).Want(`{"queued":true}`)
	for _, text := range early {
		sendWhen(n.Caller, text, "").OK()
	}
	n.Restart()
	backend.next("continuation").streams(failsForAMinute).ends()
	synctest.Wait()
	return backend
}

func TestASendDropsTheRetryOnceTheRequestAheadOfItHasLeft(t *testing.T) {
	send := func(n *gt.Node) { sendWhen(n.Caller, "three", "").OK() }
	withdraw := func(n *gt.Node) { n.Delete(nativeChat + "/queue/two").OK() }
	for name, steps := range map[string][]func(*gt.Node){
		"withdrawn before": {withdraw, send},
		"withdrawn after":  {send, withdraw},
		"erased after":     {send, func(n *gt.Node) { n.Delete(nativeChat + "/messages/two").OK() }},
	} {
		t.Run(name, func(t *testing.T) {
			gt.Fake(t, func(t *testing.T, n *gt.Node) {
				backend := retryBehindARequest(t, n)
				for _, step := range steps {
					step(n)
				}
				nextWithin(t, n, backend, "three", time.Second)
			}, queueing)
		})
	}
}

func TestAWithdrawalKeepsTheRetryIfNothingWasSentDuringTheWait(t *testing.T) {
	gt.Fake(t, func(t *testing.T, n *gt.Node) {
		backend := retryBehindARequest(t, n, "three")
		n.Delete(nativeChat + "/queue/two").OK()
		backend.next("continuation").streams(gt.Delta("ONE")).ends()
		nextWithin(t, n, backend, "three", time.Second)
	}, queueing)
}

func TestAWithdrawalAnnouncesEachLoggedMessageThatHasItsID(t *testing.T) {
	gt.Fake(t, func(t *testing.T, n *gt.Node) {
		agent := workerOf(t, n)
		sendWhen(n.Caller, "one", "").OK()
		agent.begins("one").says("O")
		for _, subject := range []string{"ada", "bob"} {
			sendWhen(n.As(n.Token(subject, "", "s")), "two", "").OK()
		}
		chatIs(t, n, "one O | two two")
		n.Delete(nativeChat + "/queue/two").OK()
		chatIs(t, n, "one O")
		var logged, announced []int
		for _, e := range n.Events("s").List() {
			if e.Matches(`{"type":"user.message","request_id":"two"}`) {
				logged = append(logged, e.At("seq").Int())
			} else if e.Matches(`{"change":"withdrawn"}`) {
				announced = append(announced, e.At("message_seq").Int())
			}
		}
		wantSame(t, "the withdrawn seqs", fmt.Sprint(announced), fmt.Sprint(logged))
	}, longLeases)
}
