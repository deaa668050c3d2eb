package gateway_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastword-gateway/lastword/gateway"
	"github.com/lastword-gateway/lastword/internal/session"
	gt "github.com/lastword-gateway/lastword/internal/testkit/gatewaytest"
)

const steerable = `"steerable":true`

func queueing(c *gateway.Config) { c.OnBusy = "queue" }

func TestAQueuedMessageWaitsItsPlaceOrIsWithdrawn(t *testing.T) {
	eachAgent(t, func(t *testing.T, n *gt.Node, agent *nativeAgent) {
		ada := n.Peer().As(n.Token("ada", "send", "s"))
		sendWhen(ada, "one", "").OK()
		turn := agent.begins("one").says("O")
		sendWhen(ada, "two", "").OK()
		sendWhen(ada, "a/b ?é%", "queue").OK()
		sendWhen(ada, "three", "queue").OK()
		sendWhen(ada, "two", "").OK().Want(`{"duplicate":true}`)
		chatIs(t, n, "one O | two a/b ?é% three")
		lastPage(n).At("queue.0").Want(`{"id":"two","subject":"ada","message":{"id":"two","role":"user","text":"two"}}`)
		n.Get(aiSDKChat+"/messages").OK().At("queue.0.message").Want("%s", asked("two"))

		ada.Delete(nativeChat + "/queue/" + url.PathEscape("a/b ?é%")).OK()
		for _, id := range []string{url.PathEscape("a/b ?é%"), "one", "unknown"} {
			ada.Delete(nativeChat+"/queue/"+id).Refused(404, "not_found")
		}
		// A late repeat of its send does not bring it back.
		sendWhen(ada, "a/b ?é%", "queue").OK().Want(`{"duplicate":true}`)
		chatIs(t, n, "one O | two three")

		turn.says("NE").ends("completed")
		if turn = agent.begins("two"); turn.dispatch != nil {
			wantSame(t, "the dispatch", turn.dispatch.given(n), "one ONE two")
		}
		turn.says("TWO").ends("completed")
		agent.begins("three").says("THREE").ends("completed")
		chatIs(t, n, "one ONE two TWO three THREE")
	})
}

func TestARepeatOfAWithdrawnChatRequestDoesNotBringItBack(t *testing.T) {
	eachAgent(t, func(t *testing.T, n *gt.Node, agent *nativeAgent) {
		sendWhen(n.Caller, "one", "").OK()
		agent.begins("one").says("O")
		keyed := n.With("Prefer", "respond-async").With("Idempotency-Key", "k")
		post(keyed, submit(asked("two")))
		n.Delete(aiSDKChat + "/queue/two").OK()
		keyed.Post(chatPath, submit(asked("two"))).Refused(409, "withdrawn")
		chatIs(t, n, "one O")
		post(n.With("Idempotency-Key", "on purpose"), submit(asked("two")))
		chatIs(t, n, "one O | two")
	}, queueing)
}

func TestARepeatOfARequestThatJoinedAQueuedOneSharesItsFate(t *testing.T) {
	under := func(n *gt.Node, key string) gt.Caller {
		return n.With("Prefer", "respond-async").With("Idempotency-Key", key)
	}
	t.Run("withdrawn", func(t *testing.T) {
		eachAgent(t, func(t *testing.T, n *gt.Node, agent *nativeAgent) {
			sendWhen(n.Caller, "one", "").OK()
			agent.begins("one").says("O")
			for _, key := range []string{"first", "joiner", "joiner"} {
				post(under(n, key), submit(asked("two"))).Want(`{"queued":true}`)
			}
			n.Delete(aiSDKChat + "/queue/two").OK()
			under(n, "joiner").Post(chatPath, submit(asked("two"))).Refused(409, "withdrawn")
			chatIs(t, n, "one O")
		}, queueing)
	})
	t.Run("answered", func(t *testing.T) {
		gt.Fake(t, func(t *testing.T, n *gt.Node) {
			agent := workerOf(t, n)
			sendWhen(n.Caller, "one", "").OK()
			turn := agent.begins("one").says("O")
			regenerate := rework("regenerate-message", "", asked("one"))
			for _, key := range []string{"first", "joiner"} {
				post(under(n, key), regenerate).Want(`{"queued":true}`)
			}
			turn.ends("completed")
			agent.begins("one").says("AGAIN").ends("completed")
			post(under(n, "joiner"), regenerate)
			chatIs(t, n, "one AGAIN")
		}, longLeases, queueing)
	})
}

