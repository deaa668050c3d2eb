package gateway_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/gateway"
	gt "github.com/lastword-gateway/lastword/internal/testkit/gatewaytest"
)

// These scenes store what retention, quotas and limits leave.

func keepingFor(lifetimes times) gt.Option {
	return func(c *gateway.Config) { c.Retention = lifetimes }
}

func fillLifetimes(_ *testing.T, a *archive) {
	a.restartWith(keepingFor(times{"kept:": gateway.Forever}))
	a.Publish("kept:1", ping)
}

// The store remembers the longer time, and the node's own applies only to the other prefix.
func checkLifetimes(_ *testing.T, a *archive) {
	a.restartWith(keepingFor(times{"kept:": 100 * time.Millisecond, "brief:": 100 * time.Millisecond}))
	a.Publish("kept:1", ping)
	a.Publish("brief:1", ping)
	a.Eventually("a session expires", func() bool { return a.Get("/v1/sessions/brief:1").Status == http.StatusNotFound })
	a.State("kept:1").Want(`{"seq":2}`)
}

// fillShed leaves a run whose text is in the conversation, and one outside a turn, which has its own.
func fillShed(_ *testing.T, a *archive) {
	a.Publish("shed", slices.Concat([]string{turnBegins}, tokens(1, 300), []string{turnIsDone}, tokens(2, 100))...)
	a.remember("/v1/sessions/shed/events", "/v1/sessions/shed/events?after=150", "/v1/sessions/shed/events?after=350")
	shedAll(a.Node)
	a.restartWith()
}

func checkShed(t *testing.T, a *archive) {
	before := spelt(a.Events("shed"))
	a.Publish("shed", gt.Delta("more"))
	wantSame(t, "the log", spelt(a.Events("shed")), before+"more")
}

func withLittleForConversations(c *gateway.Config) { c.MaxConversationBytes = 16 << 10 }

// fillFull leaves a conversation that has dropped its first exchange, and has no room for all of its running answer.
func fillFull(_ *testing.T, a *archive) {
	a.restartWith(withLittleForConversations)
	a.Publish("full", `{"type":"user.message","text":"hi"}`, `{"type":"turn.started","turn_id":"first"}`,
		gt.Delta(strings.Repeat("y", 15000)), `{"type":"turn.completed","turn_id":"first"}`)
	a.Publish("full", `{"type":"user.message","request_id":"q","text":"more"}`, turnBegins)
	for range 50 {
		a.Publish("full", slices.Repeat([]string{gt.Delta(strings.Repeat("x", 1000))}, 5)...)
	}
}

func checkFull(_ *testing.T, a *archive) {
	a.restartWith(withLittleForConversations)
	a.Publish("full", gt.Delta("the end"), turnIsDone)
	a.Get("/v1/sessions/full/messages").OK().Want(`{"dropped":2,"messages":[{"id":"q"},{"status":"completed"}]}`).Mentions("xxx")
}

func (a *archive) tenantAdmin() gt.Caller {
	return mintedBy(a.Caller, `{"sub":"root","sessions":["acme:*"],"scope":"admin","subjects":["acme:*"]}`)
}

// fillTenant leaves a tenant at its quotas, whose administrator may seal and rotate no more, and a user
// who has logged out on one device.
func fillTenant(_ *testing.T, a *archive) {
	mintedBy(a.Caller, `{"sub":"acme:ann","sessions":["acme:*"]}`).Post("/v1/sessions/acme:asked/commands", `{"type":"send","request_id":"q","text":"hi"}`).OK()
	a.Publish("acme:open", turnBegins)

	a.Post("/v1/subjects/acme:ann/rotate", "").OK()
	a.Post("/v1/subjects/acme:ann/rotate", "").OK()
	for _, device := range []string{"phone", "laptop"} {
		a.Notes[device] = a.Post("/v1/tokens", fmt.Sprintf(`{"sub":"acme:ann","sessions":["acme:*"],"sid":%q}`, device)).OK().At("token").Text()
	}
	a.Post("/v1/subjects/acme:ann/rotate", `{"sid":"phone","grace_ms":0}`).OK()

	admin := a.tenantAdmin()
	for i := range 21 {
		admin.Delete(fmt.Sprintf("/v1/sessions/acme:%d?seal=true", i))
		admin.Post(fmt.Sprintf("/v1/subjects/acme:%d/rotate", i), "")
	}
}

func checkTenant(_ *testing.T, a *archive) {
	a.As(a.Notes["phone"]).Get("/v1/sessions/acme:open").Refused(http.StatusUnauthorized, "token_stale")
	a.As(a.Notes["laptop"]).Get("/v1/sessions/acme:open").OK()
	a.Get("/v1/sessions/acme:0").Refused(http.StatusGone, "gone")
	if !a.exported {
		a.tenantAdmin().Delete("/v1/sessions/acme:late?seal=true").Refused(http.StatusTooManyRequests, "quota_exceeded")
		a.tenantAdmin().Post("/v1/subjects/acme:late/rotate", "").Refused(http.StatusTooManyRequests, "quota_exceeded")
	}

	// A tally that was misread would be counted twice, or stay after its session.
	uses := func(usage string) {
		a.Eventually("the tenant uses "+usage, func() bool { return usageOf(a.Caller, "acme:").Matches("%s", usage) })
	}
	uses(`{"sessions":2,"open_turns":1,"counting":false}`)
	offer(a.Caller, "acme:third", ping).Refused(http.StatusTooManyRequests, "quota_exceeded").Want(`{"quota":"sessions"}`)
	offer(a.Caller, "acme:asked", turnBegins).Refused(http.StatusTooManyRequests, "quota_exceeded").Want(`{"quota":"open_turns"}`)
	a.Delete("/v1/sessions/acme:open").OK()
	a.Delete("/v1/sessions/acme:asked").OK()
	uses(`{"bytes":0,"sessions":0,"open_turns":0}`)
}

const archivedJobs = 400

// fillManyJobs leaves so many jobs pending that the last three changes are only in the hot state.
func fillManyJobs(_ *testing.T, a *archive) {
	events := []string{turnBegins}
	for i := range archivedJobs {
		events = append(events, fmt.Sprintf(`{"type":"background.updated","outcomes":[{"job":"%d","status":"running"}]}`, i))
	}
	a.Publish("jobs", events...)
	a.Publish("jobs", `{"type":"background.updated","outcomes":[{"job":"0","status":"completed"}]}`)
	a.Publish("jobs", `{"type":"background.updated","outcomes":[{"job":"new","status":"running"}]}`)
	a.Publish("jobs", `{"type":"job.changed","call_id":"c","change":{"job":"staged","status":"running"}}`)
}

func checkManyJobs(t *testing.T, a *archive) {
	a.Publish("jobs", `{"type":"tool.completed","call_id":"c"}`, turnIsDone)
	pending := a.State("jobs").At("pending_jobs")
	wantSame(t, "the count of pending jobs", fmt.Sprint(len(pending.List())), fmt.Sprint(archivedJobs+1))
	pending.At("0").Want(`{"job":"1"}`)
	pending.Mentions(`"job":"new"`).Mentions(`"job":"staged"`)
}
