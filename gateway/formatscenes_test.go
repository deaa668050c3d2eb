package gateway_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/lastword-gateway/lastword/gateway"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/workfolder"
	gt "github.com/lastword-gateway/lastword/internal/testkit/gatewaytest"
)

// Between them the scenes store every kind of record, and every part of a session's
// state. Each leaves work unfinished, which its check then finishes from the archive.
//
// They are filled in this order, and checked in reverse. The slow ones come first, since the calls
// that later ones leave owed would meanwhile use up their tries.
var archiveScenes = []struct {
	// since is the first format whose archives have the scene.
	since       int
	fill, check func(*testing.T, *archive)
}{
	{2, fillLifetimes, checkLifetimes},
	{2, fillShed, checkShed},
	{2, fillLost, checkLost},
	{2, fillFull, checkFull},
	{2, fillImports, checkImports},
	{2, fillHalfMoved, checkHalfMoved},
	{2, fillTenant, checkTenant},
	{2, fillManyJobs, checkManyJobs},
	{2, fillOptions, checkOptions},
	{2, fillHomes, checkHomes},
	{2, fillRevisions, checkRevisions},
	{2, fillDecision, checkDecision},
	{2, fillWorker, checkWorker},
	{2, fillTimeline, checkTimeline},
	{1, fillLog, checkLog},
	{1, fillWaits, checkWaits},
	{1, fillDispatch, checkDispatch},
	{1, fillRun, checkRun},
	{1, fillChats, checkChats},
	{2, fillTree, checkTree},
	{2, fillThread, checkThread},
	{2, fillQueues, checkQueues},
	{2, fillPushes, checkPushes},
	{2, fillOverdue, checkOverdue},
}

// archiveBackends is an agent that answers 202, an app's webhook, and its chat routes.
type archiveBackends struct {
	// deaf refuses signals and webhooks, which therefore stay owed.
	deaf bool

	mu    sync.Mutex
	heard []session.Call
	// chunks are the next answer of a route. With none, calling it is a failure.
	chunks []string
	// bodies has, by session, the last call that began a turn.
	bodies map[string][]byte
	// turnTokens has those of the sessions whose names end in "pushed".
	turnTokens map[string]string
}

func (b *archiveBackends) serve(c *gateway.Config) {
	b.bodies, b.turnTokens = map[string][]byte{}, map[string]string{}
	c.AgentTransport, c.WebhookURL = b, "http://app.test"
	c.Agents = map[string]gateway.Agent{
		"agent:": {URL: "http://agent.test"},
		"sdk:":   {URL: "http://route.test", Format: "ai-sdk"},
		"agui:":  {URL: "http://route.test", Format: "ag-ui"},
	}
}

func (b *archiveBackends) RoundTrip(r *http.Request) (*http.Response, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	d, w := session.Call{Kind: session.KindTurnEnded}, httptest.NewRecorder()
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	switch err := json.Unmarshal(body, &d); {
	case strings.HasSuffix(r.Header.Get("Lastword-Session"), "pushed") && r.Host != "app.test" && b.chunks == nil:
		if r.Header.Get("Lastword-Session") == workerSession {
			w.Header().Set("Lastword-Format", "openai-chat")
		}
		b.turnTokens[r.Header.Get("Lastword-Session")] = r.Header.Get("Lastword-Turn-Token")
		w.WriteHeader(http.StatusAccepted)
	case r.Host == "route.test" && b.chunks != nil:
		_, _ = w.WriteString("data: " + strings.Join(b.chunks, "\n\ndata: ") + "\n\n")
		b.chunks, b.bodies[r.Header.Get("Lastword-Session")] = nil, body
	case r.Host == "route.test" || err != nil || (b.deaf && !d.RunsTurn()):
		http.Error(w, "not now", http.StatusServiceUnavailable)
	default:
		if b.heard = append(b.heard, d); d.RunsTurn() {
			b.bodies[d.Session] = body
		}
		w.WriteHeader(http.StatusAccepted)
	}
	return w.Result(), nil
}

// delivered waits for a delivery, and takes it.
func (a *archive) delivered(kind session.CallKind, sessionID string) (found session.Call) {
	b := a.backends
	a.Eventually(fmt.Sprintf("a %s of %s is delivered", kind, sessionID), func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		at := slices.IndexFunc(b.heard, func(d session.Call) bool { return d.Kind == kind && d.Session == sessionID })
		if at >= 0 {
			found = b.heard[at]
			b.heard = slices.Delete(b.heard, at, at+1)
		}
		return at >= 0
	})
	return found
}

