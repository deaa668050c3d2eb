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