func TestAWithdrawalTakesEveryQueuedRequestForItsMessage(t *testing.T) {
	for name, queue := range map[string]func(*gt.Node){
		"a send":         func(n *gt.Node) { sendWhen(n.Caller, "two", "").OK() },
		"a chat request": func(n *gt.Node) { post(n.Caller, submit(asked("two"))).Want(`{"queued":true}`) },
	} {
		t.Run(name, func(t *testing.T) {
			gt.Fake(t, func(t *testing.T, n *gt.Node) {
				agent := workerOf(t, n)
				sendWhen(n.Caller, "one", "").OK()
				turn := agent.begins("one").says("O")
				queue(n)
				keyed := n.With("Prefer", "respond-async").With("Idempotency-Key", "k")
				edit := rework("submit-message", "two", uiMessage("user", "two", "edited"))
				post(keyed, edit).Want(`{"queued":true}`)
				sendWhen(n.Caller, "three", "").OK()

				n.Delete(nativeChat + "/queue/two").OK()
				chatIs(t, n, "one O | three")
				keyed.Post(chatPath, edit).Refused(409, "withdrawn")
				turn.ends("completed")
				agent.begins("three").says("THREE").ends("completed")
				chatIs(t, n, "one O three THREE")
			}, longLeases, queueing)
		})
	}
}

func TestAnEraseTakesEveryQueuedRequestForItsMessage(t *testing.T) {
	gt.Fake(t, func(t *testing.T, n *gt.Node) {
		agent := workerOf(t, n)
		sendWhen(n.Caller, "one", "").OK()
		agent.begins("one").says("O")
		for _, text := range []string{"first", "second"} {
			post(n.Caller, rework("submit-message", "one", uiMessage("user", "one", text))).Want(`{"queued":true}`)
		}
		n.Delete(nativeChat + "/messages/one").OK()
		chatIs(t, n, "O")
	}, longLeases, queueing)
}

func TestAnAgentThatNamesNoMessageAnswersAllThatWaited(t *testing.T) {
	gt.EachStore(t, func(t *testing.T, n *gt.Node) {
		sendWhen(n.Caller, "one", "").OK()
		n.Publish("s", turnBegins, gt.Delta("ONE"))
		sendWhen(n.Caller, "two", "").OK()
		sendWhen(n.Caller, "three", "").OK()
		chatIs(t, n, "one ONE | two three")
		n.Publish("s", turnIsDone)
		n.Publish("s", `{"type":"turn.started","turn_id":"t2"}`, gt.Delta("BOTH"))
		chatIs(t, n, "one ONE two three BOTH")
	})
}

func TestRejectRefusesOnlyWhileAnAnswerRuns(t *testing.T) {
	eachAgent(t, func(t *testing.T, n *gt.Node, agent *nativeAgent) {
		sendWhen(n.Caller, "one", "reject").OK()
		turn := agent.begins("one").says("ONE")
		before := stored(n)
		sendWhen(n.Caller, "two", "reject").Refused(409, "turn_in_progress")
		n.Post(chatPath, submit(asked("two"))).Refused(409, "turn_in_progress")
		sendWhen(n.Caller, "one", "reject").OK().Want(`{"duplicate":true}`)
		wantSame(t, "the session", stored(n), before)
		turn.ends("completed")
		sendWhen(n.Caller, "two", "reject").OK().Want(`{"duplicate":false}`)
		agent.begins("two").says("TWO").ends("completed")
		chatIs(t, n, "one ONE two TWO")
	})
}

