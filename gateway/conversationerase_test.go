package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/lastword-gateway/lastword/gateway"
	gt "github.com/lastword-gateway/lastword/internal/testkit/gatewaytest"
)

// readable gives all that a reader can get of the session, by where it came from. That
// includes the bodies at refs, which a viewer may have learnt earlier.
func readable(n *gt.Node, refs ...string) map[string]string {
	events := n.Events("s")
	found := map[string]string{"the log": events.String()}
	paths := append([]string{
		"/v1/sessions", nativeChat, nativeChat + "/turns", nativeChat + "/events?before=1000000",
		nativeChat + "/messages", aiSDKChat + "/messages", agUIChat + "/messages", aiSDKChat + "/history", agUIChat + "/stream",
	}, refs...)
	for _, e := range events.List() {
		switch e.Type() {
		case "turn.started":
			turn := nativeChat + "/turns/" + e.At("turn_id").Text()
			paths = append(paths, turn, turn+"/events")
		case "user.message":
			paths = append(paths, aiSDKChat+"/stream?after_message="+e.At("request_id").Text())
		}
	}
	running := n.State("s").Matches(`{"status":"running"}`)
	for _, path := range append(paths, refsIn(events)...) {
		// A stream would not end before the turn does.
		if !running || !strings.Contains(path, "/stream") {
			found[path] = n.Get(path).String()
		}
	}
	v := n.Connect()
	defer v.Close()
	v.Subscribe("s", "")
	found["a replay"] = fmt.Sprint(v.Until(`{"type":"synced"}`))
	return found
}

func refsIn(events gt.JSON) (refs []string) {
	for _, e := range events.List() {
		if ref := e.At("ref").Text(); ref != "" {
			refs = append(refs, ref)
		}
	}
	return refs
}

// erase erases a message, and checks that the word was readable before and is nowhere after.
func erase(t *testing.T, n *gt.Node, id, word string) {
	t.Helper()
	refs := refsIn(n.Events("s"))
	if !strings.Contains(fmt.Sprint(readable(n)), word) {
		t.Fatalf("%q was never there", word)
	}
	n.Peer().Delete(nativeChat + "/messages/" + id).OK()
	for where, text := range readable(n, refs...) {
		if at := strings.Index(text, word); at >= 0 {
			t.Errorf("%s still has …%.300s", where, text[max(0, at-200):])
		}
	}
}

func TestAnErasedMessageIsGoneFromEveryRoute(t *testing.T) {
	eachAgent(t, func(t *testing.T, n *gt.Node, agent *nativeAgent) {
		large := strings.Repeat("a b ", 1<<10)
		agent.chats("one")
		n.Post(commandsPath, fmt.Sprintf(`{"type":"send","request_id":"m2","text":"my PASSWORD","data":{"PASSWORD":%q}}`, large)).OK()
		turn := agent.begins("my PASSWORD").publishes(
			`{"type":"reasoning.delta","text":"SECRET"}`, gt.Delta("a SECRET"), `{"type":"assistant.completed","text":"a SECRET"}`,
			`{"type":"tool.started","call_id":"c1","name":"search","input":"SECRET"}`, `{"type":"tool.progress","call_id":"c1","found":"SECRET"}`,
			`{"type":"tool.completed","call_id":"c1","output":"SECRET`+large+`"}`)
		turn.ends("completed")
		// Enough follows to move those events out of the log's tail, into compressed blocks.
		sendWhen(n.Caller, "three", "").OK()
		turn = agent.begins("three")
		for range 40 {
			turn.publishes(`{"type":"debug","noise":"` + large[:900] + `"}`)
		}
		turn.says("THREE").ends("completed")
		answer, count := lastPage(n).At("messages.3.id").Text(), len(n.Events("s").List())
		stale := onScreen(n, asked("four"))

		erase(t, n, "m2", "PASSWORD")
		chatIs(t, n, "one ONE a SECRET three THREE")
		erase(t, n, answer, "SECRET")
		chatIs(t, n, "one ONE three THREE")
		if got := len(n.Events("s").List()); got < count {
			t.Fatalf("the log had %d events and has %d, so its viewers would see a gap", count, got)
		}

		// A page that still has them brings neither back, and nor does a repeat of the send.
		post(n.Caller, submit(stale...))
		if turn = agent.begins("four"); turn.dispatch != nil {
			wantSame(t, "the dispatch", turn.dispatch.given(n), "one ONE three THREE four")
		}
		turn.says("FOUR").ends("completed")
		n.Post(commandsPath, fmt.Sprintf(`{"type":"send","request_id":"m2","text":"my PASSWORD","data":{"PASSWORD":%q}}`, large))
		n.Restart()
		chatIs(t, n, "one ONE three THREE four FOUR")
		if all := fmt.Sprint(readable(n)); strings.Contains(all, "PASSWORD") || strings.Contains(all, "SECRET") {
			t.Fatal("an erased message came back")
		}
	}, func(c *gateway.Config) { c.InlineBytes = 2 << 10 })
}

