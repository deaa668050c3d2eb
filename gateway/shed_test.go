package gateway_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/gateway"
	gt "github.com/lastword-gateway/lastword/internal/testkit/gatewaytest"
)

func sheddingAfter(wait times) gt.Option { return func(c *gateway.Config) { c.ShedAfter = wait } }

// shedAll starts the node again with shedding on, and waits for its first pass.
func shedAll(n *gt.Node) {
	var log logBuffer
	time.Sleep(100 * time.Millisecond) // The least that a session must be idle.
	n.Restart(sheddingAfter(times{"": 100 * time.Millisecond}), log.attach)
	n.Eventually("the idle sessions have shed", func() bool { return log.has("applied retention") && !log.has("shed=0") })
}

// tokens are the deltas of an answer.
func tokens(seed uint64, count int) (deltas []string) {
	for i := range uint64(count) {
		deltas = append(deltas, gt.Delta(noise(seed<<20+i, 4)))
	}
	return deltas
}

// everything is what any client can read of a session.
func everything(n *gt.Node, id string) string {
	read := []any{n.State(id), n.Events(id), n.Get("/v1/sessions").OK()}
	for _, form := range []string{"/v1/sessions", chatPath, "/v1/ag-ui"} {
		read = append(read, branch(n, form+"/"+id, 50))
	}
	return fmt.Sprint(read...)
}

// spelt tells events in a way that does not depend on which deltas were merged.
func spelt(events gt.JSON) string {
	var told strings.Builder
	for _, e := range events.List() {
		if told.WriteString(e.At("text").Text()); !strings.HasSuffix(e.Type(), ".delta") {
			told.Write(e.Raw)
		}
	}
	return told.String()
}

func bytesOf(n *gt.Node) int { return usageOf(n.Caller, "").At("bytes").Int() }

// randomAnswer has the kinds of events that a conversation joins, leaves out or takes back.
func randomAnswer(random *rand.Rand, id string) (events []string) {
	texts := []string{"a", " word", "", `"`, "\\", "\n", "é😀", "<b>", noise(random.Uint64(), 40), noise(random.Uint64(), 3000)}
	for part := range random.IntN(8) {
		call := fmt.Sprintf(`"call_id":"%s-%d"`, id, part)
		fields := pick(random, `"type":"assistant.delta"`, `"type":"assistant.delta"`, `"type":"assistant.delta","id":"m"`,
			`"type":"reasoning.delta"`, `"type":"debug.delta"`, `"type":"assistant.delta","hidden":true`)
		for range pick(random, 1, 3, 40, 700) {
			events = append(events, fmt.Sprintf(`{%s,"text":%s}`, fields, quoted(pick(random, texts[:2+random.IntN(len(texts)-1)]...))))
		}
		events = append(events, pick(random, nil, []string{`{"type":"debug"}`}, []string{`{"type":"assistant.completed"}`},
			[]string{`{"type":"assistant.completed","text":"whole"}`},
			[]string{`{"type":"tool.started",` + call + `,"name":"f"}`, `{"type":"tool.completed",` + call + `,"output":"done"}`})...)
	}
	return events
}

func TestSheddingChangesNothingThatCanBeRead(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			gt.EachStore(t, func(t *testing.T, n *gt.Node) {
				random := rand.New(rand.NewPCG(seed, 17))
				for round := range 2 {
					n.Restart(sheddingAfter(nil))
					nodes, viewer := []*gt.Node{n, n.Peer()}, n.Watch("s")
					for turn := range 3 {
						id := fmt.Sprint(round, "-", turn)
						events := slices.Concat(exchange(id, "why?", randomAnswer(random, id)...), tokens(seed, pick(random, 0, 20)))
						for batch := range slices.Chunk(events, pick(random, 37, 400, 5000)) {
							pick(random, nodes...).Publish("s", batch...)
						}
					}
					n.Publish("s", exchange(fmt.Sprint("last", round), "and?", tokens(seed, 200)...)...)
					var frames []gt.Frame
					for head, seq := headOf(n), 0; seq < head; {
						frame := viewer.Expect(`{"type":"events"}`)
						events := frame.At("events").List()
						frames, seq = append(frames, frame), events[len(events)-1].At("seq").Int()
					}
					before := everything(n, "s")
					resumed := func(frame gt.Frame) string {
						v := n.Connect()
						defer v.Close()
						v.Subscribe("s", frame.At("cursor").Text())
						v.Expect(`{"type":"subscribed","reset":false}`)
						return spelt(v.EventsThrough(headOf(n)))
					}
					from := frames[random.IntN(len(frames)-1)]
					missed := resumed(from)

					shedAll(n)
					wantSame(t, "the session", everything(n, "s"), before)
					wantSame(t, "what follows an old cursor", resumed(from), missed)
				}
			})
		})
	}
}

