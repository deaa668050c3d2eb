package gateway_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/gateway"
	gt "github.com/lastword-gateway/lastword/internal/testkit/gatewaytest"
)

const (
	// overdue is in the id of each session whose deadline passes soon after the archive is written.
	overdue = "overdue"
	soon    = 5 * time.Second
	// pinningHeader is forwarded and never stored, so a queued request that has it is lost with its node.
	pinningHeader = "X-Pin"
)

// A deadline that passed while no node ran may be given its time again, so that is short when an archive opens.
func impatient(c *gateway.Config) {
	c.RecoveryWindow, c.CancelTimeout = time.Second, time.Second
}

func cancellingUnwatched(c *gateway.Config) { c.CancelUnwatchedAfter = soon }

// queuesPinned puts a request behind an open turn.
func (a *archive) queuesPinned(sessionID string) {
	a.Publish(sessionID, turnBegins, gt.Delta("busy"))
	a.With("Lastword-On-Busy", "queue").With("Prefer", "respond-async").With(pinningHeader, "1").
		Post(chatPath, fmt.Sprintf(`{"id":%q,"messages":[{"id":"pinned","role":"user","parts":[]}]}`, sessionID)).Is(http.StatusAccepted)
}

func (a *archive) losesPinned(sessionID string) {
	a.Eventually("the request is lost", func() bool {
		return a.Get(chatPath + "/" + sessionID + "/messages").OK().Matches(`{"queue":[],"lost":["pinned"]}`)
	})
}

func fillLost(_ *testing.T, a *archive) {
	a.queuesPinned("sdk:lost")
	a.restartWith()
	a.Publish("sdk:lost", turnIsDone)
	a.losesPinned("sdk:lost")
}

func checkLost(_ *testing.T, a *archive) {
	a.losesPinned("sdk:lost")
	a.Delete(chatPath + "/sdk:lost/queue/pinned").OK()
}

// fillOverdue must come last, since the node must stop before these deadlines.
func fillOverdue(_ *testing.T, a *archive) {
	a.queuesPinned("sdk:overdue")
	a.With("Prefer", "respond-async").Post(chatPath, `{"id":"sdk:overdue-pushed","messages":[{"id":"q","role":"user","parts":[]}]}`)
	a.awaitWorker("sdk:overdue-pushed")
	a.restartWith(cancellingUnwatched)
	a.stopBy = time.Now().Add(soon)
	a.leases("overdue:unwatched").Publish("overdue:unwatched", turnBegins) // Without a lease, a turn that is long silent is let be.

	a.restartWith(func(c *gateway.Config) {
		c.RecoveryWindow, c.CancelTimeout, c.RetryWaits = soon, soon, []time.Duration{soon}
	})
	a.Publish("sdk:overdue", turnIsDone)
	a.worker("sdk:overdue-pushed", 0).with("Lastword-Lease-Ms", fmt.Sprint(soon.Milliseconds())).pushes(startChunk, finishChunk)
	a.Publish("overdue:job", fmt.Sprintf(`{"type":"job.changed","call_id":"c","change":{"job":"j","status":"running","deadline_ms":%d}}`, soon.Milliseconds()),
		`{"type":"tool.completed","call_id":"c"}`)
	a.Publish("overdue:approval", turnBegins, fmt.Sprintf(`{"type":"approval.requested","approval_id":"a","expires_in_ms":%d}`, soon.Milliseconds()))
	a.Publish("overdue:cancel", turnBegins)
	a.command("overdue:cancel", `{"type":"cancel","request_id":"r"}`).OK()
	a.Publish("overdue:yield", turnBegins, attemptFails("HTTP 401"))
	a.sends("overdue:yield", "q", "queue")
	a.Publish("agent:overdue", turnBegins, attemptFails("HTTP 503"))

	agent := a.leases("overdue:agent")
	agent.Publish("overdue:agent", turnBegins)
	agent.Delete("/v1/sessions/overdue:agent/lease").OK()
}

func checkOverdue(_ *testing.T, a *archive) {
	a.losesPinned("sdk:overdue")
	for id, event := range map[string]string{
		"overdue:unwatched":  `{"type":"turn.cancel_requested","reason":"unwatched"}`,
		"sdk:overdue-pushed": `{"type":"turn.completed"}`,
		"overdue:job":        `{"outcomes":[{"job":"j","status":"lost"}]}`,
		"overdue:approval":   `{"type":"approval.resolved","reason":"expired"}`,
		"overdue:cancel":     `{"type":"turn.cancelled"}`,
		"overdue:yield":      `{"type":"turn.cancelled","reason":"superseded"}`,
		"agent:overdue":      `{"type":"turn.continuation","attempt":2}`,
		"overdue:agent":      `{"type":"turn.failed","reason":"agent_lost"}`,
	} {
		a.logs(id, event)
	}
}