func TestErasingTakesEveryVersionAndItsFiles(t *testing.T) {
	gt.EachStore(t, func(t *testing.T, n *gt.Node) {
		route := withPuppet(t, n)
		ask := func(body, answer string) {
			done := beginChat(n, n.Caller, body)
			route.next("").replies(answer)
			done().want(t, http.StatusOK, answer)
		}
		ask(submit(withFile("m1", "first SECRET", "data:text/plain;base64,"+strings.Repeat("SECRET00", 200))), "ONE")
		first := lastPage(n)
		ask(rework("submit", "m1", uiMessage("user", "m1", "second SECRET")), "UNO")
		stale := onScreen(n, asked("two"))

		erase(t, n, "m1", "SECRET")
		chatIs(t, n, "UNO")
		selectVersion(n.Caller, first.At("head")).OK()
		chatIs(t, n, "ONE")

		// Neither the message nor a reference to its file brings the content back.
		n.Do(http.MethodPut, aiSDKChat+"/messages", `{"messages":[`+withFile("m9", "a copy", first.At("messages.0.attachments.0.ref").Text())+`]}`)
		done := beginChat(n, n.Caller, submit(stale...))
		call := route.next("")
		call.replies("TWO")
		if done(); strings.Contains(string(call.body)+fmt.Sprint(readable(n)), "SECRET") {
			t.Fatalf("it came back; the route got %s", call.body)
		}
	}, speakingAISDK)
}

func TestErasingAnAGUIMessageTakesItFromTheRunsInput(t *testing.T) {
	gt.EachStore(t, func(t *testing.T, n *gt.Node) {
		route := withPuppet(t, n)
		route.takesAt("/v1/ag-ui", n.Caller, `{"threadId":"s","runId":"r1","messages":[
			{"id":"m0","role":"user","content":"an older SECRET"},{"id":"m1","role":"user","content":"one"}]}`).
			chunks(`{"type":"RUN_STARTED","threadId":"s","runId":"r1"}`, `{"type":"TEXT_MESSAGE_CHUNK","messageId":"a1","delta":"a PASSWORD"}`,
				`{"type":"TEXT_MESSAGE_CHUNK","messageId":"a2","delta":"KEPT"}`, `{"type":"RUN_FINISHED","threadId":"s","runId":"r1"}`).ends()
		settles(n, "completed")
		erase(t, n, "m0", "SECRET")
		chatIs(t, n, "one a PASSWORD KEPT")
		erase(t, n, "a1", "PASSWORD")
	}, func(c *gateway.Config) { c.AgentFormat = "ag-ui" })
}