func TestASessionShedsWhenItHasBeenIdleAndKeepsWhatItOwes(t *testing.T) {
	t.Parallel()
	gt.Fake(t, func(t *testing.T, n *gt.Node) {
		const job = `{"type":"tool.completed","call_id":"c","jobs":[{"job":"j","status":"running","deadline_ms":600000}]}`
		answer := exchange("q", "why?", append(tokens(1, 3000), job)...)
		for _, id := range []string{"a:1", "never:1"} {
			n.With("Idempotency-Key", "k").Publish(id, answer...)
		}
		n.Publish("open:1", answer[:len(answer)-1]...)
		viewer, before := n.Watch("a:1"), everything(n, "a:1")
		size := func(prefix string) int { return usageOf(n.Caller, prefix).At("bytes").Int() }
		whole, open := size("a:"), size("open:")

		time.Sleep(59 * time.Second)
		if size("a:") != whole {
			t.Fatal("it shed early")
		}
		time.Sleep(10 * time.Second)
		t.Logf("%d bytes have become %d", whole, size("a:"))
		if size("a:") > whole/6 || size("never:") != whole || size("open:") != open {
			t.Fatalf("of %d bytes, a: has %d, never: %d and open: %d", whole, size("a:"), size("never:"), size("open:"))
		}
		wantSame(t, "the session", everything(n, "a:1"), before)
		n.With("Idempotency-Key", "k").Publish("a:1", answer...).Want(`{"duplicates":%d}`, len(answer))
		viewer.Quiet(time.Minute)

		time.Sleep(8 * time.Minute)
		viewer.Expect(`{"type":"events","events":[{"type":"background.updated","outcomes":[{"job":"j","status":"lost"}]}]}`)
		// The outcome was the last write, and shedding after it does not count as one.
		time.Sleep(10*time.Minute + 55*time.Second)
		wantSame(t, "the sessions", remaining(n, "a:1"), "")
	}, sheddingAfter(times{"": time.Minute, "never:": gateway.Forever}), keeping(11*time.Minute, nil), withQuotas(quotas{"*:": {}}))
}

func TestSheddingLowersATenantsBytes(t *testing.T) {
	eachTopology(t, func(t *testing.T, n *gt.Node) {
		n.Publish("s", exchange("q", "why?", slices.Repeat([]string{gt.Delta(noise(1, 100))}, 1000)...)...)
		size, before := bytesOf(n), everything(n, "s")
		n.Eventually("the text is counted once", func() bool { return bytesOf(n) < size-100*1000 })
		wantSame(t, "the session", everything(n, "s"), before)
	}, sheddingAfter(times{"": 3 * time.Second}), withQuotas(quotas{"": {}}))
}

// The answers are edited, regenerated and sent back by their page after they have been shed.
func TestAFrameworksChatShedsAndGoesOn(t *testing.T) {
	t.Parallel()
	words := func(format string) (chunks []string) {
		for i := range uint64(500) {
			chunks = append(chunks, fmt.Sprintf(format, quoted(noise(i, 4)+"\n")))
		}
		return chunks
	}
	sheds := func(t *testing.T, n *gt.Node, requests ...func()) {
		for i, request := range requests {
			logged := ""
			if i > 0 {
				logged = strings.TrimSuffix(n.Events("s").String(), "]")
			}
			request()
			time.Sleep(10 * time.Second)
			before, size := everything(n, "s"), bytesOf(n)
			time.Sleep(2 * time.Minute)
			wantSame(t, "the session", everything(n, "s"), before)
			if !strings.HasPrefix(n.Events("s").String(), logged) || bytesOf(n) > size-20_000 {
				t.Fatalf("request %d changed the earlier events, or %d bytes are left of %d", i, bytesOf(n), size)
			}
		}
	}
	options := []gt.Option{sheddingAfter(times{"": time.Minute}), withQuotas(quotas{"": {}})}
	fakeWithRoute(t, func(t *testing.T, n *gt.Node, route *puppet) {
		ask := func(body string) {
			route.takes(n.Caller, body).chunks(startChunk, `{"type":"text-start","id":"x"}`).
				chunks(words(`{"type":"text-delta","id":"x","delta":%s}`)...).chunks(`{"type":"text-end","id":"x"}`, finishChunk).ends()
		}
		sheds(t, n, func() { ask(submit(asked("u1"))) }, func() { ask(submit(onScreen(n, asked("u2"))...)) },
			func() { ask(rework("regenerate", "u2", onScreen(n)[:3]...)) },
			func() { ask(rework("submit", "u1", uiMessage("user", "u1", "edited"))) })
	}, options...)
	fakeWithRoute(t, func(t *testing.T, n *gt.Node, route *puppet) {
		ask := func(id string) func() {
			return func() {
				route.startsRun(n.Caller, wholeThread(n, threadOf("u"+id)...)...).
					endsRun(words(`{"type":"TEXT_MESSAGE_CHUNK","messageId":"a` + id + `","delta":%s}`)...)
			}
		}
		sheds(t, n, ask("1"), ask("2"), ask("3"))
	}, append(options, func(c *gateway.Config) { c.AgentFormat = "ag-ui" })...)
}

