package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/lastword-gateway/lastword/internal/session"
	gt "github.com/lastword-gateway/lastword/internal/testkit/gatewaytest"
)

// These scenes store what format 2 added.

const (
	archivedTree   = chatPath + "/sdk:tree"
	archivedThread = "/v1/ag-ui/agui:thread"
	archivedQueue  = chatPath + "/sdk:queue"
	archivedSecret = `{"id":"secret","role":"user","parts":[{"type":"text","text":"my password"}]}`
	archivedImport = archivedSecret + `,{"id":"old","role":"assistant","parts":[{"type":"text","text":"imported"}]}`
)

var archivedImage = "data:image/png;base64," + strings.Repeat("QUJD", 1000)

func archivedQuestion(id, text, image string) string {
	return fmt.Sprintf(`{"id":%q,"role":"user","parts":[{"type":"text","text":%q},{"type":"file","mediaType":"image/png","url":%q}]}`, id, text, image)
}

// routeWillAnswer prepares an AI SDK answer whose text is its id, many times over so that it is compressed.
func (a *archive) routeWillAnswer(id string, more ...string) {
	a.routeWillSay(append(append([]string{
		fmt.Sprintf(`{"type":"start","messageId":%q}`, id), `{"type":"text-start","id":"t"}`,
		fmt.Sprintf(`{"type":"text-delta","id":"t","delta":%q}`, strings.Repeat(id, 200)), `{"type":"text-end","id":"t"}`,
	}, more...), finishChunk)...)
}

// fillTree leaves this tree, of which the first message is erased, and a refusal:
//
//	secret, old ┬ q "before", first
//	            └ q "after" ┬ second
//	                        └ third, with an open call
func fillTree(_ *testing.T, a *archive) {
	a.Do(http.MethodPut, archivedTree+"/messages", `{"messages":[`+archivedImport+`]}`).OK()
	ask := func(fields, text string) {
		a.Post(chatPath, fmt.Sprintf(`{"id":"sdk:tree",%s,"messages":[%s,%s]}`, fields, archivedImport, archivedQuestion("q", text, archivedImage))).OK()
	}
	a.routeWillAnswer("first")
	ask(`"trigger":"submit-message"`, "before")
	a.routeWillAnswer("second")
	ask(`"trigger":"submit-message","messageId":"q"`, "after")
	a.routeWillAnswer("third", `{"type":"tool-input-available","toolCallId":"open","toolName":"look","input":{}}`)
	ask(`"trigger":"regenerate-message"`, "after")
	a.Delete(archivedTree + "/messages/secret").OK()
	a.Do(http.MethodPatch, archivedTree, `{"title":"Zürich","metadata":{"pinned":true}}`).OK()
	a.Post(chatPath, `{"id":"sdk:tree","messages":[`+archivedQuestion("refused", "no", archivedImage)+`]}`) // The route has no answer.

	a.remember(archivedTree+"/messages", archivedTree+"/history", "/v1/sessions/sdk:tree", "/v1/sessions/sdk:tree/events")
}

func checkTree(t *testing.T, a *archive) {
	page := a.Get(archivedTree+"/messages").OK().Want(`{"title":"Zürich","metadata":{"pinned":true},"refusal":{"status":503},"messages":[`+
		`{"id":"old","imported":true},{"message":%s,"versions":[%[2]s]},{"id":"third","versions":[%[3]s],"open_calls":[{"id":"open"}]}]}`,
		archivedQuestion("q", "after", archivedImage), `"v3","v5"`, `"v6","v7"`)
	if events := a.Events("sdk:tree").String(); strings.Contains(events, "my password") {
		t.Errorf("the log has the erased message: %s", events)
	}

	a.Post(archivedTree+"/versions/v6/select", "").OK()
	a.Get(archivedTree+"/messages").OK().Want(`{"messages":[{},{},{"message":{"parts":[{"text":%q}]}}]}`, strings.Repeat("second", 200))
	a.Post(archivedTree+"/versions/v3/select", "").OK()

	// The request brings back the erased message, names the file by its ref, and misses the last answer.
	ref, before := page.At("messages.1.attachments.0.ref").Text(), archivedQuestion("q", "before", archivedImage)
	a.routeWillAnswer("fourth")
	a.With("Lastword-Head", "v3").Post(chatPath, fmt.Sprintf(`{"id":"sdk:tree","messages":[%s,%s,%s]}`, archivedImport, before, archivedQuestion("next", "on", ref))).OK()
	a.agentGot(t, "sdk:tree").Want(`{"messages":[{"id":"old"},%s,{"id":"first"},%s]}`, before, archivedQuestion("next", "on", archivedImage))

	// The file stays for as long as any message has it.
	a.Delete(archivedTree + "/messages/q").OK()
	a.Get(archivedTree+"/messages").OK().Want(`{"messages":[{"id":"old"},{"id":"first"},{"message":%s},{"id":"fourth"}]}`, archivedQuestion("next", "on", archivedImage))
}