func TestErasingWhileATurnIsOpen(t *testing.T) {
	eachAgent(t, func(t *testing.T, n *gt.Node, agent *nativeAgent) {
		agent.chats("one")
		sendWhen(n.Caller, "two", "").OK()
		turn := agent.begins("two").says("T")
		for id, text := range map[string]string{"m3": "a queued SECRET", "m4": "a withdrawn SECRET"} {
			n.Post(commandsPath, fmt.Sprintf(`{"type":"send","request_id":%q,"text":%q}`, id, text)).OK()
		}
		n.Delete(nativeChat + "/queue/m4").OK()
		for _, id := range []string{"one", "m3", "m4"} {
			n.Delete(nativeChat + "/messages/" + id).OK()
		}
		chatIs(t, n, "ONE two T")
		turn.says("WO").ends("completed")
		agent.chats("five")
		chatIs(t, n, "ONE two TWO five FIVE")
		if strings.Contains(fmt.Sprint(readable(n)), "SECRET") {
			t.Fatalf("the log is %s", n.Events("s"))
		}
	})
}

func TestAWebhookThatIsRepeatedLacksAnErasedAnswer(t *testing.T) {
	gt.Fake(t, func(t *testing.T, n *gt.Node) {
		app := withPuppet(t, n)
		n.Publish("s", exchange("m1", "one", gt.Delta("a SECRET"))...)
		first := app.next("")
		parsed(n, first.body).Mentions("SECRET")
		erase(t, n, lastPage(n).At("messages.1.id").Text(), "SECRET")
		first.answers(http.StatusInternalServerError).ends()
		again := app.next("")
		if again.answers(http.StatusNoContent).ends(); strings.Contains(string(again.body), "SECRET") {
			t.Fatalf("the webhook got %s", again.body)
		}
	}, func(c *gateway.Config) { c.WebhookURL, c.WebhookMessage = "http://app.test/hook", true })
}

func TestAContinuationLacksAQuestionThatWasErasedMeanwhile(t *testing.T) {
	gt.Fake(t, func(t *testing.T, n *gt.Node) {
		backend := withPuppet(t, n)
		n.Post(commandsPath, `{"type":"send","request_id":"m1","text":"a SECRET"}`).OK()
		first := backend.next("message")
		erase(t, n, "m1", "SECRET")
		first.answers(http.StatusServiceUnavailable).ends()
		if again := backend.next("continuation"); strings.Contains(string(again.body), "SECRET") {
			t.Fatalf("the backend got %s", again.body)
		}
	})
}

func TestAQueuedRequestLosesAMessageThatIsErasedWhileItWaits(t *testing.T) {
	eachStoreWithRoute(t, func(t *testing.T, n *gt.Node, route *puppet) {
		secret := uiMessage("user", "m1", "a SECRET")
		first := route.takes(n.Caller, submit(secret))
		post(n.Caller, submit(secret, asked("two")))
		withdrawn := beginChat(n, n.Caller, submit(secret, uiMessage("user", "m3", "my PASSWORD")))
		chatBecomes(t, n, "a SECRET  | two my PASSWORD")
		erase(t, n, "m1", "SECRET")
		erase(t, n, "m3", "PASSWORD")
		withdrawn().want(t, http.StatusConflict, "withdrawn")
		first.replies("ONE")
		second := route.next("")
		wantSame(t, "the route's messages", second.given(n), "ONE two")
		second.replies("TWO")
		chatBecomes(t, n, "ONE two TWO")
	}, queueing)
}

func TestAStalePageCannotAskAgainWithAnErasedMessageWhileAnotherIsAnswered(t *testing.T) {
	eachAgent(t, func(t *testing.T, n *gt.Node, agent *nativeAgent) {
		agent.chats("one")
		secret := uiMessage("user", "m", "a SECRET")
		post(n.Caller, submit(onScreen(n, secret, uiMessage("assistant", "a", "Noted"), asked("more"))...))
		agent.begins("more").says("MORE").ends("completed")
		again, regenerated := submit(secret), regenerate(n, 3)
		erase(t, n, "m", "SECRET")
		sendWhen(n.Caller, "two", "").OK()
		agent.begins("two", steerable).says("T")
		for _, onBusy := range []string{"queue", "interrupt", "steer"} {
			stale := n.With("Prefer", "respond-async").With("Lastword-On-Busy", onBusy)
			wantRefused(t, n, stale,
				refusedCall{http.MethodPost, chatPath, again, 409, "erased"}, refusedCall{http.MethodPost, chatPath, regenerated, 409, "erased"})
		}
	})
}