func TestAnInterruptingMessageGoesFirst(t *testing.T) {
	// To an agent that is not steerable, a steer is an interrupt.
	for _, when := range []string{"interrupt", "steer"} {
		t.Run(when, func(t *testing.T) {
			eachAgent(t, func(t *testing.T, n *gt.Node, agent *nativeAgent) {
				sendWhen(n.Caller, "one", when).OK()
				turn := agent.begins("one").says("O")
				sendWhen(n.Caller, "later", "").OK()
				sendWhen(n.Peer().Caller, "now", when).OK()
				agent.stops(turn)
				if turn = agent.begins("now"); turn.dispatch != nil {
					wantSame(t, "the dispatch", turn.dispatch.given(n), "one O now")
				}
				// Its repeat interrupts nothing.
				sendWhen(n.Caller, "now", when).OK().Want(`{"duplicate":true}`)
				turn.says("NOW").ends("completed")
				agent.begins("later").says("LATER").ends("completed")
				chatIs(t, n, "one O now NOW later LATER")
				lastPage(n).Want(`{"messages":[{},{"status":"cancelled"},{},{"status":"completed"},{},{}]}`)
				if got := strings.Count(plot(n), "cancel_requested"); got != 1 {
					t.Fatalf("the log reads %s", plot(n))
				}
			})
		})
	}
}

func TestAnInterruptAbortsAStreamedAnswer(t *testing.T) {
	gt.EachStore(t, func(t *testing.T, n *gt.Node) {
		backend := withPuppet(t, n)
		sendWhen(n.Caller, "one", "").OK()
		first := backend.next("message").streams(gt.Delta("O"))
		chatBecomes(t, n, "one O")
		sendWhen(n.Peer().Caller, "now", "interrupt").OK()
		<-first.aborted
		backend.next("message").streams(gt.Delta("NOW")).ends()
		chatBecomes(t, n, "one O now NOW")
	})
}

func TestAnInterruptGoesAheadOfQueuedChatRequests(t *testing.T) {
	gt.EachStore(t, func(t *testing.T, n *gt.Node) {
		backend := withPuppet(t, n)
		async := n.With("Prefer", "respond-async")
		sendWhen(n.Caller, "one", "").OK()
		backend.next("message").streams(gt.Delta("O"))
		chatBecomes(t, n, "one O")
		async.Post(chatPath, submit(asked("two")))
		async.Post(chatPath, submit(asked("three")))
		sendWhen(n.Caller, "now", "interrupt").OK()
		for _, want := range []string{"one O now", "one O now A two", "one O now A two A three"} {
			call := backend.next("message")
			wantSame(t, "the dispatch", call.given(n), want)
			call.streams(gt.Delta("A")).ends()
		}
	}, queueing)
}

const failsForAMinute = `{"type":"attempt.failed","error":{"status":429,"message":"busy","retry_after":"60"}}`

func TestOnlyAnInterruptPassesAQueuedRequestDuringARetryWait(t *testing.T) {
	for when, order := range map[string][]string{"queue": {"two", "three"}, "interrupt": {"three", "two"}} {
		gt.Fake(t, func(t *testing.T, n *gt.Node) {
			backend := withPuppet(t, n)
			sendWhen(n.Caller, "one", "").OK()
			backend.next("message").streams(gt.Delta("O"))
			post(n.Caller, submit(asked("two"))).Want(`{"queued":true}`)
			n.Restart() // So that no node waits to start "two".
			backend.next("continuation").streams(failsForAMinute).ends()
			synctest.Wait()
			sendWhen(n.Caller, "three", when).OK()
			for _, want := range order {
				call := backend.next("message")
				wantSame(t, "the next message", parsed(n, call.body).At("event.text").Text(), want)
				call.streams(gt.Delta("A")).ends()
			}
		}, queueing)
	}
}

func TestAnInterruptPassesAQueuedMessageDuringARetryWait(t *testing.T) {
	for _, interrupt := range []func(*gt.Node){
		func(n *gt.Node) { sendWhen(n.Caller, "now", "interrupt").OK() },
		func(n *gt.Node) { post(n.With("Lastword-On-Busy", "interrupt"), submit(asked("now"))) },
	} {
		gt.Fake(t, func(t *testing.T, n *gt.Node) {
			backend := withPuppet(t, n)
			sendWhen(n.Caller, "one", "").OK()
			call := backend.next("message")
			sendWhen(n.Caller, "later", "").OK()
			call.streams(gt.Delta("O"), `{"type":"assistant.completed"}`, failsForAMinute).ends()
			synctest.Wait()
			interrupt(n)
			for _, want := range []string{"now", "later"} {
				call := backend.next("message")
				wantSame(t, "the next message", parsed(n, call.body).At("event.text").Text(), want)
				call.streams(gt.Delta("A")).ends()
			}
			chatBecomes(t, n, "one O now A later A")
		})
	}
}

