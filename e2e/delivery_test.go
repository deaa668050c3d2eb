package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/lastword-gateway/lastword/internal/testkit/redistest"
)

func TestAnEndingArrivesThoughItsNotificationIsLost(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]bool{"the link is cut": true, "the link stays silent": false} {
		t.Run(name, func(t *testing.T) {
			redis := redistest.Start(t)
			network := startProxy(t, redis.Addr)
			producer := startNode(t, "LASTWORD_STORE="+redis.URL)
			v := startNode(t, "LASTWORD_STORE=redis://"+network.address).watch("chat")
			producer.publish("chat", turnStarted, delta("all of the text"))
			v.readEvent("assistant.delta")

			if network.swallow(redisSubscriber) == 0 {
				t.Fatal("the node has no subscriber link to lose")
			}
			producer.publish("chat", turnCompleted)
			published := time.Now()
			if cut {
				network.cut(redisSubscriber)
			}
			v.readEvent("turn.completed")
			if took := time.Since(published); took > 15*time.Second {
				t.Errorf("the ending took %v, and is promised within 15s", took)
			}
		})
	}
}

func TestAFinalOutcomeOutlastsAFloodOfDeltas(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		n := startNode(t, store, "LASTWORD_RETAIN_BYTES=256KiB")
		v := n.watch("chat")
		n.publish("chat", turnStarted,
			`{"type":"tool.completed","call_id":"c1","name":"deploy","success":true,"jobs":[{"job":"j1","status":"running"}]}`)
		v.readEvent("tool.completed")
		if shown := ofType(v.events, "tool.completed")[0].Jobs; !shown[0].Pending {
			t.Fatalf("the job was shown as %+v, want pending", shown)
		}
		v.leave()

		n.publish("chat", `{"type":"background.updated","outcomes":[{"job":"j1","status":"completed"}]}`)
		for range 40 {
			n.publish("chat", delta(noise(32<<10)))
		}

		v.dial(n)
		synced := v.subscribe(apiKey, "chat")
		updates := ofType(v.events, "background.updated")
		if len(updates) != 1 || !slices.Equal(updates[0].Outcomes, []job{{Job: "j1", Status: "completed"}}) {
			t.Errorf("updates %+v, want the final outcome once", updates)
		}
		if v.count("gap") == 0 || len(synced.State.PendingJobs) != 0 || v.seq != 43 {
			t.Errorf("%d gaps, pending jobs %+v, seq %d; want a gap, none pending, seq 43", v.count("gap"), synced.State.PendingJobs, v.seq)
		}
	})
}

func TestALateViewerGetsManyDeltasInAFewFrames(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		n := startNode(t, store)
		text := noise(50_000)
		for batch := range slices.Chunk([]byte(text), 250) {
			var lines strings.Builder
			for _, character := range batch {
				fmt.Fprintln(&lines, delta(string(character)))
			}
			n.post("chat", lines.String(), ndjson).expect(200)
		}

		v := n.watch("chat")
		expectSameText(t, textOf(v.events), text)
		if v.seq != 50_000 || v.count("events") > 5 || len(v.events) > 10 {
			t.Errorf("%d events in %d frames up to seq %d; want a handful up to 50000", len(v.events), v.count("events"), v.seq)
		}
	})
}