func TestErasingAnAnswerTakesItsClientsResultsAndItsError(t *testing.T) {
	eachStoreWithRoute(t, func(t *testing.T, n *gt.Node, route *puppet) {
		route.takes(n.Caller, submit(asked("one"))).finishes(n, `{"type":"tool-input-available","toolCallId":"c1","toolName":"locate","input":{}}`)
		id := lastPage(n).At("messages.1.id").Text()
		messages := onScreen(n, asked("two"))
		messages[1] = strings.Replace(messages[1], `"state":"input-available"`, `"state":"output-available","output":"a SECRET"`, 1)
		route.takes(n.Caller, submit(messages...)).chunks(startChunk).chunks(textChunks("TWO")...).chunks(`{"type":"error","errorText":"bad PASSWORD"}`).ends()
		settles(n, "failed")
		erase(t, n, id, "SECRET")
		chatIs(t, n, "one two TWO")
		erase(t, n, lastPage(n).At("messages.2.id").Text(), "PASSWORD")
	})
}

func TestAStalePageCannotLogTheResultOfAnErasedCall(t *testing.T) {
	gt.EachStore(t, func(t *testing.T, n *gt.Node) {
		route := withPuppet(t, n)
		const one = `{"id":"m1","role":"user","content":"one"}`
		const held = one + `,{"id":"a1","role":"assistant","toolCalls":[{"id":"c1","type":"function","function":{"name":"locate","arguments":"{}"}}]},` +
			`{"id":"t1","role":"tool","toolCallId":"c1","content":"a SECRET"}`
		route.takesAt("/v1/ag-ui", n.Caller, `{"threadId":"s","runId":"r1","messages":[`+one+`]}`).chunks(
			`{"type":"RUN_STARTED","threadId":"s","runId":"r1"}`,
			`{"type":"TOOL_CALL_CHUNK","toolCallId":"c1","toolCallName":"locate","delta":"{}","parentMessageId":"a1"}`,
			`{"type":"RUN_FINISHED","threadId":"s","runId":"r1"}`).ends()
		settles(n, "completed")
		putsList(n, agUIChat, held)
		erase(t, n, "a1", "SECRET")
		route.takesAt("/v1/ag-ui", n.Caller, `{"threadId":"s","runId":"r2","messages":[`+held+`,{"id":"m2","role":"user","content":"two"}]}`).chunks(
			`{"type":"RUN_STARTED","threadId":"s","runId":"r2"}`,
			`{"type":"TEXT_MESSAGE_CHUNK","messageId":"a2","delta":"TWO"}`,
			`{"type":"RUN_FINISHED","threadId":"s","runId":"r2"}`).ends()
		chatBecomes(t, n, "one two TWO")
		wantNowhere(t, n, "SECRET")
	}, func(c *gateway.Config) { c.AgentFormat = "ag-ui" })
}

func TestErasingTakesAMessageOutOfAnAgentsSnapshots(t *testing.T) {
	gt.EachStore(t, func(t *testing.T, n *gt.Node) {
		route := withPuppet(t, n)
		const held = `{"id":"m0","role":"user","content":"a SECRET"},{"id":"m1","role":"user","content":"one"}`
		route.takesAt("/v1/ag-ui", n.Caller, `{"threadId":"s","runId":"r1","messages":[`+held+`]}`).chunks(
			`{"type":"RUN_STARTED","threadId":"s","runId":"r1"}`,
			`{"type":"MESSAGES_SNAPSHOT","messages":[`+held+`,{"id":"a1","role":"assistant","content":"ONE"}]}`,
			`{"type":"RUN_FINISHED","threadId":"s","runId":"r1"}`).ends()
		settles(n, "completed")
		erase(t, n, "m0", "SECRET")
		chatIs(t, n, "one ONE")
	}, func(c *gateway.Config) { c.AgentFormat = "ag-ui" })
}