func TestARequestBehindAQueuedMessageDropsTheRetry(t *testing.T) {
	gt.Fake(t, func(t *testing.T, n *gt.Node) {
		backend := withPuppet(t, n)
		sendWhen(n.Caller, "one", "").OK()
		call := backend.next("message")
		sendWhen(n.Caller, "two", "").OK()
		call.streams(gt.Delta("O"), `{"type":"assistant.completed"}`, failsForAMinute).ends()
		synctest.Wait()
		post(n.Caller, submit(asked("three"))).Want(`{"queued":true}`)
		for _, want := range []string{"two", "three"} {
			call := backend.next("message")
			wantSame(t, "the next message", parsed(n, call.body).At("event.text").Text(), want)
			call.streams(gt.Delta("A")).ends()
		}
		chatBecomes(t, n, "one O two A three A")
	}, queueing)
}

func TestALeaseHolderKeepsItsRetryWhenARequestIsQueued(t *testing.T) {
	gt.Fake(t, func(_ *testing.T, n *gt.Node) {
		agent := n.With("Lastword-Fence", n.Post("/v1/sessions/s/lease", `{"owner":"a"}`).OK().At("fence").String())
		sendWhen(n.Caller, "one", "").OK()
		agent.Publish("s", `{"type":"turn.started","turn_id":"t1","request_id":"one"}`)
		sendWhen(n.Caller, "two", "").OK()
		agent.Publish("s", `{"type":"attempt.failed","turn_id":"t1","error":{"status":429,"message":"busy","retry_after":"60"}}`)
		post(n.With("Prefer", "respond-async"), submit(asked("three"))).Want(`{"queued":true}`)
		for range 10 {
			time.Sleep(10 * time.Second)
			agent.Do("PUT", "/v1/sessions/s/lease", `{}`).OK()
		}
		n.State("s").Want(`{"turn":{"attempt":2}}`)
	}, queueing)
}

func TestASuccessorKeepsTheRetryWhenARequestIsQueued(t *testing.T) {
	gt.Fake(t, func(_ *testing.T, n *gt.Node) {
		agent, _ := holding(n, `{"owner":"a"}`)
		sendWhen(n.Caller, "one", "").OK()
		agent.Publish("s", `{"type":"turn.started","turn_id":"t1","request_id":"one"}`)
		sendWhen(n.Caller, "two", "").OK()
		agent.Publish("s", `{"type":"attempt.failed","turn_id":"t1","error":{"status":429,"message":"busy","retry_after":"60"}}`)
		agent.Delete(leasePath).OK()
		post(n.Caller, submit(asked("three"))).Want(`{"queued":true}`)
		holding(n, `{"owner":"b","ttl_ms":3600000}`)
		time.Sleep(100 * time.Second)
		lastEvent(n).Want(`{"type":"turn.continuation","attempt":2}`)
	}, queueing)
}

func TestARequestKeepsTheRetryIfNoMessageCanTakeItsPlace(t *testing.T) {
	gt.Fake(t, func(t *testing.T, n *gt.Node) {
		backend := withPuppet(t, n)
		sendWhen(n.Caller, "one", "").OK()
		// A producer's message is queued in the conversation, but is never dispatched.
		backend.next("message").streams(`{"type":"user.message","text":"aside"}`, failsForAMinute).ends()
		synctest.Wait()
		post(n.Caller, submit(asked("two"))).Want(`{"queued":true}`)
		backend.next("continuation").streams(gt.Delta("ONE")).ends()
		backend.next("message").streams(gt.Delta("TWO")).ends()
		chatBecomes(t, n, "one ONE aside two TWO")
	}, queueing)
}

func TestAMessageDuringARetryWaitGoesAfterTheUnfinishedAnswer(t *testing.T) {
	gt.Fake(t, func(t *testing.T, n *gt.Node) {
		backend := withPuppet(t, n)
		sendWhen(n.Caller, "one", "").OK()
		call := backend.next("message")
		page := currentPage(n)
		call.streams(gt.Delta("O"), `{"type":"assistant.completed"}`, failsForAMinute).ends()
		synctest.Wait()
		post(page, submit(asked("one"), asked("two")))
		wantSame(t, "the dispatch", backend.next("message").given(n), "one O two")
	})
}

