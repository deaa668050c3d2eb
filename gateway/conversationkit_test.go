package gateway_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/gateway"
	gt "github.com/lastword-gateway/lastword/internal/testkit/gatewaytest"
)

// The conversation tests follow docs/conversations.md, and speak of the session "s".
// The three prefixes lead to the same conversation.
const (
	nativeChat = "/v1/sessions/s"
	aiSDKChat  = chatPath + "/s"
	agUIChat   = "/v1/ag-ui/s"
)

// callsTheClient is an AI SDK answer whose call c2 is open.
const callsTheClient = `{"id":"a1","role":"assistant","parts":[{"type":"tool-locate","toolCallId":"c2","state":"input-available","input":{}}]}`

// longLeases spares the tests' agents from renewing.
func longLeases(c *gateway.Config) { c.LeaseTTL = 24 * time.Hour }

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

// parsed makes bytes that did not come in a response, such as a dispatch, into a gt.JSON.
func parsed(n *gt.Node, raw []byte) gt.JSON {
	value := n.Get("/healthz").JSON
	value.Raw = raw
	return value
}

func lastPage(n *gt.Node) gt.JSON { return n.Get(nativeChat + "/messages").OK() }

// currentPage makes requests as a page that has seen the conversation as it is now.
func currentPage(n *gt.Node) gt.Caller {
	seen := lastPage(n)
	return n.With("Lastword-Head", seen.At("head").Text()).With("Lastword-Seq", seen.At("seq").String())
}

// branch pages back through the current branch, and returns its entries oldest first.
func branch(n *gt.Node, chat string, limit int) (entries []gt.JSON) {
	for query := ""; ; {
		page := n.Get(fmt.Sprintf("%s/messages?limit=%d%s", chat, limit, query)).OK()
		entries = append(page.At("messages").List(), entries...)
		if page.Matches(`{"next":null}`) {
			return entries
		}
		query = "&before=" + page.At("next").Text()
	}
}

// said gives the text of a message in any of the three forms.
func said(message gt.JSON) string {
	text := message.At("text").Text() + message.At("content").Text()
	if text != "" {
		return text
	}
	for _, part := range message.At("parts").List() {
		if part.Type() == "text" {
			text += part.At("text").Text()
		}
	}
	return text
}

// spoken joins the texts of messages, or of entries that hold them, with spaces.
func spoken(list []gt.JSON) string {
	var texts []string
	for _, each := range list {
		if message := each.At("message"); message.Raw != nil {
			each = message
		}
		texts = append(texts, said(each))
	}
	return strings.Join(texts, " ")
}

// chatReads tells the current branch, and after a bar the queue if there is one.
func chatReads(n *gt.Node) string {
	told := spoken(branch(n, nativeChat, 1000))
	if queue := lastPage(n).At("queue").List(); len(queue) > 0 {
		told += " | " + spoken(queue)
	}
	return told
}

func wantSame(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("%s:\n got %.1000s\nwant %.1000s", what, got, want)
	}
}

func chatIs(t *testing.T, n *gt.Node, want string) {
	t.Helper()
	wantSame(t, "the conversation", chatReads(n), want)
}

// chatBecomes waits for the conversation to read as given.
func chatBecomes(t *testing.T, n *gt.Node, want string) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("the conversation reads %.1000q", chatReads(n))
		}
	}()
	n.Eventually(fmt.Sprintf("the conversation reads %.200q", want), func() bool { return chatReads(n) == want })
}

// stored is all that can be read of the session, for showing that a request changed nothing.
func stored(n *gt.Node) string {
	return fmt.Sprint(n.State("s"), lastPage(n), n.Events("s"))
}

// sendWhen sends a message whose id and text are the same.
func sendWhen(c gt.Caller, text, when string) gt.Response {
	if when != "" {
		when = fmt.Sprintf(`,"when":%q`, when)
	}
	return c.Post(commandsPath, fmt.Sprintf(`{"type":"send","request_id":%s,"text":%[1]s%s}`, quoted(text), when))
}

// exchange gives the events of a producer that logs both sides itself.
func exchange(id, question string, answer ...string) []string {
	return slices.Concat([]string{
		fmt.Sprintf(`{"type":"user.message","request_id":%q,"text":%s}`, id, quoted(question)),
		fmt.Sprintf(`{"type":"turn.started","turn_id":"t-%s","request_id":%[1]q}`, id),
	}, answer, []string{fmt.Sprintf(`{"type":"turn.completed","turn_id":"t-%s"}`, id)})
}