const threadQuestion = `{"id":"q","role":"user","content":"where am I?"}`

// fillThread leaves an answer of two messages, whose tool call waits for the client.
func fillThread(_ *testing.T, a *archive) {
	a.routeWillSay(`{"type":"RUN_STARTED"}`, `{"type":"TEXT_MESSAGE_CHUNK","messageId":"text","delta":"Let me look."}`,
		`{"type":"TOOL_CALL_CHUNK","toolCallId":"c","toolCallName":"locate","parentMessageId":"call","delta":"{}"}`, `{"type":"RUN_FINISHED"}`)
	a.Post("/v1/ag-ui", `{"threadId":"agui:thread","runId":"1","messages":[`+threadQuestion+`]}`).OK()
	a.remember(archivedThread + "/messages")
}

func checkThread(_ *testing.T, a *archive) {
	a.Post(archivedThread+"/calls/c/claim", `{"owner":"page"}`).OK().Want(`{"claimed":true}`)
	page := a.Get(archivedThread + "/messages").OK()
	a.routeWillSay(`{"type":"RUN_STARTED"}`, `{"type":"TEXT_MESSAGE_CHUNK","messageId":"done","delta":"In Bern."}`, `{"type":"RUN_FINISHED"}`)
	a.Post("/v1/ag-ui", fmt.Sprintf(`{"threadId":"agui:thread","runId":"2","messages":[%s,%s,%s,{"id":"result","role":"tool","toolCallId":"c","content":"47"}]}`,
		threadQuestion, page.At("messages.1.message"), page.At("messages.2.message"))).OK()
	a.Get(archivedThread + "/messages").OK().Want(`{"messages":[{"id":"q"},{"message":{"content":"Let me look."}},` +
		`{"message":{"toolCalls":[{"id":"c"}]}},{"message":{"content":"47"}},{"message":{"content":"In Bern."}}]}`)
}

// fillQueues leaves two open turns: one with chat requests waiting behind it, and one with native messages.
func fillQueues(_ *testing.T, a *archive) {
	a.Publish("sdk:queue", turnBegins, gt.Delta("half"))
	for _, id := range []string{"withdrawn", "kept"} {
		a.With("Lastword-On-Busy", "queue").With("Prefer", "respond-async").
			Post(chatPath, `{"id":"sdk:queue","model":"big","messages":[`+archivedQuestion(id, id, archivedImage)+`]}`).Is(http.StatusAccepted)
	}
	a.queuesUnderAKey().Is(http.StatusAccepted)
	a.Delete(archivedQueue + "/queue/keyed").OK()
	for _, id := range []string{"first", "withdrawn", "kept"} {
		a.command("agent:queue", fmt.Sprintf(`{"type":"send","request_id":%q,"text":%[1]q}`, id)).OK()
	}
	first := a.delivered(session.KindMessage, "agent:queue")
	a.QueueFence = first.Fence
	a.fenced(first.Fence).Publish("agent:queue", gt.Delta("half"))
	a.remember(archivedQueue+"/messages", "/v1/sessions/agent:queue/messages")
}

func (a *archive) queuesUnderAKey() gt.Response {
	return a.With("Lastword-On-Busy", "queue").With("Prefer", "respond-async").With("Idempotency-Key", "k").
		Post(chatPath, `{"id":"sdk:queue","messages":[{"id":"keyed","role":"user","parts":[]}]}`)
}

