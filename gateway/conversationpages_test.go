package gateway_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastword-gateway/lastword/gateway"
	gt "github.com/lastword-gateway/lastword/internal/testkit/gatewaytest"
)

// These tests play AI SDK pages that are stale, add instructions, or hold what has gone.
// Most messages have their id as their text.

// fakeWithRoute runs a test against an AI SDK route, unless an option says otherwise, on the fake clock.
func fakeWithRoute(t *testing.T, test func(*testing.T, *gt.Node, *puppet), options ...gt.Option) {
	gt.Fake(t, func(t *testing.T, n *gt.Node) { test(t, n, withPuppet(t, n)) }, append([]gt.Option{speakingAISDK}, options...)...)
}

// roleOf reads a role from an id such as u1, a1 or sys.
func roleOf(id string) string {
	return map[byte]string{'u': "user", 'a': "assistant", 's': "system"}[id[0]]
}

// listed makes an AI SDK message of each id.
func listed(ids string) (messages []string) {
	for id := range strings.FieldsSeq(ids) {
		messages = append(messages, uiMessage(roleOf(id), id, id))
	}
	return messages
}

func submitIDs(ids string) string { return submit(listed(ids)...) }

// streamsAs sends a whole answer that the route names, and lets the gateway store it.
func (d *dispatched) streamsAs(id string, chunks ...string) *dispatched {
	d.chunks(fmt.Sprintf(`{"type":"start","messageId":%q}`, id)).chunks(chunks...).chunks(finishChunk).ends()
	synctest.Wait()
	return d
}

func (d *dispatched) repliesAs(id string) *dispatched { return d.streamsAs(id, textChunks(id)...) }

// answersWith has the route answer a request, and returns what it was given and the response's Lastword-Head.
func (p *puppet) answersWith(n *gt.Node, c gt.Caller, body, id string) (given, head string) {
	p.t.Helper()
	response := beginChat(n, c, body)
	call := p.next("").repliesAs(id)
	return call.given(n), response().want(p.t, http.StatusOK, id).header.Get("Lastword-Head")
}

// exchanges makes the conversation u1 a1 u2 a2 and so on.
func (p *puppet) exchanges(n *gt.Node, count int) {
	p.t.Helper()
	for i := 1; i <= count; i++ {
		p.takes(n.Caller, submit(onScreen(n, asked(fmt.Sprint("u", i)))...)).repliesAs(fmt.Sprint("a", i))
	}
}

// refuses has the route refuse a request.
func (p *puppet) refuses(n *gt.Node, body string, status int) {
	p.t.Helper()
	response := beginChat(n, n.Caller, body)
	p.next("").answers(status).writes("no").ends()
	response().want(p.t, status, "no")
}

const locateCall = `{"type":"tool-input-available","toolCallId":"c1","toolName":"locate","input":{}}`

func TestAStalePageIsNotToldTheHeadSoItDropsNothingLater(t *testing.T) {
	fakeWithRoute(t, func(t *testing.T, n *gt.Node, route *puppet) {
		_, seen := route.answersWith(n, n.Caller, submitIDs("u1"), "a1")
		wantSame(t, "the head that a current page is told", seen, lastPage(n).At("head").Text())
		route.answersWith(n, n.Caller, submitIDs("u1 a1 u2"), "a2")

		stale := n.With("Lastword-Head", seen)
		_, head := route.answersWith(n, stale, submitIDs("u1 a1 u3"), "a3")
		wantSame(t, "the head that a stale page is told", head, "")
		given, head := route.answersWith(n, stale, submitIDs("u1 a1 u3 a3 u4"), "a4")
		wantSame(t, "the head that it is told next", head, "")
		wantSame(t, "the route's messages", given, "u1 a1 u2 a2 u3 a3 u4")
		chatIs(t, n, "u1 a1 u2 a2 u3 a3 u4 a4")

		_, head = route.answersWith(n, n.Caller, submitIDs("u1 a1 u5"), "a5")
		wantSame(t, "the head that a stale page which names none is told", head, "")
	})
}