func TestAHugeResultIsAStubAndLaterEventsFlow(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		n := startNode(t, store)
		live := n.watch("chat")
		result := strings.Repeat(noise(100_000), 200)
		// Under the race detector this commit can outlast the store's timeout. It is then
		// repeated under its key, as the protocol asks, and must still be there only once.
		huge := `{"type":"tool.completed","call_id":"c1","name":"read","success":true,"output":"` + result + `"}`
		eventually(t, "the result is stored", func() bool { return n.post("chat", huge, "Idempotency-Key: k").status == 200 })
		n.publish("chat", delta("after"))
		live.readEvent("assistant.delta")

		for _, v := range []*viewer{live, n.watch("chat")} {
			stub := v.events[0]
			if len(v.events) != 2 || !slices.Equal(stub.Omitted, []string{"output"}) || stub.FullBytes < len(result) || textOf(v.events) != "after" {
				t.Fatalf("events %+v", v.events)
			}
		}
		var whole struct{ Type, Output string }
		n.get(live.events[0].Ref, "Authorization: Bearer "+n.mint("ann", "chat")).decode(&whole)
		expectSameText(t, whole.Output, result)
		n.get(live.events[0].Ref, "Authorization: Bearer "+n.mint("bob", "other")).expect(403)
	})
}

func TestStalledViewersCostOnlyTheirBudget(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		const budget, deltaBytes, rounds = 128 << 10, 64 << 10, 320
		n := startNode(t, store, fmt.Sprint("LASTWORD_BUDGET=", budget))
		stalled := make([]*viewer, 8)
		for i := range stalled {
			stalled[i] = n.watch("chat")
		}
		healthy := n.watch("chat")
		text := noise(deltaBytes)
		flood := func(rounds int) {
			for range rounds / 4 {
				n.publish("chat", delta(text), delta(text), delta(text), delta(text))
				healthy.readToSeq(healthy.seq + 4)
			}
		}

		// The first half fills the kernel's buffers. The heap goal is about twice
		// the live heap, so queueing the second half would raise it by twice that half.
		flood(rounds / 2)
		goal := n.metric("go_memstats_next_gc_bytes")
		flood(rounds / 2)
		// On a busy machine one collection may count much garbage as live. What is queued stays through the next ones.
		grown := n.metric("go_memstats_next_gc_bytes") - goal
		for try := 0; try < rounds/4 && grown > deltaBytes*rounds/2; try++ {
			n.publish("unwatched", delta(text), delta(text), delta(text), delta(text))
			grown = n.metric("go_memstats_next_gc_bytes") - goal
		}
		if grown > deltaBytes*rounds/2 {
			t.Errorf("the heap goal grew by %.0f bytes during a flood of %d", grown, deltaBytes*rounds/2)
		}
		if pauses := n.metric("lastword_pauses_total"); pauses < float64(len(stalled)) {
			t.Errorf("%v pauses for %d stalled viewers", pauses, len(stalled))
		}

		stalled[0].readToSeq(rounds)
		for _, v := range []*viewer{healthy, stalled[0]} {
			expectSameText(t, textOf(v.events), strings.Repeat(text, rounds))
		}
	})
}

func TestViewersThatLeaveLeakNoGoroutine(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		const viewers, slack = 40, 10
		n := startNode(t, store)
		n.publish("warm", delta("up"))
		before := n.metric("go_goroutines")
		for i := range viewers {
			session := fmt.Sprint("chat", i)
			v := n.watch(session)
			n.publish(session, delta("hello"))
			v.readEvent("assistant.delta")
			v.leave()
		}
		eventually(t, "the connections and their goroutines to end", func() bool {
			return n.metric("lastword_connections") == 0 && n.metric("go_goroutines") < before+slack
		})
	})
}

func TestSIGTERMDrainsAndAViewerResumes(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		n := startNode(t, store)
		n.publish("chat", delta("before "))
		v := n.watch("chat")
		n.signal(syscall.SIGTERM)
		v.expectClose(websocket.StatusServiceRestart)
		if log := n.expectExit(0).stderr.String(); strings.Contains(log, "not orderly") {
			t.Errorf("log: %s", log)
		}

		n.restart()
		n.publish("chat", delta("after"))
		v.dial(n)
		v.subscribe(apiKey, "chat")
		if v.count("events") != 2 || textOf(v.events) != "before after" || slices.ContainsFunc(v.frames, func(f frame) bool { return f.Reset }) {
			t.Errorf("frames %+v", v.frames)
		}
	})
}