func TestMessagesThatShareACommitAreAnsweredOneByOne(t *testing.T) {
	gt.EachStore(t, func(t *testing.T, n *gt.Node) {
		const count = 12
		backend := withPuppet(t, n)
		for round := range 3 {
			var sending sync.WaitGroup
			for i := range count {
				sending.Go(func() { sendWhen(n.Caller, fmt.Sprint("m", round, "-", i), "") })
			}
			sending.Wait()
			for range count {
				call := backend.next("message")
				if given, own := call.given(n), parsed(n, call.body).At("event.text").Text(); !strings.HasSuffix(given, own) {
					t.Fatalf("for %s the agent was given %s", own, given)
				}
				call.streams(gt.Delta("A")).ends()
			}
			settles(n, "completed")
		}
	})
}

func TestACallThatAnInterruptOvertakesIsNotGivenTheLaterMessage(t *testing.T) {
	gt.EachStore(t, func(t *testing.T, n *gt.Node) {
		backend := withPuppet(t, n)
		var sending sync.WaitGroup
		defer sending.Wait()
		sending.Go(func() {
			var devices sync.WaitGroup
			for device := range 4 {
				devices.Go(func() {
					for i := range 15 {
						sendWhen(n.Caller, fmt.Sprint("m", device, "-", i), "interrupt")
					}
				})
			}
			devices.Wait()
			sendWhen(n.Caller, "last", "interrupt")
		})
		for own := ""; own != "last"; {
			call := backend.nextOfAnyKind()
			if call.Kind != session.KindMessage {
				call.answers(http.StatusNoContent).ends()
				continue
			}
			if own = parsed(n, call.body).At("event.text").Text(); !strings.HasSuffix(call.given(n), own) {
				t.Fatalf("for %s the agent was given %s", own, call.given(n))
			}
		}
	})
}

func TestASteerableAgentGetsTheMessageInsideItsTurn(t *testing.T) {
	eachAgent(t, func(t *testing.T, n *gt.Node, agent *nativeAgent) {
		sendWhen(n.Caller, "one", "").OK()
		turn := agent.begins("one", steerable).says("A")
		sendWhen(n.Caller, "later", "").OK()
		sendWhen(n.Peer().Caller, "shorter", "steer").OK()
		if agent.backend != nil {
			steer := agent.backend.next("steer")
			steer.answers(http.StatusNoContent).ends()
			parsed(n, steer.body).Want(`{"turn_id":%q,"event":{"type":"user.message","text":"shorter"}}`, turn.id)
		}
		n.State("s").Want(`{"turn":{"turn_id":%q,"status":"running"},"unanswered":[{"request_id":"later"}]}`, turn.id)
		n.Delete(nativeChat+"/queue/shorter").Refused(404, "not_found")
		turn.says("B").ends("completed")

		turn = agent.begins("later").says("LATER")
		if log := plot(n); !strings.Contains(log, "user shorter") || strings.Contains(log, "cancel") {
			t.Fatalf("the log reads %s", log)
		}
		chatIs(t, n, "one shorter AB later LATER")
		if turn.dispatch != nil {
			wantSame(t, "the dispatch", turn.dispatch.given(n), "one shorter AB later")
		}
	})
}

func TestAStreamingBackendCanBeSteered(t *testing.T) {
	gt.EachStore(t, func(t *testing.T, n *gt.Node) {
		backend := withPuppet(t, n)
		sendWhen(n.Caller, "one", "").OK()
		first := backend.next("message").streams(`{"type":"turn.started",`+steerable+`}`, gt.Delta("A"))
		chatBecomes(t, n, "one A")
		sendWhen(n.Peer().Caller, "shorter", "steer").OK()
		backend.next("steer").answers(http.StatusNoContent).ends()
		first.streams(gt.Delta("B")).ends()
		plotIs(t, n, "user one, started, says A, user shorter, says B, completed")
	})
}