func TestAPageThatMissedAnImportAboveTheHeadIsStale(t *testing.T) {
	for _, whole := range []string{"u0 a0 u1 a1 u2 a2", "u1 a1 u0 a0 u2 a2"} {
		fakeWithRoute(t, func(t *testing.T, n *gt.Node, route *puppet) {
			page := func() gt.Caller {
				return currentPage(n).With("Lastword-History", "complete")
			}
			route.exchanges(n, 2)
			stale := page()
			page().Do(http.MethodPut, "/v1/ai-sdk/chat/s/messages", submitIDs(whole)).OK()
			given, _ := route.answersWith(n, stale, submitIDs("u1 a1 u2 a2 u3"), "a3")
			wantSame(t, "the route's messages", given, whole+" u3")
			chatIs(t, n, whole+" u3 a3")

			page().Do(http.MethodPut, "/v1/ai-sdk/chat/s/messages", submitIDs("u1 a1 u2 a2 u3 a3")).OK()
			chatIs(t, n, "u1 a1 u2 a2 u3 a3")
			page().With("Lastword-Seq", "v1").Do(http.MethodPut, "/v1/ai-sdk/chat/s/messages", submitIDs("u1")).Refused(400, "bad_request")
		})
	}
}

func TestAPageThatSawAnAnswerUnfinishedSendsAfterAllOfIt(t *testing.T) {
	// What the page lists before its message, and what the route is then given.
	for _, c := range []struct {
		held  []string
		given string
	}{
		{nil, "ONE two"},
		{[]string{asked("one")}, "one ONE two"},
		{[]string{asked("one"), uiMessage("assistant", "a", "O")}, "one ONE two"},
	} {
		for _, waits := range []bool{false, true} {
			fakeWithRoute(t, func(t *testing.T, n *gt.Node, route *puppet) {
				text := textChunks("O")
				first := route.takes(n.Caller, submit(asked("one"))).chunks(`{"type":"start","messageId":"a"}`, text[0], text[1])
				chatBecomes(t, n, "one O")
				page := currentPage(n)
				body := submit(append(slices.Clone(c.held), asked("two"))...)
				if waits {
					post(page, body).Want(`{"queued":true}`)
				}
				first.chunks(textChunks("NE")[1], text[2], finishChunk).ends()
				var second *dispatched
				if waits {
					second = route.next("")
				} else {
					settles(n, "completed")
					second = route.takes(page, body)
				}
				wantSame(t, "the route's messages", second.given(n), c.given)
				second.replies("TWO")
				chatBecomes(t, n, "one ONE two TWO")
			}, queueing)
		}
	}
}

func TestASendDoesNotRepeatAMessageThatAPageHasImported(t *testing.T) {
	gt.EachStore(t, func(t *testing.T, n *gt.Node) {
		backend := withPuppet(t, n)
		send := func(id, text string) gt.JSON {
			return n.Post(commandsPath, fmt.Sprintf(`{"type":"send","request_id":%q,"text":%q}`, id, text)).OK()
		}
		n.Do(http.MethodPut, aiSDKChat+"/messages", `{"messages":[`+asked("one")+","+asked("two")+","+asked("three")+"]}").OK()
		send("one", "one").Want(`{"seq":0,"duplicate":true}`)
		chatIs(t, n, "one two three")

		send("three", "three").Want(`{"duplicate":false}`)
		call := backend.next("message")
		wantSame(t, "the dispatch", call.given(n), "one two three")
		call.streams(gt.Delta("A")).ends()
		settles(n, "completed")

		send("two", "another").Want(`{"duplicate":false}`)
		backend.next("message").streams(gt.Delta("B")).ends()
		chatBecomes(t, n, "one two three A another B")
	})
}

func TestARefusedImportMakesNoPageStale(t *testing.T) {
	fakeWithRoute(t, func(t *testing.T, n *gt.Node, route *puppet) {
		route.exchanges(n, 2)
		page := currentPage(n)
		route.refuses(n, submitIDs("u1 a1 u0 a0 u2 a2 u3"), http.StatusBadRequest)
		lastPage(n).Want(`{"inserted":null}`)

		page.Do(http.MethodPut, "/v1/ai-sdk/chat/s/messages", submitIDs("u1 a1")).OK()
		chatIs(t, n, "u1 a1")
	})
}

func TestAPageThatJoinsAnothersRequestIsNotToldTheHead(t *testing.T) {
	fakeWithRoute(t, func(t *testing.T, n *gt.Node, route *puppet) {
		route.exchanges(n, 2)
		running := route.takes(n.Caller, submitIDs("u1 a1 u2 a2 u3"))
		joined := beginChat(n, n.Caller, submitIDs("u1 a1 u3"))
		synctest.Wait()
		running.repliesAs("a3")
		wantSame(t, "the head", joined().want(t, http.StatusOK, "a3").header.Get("Lastword-Head"), "")
	})
}