func (a *archive) routeWillSay(chunks ...string) {
	a.backends.mu.Lock()
	defer a.backends.mu.Unlock()
	a.backends.chunks = chunks
}

func (a *archive) agentGot(t *testing.T, sessionID string) gt.JSON {
	a.backends.mu.Lock()
	defer a.backends.mu.Unlock()
	return gt.JSONOf(t, a.backends.bodies[sessionID])
}

// sends repeats after a 503, as a client would. On a busy machine, a commit that reads a large log may outlast the store's timeout.
func (a *archive) sends(sessionID, id, when string) {
	a.Eventually(sessionID+" takes "+id, func() bool {
		response := a.With("traceparent", viewersSpan).
			Post("/v1/sessions/"+sessionID+"/commands", fmt.Sprintf(`{"type":"send","request_id":%q,"text":%[1]q,"when":%q}`, id, when))
		if response.Status == http.StatusServiceUnavailable {
			return false
		}
		response.OK()
		return true
	})
}

// logs waits until a session has an event.
func (a *archive) logs(sessionID, pattern string) {
	a.Eventually(sessionID+" logs "+pattern, func() bool {
		return slices.ContainsFunc(a.Events(sessionID).List(), func(e gt.JSON) bool { return e.Matches("%s", pattern) })
	})
}

func (a *archive) command(sessionID, body string) gt.Response {
	return a.Post("/v1/sessions/"+sessionID+"/commands", body)
}

func (a *archive) fenced(fence int64) gt.Caller { return a.With("Lastword-Fence", fmt.Sprint(fence)) }

func (a *archive) leases(sessionID string) gt.Caller {
	return a.fenced(int64(a.Post("/v1/sessions/"+sessionID+"/lease", plainLease).OK().At("fence").Int()))
}

const keyedStart = `{"type":"user.message","text":"é \ud83d","n":1234567890123456789}`

func fillLog(_ *testing.T, a *archive) {
	a.StaleToken = a.Token("ada", "", "s")
	a.Post("/v1/subjects/ada/rotate", "").OK()
	a.CurrentToken = a.Token("ada", "", "s")

	v := a.Watch("s")
	a.With("Idempotency-Key", "k").Publish("s", keyedStart, turnBegins, jobLaunched, jobIsDone, gt.Delta("trimmed"))
	a.Cursor = v.Next().At("cursor").Text()
	v.Close()
	for i := range 100 {
		a.Publish("s", gt.Delta(strings.Repeat(strconv.Itoa(i), 300)))
	}
	a.Publish("s", turnIsDone, fmt.Sprintf(`{"type":"tool.completed","call_id":"big","output":%q}`, strings.Repeat("x", 5000)))
	a.BigRef = lastEvent(a.Node).At("ref").Text()

	var agent gt.Caller
	agent, a.Fence = holding(a.Node, `{"owner":"a","controller":{"host":"h","pid":7,"started_at":1}}`)
	agent.Delete(leasePath).OK()
	a.Publish("s", `{"type":"turn.started","turn_id":"open"}`, asksApproval,
		`{"type":"tool.completed","call_id":"c2","jobs":[{"job":"pending","status":"running"}]}`,
		`{"type":"job.changed","call_id":"c3","change":{"job":"held","status":"running"}}`,
		`{"type":"background.updated","outcomes":[{"job":"held","status":"failed"}]}`)
	userSends(a.Node, "waiting")
	a.Publish("sealed", turnBegins)
	a.Delete("/v1/sessions/sealed?seal=true").OK()

	a.remember("/v1/sessions/s", "/v1/sessions/s/events", "/v1/sessions/s/jobs/j", "/v1/sessions/s/jobs/pending", "/v1/sessions/s/turns/t", a.BigRef)
}

func checkLog(t *testing.T, a *archive) {
	a.Get("/v1/sessions/sealed").Refused(http.StatusGone, "gone")
	a.As(a.StaleToken).Get("/v1/sessions/s").Refused(http.StatusUnauthorized, "token_stale")
	v := a.As(a.CurrentToken).Connect()
	v.Subscribe("s", a.Cursor)
	v.Expect(`{"type":"subscribed","reset":false}`)
	v.Expect(`{"type":"gap","from":6}`)
	v.Until(`{"type":"synced"}`)

	a.With("Idempotency-Key", "k").Publish("s", keyedStart).Want(`{"duplicates":1}`)
	a.Publish("s", turnBegins, jobIsDone).Want(`{"dropped":2}`)
	a.command("s", `{"type":"send","request_id":"r-waiting","text":"waiting"}`).OK().Want(`{"duplicate":true}`)
	a.Publish("s", `{"type":"tool.completed","call_id":"c3"}`)
	v.Expect(`{"events":[{"jobs":[{"job":"held","status":"failed","pending":false}]}]}`)
	a.command("s", approveBody("r", true)).OK()
	if _, fence := holding(a.Node, plainLease); fence <= a.Fence {
		t.Errorf("fence %d follows %d", fence, a.Fence)
	}
	if hook := a.delivered(session.KindTurnEnded, "s"); hook.TurnID != "t" {
		t.Errorf("the webhook heard of turn %q", hook.TurnID)
	}
}

