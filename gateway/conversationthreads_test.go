package gateway_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/lastword-gateway/lastword/gateway"
	gt "github.com/lastword-gateway/lastword/internal/testkit/gatewaytest"
)

// These tests play AG-UI clients and routes. Most messages have their id as their text.

func fakeWithThread(t *testing.T, test func(*testing.T, *gt.Node, *puppet)) {
	fakeWithRoute(t, test, func(c *gateway.Config) { c.AgentFormat = "ag-ui" })
}

func threadMessage(id, text string) string {
	return fmt.Sprintf(`{"id":%q,"role":%q,"content":%q}`, id, roleOf(id), text)
}

// threadOf makes an AG-UI message of each id.
func threadOf(ids string) (messages []string) {
	for id := range strings.FieldsSeq(ids) {
		messages = append(messages, threadMessage(id, id))
	}
	return messages
}

// wholeThread gives the messages that an up-to-date AG-UI client holds, and then the further ones.
func wholeThread(n *gt.Node, further ...string) (messages []string) {
	for _, entry := range branch(n, agUIChat, 1000) {
		messages = append(messages, entry.At("message").String())
	}
	return append(messages, further...)
}

func textEvent(id, text string) string {
	return fmt.Sprintf(`{"type":"TEXT_MESSAGE_CHUNK","messageId":%q,"delta":%q}`, id, text)
}

// startsRun posts a run with a new id, and has the route start it.
func (p *puppet) startsRun(c gt.Caller, messages ...string) *dispatched {
	p.t.Helper()
	body := fmt.Sprintf(`{"threadId":"s","runId":%q,"messages":[%s]}`, rand.Text(), strings.Join(messages, ","))
	return p.takesAt("/v1/ag-ui", c, body).chunks(`{"type":"RUN_STARTED","threadId":"s","runId":"r"}`)
}

// endsRun sends the rest of a run, and lets the gateway store it.
func (d *dispatched) endsRun(events ...string) *dispatched {
	d.chunks(events...).chunks(`{"type":"RUN_FINISHED","threadId":"s","runId":"r"}`).ends()
	synctest.Wait()
	return d
}

// runs has the route answer the messages with those ids.
func (p *puppet) runs(c gt.Caller, ids, answer string) *dispatched {
	p.t.Helper()
	return p.startsRun(c, threadOf(ids)...).endsRun(textEvent(answer, answer))
}

func wantNowhere(t *testing.T, n *gt.Node, word string) {
	t.Helper()
	for where, text := range readable(n, agUIChat+"/stream?after_message=u2") {
		if strings.Contains(text, word) {
			t.Errorf("%s has %q: %.1000s", where, word, text)
		}
	}
}

func TestAnErasedMessageThatATabSendsAgainIsNotServedToJoiners(t *testing.T) {
	fakeWithThread(t, func(t *testing.T, n *gt.Node, route *puppet) {
		secret := threadMessage("u1", "SECRET")
		route.startsRun(n.Caller, secret).endsRun(textEvent("a1", "a1"))
		erase(t, n, "u1", "SECRET")

		running := route.startsRun(n.Caller, append([]string{secret}, threadOf("a1 u2")...)...)
		wantSame(t, "the route's messages", running.given(n), "a1 u2")
		joiner := n.SSE(agUIChat + "/stream")
		frames := joiner.Until(`{"type":"MESSAGES_SNAPSHOT"}`)
		joiner.Close()
		wantSame(t, "a joiner's snapshot", spoken(frames[len(frames)-1].At("messages").List()), "a1 u2")
		running.endsRun(textEvent("a2", "a2"))
		n.Get(agUIChat + "/stream?after_message=u2").OK().Mentions("MESSAGES_SNAPSHOT")
		wantNowhere(t, n, "SECRET")
	})
}

func TestErasingPartOfAnAnswerTakesItsCopiesToo(t *testing.T) {
	fakeWithThread(t, func(t *testing.T, n *gt.Node, route *puppet) {
		route.startsRun(n.Caller, threadOf("u1")...).endsRun(textEvent("a1", "a1"), textEvent("a1b", "SECRET"))
		route.runs(n.With("Lastword-Head", lastPage(n).At("head").Text()), "u1 a1 u2", "a2")
		chatIs(t, n, "u1 a1 u2 a2")
		erase(t, n, "a1b", "SECRET")

		// The whole answer goes, so the route is given what every device shows.
		chatIs(t, n, "u1 u2 a2")
		wantSame(t, "the route's messages", route.runs(n.Caller, "u1 a1 u2 a2 u3", "a3").given(n), "u1 u2 a2 u3")
	})
}