func TestALongHistoryShedsInSteps(t *testing.T) {
	t.Parallel()
	gt.Fake(t, func(t *testing.T, n *gt.Node) {
		var events []string
		for turn := range uint64(450) {
			events = append(events, exchange(fmt.Sprint(turn), "why?", slices.Repeat([]string{gt.Delta(noise(turn, 100))}, 8)...)...)
		}
		n.Publish("s", events...)
		// This answer is stored in several pieces.
		n.Publish("s", exchange("long", "why?", slices.Repeat([]string{gt.Delta(noise(1, 1000))}, 2500)...)...)
		before, size := everything(n, "s"), bytesOf(n)
		shedAll(n)
		wantSame(t, "the session", everything(n, "s"), before)
		const text = 450*8*100 + 2500*1000
		n.Eventually("the log has none of the text", func() bool { return bytesOf(n) < size-text })
	}, withQuotas(quotas{"": {}}))
}

func TestShedDeltasGoWithTheirAnswer(t *testing.T) {
	t.Parallel()
	gt.EachStore(t, func(t *testing.T, n *gt.Node) {
		// The conversation has the first answer in a record, and the second is too short for one.
		n.Publish("s", exchange("dropped", "why?", tokens(1, 3000)...)...)
		n.Publish("s", exchange("erased", "why?", slices.Repeat([]string{gt.Delta("secret")}, 5)...)...)
		shedAll(n)
		n.Delete(nativeChat + "/messages/" + lastPage(n).At("messages.3.id").Text()).OK()
		n.Restart(func(c *gateway.Config) { c.MaxConversationBytes = 8 << 10 })
		n.Publish("s", exchange("last", "why?", gt.Delta("because"))...)
		lastPage(n).Want(`{"dropped":2}`)

		viewer := n.Connect()
		viewer.Subscribe("s", "")
		var gaps []string
		for _, frame := range viewer.Until(`{"type":"synced"}`) {
			if strings.Contains(frame.String(), "secret") {
				t.Fatalf("the erased text is in %s", frame)
			}
			if frame.Type() == "gap" {
				gaps = append(gaps, frame.At("from").String()+"-"+frame.At("to").String())
			}
		}
		wantSame(t, "the gaps", fmt.Sprint(gaps), "[3-3002 3006-3009]")
	})
}

func TestTheFirstFormatLosesNothingByShedding(t *testing.T) {
	for _, kind := range []string{"embedded", "redis"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			dir, told := unpackArchive(t, "testdata/formats/1-"+kind+".zip")
			url, _ := serveArchive(t, dir, kind)
			a := openArchive(t, dir, url, &archiveBackends{})
			before := map[string]string{}
			for _, listed := range a.Get("/v1/sessions").OK().At("sessions").List() {
				id := listed.At("session").Text()
				before[id] = fmt.Sprint(a.Events(id), branch(a.Node, "/v1/sessions/"+id, 50))
			}
			a.Config.SessionTTL = gateway.Forever
			shedAll(a.Node)
			for id, want := range before {
				wantSame(t, id, fmt.Sprint(a.Events(id), branch(a.Node, "/v1/sessions/"+id, 50)), want)
			}
			for path, answer := range told.Answers {
				a.Get(path).OK().Want("%s", answer)
			}
		})
	}
}