func TestAQueuedOrStaleWindowKeepsItsSystemMessage(t *testing.T) {
	fakeWithRoute(t, func(t *testing.T, n *gt.Node, route *puppet) {
		_, older := route.answersWith(n, n.Caller, submitIDs("sys u1"), "a1")
		route.answersWith(n, n.Caller, submitIDs("sys u1 a1 u2"), "a2")
		running := route.takes(n.Caller, submitIDs("sys u2 a2 u3"))
		wantSame(t, "the messages of a plain request", running.given(n), "sys u2 a2 u3")
		post(n.With("Lastword-On-Busy", "queue"), submitIDs("sys u3 a3 u4"))
		running.repliesAs("a3")
		wantSame(t, "the messages of a queued request", route.next("").repliesAs("a4").given(n), "sys u3 a3 u4")
		given, _ := route.answersWith(n, n.With("Lastword-Head", older), submitIDs("sys u4 a4 u5"), "a5")
		wantSame(t, "the messages of a stale request", given, "sys u4 a4 u5")
	})
}

func TestATrailingSystemMessageDoesNotMakeARequestARepeat(t *testing.T) {
	fakeWithRoute(t, func(t *testing.T, n *gt.Node, route *puppet) {
		route.takes(n.Caller, submitIDs("u1 sys")).repliesAs("a1")
		given, _ := route.answersWith(n, n.Caller, submitIDs("u1 a1 u2 sys"), "a2")
		wantSame(t, "the route's messages", given, "u1 a1 u2 sys")
		chatIs(t, n, "u1 sys a1 u2 a2")

		beginChat(n, n.Caller, submitIDs("u1 a1 u2 sys"))().want(t, http.StatusOK, "a2")
		route.wantNoRequest()
	})
}

func TestASystemMessageWhoseTextChangesMakesNoBranch(t *testing.T) {
	fakeWithRoute(t, func(t *testing.T, n *gt.Node, route *puppet) {
		head, history := "none", ""
		for i := 1; i <= 4; i++ {
			now, answer := fmt.Sprint("time", i), fmt.Sprint("a", i)
			history += fmt.Sprint(" u", i)
			body := submit(append([]string{uiMessage("system", "sys", now)}, listed(history)...)...)
			var given string
			given, head = route.answersWith(n, n.With("Lastword-Head", head), body, answer)
			wantSame(t, "the route's messages", given, now+history)
			wantSame(t, "the head", head, fmt.Sprint("v", 2*i+1))
			history += " " + answer
		}
		chatIs(t, n, "time1"+history)
	})
}

func TestALaterRequestDoesNotBringBackAWithdrawnMessage(t *testing.T) {
	fakeWithRoute(t, func(t *testing.T, n *gt.Node, route *puppet) {
		running := route.takes(n.Caller, submitIDs("u1"))
		post(n.Caller, submitIDs("u1 a1 u2"))
		post(n.Caller, submitIDs("u1 a1 u2 u3"))
		n.Delete(aiSDKChat + "/queue/u2").OK()
		running.repliesAs("a1")
		wantSame(t, "the route's messages", route.next("").repliesAs("a3").given(n), "u1 a1 u3")
		chatIs(t, n, "u1 a1 u3 a3")

		// Its sender can still send it again.
		route.takes(n.Caller, submitIDs("u1 a1 u3 a3 u2")).repliesAs("a2")
		chatIs(t, n, "u1 a1 u3 a3 u2 a2")
	}, queueing)
}

func TestAQueuedMessagesRefusalOutlastsTheNextOnesTurn(t *testing.T) {
	fakeWithRoute(t, func(t *testing.T, n *gt.Node, route *puppet) {
		running := route.takes(n.Caller, submitIDs("u1"))
		post(n.Caller, submitIDs("u1 u2"))
		post(n.Caller, submitIDs("u1 u3"))
		running.repliesAs("a1")
		route.next("").answers(http.StatusBadRequest).writes("Not that.").ends()
		route.next("").repliesAs("a3")
		chatIs(t, n, "u1 a1 u3 a3")
		lastPage(n).Want(`{"refusal":null,"refused_earlier":[{"request_id":"u2","status":400,"body":"Not that."}]}`)

		route.takes(n.Caller, submitIDs("u1 a1 u3 a3 u4")).repliesAs("a4")
		lastPage(n).Want(`{"refused_earlier":null}`)
	}, queueing)
}