func TestAtMostAHundredMessagesWait(t *testing.T) {
	gt.EachStore(t, func(t *testing.T, n *gt.Node) {
		agent := backendOf(t, n)
		sendWhen(n.Caller, "one", "").OK()
		agent.begins("one")
		for i := range 50 {
			sendWhen(n.Caller, fmt.Sprint("sent", i), "").OK()
			post(n.Caller, submit(asked(fmt.Sprint("posted", i)))).Want(`{"queued":true}`)
		}
		before := stored(n)
		sendWhen(n.Caller, "over", "").Refused(422, "limit_exceeded")
		n.Post(chatPath, submit(asked("over"))).Refused(422, "limit_exceeded")
		wantSame(t, "the session", stored(n), before)
		n.Delete(aiSDKChat + "/queue/posted7").OK()
		sendWhen(n.Caller, "over", "").OK()
		lastPage(n).At("queue.99").Want(`{"id":"over"}`)
	}, longLeases, queueing, func(c *gateway.Config) { c.MaxCommandsPerSecond = 1000 })
}

func TestEachChatRequestToANativeAgentGetsItsOwnAnswer(t *testing.T) {
	eachAgent(t, func(t *testing.T, n *gt.Node, agent *nativeAgent) {
		// Both arrive before a subscribing agent has started any turn.
		first := beginChat(n, n.Caller, submit(asked("one")))
		n.Eventually("the first is logged", func() bool { return n.Get(nativeChat).Status == http.StatusOK && headOf(n) > 0 })
		second := beginChat(n, n.With("Lastword-On-Busy", "queue"), submit(asked("two")))
		n.Eventually("the second is queued", func() bool { return strings.HasSuffix(chatReads(n), "two") })
		agent.begins("one").says("ONE").ends("completed")
		agent.begins("two").says("TWO").ends("completed")
		for text, answer := range map[string]chatAnswer{"ONE": first(), "TWO": second()} {
			if answer.want(t, http.StatusOK, text); strings.Count(answer.body, `"text-delta"`) != 1 {
				t.Fatalf("the answer is %s", answer.body)
			}
		}
		chatIs(t, n, "one ONE two TWO")
	})
}

func TestARequestThatFollowsAStopWaitsForTheEnding(t *testing.T) {
	gt.Fake(t, func(t *testing.T, n *gt.Node) {
		agent := workerOf(t, n)
		post(n.Caller, submit(asked("one")))
		turn := agent.begins("one").says("O")
		n.Post(aiSDKChat+"/stop", "").OK()
		answer := beginChat(n, n.Caller, submit(onScreen(n, asked("two"))...))
		time.Sleep(time.Second)
		agent.stops(turn)
		agent.begins("two").says("TWO").ends("completed")
		answer().want(t, http.StatusOK, "TWO")
		chatIs(t, n, "one O two TWO")
	})
}

func TestARouteGetsAQueuedRequestWithTheFinishedAnswer(t *testing.T) {
	gt.EachStore(t, func(t *testing.T, n *gt.Node) {
		route := withPuppet(t, n)
		peer := n.Peer()
		first := route.takes(n.Caller, submit(asked("one")))
		n.With("Lastword-On-Busy", "reject").Post(chatPath, submit(asked("refused"))).Refused(409, "turn_in_progress")

		withdrawn := beginChat(peer, peer.Caller, submit(asked("one"), asked("withdrawn")))
		n.Eventually("it is queued", func() bool { return len(lastPage(n).At("queue").List()) == 1 })
		ctx, leave := context.WithCancel(t.Context())
		left := make(chan struct{})
		request := peer.Request(http.MethodPost, chatPath, strings.NewReader(`{"model":"big",`+submit(asked("one"), asked("two"))[1:]))
		go func() {
			defer close(left)
			_, _ = peer.Try(request.WithContext(ctx))
		}()
		n.Eventually("both are queued", func() bool { return len(lastPage(n).At("queue").List()) == 2 })
		leave()
		<-left
		n.Delete(aiSDKChat + "/queue/withdrawn").OK()
		withdrawn().want(t, http.StatusConflict, `"withdrawn"`)

		first.replies("ONE")
		second := route.next("")
		parsed(n, second.body).Want(`{"id":"s","model":"big"}`)
		wantSame(t, "the route's messages", second.given(n), "one ONE two")
		second.replies("TWO")
		chatBecomes(t, n, "one ONE two TWO")
		route.wantNoRequest()
	}, speakingAISDK, queueing)
}

