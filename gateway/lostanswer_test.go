package gateway_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastword-gateway/lastword/gateway"
	gt "github.com/lastword-gateway/lastword/internal/testkit/gatewaytest"
)

func awaitSeq(n *gt.Node, seq int) {
	n.Eventually("the events are stored", func() bool { return headOf(n) >= seq })
}

func TestAnAnswerWhoseEndAFailoverLostIsRetried(t *testing.T) {
	t.Parallel()
	gt.EachServer(t, func(t *testing.T, n *gt.Node) {
		backend := withPuppet(t, n)
		sendWhen(n.Caller, "one", "").OK()
		call := backend.next("message").streams(gt.Delta("kept"))
		awaitSeq(n, 3)
		failOver := lagReplica(t, n)
		call.streams(gt.Delta(" and lost"))
		awaitSeq(n, 4)
		failOver()
		call.ends()
		n.Eventually("the attempt is over", func() bool { return headOf(n) > 3 })
		if next := n.Events("s").List()[3]; next.Type() == "turn.completed" {
			t.Fatalf("half an answer was followed by %s", next)
		}
		backend.next("continuation").streams(gt.Delta("whole")).ends()
		chatBecomes(t, n, "one whole")
	}, func(c *gateway.Config) { c.RetryWaits = []time.Duration{time.Millisecond} })
}

func TestOtherRetryKeysDoNotMakeAnAnswerLookLost(t *testing.T) {
	gt.Fake(t, func(t *testing.T, n *gt.Node) {
		backend := withPuppet(t, n)
		sendWhen(n.Caller, "one", "").OK()
		call := backend.next("message").streams(gt.Delta("whole"))
		synctest.Wait()
		for i := range 200 {
			call.publisher(n).With("Idempotency-Key", fmt.Sprint(i)).Publish("s", ping)
		}
		call.ends()
		synctest.Wait()
		n.State("s").Want(`{"turn":{"status":"completed","attempt":1}}`)
	}, func(c *gateway.Config) { c.MaxRetryKeys = 4 })
}
