package gateway

import (
	"context"
	"math"
	"net/http"
	"strings"
	"time"
)

const (
	// closeSpacing keeps the drain of a few connections short.
	closeSpacing = 5 * time.Millisecond
	// closeTick groups the closes, so that a handful go at once.
	closeTick = 50 * time.Millisecond
	// allRequests is the size of Gateway.requests, which no traffic reaches.
	allRequests = math.MaxInt32
)

// Shutdown drains the gateway and closes its store. It fails /readyz, serves on for
// DrainDelay, closes sockets with 1012 and ends streams over DrainWindow, and lets
// dispatches and requests finish. What is left when ctx ends is cut.
//
// Keep serving until it returns, and then call http.Server.Shutdown, which does none
// of this. Later calls do nothing.
func (g *Gateway) Shutdown(ctx context.Context) (err error) {
	g.shutdown.Do(func() {
		g.draining.Store(true)
		g.stopScheduling()
		g.dispatcher.StopAccepting()
		sleepUntil(ctx, time.Now().Add(g.cfg.DrainDelay))
		g.dismissMembers(ctx)
		g.dispatcher.Drain(ctx)
		// While this waits, and once it has succeeded, no request is admitted.
		_ = g.requests.Acquire(ctx, allRequests)
		g.writer.Close()
		g.stopWorkers()
		g.workers.Wait()
		g.hub.Close()
		g.authority.Close()
		err = g.store.Close()
	})
	return err
}

// dismissMembers spreads the closes, so that the other nodes get the reconnects at a steady rate.
func (g *Gateway) dismissMembers(ctx context.Context) {
	members, began := g.roster.close(), time.Now()
	window := min(g.cfg.DrainWindow, time.Duration(len(members))*closeSpacing)
	if deadline, ok := ctx.Deadline(); ok {
		// The last to be dismissed needs time for its last frames.
		window = min(window, deadline.Sub(began)/2)
	}
	for i, m := range members {
		turn := window / time.Duration(len(members)) * time.Duration(i)
		sleepUntil(ctx, began.Add(turn.Truncate(closeTick)))
		g.roster.dismiss(m)
	}
	g.roster.awaitEmpty(ctx)
}

func sleepUntil(ctx context.Context, moment time.Time) {
	select {
	case <-time.After(time.Until(moment)):
	case <-ctx.Done():
	}
}

// admit steers callers away from a draining node, and keeps the store open for the
// requests that it lets in. Sockets are the roster's to count.
func (g *Gateway) admit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") != "" {
			// A proxy can take a refused handshake to another node. A browser could not
			// read the refusal, so one that comes directly is closed with 1012.
			if r.Header.Get(forwardedFor) != "" && g.roster.isClosed() {
				g.refuse(w, r, errRestarting)
			} else {
				next.ServeHTTP(w, r)
			}
			return
		}
		if g.draining.Load() {
			// A pooled connection would bring its next request here too.
			w.Header().Set("Connection", "close")
		}
		if strings.HasPrefix(r.URL.Path, "/v1/") {
			if !g.requests.TryAcquire(1) {
				g.refuse(w, r, errRestarting)
				return
			}
			defer g.requests.Release(1)
		}
		next.ServeHTTP(w, r)
	})
}