// uiMessage is a message of the AI SDK that has only text.
func uiMessage(role, id, text string) string {
	return fmt.Sprintf(`{"id":%s,"role":%q,"parts":[{"type":"text","text":%s}]}`, quoted(id), role, quoted(text))
}

// asked is a user's message whose id and text are the same.
func asked(text string) string { return uiMessage("user", text, text) }

// submit is the body that useChat sends for a new message.
func submit(messages ...string) string {
	return fmt.Sprintf(`{"id":"s","trigger":"submit-message","messages":[%s]}`, strings.Join(messages, ","))
}

// rework is the body for an edit, whose trigger is "submit", or for a "regenerate".
func rework(trigger, id string, messages ...string) string {
	// A page has no message for an answer with nothing to show.
	messages = slices.DeleteFunc(messages, func(message string) bool { return message == "null" })
	return fmt.Sprintf(`{"id":"s","trigger":"%s-message","messageId":%q,"messages":[%s]}`, trigger, id, strings.Join(messages, ","))
}

// onScreen gives the messages that an up-to-date AI SDK page holds, and then the further ones.
func onScreen(n *gt.Node, further ...string) (messages []string) {
	for _, entry := range branch(n, aiSDKChat, 1000) {
		messages = append(messages, entry.At("message").String())
	}
	return append(messages, further...)
}

// post makes a chat request that does not wait for its answer.
func post(c gt.Caller, body string) gt.JSON {
	return c.With("Prefer", "respond-async").Post(chatPath, body).Is(http.StatusAccepted)
}

// takes is post for a request that reaches the route at once. Its 202 waits for the route's status.
func (p *puppet) takes(c gt.Caller, body string) *dispatched {
	p.t.Helper()
	return p.takesAt(chatPath, c, body)
}

func (p *puppet) takesAt(path string, c gt.Caller, body string) *dispatched {
	p.t.Helper()
	request := c.With("Prefer", "respond-async").Request(http.MethodPost, path, strings.NewReader(body))
	responded := make(chan gt.Response, 1)
	go func() {
		response, _ := c.Try(request)
		responded <- response
	}()
	select {
	case call := <-p.requests:
		call.answers(http.StatusOK)
		(<-responded).Is(http.StatusAccepted).Want(`{"queued":false,"started":true}`)
		return call
	case response := <-responded:
		p.t.Fatalf("the route was not called, and the client got %d %.1000s", response.Status, response.Raw)
		return nil
	}
}

// textChunks are an AI SDK route's chunks for a text.
func textChunks(text string) []string {
	return []string{`{"type":"text-start","id":"x"}`, `{"type":"text-delta","id":"x","delta":` + quoted(text) + `}`, `{"type":"text-end","id":"x"}`}
}

// replies answers as an AI SDK route does.
func (d *dispatched) replies(text string) {
	d.chunks(startChunk).chunks(textChunks(text)...).chunks(finishChunk).ends()
}

// given tells the messages that a route or a native backend was given.
func (d *dispatched) given(n *gt.Node) string { return spoken(parsed(n, d.body).At("messages").List()) }

// settles waits until the latest turn has ended with a status.
func settles(n *gt.Node, status string) {
	n.Eventually("the turn is "+status, func() bool { return n.State("s").Matches(`{"turn":{"status":%q}}`, status) })
}

// nativeAgent plays an agent that speaks Lastword's events: a backend that responds to
// each dispatch with 202, or else a worker that holds the lease and subscribes.
type nativeAgent struct {
	t       *testing.T
	n       *gt.Node
	backend *puppet
	worker  gt.Caller
	turns   int
	// early is a message that overtook the cancel of the turn before it.
	early *dispatched
}

// agentTurn is a turn that a nativeAgent is answering.
type agentTurn struct {
	id     string
	caller gt.Caller
	// cause is the user.message, and dispatch is nil for a worker.
	cause    gt.JSON
	dispatch *dispatched
}