// severable starts a second node that reaches the store through a relay. Once that is cut, the
// node can store nothing more, not even a farewell, which is how a killed one looks to the rest.
func severable(t *testing.T, n *gt.Node) (peer *gt.Node, cut func()) {
	address, err := url.Parse(n.Config.Store)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	linked, cut := context.WithCancel(t.Context())
	context.AfterFunc(linked, func() { _ = listener.Close() })
	go func(server string) {
		for {
			node, err := listener.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(linked, func() { _ = node.Close() })
			if store, err := net.Dial("tcp", server); err == nil {
				context.AfterFunc(linked, func() { _ = store.Close() })
				go func() { _, _ = io.Copy(store, node) }()
				go func() { _, _ = io.Copy(node, store) }()
			}
		}
	}(address.Host)
	address.Host = listener.Addr().String()
	return n.Peer(func(c *gateway.Config) { c.Store = address.String() }), cut
}

// queueOnADeadNode leaves "two", which has a cookie, and "three", which has none, waiting for
// a node that is gone. It returns once the answer before them is over.
func queueOnADeadNode(t *testing.T, n *gt.Node, route *puppet) {
	holder, die := n, func() {}
	if !n.IsEmbedded() {
		holder, die = severable(t, n)
	}
	first := route.takes(n.Caller, submit(asked("one"))).chunks(startChunk).chunks(textChunks("ONE")...)
	chatBecomes(t, n, "one ONE")
	post(holder.With("Cookie", "login=hunter2"), submit(asked("two"))).Want(`{"queued":true}`)
	post(holder.Caller, submit(asked("three"))).Want(`{"queued":true}`)
	chatIs(t, n, "one ONE | two three")
	if die(); !n.IsEmbedded() {
		first.chunks(finishChunk).ends()
		return
	}
	n.Restart()
	synctest.Wait()
}

func TestAnotherNodeStartsADeadNodesQueue(t *testing.T) {
	t.Parallel()
	gt.EachStore(t, func(t *testing.T, n *gt.Node) {
		route := withPuppet(t, n)
		queueOnADeadNode(t, n, route)
		next := route.next("")
		wantSame(t, "the route's messages", next.given(n), "one ONE three")
		next.replies("THREE")
		chatBecomes(t, n, "one ONE three THREE")
		settles(n, "completed")
		if lost := lastPage(n).At("lost"); len(lost.List()) != 1 || !strings.Contains(lost.String(), `"two"`) || strings.Contains(stored(n), "hunter2") {
			t.Fatalf("the page is %s", lastPage(n))
		}

		again := route.takes(n.With("Cookie", "login=hunter2"), submit(onScreen(n, asked("two"))...))
		wantSame(t, "the cookie", again.header.Get("Cookie"), "login=hunter2")
		again.replies("TWO")
		chatBecomes(t, n, "one ONE three THREE two TWO")
		if lost := lastPage(n).At("lost"); len(lost.List()) > 0 {
			t.Fatalf("still lost: %s", lost)
		}
	}, speakingAISDK, queueing, func(c *gateway.Config) { c.AgentForwardHeaders = []string{"Cookie"} })
}

func TestAQueuedRequestKeepsItsForwardedHeadersHoweverLongItWaits(t *testing.T) {
	gt.Fake(t, func(t *testing.T, n *gt.Node) {
		route := withPuppet(t, n)
		first := route.takes(n.Caller, submit(asked("one"))).chunks(startChunk)
		post(n.With("Cookie", "login=hunter2"), submit(asked("two")))
		time.Sleep(5 * time.Minute)
		first.chunks(textChunks("ONE")...).chunks(finishChunk).ends()
		second := route.next("")
		wantSame(t, "the cookie", second.header.Get("Cookie"), "login=hunter2")
		second.replies("TWO")
		chatBecomes(t, n, "one ONE two TWO")
	}, speakingAISDK, queueing, func(c *gateway.Config) { c.AgentForwardHeaders = []string{"Cookie"} })
}