func fillWaits(_ *testing.T, a *archive) {
	a.Publish("cancelling", turnBegins)
	a.command("cancelling", `{"type":"cancel","request_id":"first"}`).OK()

	a.Publish("healing", turnBegins, attemptFails("HTTP 401"))

	agent := a.leases("recovering")
	agent.Publish("recovering", turnBegins, gt.Delta("unfinished"))
	agent.Delete("/v1/sessions/recovering/lease").OK()
}

func checkWaits(_ *testing.T, a *archive) {
	a.command("cancelling", `{"type":"cancel","request_id":"second"}`).OK().Want(`{"seq":0}`)

	// Only between attempts does a cancel end its turn at once.
	a.command("healing", `{"type":"cancel","request_id":"r"}`).OK()
	a.State("healing").Want(`{"status":"cancelled"}`)

	a.Post("/v1/sessions/recovering/lease", plainLease).OK()
	a.Events("recovering").At("3").Want(`{"type":"turn.resumed","discard_from":2}`)
}

const dispatchedSession = "agent:1"

func fillDispatch(_ *testing.T, a *archive) {
	a.command(dispatchedSession, `{"type":"send","request_id":"1","text":"first"}`).OK()
	a.command(dispatchedSession, `{"type":"send","request_id":"2","text":"second"}`).OK()
	a.fenced(a.delivered(session.KindMessage, dispatchedSession).Fence).Publish(dispatchedSession, asksApproval)
	a.command(dispatchedSession, approveBody("r", true)).OK()
}

func checkDispatch(t *testing.T, a *archive) {
	a.Get("/v1/sessions/" + dispatchedSession + "/messages").OK().
		Want(`{"messages":[{"message":{"text":"first"}},{"status":"running"}],"queue":[{"message":{"text":"second"}}]}`)
	a.command(dispatchedSession, approveBody("late", false)).Refused(http.StatusConflict, "already_resolved").Want(`{"approved":true}`)

	owed := a.delivered(session.KindApproval, dispatchedSession)
	a.fenced(owed.Fence).Publish(dispatchedSession, fmt.Sprintf(`{"type":"attempt.failed","turn_id":%q,"error":{"status":503}}`, owed.TurnID))
	again := a.delivered(session.KindContinuation, dispatchedSession)
	a.fenced(again.Fence).Publish(dispatchedSession, fmt.Sprintf(`{"type":"turn.completed","turn_id":%q}`, again.TurnID))
	next := a.delivered(session.KindMessage, dispatchedSession)
	if !strings.Contains(string(again.Message), `"text":"first"`) || !strings.Contains(string(next.Event), `"text":"second"`) {
		t.Errorf("the continuation answers %s, and the next turn %s", again.Message, next.Event)
	}
}

const archivedRun = "/v1/sessions/run"

func fillRun(_ *testing.T, a *archive) {
	s := supervisorOf(a.Node, archivedRun, a.Post(archivedRun+"/run/takeover", takeoverOf(1, 0)).OK())
	s.step(opensTurnInRunner).OK()
	s.step(`"claim":{"claim":"resume_dead_runner","reason":"r","takeover":"unowned"},"exit":{"code":137,"killed":true}`).OK()
	s.step(`"started":{"instance":"i2","cause":"recovery","dir":"/d","identity":{"host":"h","pid":8,"started_at":2,"boot":"b","birth":3}},` +
		`"offset":40,"cursor":"c","report":{"checkpoint":"k","session":"run","provider_seen":true,"providers":[{"pid":9}]}`).OK()
	s.step(`"plan":{"instance":"i3","cause":"credential","by":{"pid":1}}`).OK()
	s.upload("saved", false)
	s.commitFile("file", "saved", false).OK()
	s.upload("staged", true)

	for _, route := range []string{"/run", "/events", "/turns", "/folder", "/folder/sync"} {
		a.remember(archivedRun + route)
	}
}

