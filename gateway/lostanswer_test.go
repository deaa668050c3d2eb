package gateway_test

import (
	"fmt"
	"strings"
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

// A route's turn is ended by an event, which finds the gap. If that event is lost too, only the call's result can.
func TestARoutesAnswerWhoseEndAFailoverLostFails(t *testing.T) {
	t.Parallel()
	const lostDelta = `{"type":"text-delta","id":"x","delta":"lost"}`
	aiSDKKept := []string{startChunk, `{"type":"text-start","id":"x"}`, `{"type":"text-delta","id":"x","delta":"kept"}`}
	for name, c := range map[string]struct {
		format, path, body string
		kept, lost, after  []string
		// lastLost is how the log ends before the failover.
		lastLost string
	}{
		"ai-sdk": {
			"ai-sdk", chatPath, submit(asked("one")),
			aiSDKKept, []string{finishChunk, lostDelta}, nil, "says lost",
		},
		"ai-sdk with its ending": {
			"ai-sdk", chatPath, submit(asked("one")),
			aiSDKKept, []string{lostDelta, `{"type":"abort"}`}, nil, "cancelled agent_aborted",
		},
		"ag-ui": {
			"ag-ui", "/v1/ag-ui", `{"threadId":"s","runId":"r1","messages":[{"id":"one","role":"user","content":"one"}]}`,
			[]string{`{"type":"RUN_STARTED","threadId":"s","runId":"r1"}`, `{"type":"TEXT_MESSAGE_CHUNK","messageId":"a","delta":"kept"}`},
			[]string{`{"type":"TEXT_MESSAGE_CHUNK","messageId":"a","delta":"lost"}`},
			[]string{`{"type":"RUN_FINISHED","threadId":"s","runId":"r1"}`}, "says lost",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			gt.EachServer(t, func(t *testing.T, n *gt.Node) {
				awaitLast := func(words string) {
					n.Eventually("the log ends with "+words, func() bool { return strings.HasSuffix(plot(n), words) })
				}
				route := withPuppet(t, n)
				call := route.takesAt(c.path, n.Caller, c.body).chunks(c.kept...)
				awaitLast("says kept")
				failOver := lagReplica(t, n)
				call.chunks(c.lost...)
				awaitLast(c.lastLost)
				failOver()
				if c.after != nil {
					call.chunks(c.after...)
				}
				call.ends()
				n.Eventually("the turn has ended", func() bool { return !n.State("s").Matches(`{"turn":{"status":"running"}}`) })
				n.State("s").Want(`{"turn":{"status":"failed","reason":"agent_stream_broken"}}`)
				if log := n.Events("s").String(); !strings.Contains(log, "the store lost part of the answer") {
					t.Fatalf("the log is %s", log)
				}
				route.wantNoRequest()
			}, func(config *gateway.Config) { config.AgentFormat = c.format })
		})
	}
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