func TestARetryOfARefusedMessageDropsNoLaterExchange(t *testing.T) {
	fakeWithRoute(t, func(t *testing.T, n *gt.Node, route *puppet) {
		route.exchanges(n, 1)
		route.refuses(n, submitIDs("u1 a1 u2"), http.StatusTooManyRequests)
		route.takes(n.Caller, submitIDs("u1 a1 u2 u3")).repliesAs("a3")
		wantRefused(t, n, n.Caller, refusedCall{http.MethodPost, chatPath, submitIDs("u1 a1 u2"), 409, "already_resolved"})
		route.wantNoRequest()
		chatIs(t, n, "u1 a1 u2 u3 a3")
	})
}

func TestTheQueueHolds32MiBWithReferencesCountedInFull(t *testing.T) {
	fakeWithRoute(t, func(t *testing.T, n *gt.Node, route *puppet) {
		route.takes(n.Caller, submit(withFile("u1", "u1", image(1, 1_000_000))))
		part := fmt.Sprintf(`{"type":"file","mediaType":"image/png","url":%s},`, lastPage(n).At("messages.0.attachments.0.ref"))
		eightFiles := func(i int) string {
			return submit(fmt.Sprintf(`{"id":"q%d","role":"user","parts":[%s{"type":"text","text":"look"}]}`, i, strings.Repeat(part, 8)))
		}
		for i := range 4 {
			post(n.Caller, eightFiles(i)).Want(`{"queued":true}`)
		}
		n.With("Prefer", "respond-async").Post(chatPath, eightFiles(4)).Refused(422, "limit_exceeded")
		if size := len(n.Get(aiSDKChat + "/messages?limit=1").OK().Raw); size > 32<<20 {
			t.Fatalf("the page has %d bytes", size)
		}
		n.Delete(aiSDKChat + "/queue/q0").OK()
		post(n.Caller, eightFiles(4))
	}, queueing)
}

func TestErasingIsRefusedWhileTheRouteMayStillRefuse(t *testing.T) {
	fakeWithRoute(t, func(t *testing.T, n *gt.Node, route *puppet) {
		route.exchanges(n, 3)
		response := beginChat(n, n.Caller, regenerate(n, 3))
		call := route.next("")
		n.Delete(aiSDKChat+"/messages/a1").Refused(409, "turn_in_progress")
		call.answers(http.StatusPaymentRequired).writes("no").ends()
		response().want(t, http.StatusPaymentRequired, "no")
		chatIs(t, n, "u1 a1 u2 a2 u3 a3")
		n.Delete(aiSDKChat + "/messages/a1").OK()
		chatIs(t, n, "u1 u2 a2 u3 a3")
	})
}

func TestAnAnswerThatReusesAnErasedIdIsGivenAsRecorded(t *testing.T) {
	fakeWithRoute(t, func(t *testing.T, n *gt.Node, route *puppet) {
		route.takes(n.Caller, submitIDs("u1")).streamsAs("a", textChunks("SECRET")...)
		erase(t, n, "a", "SECRET")
		route.takes(n.Caller, submitIDs("u1 u2")).repliesAs("a")
		wantSame(t, "the route's messages", route.takes(n.Caller, submitIDs("u1 u2 a u3")).repliesAs("a3").given(n), "u1 u2 a u3")

		old := submit(asked("u1"), asked("u2"), uiMessage("assistant", "a", "SECRET"), asked("u4"))
		wantSame(t, "the messages of a page with the erased one", route.takes(n.Caller, old).repliesAs("a4").given(n), "u1 u2 a u4")
		chatIs(t, n, "u1 u2 a u3 a3 u4 a4")
	})
}

func TestAnOpenCallFromAnotherBranchIsClosedForTheRoute(t *testing.T) {
	fakeWithRoute(t, func(_ *testing.T, n *gt.Node, route *puppet) {
		route.takes(n.Caller, submitIDs("u1")).streamsAs("a1", locateCall)
		stale := onScreen(n)
		route.takes(n.Caller, regenerate(n, 1)).repliesAs("a1b")
		for _, turn := range []string{"2", "3"} {
			stale = append(stale, asked("u"+turn))
			call := route.takes(n.Caller, submit(stale...)).repliesAs("a" + turn)
			parsed(n, call.body).At("messages.1").Want(`{"id":"a1","parts":[{"toolCallId":"c1","state":"output-error"}]}`)
			stale = append(stale, listed("a"+turn)...)
		}
	})
}

