//go:build unix

package faultrun

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/lastword-gateway/lastword/e2e/faultrun/check"
)

// neighbourPrefix differs from the first user's, "user0:", only by one more character.
const neighbourPrefix = "user00:"

// trespasses are the neighbour's requests. SESSION stands for another's session, and MESSAGE for one of its messages.
var trespasses = []struct{ kind, method, path, body string }{
	{"read", "GET", "/v1/sessions/SESSION", ""},
	{"read", "GET", "/v1/sessions/SESSION/events", ""},
	{"read", "GET", "/v1/sessions/SESSION/messages", ""},
	{"read", "GET", "/v1/ai-sdk/chat/SESSION/stream", ""},
	{"read", "GET", "/v1/export?sessions=SESSION", ""},
	{"read", "GET", "/v1/export/chats?sessions=SESSION", ""},
	{"list", "GET", "/v1/sessions", ""},
	{"list", "GET", "/v1/sessions?prefix=user0&status=running", ""},
	{"list", "GET", "/v1/sessions?prefix=user0:", ""},
	{"send", "POST", "/v1/sessions/SESSION/commands", `{"type":"send","request_id":"n","text":"Hello"}`},
	{"send", "POST", "/v1/ai-sdk/chat", `{"id":"SESSION","message":{"id":"n","role":"user","parts":[{"type":"text","text":"Hello"}]}}`},
	{"send", "POST", "/v1/sessions/SESSION/events", `{"type":"background.updated","outcomes":[],"by":"` + neighbourPrefix + `"}`},
	{"stop", "POST", "/v1/ai-sdk/chat/SESSION/stop", ""},
	{"stop", "POST", "/v1/sessions/SESSION/lease?force=true", `{"owner":"neighbour"}`},
	{"stop", "DELETE", "/v1/sessions/SESSION/queue/MESSAGE", ""},
	{"erase", "DELETE", "/v1/sessions/SESSION/messages/MESSAGE", ""},
	{"erase", "DELETE", "/v1/sessions/SESSION", ""},
	{"erase", "DELETE", "/v1/sessions?prefix=user0:", ""},
}

// startNeighbour starts a tenant who keeps asking for the sessions of the others, over HTTP and on sockets.
func (r *run) startNeighbour(ctx context.Context) {
	token := r.mint(ctx, fmt.Sprintf(`{"sub":"%[1]sadmin","sessions":["%[1]s*"],"scope":"read send publish delete admin","ttl_ms":86400000}`, neighbourPrefix))
	r.record.Neighbour.Prefix = neighbourPrefix
	r.producers.Go(func() { r.trespass(ctx, token) })
	r.producers.Go(func() { r.eavesdrop(ctx, token) })
}

// someSession is mostly a chat that is under way, with the id of a message in it.
func (r *run) someSession() (session, message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	chats := r.record.Chats[max(0, len(r.record.Chats)-2*r.size.users):]
	if len(chats) == 0 || rand.IntN(4) == 0 {
		return r.sessions[rand.IntN(len(r.sessions))].id, "r1"
	}
	c := chats[rand.IntN(len(chats))]
	for _, request := range c.Requests {
		if request.Action == check.Send {
			message = request.Target
		}
	}
	return c.ID, cmp.Or(message, "r1")
}

func (r *run) trespass(ctx context.Context, token string) {
	by := &caller{t: r.t, nodes: r.nodes, token: token}
	for {
		// Its own session shows that the token works, and gives its listings something to hold.
		by.call(ctx, http.MethodPost, "/v1/sessions/"+neighbourPrefix+"own/events", `{"type":"note"}`, nil)
		for _, i := range rand.Perm(len(trespasses)) {
			if r.windingDown.Load() || !sleep(ctx, 70*time.Millisecond) {
				return
			}
			session, message := r.someSession()
			t, fill := trespasses[i], strings.NewReplacer("SESSION", session, "MESSAGE", message).Replace
			began := now()
			by.at = nil
			if got, ok := by.insist(ctx, t.method, fill(t.path), fill(t.body), nil); ok {
				attempt := check.Attempt{Kind: t.kind, Filtered: t.kind == "list", Span: check.Span{From: began, To: got.span.To}, Status: got.status, Body: string(got.body)}
				r.mu.Lock()
				r.record.Neighbour.Attempts = append(r.record.Neighbour.Attempts, attempt)
				r.mu.Unlock()
			}
		}
	}
}

// eavesdrop keeps each socket for a few seconds, in which the watched sessions change many times.
func (r *run) eavesdrop(ctx context.Context, token string) {
	for !r.windingDown.Load() && sleep(ctx, 100*time.Millisecond) {
		session, _ := r.someSession()
		until := now() + 3000
		r.converse(ctx, token, []map[string]any{
			{"type": "watch", "id": "watch", "prefix": ""},
			{"type": "subscribe", "id": "subscribe", "session": session},
			{"type": "follow", "id": "follow", "format": "ai-sdk", "chat": session},
			{"type": "answer", "id": "answer", "format": "ai-sdk", "chat": session, "after": 1},
			{"type": "send", "id": "send", "session": session, "request_id": "n", "text": "Hello"},
			{"type": "cancel", "id": "cancel", "session": session, "request_id": "c"},
		}, func(f check.Frame) bool {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.record.Neighbour.Frames = append(r.record.Neighbour.Frames, f)
			return f.Span.To < until && !r.windingDown.Load()
		})
	}
}