// takenBack leaves the chat with the message "one", whose answer said SECRET in an attempt that was then discarded.
func takenBack(t *testing.T, n *gt.Node) (backend *puppet, answerID string) {
	t.Helper()
	backend = withPuppet(t, n)
	sendWhen(n.Caller, "one", "").OK()
	attempt := backend.next("message").streams(gt.Delta("SECRET"))
	chatBecomes(t, n, "one SECRET")
	answerID = lastPage(n).At("messages.1.id").Text()
	attempt.streams(failsForAMinute).ends()
	backend.next("continuation").streams(`{"type":"turn.cancelled"}`).ends()
	settles(n, "cancelled")
	chatIs(t, n, "one")
	return backend, answerID
}

func TestAPageDoesNotBringBackAnAnswerThatWasTakenBack(t *testing.T) {
	gt.Fake(t, func(t *testing.T, n *gt.Node) {
		backend, id := takenBack(t, n)
		post(n.Caller, submit(asked("one"), uiMessage("assistant", id, "SECRET"), asked("two")))
		backend.next("message").streams(gt.Delta("TWO")).ends()
		chatBecomes(t, n, "one two TWO")
	})
}

func TestAnAnswerThatWasTakenBackCanBeErased(t *testing.T) {
	gt.Fake(t, func(t *testing.T, n *gt.Node) {
		_, id := takenBack(t, n)
		erase(t, n, id, "SECRET")
	})
}

func putsList(n *gt.Node, chat string, messages ...string) {
	n.Do(http.MethodPut, chat+"/messages", `{"messages":[`+strings.Join(messages, ",")+`]}`).OK()
}

func TestAListThatEndsWithAnAnswerThatWasTakenBackDoesNotBringItBack(t *testing.T) {
	gt.Fake(t, func(t *testing.T, n *gt.Node) {
		_, id := takenBack(t, n)
		putsList(n, aiSDKChat, asked("one"), uiMessage("assistant", id, "SECRET"))
		chatIs(t, n, "one")
	})
}

func TestARoutesAnswerThatWasTakenBackStaysOutUnderEachOfItsIDs(t *testing.T) {
	for _, chat := range []string{aiSDKChat, agUIChat} {
		gt.Fake(t, func(t *testing.T, n *gt.Node) {
			route := withPuppet(t, n)
			call := route.takes(n.Caller, submit(asked("one"))).chunks(`{"type":"start","messageId":"a1"}`, `{"type":"start-step"}`).chunks(textChunks("SECRET")...)
			chatBecomes(t, n, "one SECRET")
			id := n.Get(chat + "/messages").At("messages.1.id").Text()
			call.chunks(`{"type":"reset-step"}`, `{"type":"error","errorText":"bad"}`).ends()
			settles(n, "failed")

			call = route.takes(n.Caller, submit(asked("one"), uiMessage("assistant", id, "SECRET"), asked("two")))
			wantSame(t, "the route's messages", call.given(n), "one two")
			call.replies("TWO")
			settles(n, "completed")
			chatIs(t, n, "one two TWO")
			erase(t, n, id, "SECRET")
		}, speakingAISDK)
	}
}

func TestAnAppMayFillInAnAnswerThatNeverSaidAnything(t *testing.T) {
	gt.Fake(t, func(t *testing.T, n *gt.Node) {
		route := withPuppet(t, n)
		route.takes(n.Caller, submit(asked("one"))).chunks(`{"type":"start","messageId":"a1"}`, `{"type":"error","errorText":"a SECRET"}`).ends()
		settles(n, "failed")
		route.takes(n.Caller, submit(asked("one"), uiMessage("assistant", "a1", "Sorry"), asked("two"))).replies("TWO")
		settles(n, "completed")
		chatIs(t, n, "one Sorry two TWO")
		erase(t, n, "a1", "SECRET")
	}, speakingAISDK)
}