func TestACallWhoseResultIsRefusedStaysClaimed(t *testing.T) {
	for _, status := range []int{http.StatusTooManyRequests, http.StatusBadGateway} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			fakeWithRoute(t, func(_ *testing.T, n *gt.Node, route *puppet) {
				claim := func(owner string) gt.JSON {
					return n.Post(aiSDKChat+"/calls/c1/claim", fmt.Sprintf(`{"owner":%q}`, owner)).OK()
				}
				route.takes(n.Caller, submitIDs("u1")).streamsAs("a1", locateCall)
				claim("a").Want(`{"claimed":true}`)
				time.Sleep(10 * time.Second)
				messages := onScreen(n)
				messages[1] = strings.Replace(messages[1], `"state":"input-available"`, `"state":"output-available","output":"Paris"`, 1)
				route.refuses(n, submit(messages...), status)
				claim("b").Want(`{"claimed":false,"retry_ms":15000}`)
				time.Sleep(15 * time.Second)
				claim("b").Want(`{"claimed":true}`)
			})
		})
	}
}

func TestADroppedMessageCanBeErasedAndDoesNotComeBack(t *testing.T) {
	fakeWithRoute(t, func(t *testing.T, n *gt.Node, route *puppet) {
		const size = 400_000
		route.takes(n.Caller, submitIDs("sys u1")).streamsAs("a1", textChunks(prose("SECRET", size))...)
		route.takes(n.Caller, submitIDs("u2")).streamsAs("a2", textChunks(prose("two", size))...)
		route.takes(n.Caller, submitIDs("u3")).streamsAs("a3", textChunks(prose("three", size))...)
		lastPage(n).Want(`{"dropped":3}`)
		erase(t, n, "a1", "SECRET")

		old := submit(append(listed("sys u1"), uiMessage("assistant", "a1", "SECRET"), asked("u4"))...)
		wantSame(t, "the route's messages", route.takes(n.Caller, old).repliesAs("a4").given(n), "sys u1 u4")
		lastPage(n).Want(`{"messages":[{"id":"u2"},{"id":"a2"},{"id":"u3"},{"id":"a3"},{"id":"u4"},{"id":"a4"}]}`)
	}, func(c *gateway.Config) { c.MaxConversationBytes = 1 << 20 })
}

// answersLate has a subscribing agent answer a message, wherever the branch is by now.
func (a *nativeAgent) answersLate(id, text string) {
	a.turns++
	turn := &agentTurn{id: fmt.Sprint("turn-", a.turns), caller: a.worker}
	turn.publishes(fmt.Sprintf(`{"type":"turn.started","turn_id":%q,"request_id":%q}`, turn.id, id)).says(text).ends("completed")
}

func TestASubscribersAnswerStaysWithItsMessageWhenTheBranchMoves(t *testing.T) {
	for name, test := range map[string]func(*testing.T, *gt.Node, *nativeAgent){
		"by a selection": func(t *testing.T, n *gt.Node, agent *nativeAgent) {
			agent.chats("one")
			first := lastPage(n).At("head")
			post(n.Caller, regenerate(n, 1))
			agent.answersLate("one", "AGAIN")
			second := lastPage(n).At("head")
			post(n.Caller, submit(onScreen(n, asked("two"))...))
			selectVersion(n.Caller, first).OK()
			agent.answersLate("two", "TWO")
			chatIs(t, n, "one ONE")
			selectVersion(n.Caller, second).OK()
			chatIs(t, n, "one AGAIN two TWO")
		},
		"by a regenerate": func(t *testing.T, n *gt.Node, agent *nativeAgent) {
			agent.chats("one")
			first := lastPage(n).At("head")
			post(n.Caller, submit(onScreen(n, asked("two"))...))
			post(n.Caller, regenerate(n, 1))
			agent.answersLate("two", "TWO")
			agent.answersLate("one", "AGAIN")
			chatIs(t, n, "one AGAIN")
			selectVersion(n.Caller, first).OK()
			chatIs(t, n, "one ONE two TWO")
		},
		"by an edit": func(t *testing.T, n *gt.Node, agent *nativeAgent) {
			post(n.Caller, submit(uiMessage("user", "u1", "first")))
			first := lastPage(n).At("head")
			post(n.Caller, rework("submit", "u1", uiMessage("user", "u1", "second")))
			agent.answersLate("u1", "FIRST")
			agent.answersLate("u1", "SECOND")
			chatIs(t, n, "second SECOND")
			selectVersion(n.Caller, first).OK()
			chatIs(t, n, "first FIRST")
		},
	} {
		t.Run(name, func(t *testing.T) {
			gt.Fake(t, func(t *testing.T, n *gt.Node) { test(t, n, workerOf(t, n)) }, longLeases)
		})
	}
}