// eachAgent runs a test for both kinds of nativeAgent, on each store.
func eachAgent(t *testing.T, test func(*testing.T, *gt.Node, *nativeAgent), options ...gt.Option) {
	t.Parallel()
	options = append(options, longLeases)
	t.Run("dispatched", func(t *testing.T) {
		t.Parallel()
		gt.EachStore(t, func(t *testing.T, n *gt.Node) { test(t, n, backendOf(t, n)) }, options...)
	})
	t.Run("subscribing", func(t *testing.T) {
		t.Parallel()
		gt.EachStore(t, func(t *testing.T, n *gt.Node) { test(t, n, workerOf(t, n)) }, options...)
	})
}

func backendOf(t *testing.T, n *gt.Node) *nativeAgent {
	return &nativeAgent{t: t, n: n, backend: withPuppet(t, n)}
}

func workerOf(t *testing.T, n *gt.Node) *nativeAgent {
	worker, _ := holding(n, `{"owner":"worker","ttl_ms":86400000}`)
	return &nativeAgent{t: t, n: n, worker: worker}
}

// begins takes the next message, which must have the text. Any fields go into its turn.started.
func (a *nativeAgent) begins(text string, fields ...string) *agentTurn {
	a.t.Helper()
	turn := &agentTurn{caller: a.worker}
	if a.backend != nil {
		if turn.dispatch, a.early = a.early, nil; turn.dispatch == nil {
			turn.dispatch = a.backend.next("message")
		}
		turn.dispatch.answers(http.StatusAccepted).ends()
		turn.id, turn.caller, turn.cause = turn.dispatch.TurnID, turn.dispatch.publisher(a.n), parsed(a.n, turn.dispatch.Event)
	} else {
		a.turns++
		turn.id, turn.cause = fmt.Sprint("turn-", a.turns), a.firstUnanswered()
	}
	wantSame(a.t, "the agent's next message", turn.cause.At("text").Text(), text)
	if a.backend == nil || len(fields) > 0 {
		fields = append(fields, `"request_id":`+turn.cause.At("request_id").String())
		turn.publishes(fmt.Sprintf(`{"type":"turn.started","turn_id":%q,%s}`, turn.id, strings.Join(fields, ",")))
	}
	return turn
}

func (a *nativeAgent) firstUnanswered() gt.JSON {
	var seq int
	a.n.Eventually("a message waits", func() bool {
		seq = a.n.Get(nativeChat).At("unanswered.0.seq").Int()
		return seq > 0
	})
	return a.n.Get(fmt.Sprintf("%s/events?after=%d&limit=1", nativeChat, seq-1)).OK().At("events.0")
}

// stops has the agent end a turn that it must have been asked to cancel.
func (a *nativeAgent) stops(turn *agentTurn) {
	a.t.Helper()
	if a.backend != nil {
		cancel := a.backend.nextOfAnyKind()
		if cancel.Kind == "message" {
			a.early, cancel = cancel, a.backend.nextOfAnyKind()
		}
		wantSame(a.t, "the dispatch", fmt.Sprint(cancel.Kind, " ", cancel.TurnID), "cancel "+turn.id)
		cancel.answers(http.StatusNoContent).ends()
	}
	a.n.Eventually("the turn is asked to stop", func() bool {
		return slices.ContainsFunc(a.n.Events("s").List(), func(e gt.JSON) bool {
			return e.Matches(`{"type":"turn.cancel_requested","turn_id":%q}`, turn.id)
		})
	})
	ending := turn.caller.Post(publishPath, fmt.Sprintf(`{"type":"turn.cancelled","turn_id":%q}`, turn.id))
	if a.backend != nil && ending.Status == http.StatusConflict {
		// The cancel came before the gateway had read the backend's 202, so it ended the turn itself.
		ending.Refused(http.StatusConflict, "fenced")
		return
	}
	ending.OK()
}

func (turn *agentTurn) publishes(events ...string) *agentTurn {
	turn.caller.Publish("s", events...)
	return turn
}

func (turn *agentTurn) says(text string) *agentTurn { return turn.publishes(gt.Delta(text)) }

func (turn *agentTurn) ends(status string) {
	turn.publishes(fmt.Sprintf(`{"type":"turn.%s","turn_id":%q}`, status, turn.id))
}

// chats sends each question, and has the agent answer it in capitals.
func (a *nativeAgent) chats(questions ...string) {
	a.t.Helper()
	for _, question := range questions {
		sendWhen(a.n.Caller, question, "").OK()
		a.begins(question).says(strings.ToUpper(question)).ends("completed")
	}
}
