package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/gateway"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/session"
	gt "github.com/lastword-gateway/lastword/internal/testkit/gatewaytest"
)

// These scenes store what format 2 added to turns and runs.

// longID is too long to be part of a record's name.
func longID(start string) string { return start + strings.Repeat("x", event.MaxIDBytes) }

func offersOptions(id string) string {
	return fmt.Sprintf(`{"type":"approval.requested","approval_id":%q,"options":[`+
		`{"id":"always","name":"Always","kind":"allow_always"},{"id":"never","name":"Never","kind":"reject_always"}]}`, id)
}

func (a *archive) chooses(request, approval, option string) gt.Response {
	return a.command("options", fmt.Sprintf(`{"type":"approve","request_id":%q,"approval_id":%q,"option":%q}`, request, approval, option))
}

func fillOptions(_ *testing.T, a *archive) {
	a.Publish("options", turnBegins, offersOptions("short"), offersOptions(longID("open")), offersOptions(longID("chosen")),
		fmt.Sprintf(`{"type":"background.updated","outcomes":[{"job":%q,"status":"completed"}]}`, longID("job")))
	a.chooses("1", longID("chosen"), "always").OK()
	a.remember("/v1/sessions/options/jobs/" + longID("job"))
}

func checkOptions(_ *testing.T, a *archive) {
	a.chooses("2", longID("chosen"), "never").Refused(http.StatusConflict, "already_resolved").Want(`{"approved":true}`)
	for i, id := range []string{"short", longID("open")} {
		a.chooses(fmt.Sprint(3+i), id, "never").OK()
		a.logs("options", fmt.Sprintf(`{"type":"approval.resolved","approval_id":%q,"approved":false,"option":"never"}`, id))
	}
}

const (
	tracedSession = "agent:traced"
	// archivedRetries make more steps than a timeline keeps.
	archivedRetries = 17
)

func (a *archive) fails(call session.Call, status int) {
	a.fenced(call.Fence).Publish(call.Session, fmt.Sprintf(`{"type":"attempt.failed","turn_id":%q,"error":{"status":%d,"message":"oops"}}`, call.TurnID, status))
}

// fillTimeline leaves a traced turn that has used all its retries and its heal, with a steering message
// owed and another waiting. It also leaves an ended turn whose cause of failure was erased.
func fillTimeline(t *testing.T, a *archive) {
	a.restartWith(func(c *gateway.Config) { c.HealWait = time.Millisecond })
	withSpans(t, a.Node, withSpanIDs)
	a.sends(tracedSession, "first", "queue")
	call := a.delivered(session.KindMessage, tracedSession)
	for range archivedRetries {
		a.fails(call, http.StatusServiceUnavailable)
		call = a.delivered(session.KindContinuation, tracedSession)
	}
	a.fails(call, http.StatusUnauthorized)
	call = a.delivered(session.KindContinuation, tracedSession)
	timeline := "/v1/sessions/" + tracedSession + "/turns/" + call.TurnID + "/timeline"
	a.Eventually("the heal is accepted", func() bool { return a.Get(timeline).OK().At("steps.47").Matches(`{"step":"accepted"}`) })
	a.fenced(call.Fence).Publish(tracedSession, fmt.Sprintf(`{"type":"turn.started","turn_id":%q,"steerable":true}`, call.TurnID),
		gt.Delta("text"), `{"type":"notice","level":"warning","code":"slow","text":"It is slow."}`)
	a.sends(tracedSession, "steering", "steer")
	a.sends(tracedSession, "second", "queue")

	a.Publish("erased-cause", `{"type":"user.message","request_id":"q","text":"hi"}`, `{"type":"turn.started","turn_id":"t","request_id":"q"}`, attemptFails("private"))
	a.Delete("/v1/sessions/erased-cause/messages/q").OK()
	a.remember(timeline, "/v1/sessions/"+tracedSession, "/v1/sessions/erased-cause/turns/t/timeline")
}