func TestAMessageThatAPageRemovedFromAnAnswerIsGoneInAnotherFormToo(t *testing.T) {
	fakeWithThread(t, func(t *testing.T, n *gt.Node, route *puppet) {
		result := `{"type":"TOOL_CALL_RESULT","messageId":"t1","toolCallId":"call_0","content":"found"}`
		route.startsRun(n.Caller, threadOf("u1")...).endsRun(slices.Concat([]string{textEvent("a1", "a1")}, callZero("a1b", 1), []string{result})...)
		n.Get(aiSDKChat + "/messages").OK().Mentions("call_0")
		route.runs(n.With("Lastword-Head", lastPage(n).At("head").Text()), "u1 a1 u2", "a2")
		entries := branch(n, aiSDKChat, 1000)
		wantSame(t, "the AI SDK's form", spoken(entries), "u1 a1 u2 a2")
		if strings.Contains(entries[1].String(), "call_0") {
			t.Fatalf("the answer has the removed message's call: %s", entries[1])
		}
	})
}

func TestARoutesSnapshotAddsNoPassedOnMessageToItsAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		runs [][2]string
		want string
	}{
		"an answer of another branch": {[][2]string{{"u1", "a1"}, {"u1", "a1b"}, {"u1 a1 u2", "a2"}}, "u1 a1b u2 a2"},
		"a new system message":        {[][2]string{{"s1 u1", "a1"}, {"s2 u1 a1 u2", "a2"}}, "s1 u1 a1 u2 a2"},
	} {
		t.Run(name, func(t *testing.T) {
			fakeWithThread(t, func(t *testing.T, n *gt.Node, route *puppet) {
				for _, run := range c.runs {
					ids, answer := run[0], run[1]
					snapshot := fmt.Sprintf(`{"type":"MESSAGES_SNAPSHOT","messages":[%s]}`, strings.Join(threadOf(ids+" "+answer), ","))
					route.startsRun(n.Caller, threadOf(ids)...).endsRun(textEvent(answer, answer), snapshot)
				}
				chatIs(t, n, c.want)
			})
		})
	}
}

func TestAStaleRunWithNoNewMessageIsAnsweredAtTheEnd(t *testing.T) {
	fakeWithThread(t, func(t *testing.T, n *gt.Node, route *puppet) {
		route.runs(n.Caller, "u1", "a1")
		route.runs(n.Caller, "u1 a1 u2", "a2")
		route.runs(n.Caller, "u1 a1", "a3")
		chatIs(t, n, "u1 a1 u2 a2 a3")
	})
}

func TestARunThatEndsWithASystemMessageDoesNotJoinAnotherQuestion(t *testing.T) {
	fakeWithThread(t, func(_ *testing.T, n *gt.Node, route *puppet) {
		running := route.startsRun(n.Caller, threadOf("u1 sys")...)
		other := fmt.Sprintf(`{"threadId":"s","runId":"r2","messages":[%s]}`, strings.Join(threadOf("u2 sys"), ","))
		n.With("Prefer", "respond-async").Post("/v1/ag-ui", other).Refused(409, "turn_in_progress")
		running.endsRun(textEvent("a1", "a1"))
	})
}

// callZero gives the events of an answer with a call whose id every answer uses.
func callZero(answer string, argument int) []string {
	return []string{
		textEvent(answer, answer),
		fmt.Sprintf(`{"type":"TOOL_CALL_START","toolCallId":"call_0","toolCallName":"look","parentMessageId":%q}`, answer),
		fmt.Sprintf(`{"type":"TOOL_CALL_ARGS","toolCallId":"call_0","delta":"[%d]"}`, argument),
		`{"type":"TOOL_CALL_END","toolCallId":"call_0"}`,
	}
}