func checkRun(_ *testing.T, a *archive) {
	a.Get(archivedRun + "/folder/content?path=file").OK().Mentions("saved")
	a.Post(archivedRun+"/run/takeover", takeoverOf(2, 0)).Refused(http.StatusConflict, "lease_held").Want(`{"controller":{"pid":1}}`)

	s := supervisorOf(a.Node, archivedRun, a.Get(archivedRun+"/run").OK())
	s.Post(archivedRun+"/events", turnIsDone).Refused(http.StatusBadRequest, "bad_event").Mentions("final save")
	s.commitFile("file", "staged", true).OK()
	a.Get(archivedRun+"/folder/pieces/"+workfolder.Hash([]byte("saved"))).Refused(http.StatusGone, "gone")
	s.step(`"events":[` + turnIsDone + `]`).OK().Want(`{"turn":{"status":"completed"}}`)
	a.Get(archivedRun + "/folder/content?path=file").OK().Mentions("staged")
}

const (
	asksToPay   = `{"id":"sdk:1","messages":[{"id":"one","role":"user","parts":[{"type":"text","text":"pay"}]}]}`
	approvesPay = `{"id":"sdk:1","messages":[{"id":"one","role":"user"},{"id":"m","role":"assistant","parts":[` +
		`{"type":"tool-pay","toolCallId":"c","state":"approval-responded","approval":{"id":"a","approved":true}}%s]}]}`
	regenerates = `{"id":"sdk:1","trigger":"regenerate-message","messages":[{"id":"two","role":"user"}]}`
	startsRun   = `{"threadId":"agui:1","runId":"r","state":%s,"messages":[{"id":"one","role":"user","content":"hi"}]}`
)

func fillChats(_ *testing.T, a *archive) {
	a.routeWillSay(`{"type":"start","messageId":"m"}`, `{"type":"tool-input-available","toolCallId":"c","toolName":"pay","input":{}}`,
		`{"type":"tool-approval-request","approvalId":"a","toolCallId":"c"}`, finishChunk)
	a.Post(chatPath, asksToPay).OK()
	a.routeWillSay(startChunk, `{"type":"tool-output-available","toolCallId":"c","output":"paid"}`, finishChunk)
	a.Post(chatPath, fmt.Sprintf(approvesPay, "")).OK()
	a.routeWillSay(`{"type":"start","messageId":"regenerated"}`, `{"type":"tool-input-available","toolCallId":"open","toolName":"look","input":{}}`, finishChunk)
	a.With("Idempotency-Key", "k").Post(chatPath, regenerates).OK()

	a.routeWillSay(`{"type":"RUN_STARTED"}`, `{"type":"TEXT_MESSAGE_CHUNK","messageId":"m","delta":"hello"}`, `{"type":"RUN_FINISHED"}`)
	a.Post("/v1/ag-ui", fmt.Sprintf(startsRun, `{"kept":true}`)).OK()

	a.remember(chatPath+"/sdk:1/history", "/v1/sessions/sdk:1/events", "/v1/sessions/agui:1/events")
}

func checkChats(_ *testing.T, a *archive) {
	a.Get("/v1/ag-ui/agui:1/messages").OK().Want(`{"messages":[{"message":{"id":"one","content":"hi"}},{"message":{"id":"m","content":"hello"}}]}`)

	// Each of these finds its answer under another record, with no call of the route.
	a.Post(chatPath, asksToPay).OK().Mentions(`"approvalId":"a"`)
	a.Post(chatPath, fmt.Sprintf(approvesPay, `,{"type":"step-start"}`)).OK().Mentions(`"output":"paid"`)
	a.With("Idempotency-Key", "k").Post(chatPath, regenerates).OK().Mentions(`"messageId":"regenerated"`)
	a.Get(chatPath + "/sdk:1/stream?after_message=one").OK().Mentions(`"messageId":"m"`).Mentions(`"output":"paid"`)
	a.Post("/v1/ag-ui", fmt.Sprintf(startsRun, "{}")).OK().Mentions(`"snapshot":{"kept":true}`).Mentions(`"delta":"hello"`)

	a.routeWillSay(startChunk, finishChunk)
	a.Post(chatPath, `{"id":"sdk:1","messages":[{"id":"two","role":"user"},{"id":"regenerated","role":"assistant","parts":[`+
		`{"type":"tool-look","toolCallId":"open","state":"output-available","output":"from the client"}]}]}`).OK()
	a.Events("sdk:1").Mentions(`"output":"from the client"`)
}