func checkQueues(t *testing.T, a *archive) {
	a.queuesUnderAKey().Refused(http.StatusConflict, "withdrawn")
	for _, path := range []string{archivedQueue, "/v1/sessions/agent:queue"} {
		a.Get(path + "/messages").OK().Want(`{"queue":[{"id":"withdrawn"},{"id":"kept"}]}`)
		a.Delete(path + "/queue/withdrawn").OK()
	}

	turnID := a.Get("/v1/sessions/agent:queue/messages").OK().At("messages.1.turn_id")
	a.fenced(a.QueueFence).Publish("agent:queue", gt.Delta(" and half"), fmt.Sprintf(`{"type":"turn.completed","turn_id":%s}`, turnID))
	a.delivered(session.KindMessage, "agent:queue")
	a.agentGot(t, "agent:queue").Want(`{"messages":[{"text":"first"},{"text":"half and half"},{"text":"kept"}]}`)

	// The node that took the chat request is gone, so this one starts it from what was stored.
	a.routeWillAnswer("answer")
	a.Publish("sdk:queue", gt.Delta(" and half"), turnIsDone)
	a.Eventually("the queued request is answered", func() bool {
		return a.Get(archivedQueue + "/messages").OK().Matches(`{"queue":[],"messages":[{},{"id":"kept"},{"id":"answer","status":"completed"}]}`)
	})
	a.agentGot(t, "sdk:queue").Want(`{"model":"big","messages":[{"role":"assistant"},%s]}`, archivedQuestion("kept", "kept", archivedImage)).Mentions("half and half")
}

const (
	omittingThread = "/v1/ag-ui/agui:omitted"
	retriedChat    = chatPath + "/sdk:retried"
	twoImages      = `{"id":"q","role":"user","parts":[{"type":"file","mediaType":"image/png","url":%q},{"type":"file","mediaType":"image/png","url":%[1]q}]}`
)