func TestACallIdThatALaterExchangeReusesIsANewCall(t *testing.T) {
	const caller = `{"id":%q,"message":{"toolCalls":[{"id":"call_0","function":{"arguments":"[%d]"}}]}}`
	first, second := fmt.Sprintf(caller, "a1", 1), fmt.Sprintf(caller, "a2", 2)
	t.Run("of the route's tool", func(t *testing.T) {
		fakeWithThread(t, func(_ *testing.T, n *gt.Node, route *puppet) {
			for i := 1; i <= 2; i++ {
				result := fmt.Sprintf(`{"type":"TOOL_CALL_RESULT","messageId":"t%d","toolCallId":"call_0","content":"found"}`, i)
				route.startsRun(n.Caller, wholeThread(n, threadOf(fmt.Sprint("u", i))...)...).
					endsRun(slices.Concat(callZero(fmt.Sprint("a", i), i), []string{result})...)
			}
			n.Get(agUIChat+"/messages").OK().At("messages").Want(`[{"id":"u1"},%s,{"id":"t1"},{"id":"u2"},%s,{"id":"t2"}]`, first, second)
		})
	})
	t.Run("of the client's tool", func(t *testing.T) {
		fakeWithThread(t, func(_ *testing.T, n *gt.Node, route *puppet) {
			for i := 1; i <= 2; i++ {
				route.startsRun(n.Caller, wholeThread(n, threadOf(fmt.Sprint("u", i))...)...).endsRun(callZero(fmt.Sprint("a", i), i)...)
				n.Post(agUIChat+"/calls/call_0/claim", `{"owner":"a"}`).OK().Want(`{"claimed":true}`)
				result := fmt.Sprintf(`{"id":"t%d","role":"tool","toolCallId":"call_0","content":"found"}`, i)
				route.startsRun(n.Caller, wholeThread(n, result)...).endsRun(textEvent(fmt.Sprint("b", i), "done"))
			}
			n.Get(agUIChat+"/messages").OK().At("messages").
				Want(`[{"id":"u1"},%s,{"id":"t1"},{"id":"b1"},{"id":"u2"},%s,{"id":"t2"},{"id":"b2"}]`, first, second)
		})
	})
}

func TestAStaleRunWithNoNewMessageIsGivenWhatItsPageMissed(t *testing.T) {
	fakeWithThread(t, func(t *testing.T, n *gt.Node, route *puppet) {
		running := route.startsRun(n.Caller, threadOf("u1")...).chunks(textEvent("a1", "a1"))
		chatBecomes(t, n, "u1 a1")
		stale := currentPage(n)
		running.endsRun(textEvent("a1b", "a1b"))
		route.runs(n.Caller, "u1 a1 a1b u2", "a2")
		wantSame(t, "the route's messages", route.runs(stale, "u1 a1", "a3").given(n), "u1 a1 a1b u2 a2")
		wantSame(t, "the thread", spoken(branch(n, agUIChat, 100)), "u1 a1 a1b u2 a2 a3")
	})
}

// An answer keeps its version while it grows, so such a page still names the head.
func TestAPageThatMissedTheEndOfAnAnswerRemovesNoneOfIt(t *testing.T) {
	// Each writes the answer a2 a2b, and returns a page that has seen only a2.
	ways := map[string]func(*gt.Node, *puppet) gt.Caller{
		"it was being written": func(n *gt.Node, route *puppet) gt.Caller {
			running := route.startsRun(n.Caller, threadOf("u1 a1 u2")...).chunks(textEvent("a2", "a2"))
			chatBecomes(route.t, n, "u1 a1 u2 a2")
			page := currentPage(n)
			running.endsRun(textEvent("a2b", "a2b"))
			return page
		},
		"another device resumed it": func(n *gt.Node, route *puppet) gt.Caller {
			const asks = `{"type":"RUN_FINISHED","outcome":{"type":"interrupt","interrupts":[{"id":"i","reason":"ask"}]}}`
			route.startsRun(n.Caller, threadOf("u1 a1 u2")...).chunks(textEvent("a2", "a2"), asks).ends()
			synctest.Wait()
			page := currentPage(n)
			resume := fmt.Sprintf(`{"threadId":"s","runId":"r2","messages":[%s],"resume":[{"interruptId":"i","status":"resolved"}]}`, strings.Join(wholeThread(n), ","))
			route.takesAt("/v1/ag-ui", page, resume).chunks(`{"type":"RUN_STARTED"}`).endsRun(textEvent("a2b", "a2b"))
			return page
		},
	}
	for way, missesEnd := range ways {
		for name, c := range map[string]struct {
			listed, want string
			asks         bool
		}{
			"sends":                     {"u1 a1 u2 a2 u3", "u1 a1 u2 a2 a2b u3", true},
			"sends two, with no answer": {"u1 a1 u2 u3 u4", "u1 a1 u2 a2 a2b u3 u4", true},
			"runs":                      {"u1 a1 u2 a2", "u1 a1 u2 a2 a2b", true},
			"removes more and sends":    {"u2 a2 u3", "u2 a2 a2b u3", true},
			"saves":                     {"u1 a1 u2 a2", "u1 a1 u2 a2 a2b", false},
			"removes more and saves":    {"u2 a2", "u2 a2 a2b", false},
		} {
			t.Run(way+"/"+name, func(t *testing.T) {
				fakeWithThread(t, func(t *testing.T, n *gt.Node, route *puppet) {
					route.runs(n.Caller, "u1", "a1")
					page := missesEnd(n, route).With("Lastword-History", "complete")
					if c.asks {
						wantSame(t, "the route's messages", route.runs(page, c.listed, "a3").given(n), c.want)
						c.want += " a3"
					} else {
						page.Do(http.MethodPut, agUIChat+"/messages", `{"messages":[`+strings.Join(threadOf(c.listed), ",")+"]}").OK()
					}
					wantSame(t, "the thread", spoken(branch(n, agUIChat, 100)), c.want)
				})
			})
		}
	}
}