func checkTimeline(t *testing.T, a *archive) {
	steer := a.delivered(session.KindSteer, tracedSession)
	a.unusual = true
	exported := withSpans(t, a.Node, withSpanIDs)
	a.fails(steer, http.StatusServiceUnavailable)
	a.logs(tracedSession, `{"type":"turn.failed","reason":"retries_exhausted"}`)
	a.Get("/v1/sessions/" + tracedSession + "/turns/" + steer.TurnID + "/timeline").OK().At("steps.46").Want(`{"step":"first_token"}`)
	gt.JSONOf(t, a.delivered(session.KindMessage, tracedSession).Event).Want(`{"text":"second"}`)
	a.Eventually("the turn's span ends in the trace that it began in", func() bool {
		turns := exported.named("turn")
		return len(turns) == 1 && turns[0].SpanContext().TraceID().String() == viewersTrace
	})
}

const homedRunner = `"started":{"instance":"i1","spool_dir":"/s","sandbox":true,"claim":"resume_dead_runner","work_folder":"w","text":true,"once":true,"scope":"t",` +
	`"identity":{"host":"h","pid":7,"machine":"m","namespace":"n"}},"events":[` + turnBegins + `],"report":{"steerable":true,"failed":true}`

func (a *archive) takesHome(sessionID string) *supervisor {
	path := "/v1/sessions/" + sessionID
	a.Publish(sessionID, ping)
	view := a.Post(path+"/run/takeover", `{"controller":{"pid":1},"agent":"a","root":"r","folder":true,"allowed":["ada"]}`).OK()
	a.Notes[sessionID] = view.At("home.since").String()
	return supervisorOf(a.Node, path, view)
}

func (a *archive) adaSteers(id string) gt.Response {
	return a.As(a.Token("ada", "", "home:*")).Post("/v1/sessions/home:steered/commands", fmt.Sprintf(`{"type":"send","request_id":%q,"text":"hi","when":"steer"}`, id))
}

// fillHomes leaves the sessions of `lastword run 'home:*'`, each at another point of its life.
func fillHomes(_ *testing.T, a *archive) {
	s := a.takesHome("home:steered")
	s.step(homedRunner).OK()
	s.step(fmt.Sprintf(`"steer":%d,"retire":true`, a.adaSteers("taken").OK().At("seq").Int())).OK()
	a.Notes["steer"] = a.adaSteers("waiting").OK().At("seq").String()
	s.stage(`{"phase":"commit","files":[{"path":"empty","kind":"file","mode":493},{"path":"link","kind":"link","target":"empty"}]}`).OK()
	s.stage(`{"phase":"upload","progress":{"done":1,"total":2}}`).OK()

	s = a.takesHome("home:paused")
	s.step(homedRunner).OK()
	s.stage(`{"phase":"fail","error":"the disk is full"}`).OK()
	s.step(`"events":[` + attemptFails("HTTP 401") + `],"exit":{"code":1,"killed":true,"stopped":true,"unseen":true}`).OK()

	a.takesHome("home:queued").step(`"events":[` + turnBegins + `],"queue":true`).OK()
	a.takesHome("home:finished").step(`"finish":true`).OK()
	a.takesHome("home:erased")
	a.Delete("/v1/sessions/home:erased").OK()

	for _, id := range []string{"steered", "paused", "queued", "finished"} {
		a.remember("/v1/sessions/home:"+id+"/run", "/v1/sessions/home:"+id+"/turns")
	}
	a.remember("/v1/sessions/home:steered/folder", "/v1/sessions/home:steered/folder/sync", "/v1/sessions/home:paused/folder/sync")
}

func checkHomes(_ *testing.T, a *archive) {
	const path = "/v1/sessions/home:steered"
	a.Get("/v1/sessions/home:erased/run?since=" + a.Notes["home:erased"]).OK().Want(`{"erased":true}`)
	a.As(a.Token("bob", "", "home:*")).Post(path+"/commands", `{"type":"cancel","request_id":"r"}`).Refused(http.StatusForbidden, "forbidden")
	a.Post(path+"/run/takeover", `{"controller":{"pid":1},"agent":"a","root":"other"}`).Refused(http.StatusForbidden, "forbidden")
	supervisorOf(a.Node, path, a.Get(path+"/run").OK()).step(`"steer":`+a.Notes["steer"]).OK().At("runner.steering.seqs.1").Want("%s", a.Notes["steer"])
	a.Delete(path).OK()
	a.Get(path + "/run?since=" + a.Notes["home:steered"]).OK().Want(`{"erased":true}`)
}