// fillRevisions leaves the rarer marks of a conversation, each in a session of its own.
func fillRevisions(_ *testing.T, a *archive) {
	// An answer that replaced one whose tool had run, and whose approval is open.
	ask := fmt.Sprintf(`{"id":"sdk:retried","trigger":"regenerate-message","messages":[`+twoImages+`]}`, archivedImage)
	a.routeWillSay(startChunk, `{"type":"tool-input-available","toolCallId":"ran","toolName":"pay","input":{}}`,
		`{"type":"tool-output-available","toolCallId":"ran","output":1}`, `{"type":"error","errorText":"broke"}`)
	a.Post(chatPath, ask).OK()
	a.routeWillSay(`{"type":"start","messageId":"m","messageMetadata":{"model":"big"}}`, `{"type":"tool-input-available","toolCallId":"c","toolName":"pay","input":{}}`,
		`{"type":"tool-approval-request","approvalId":"a","toolCallId":"c"}`, `{"type":"tool-input-available","toolCallId":"open","toolName":"look","input":{}}`, finishChunk)
	a.Post(chatPath, ask).OK()
	a.Post(retriedChat+"/calls/open/claim", `{"owner":"page"}`).OK()

	// An answer from which the client has taken a message.
	a.routeWillSay(`{"type":"RUN_STARTED"}`, `{"type":"TEXT_MESSAGE_CHUNK","messageId":"kept","delta":"one"}`,
		`{"type":"TEXT_MESSAGE_CHUNK","messageId":"omitted","delta":"two"}`, `{"type":"RUN_FINISHED"}`)
	a.Post("/v1/ag-ui", `{"threadId":"agui:omitted","runId":"1","messages":[`+threadQuestion+`]}`).OK()
	a.With("Lastword-Head", a.Get(omittingThread+"/messages").OK().At("head").Text()).Do(http.MethodPut, omittingThread+"/messages",
		`{"messages":[`+threadQuestion+`,{"id":"kept","role":"assistant","content":"one"},{"id":"on","role":"user","content":"on"}]}`).OK()

	// A running answer whose request had instructions that the conversation did not take.
	const instructed = `{"threadId":"agui:instructed-pushed","runId":"1","messages":[%s]}`
	a.Do(http.MethodPut, "/v1/ag-ui/agui:instructed-pushed/messages", `{"messages":[{"id":"old","role":"user","content":"hi"},`+threadQuestion+`]}`).OK()
	a.With("Prefer", "respond-async").Post("/v1/ag-ui",
		fmt.Sprintf(instructed, `{"id":"rules","role":"system","content":"Be brief."},`+threadQuestion+`,{"id":"on","role":"user","content":"on"}`))
	a.awaitWorker("agui:instructed-pushed")

	// An empty answer that was removed, and one that stays because it has a sibling.
	const again = `{"id":"sdk:empty","trigger":"regenerate-message","messages":[{"id":"q","role":"user","parts":[]}]}`
	for _, chunks := range [][]string{{startChunk, finishChunk}, {startChunk, `{"type":"data-n","data":1}`, finishChunk}, {startChunk, finishChunk}} {
		a.routeWillSay(chunks...)
		a.Post(chatPath, again).OK()
	}

	// Two queued requests that the route has refused.
	a.Publish("sdk:refused", turnBegins, gt.Delta("busy"))
	for _, id := range []string{"one", "two"} {
		a.With("Lastword-On-Busy", "queue").With("Prefer", "respond-async").
			Post(chatPath, fmt.Sprintf(`{"id":"sdk:refused","messages":[{"id":%q,"role":"user","parts":[]}]}`, id)).Is(http.StatusAccepted)
	}
	a.Publish("sdk:refused", turnIsDone)
	a.Eventually("both are refused", func() bool {
		return a.Get(chatPath + "/sdk:refused/messages").OK().Matches(`{"refusal":{"request_id":"two"},"refused_earlier":[{"request_id":"one"}]}`)
	})

	// A turn that names no message, and is taken to answer the one that waits.
	agent := a.leases("agent:begun")
	a.sends("agent:begun", "q", "queue")
	agent.Publish("agent:begun", turnBegins)

	// A message that waits for an agent that subscribes.
	a.sends("asked", "q", "queue")

	a.remember(retriedChat+"/messages", omittingThread+"/messages", chatPath+"/sdk:empty/messages", chatPath+"/sdk:refused/messages", "/v1/sessions/agent:begun")
}

func checkRevisions(_ *testing.T, a *archive) {
	a.Post(retriedChat+"/calls/open/claim", `{"owner":"page"}`).OK().Want(`{"claimed":true}`)
	a.routeWillAnswer("on")
	a.Post(chatPath, `{"id":"sdk:retried","message":{"id":"next","role":"user","parts":[]}}`).OK()
	page := a.Get(retriedChat + "/messages").OK()
	page.At("messages.0.message").Want(twoImages, archivedImage)
	page.At("messages.1").Want(`{"retried_tool":true,"message":{"parts":[{"state":"output-denied"},{"state":"output-error"}]}}`)
	page.At("messages.3").Want(`{"id":"on"}`)

	a.Get(omittingThread + "/messages").OK().Want(`{"messages":[{"id":"q"},{"id":"kept"},{"id":"on"}]}`)

	a.worker("agui:instructed-pushed", 0).pushes(`{"type":"RUN_STARTED"}`, `{"type":"MESSAGES_SNAPSHOT","messages":[{"id":"rules","role":"system","content":"Be brief."},`+
		threadQuestion+`,{"id":"on","role":"user","content":"on"},{"id":"m","role":"assistant","content":"Yes."}]}`, `{"type":"RUN_FINISHED"}`)
	a.Get("/v1/ag-ui/agui:instructed-pushed/messages").OK().Want(`{"messages":[{"id":"old"},{"id":"q"},{"id":"on"},{"id":"m"}]}`)

	a.Publish("asked", `{"type":"turn.started","turn_id":"t","request_id":"q"}`, gt.Delta("answer"), turnIsDone)
	a.Get("/v1/sessions/asked/messages").OK().Want(`{"messages":[{"id":"q"},{"message":{"text":"answer"}}]}`)
}