func TestAStalePageThatHoldsPartOfAnAnswerIsNotToldTheHead(t *testing.T) {
	fakeWithThread(t, func(t *testing.T, n *gt.Node, route *puppet) {
		route.runs(n.Caller, "u1", "a1")
		stale := currentPage(n)
		route.startsRun(n.Caller, threadOf("u1 a1 u2")...).endsRun(textEvent("a2", "a2"), textEvent("a2b", "a2b"))
		for i, listed := range []string{"u1 a1 u2 a2", "u1 a1 u2 a2 a3 u4", "u1 a1 u2 a2 a3 u4 a4 u5"} {
			answer := fmt.Sprint("a", i+3)
			body := fmt.Sprintf(`{"threadId":"s","runId":%q,"messages":[%s]}`, answer, strings.Join(threadOf(listed), ","))
			responded := make(chan gt.Response)
			go func() { responded <- stale.Post("/v1/ag-ui", body) }()
			call := route.next("").chunks(`{"type":"RUN_STARTED"}`).endsRun(textEvent(answer, answer))
			wantSame(t, "the head", (<-responded).Header.Get("Lastword-Head"), "")
			wantSame(t, "the route's messages", call.given(n), strings.Replace(listed, "a2", "a2 a2b", 1))
		}
	})
}

func TestTheRouteIsGivenAllOfAMessageThatAPageSawUnfinished(t *testing.T) {
	for _, c := range []struct {
		held  []string
		given string
	}{
		{threadOf("u1 a1 u2 a2"), "u1 a1 u2 a2+"},
		{threadOf("u1 u2 a2 u3"), "u1 u2 a2+ u3"},
		{threadOf("u1 a1 u2 a2 u3 u4"), "u1 a1 u2 a2+ u3 u4"},
		{append([]string{threadMessage("u2", "edited")}, threadOf("a2 u3")...), "edited a2+ u3"},
	} {
		fakeWithThread(t, func(t *testing.T, n *gt.Node, route *puppet) {
			route.runs(n.Caller, "u1", "a1")
			running := route.startsRun(n.Caller, threadOf("u1 a1 u2")...).chunks(textEvent("a2", "a2"))
			chatBecomes(t, n, "u1 a1 u2 a2")
			page := currentPage(n)
			running.endsRun(textEvent("a2", "+"))
			wantSame(t, "the route's messages", route.startsRun(page, c.held...).endsRun().given(n), c.given)
		})
	}
}

func TestAPageThatSawAnAnswerEndMayRemovePartOfIt(t *testing.T) {
	fakeWithThread(t, func(t *testing.T, n *gt.Node, route *puppet) {
		route.startsRun(n.Caller, threadOf("u1")...).endsRun(textEvent("a1", "a1"), textEvent("a1b", "a1b"))
		wantSame(t, "the route's messages", route.runs(currentPage(n), "u1 a1 u2", "a2").given(n), "u1 a1 u2")
		chatIs(t, n, "u1 a1 u2 a2")
	})
}