func TestWhatAnAgentSaidBeforeItRefusedIsTakenBack(t *testing.T) {
	for name, ask := range map[string]func(*gt.Node){
		"a send":         func(n *gt.Node) { sendWhen(n.Caller, "one", "").OK() },
		"a chat request": func(n *gt.Node) { post(n.Caller, submit(asked("one"))) },
	} {
		t.Run(name, func(t *testing.T) {
			gt.Fake(t, func(t *testing.T, n *gt.Node) {
				backend := withPuppet(t, n)
				ask(n)
				call := backend.next("message")
				call.publisher(n).Publish("s", gt.Delta("SECRET"))
				id := lastPage(n).At("messages.1.id").Text()
				call.answers(http.StatusBadRequest).ends()
				settles(n, "failed")
				chatIs(t, n, "")

				putsList(n, aiSDKChat, asked("one"), uiMessage("assistant", id, "SECRET"), asked("two"))
				erase(t, n, id, "SECRET")
				chatIs(t, n, "one two")
			})
		})
	}
}

func TestAMessageThatASnapshotDroppedIsTakenBack(t *testing.T) {
	const one = `{"id":"m1","role":"user","content":"one"}`
	for want, snapshot := range map[string]string{"one two": one, "one ONE two": one + `,{"id":"a2","role":"assistant","content":"ONE"}`} {
		t.Run(want, func(t *testing.T) {
			gt.Fake(t, func(t *testing.T, n *gt.Node) {
				withPuppet(t, n).takesAt("/v1/ag-ui", n.Caller, `{"threadId":"s","runId":"r1","messages":[`+one+`]}`).chunks(
					`{"type":"RUN_STARTED","threadId":"s","runId":"r1"}`, `{"type":"TEXT_MESSAGE_CHUNK","messageId":"a1","delta":"SECRET"}`,
					`{"type":"MESSAGES_SNAPSHOT","messages":[`+snapshot+`]}`, `{"type":"RUN_FINISHED","threadId":"s","runId":"r1"}`).ends()
				settles(n, "completed")

				putsList(n, agUIChat, one, `{"id":"a1","role":"assistant","content":"SECRET"}`, `{"id":"m2","role":"user","content":"two"}`)
				chatIs(t, n, want)
				erase(t, n, "a1", "SECRET")
				chatIs(t, n, "one two")
			}, func(c *gateway.Config) { c.AgentFormat = "ag-ui" })
		})
	}
}

func TestACallThatASnapshotDroppedIsTakenBack(t *testing.T) {
	const one = `{"id":"m1","role":"user","content":"one"}`
	// A call with no parent is a message with the call's id.
	for id, parent := range map[string]string{"a1": `,"parentMessageId":"a1"`, "c1": ""} {
		t.Run(id, func(t *testing.T) {
			gt.Fake(t, func(t *testing.T, n *gt.Node) {
				withPuppet(t, n).takesAt("/v1/ag-ui", n.Caller, `{"threadId":"s","runId":"r1","messages":[`+one+`]}`).chunks(
					`{"type":"RUN_STARTED","threadId":"s","runId":"r1"}`,
					`{"type":"TOOL_CALL_CHUNK","toolCallId":"c1","toolCallName":"SECRET","delta":"{}"`+parent+`}`,
					`{"type":"MESSAGES_SNAPSHOT","messages":[`+one+`,{"id":"a2","role":"assistant","content":"ONE"}]}`,
					`{"type":"RUN_FINISHED","threadId":"s","runId":"r1"}`).ends()
				settles(n, "completed")

				putsList(n, agUIChat, one,
					`{"id":"`+id+`","role":"assistant","toolCalls":[{"id":"c1","type":"function","function":{"name":"SECRET","arguments":"{}"}}]}`,
					`{"id":"t1","role":"tool","toolCallId":"c1","content":"SECRET"}`, `{"id":"m2","role":"user","content":"two"}`)
				if page := lastPage(n).String(); strings.Contains(page, "SECRET") {
					t.Fatalf("it came back: %s", page)
				}
				chatIs(t, n, "one ONE two")
				erase(t, n, id, "SECRET")
				chatIs(t, n, "one two")
			}, func(c *gateway.Config) { c.AgentFormat = "ag-ui" })
		})
	}
}
