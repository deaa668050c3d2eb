//go:build unix

package faultrun

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/lastword-gateway/lastword/e2e/faultrun/check"
)

const (
	sessionsPerUser = 2
	// usersAhead is how many users wait to be erased. So theirs are mostly sessions that the
	// replicas have, and that a lost erase would bring back.
	usersAhead = 5
)

// user is a prefix with some sessions.
type user struct {
	prefix   string
	sessions []string
	erase    check.Erase
}

// eraseUsers makes users and erases them until the run winds down. It prefers one node, so that
// every node erases in every failover.
func (r *run) eraseUsers(ctx context.Context, home int) {
	var users []*user
	c := r.caller()
	c.patience = r.setup.eraseTakes
	for i := 0; !r.windingDown.Load() && sleep(ctx, r.size.betweenErases+r.setup.eraseTakes/2); i++ {
		for len(users) <= i+usersAhead && ctx.Err() == nil {
			users = append(users, c.makeUser(ctx, fmt.Sprintf("erased:%d:%d:", home, len(users))))
		}
		if c.at = r.nodes[home]; ctx.Err() == nil {
			r.erase(ctx, users[i], c)
		}
	}
	// The last fault has healed, so whatever one has brought back is readable now.
	for _, u := range users[:max(0, len(users)-usersAhead)] {
		u.erase.Readable = append(u.erase.Readable, u.readable(ctx, c)...)
		if r.recordErase(u.erase); u.erase.Readable != nil {
			r.erase(ctx, u, c)
			r.recordErase(u.erase)
		}
	}
}

// makeUser never repeats a publish, and leaves out a session whose publish failed. That one could
// still be stored after the erase, and would then be readable by right.
func (c *caller) makeUser(ctx context.Context, prefix string) *user {
	u := &user{prefix: prefix}
	for i := 0; len(u.sessions) < sessionsPerUser && ctx.Err() == nil; i++ {
		c.at = c.nodes[i%len(c.nodes)]
		id := fmt.Sprint(prefix, i)
		if r, err := c.try(ctx, time.Second, http.MethodPost, "/v1/sessions/"+id+"/events", `{"type":"note"}`, nil); err == nil && r.status == http.StatusOK {
			u.sessions = append(u.sessions, id)
		} else {
			sleep(ctx, 100*time.Millisecond)
		}
	}
	return u
}

// erase reads the sessions straight afterwards, through any node.
func (r *run) erase(ctx context.Context, u *user, c *caller) {
	answer, _ := c.call(ctx, http.MethodDelete, "/v1/sessions?prefix="+u.prefix, "", nil)
	u.erase = check.Erase{Prefix: u.prefix, Span: answer.span, Awaited: answer.awaited, Readable: u.readable(ctx, r.caller())}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.eraseSpans = append(r.eraseSpans, answer.span)
}

func (u *user) readable(ctx context.Context, c *caller) (sessions []string) {
	for _, id := range u.sessions {
		if page, _ := c.call(ctx, http.MethodGet, "/v1/sessions/"+id+"/events", "", nil, "not_found"); len(page.Events) > 0 {
			sessions = append(sessions, id)
		}
	}
	return sessions
}

func (r *run) recordErase(erase check.Erase) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.record.Erases = append(r.record.Erases, erase)
}

// erasedInAFailover needs r.mu.
func (r *run) erasedInAFailover() bool {
	return slices.ContainsFunc(r.record.Failovers, func(f check.Failover) bool {
		return slices.ContainsFunc(r.eraseSpans, func(s check.Span) bool { return f.From <= s.To && s.From <= f.To })
	})
}
