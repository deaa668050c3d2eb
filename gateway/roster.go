package gateway

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/lastword-gateway/lastword/auth"
	"github.com/lastword-gateway/lastword/internal/metrics"
	"github.com/lastword-gateway/lastword/internal/pass"
	"github.com/lastword-gateway/lastword/internal/problem"
)

var errRestarting = problem.New(problem.Unavailable, "this node is shutting down; connect again")

// closeReason is why a connection ended: its WebSocket close code, and its label in
// the metrics.
type closeReason struct {
	code  int
	label string
}

var (
	peerLeft         = closeReason{1000, "peer_left"}
	streamEnded      = closeReason{1000, "stream_ended"}
	frameTooLarge    = closeReason{1009, "frame_too_large"}
	restarting       = closeReason{1012, "restarting"}
	storeUnavailable = closeReason{1013, "store_unavailable"}
	unauthorized     = closeReason{4401, "unauthorized"}
	writeTimedOut    = closeReason{4408, "write_timeout"}
	tooManySockets   = closeReason{4429, "too_many_connections"}
)

// member is a socket or a stream: something that outlasts an ordinary request.
type member interface {
	// dismiss asks it to end, because the node is stopping.
	dismiss()
	// abort cuts it off.
	abort()
	// connection is nil for one that has no subscriptions.
	connection() *connection
}

// roster knows a node's members, to list them and to drain them.
type roster struct {
	metrics *metrics.Metrics
	lastID  atomic.Uint64

	mu       sync.Mutex
	members  map[member]string
	draining bool
	// emptied is closed once a drain has left no member.
	emptied chan struct{}
}

func (r *roster) init(m *metrics.Metrics) {
	r.metrics, r.members, r.emptied = m, map[member]string{}, make(chan struct{})
	for _, transport := range []string{"websocket", "sse", "ndjson"} {
		m.Connections.WithLabelValues(transport)
	}
	for _, reason := range []closeReason{peerLeft, streamEnded, frameTooLarge, restarting, storeUnavailable, unauthorized, writeTimedOut, tooManySockets} {
		m.Closes.WithLabelValues(reason.label)
	}
}

// add reports false during a drain.
func (r *roster) add(m member, transport string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.draining {
		r.members[m] = transport
		r.metrics.Connections.WithLabelValues(transport).Inc()
	}
	return !r.draining
}

func (r *roster) remove(m member, reason closeReason) {
	r.mu.Lock()
	defer r.mu.Unlock()
	transport, ok := r.members[m]
	if !ok {
		return
	}
	delete(r.members, m)
	r.metrics.Connections.WithLabelValues(transport).Dec()
	r.metrics.Closes.WithLabelValues(reason.label).Inc()
	if r.draining && len(r.members) == 0 {
		close(r.emptied)
	}
}

// each holds the lock throughout, so that no member's handler has returned.
func (r *roster) each(visit func(member)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for m := range r.members {
		visit(m)
	}
}

func (r *roster) connections() (connections []*connection) {
	r.each(func(m member) {
		if c := m.connection(); c != nil {
			connections = append(connections, c)
		}
	})
	return connections
}

func (r *roster) queuedBytes() (total float64) {
	for _, c := range r.connections() {
		total += float64(c.queue.Bytes())
	}
	return total
}

func (r *roster) isDraining() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.draining
}

// drain refuses new members, and returns when the present ones have ended or ctx has.
func (r *roster) drain(ctx context.Context) {
	r.mu.Lock()
	if r.draining = true; len(r.members) == 0 {
		close(r.emptied)
	}
	r.mu.Unlock()
	r.each(member.dismiss)
	select {
	case <-r.emptied:
	case <-ctx.Done():
		r.each(member.abort)
	}
}

// enrol watches an HTTP stream's token and lists it for a drain, until release.
func (g *Gateway) enrol(m member, holder pass.Holder, identity *auth.Identity, transport string) (release func(closeReason), err error) {
	p, err := g.passes.Admit(identity, holder)
	if err != nil {
		return nil, err
	}
	if !g.roster.add(m, transport) {
		p.Release()
		return nil, errRestarting
	}
	p.Start()
	return func(reason closeReason) {
		p.Release()
		g.roster.remove(m, reason)
	}, nil
}
