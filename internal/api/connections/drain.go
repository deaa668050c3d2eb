package connections

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lastword-gateway/lastword/internal/waits"
)

const (
	// closeSpacing is the most time between two closes, so a few connections drain quickly.
	closeSpacing = 5 * time.Millisecond
	// closeTick groups the closes, so that a handful go at once.
	closeTick = 50 * time.Millisecond
)

// Drain waits for delay, then refuses new connections and shuts the open ones down. It
// spreads the closes over at most window, so that the other nodes get the reconnects at a
// steady rate. When ctx ends, it cuts off those that remain.
func (r *Registry) Drain(ctx context.Context, delay, window time.Duration) {
	_ = waits.Sleep(ctx, delay)
	conns, began := r.close(), time.Now()
	window = min(window, time.Duration(len(conns))*closeSpacing)
	if deadline, ok := ctx.Deadline(); ok {
		// The last to be closed needs time for its last frames.
		window = min(window, deadline.Sub(began)/2)
	}
	for i, c := range conns {
		wait := window / time.Duration(len(conns)) * time.Duration(i)
		_ = waits.Sleep(ctx, time.Until(began.Add(wait.Truncate(closeTick))))
		r.shutDown(c)
	}
	select {
	case <-r.emptied:
	case <-ctx.Done():
		r.each(Conn.Abort)
	}
}

// Closed reports whether a drain has begun to close connections.
func (r *Registry) Closed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.closed
}

// close refuses new connections, and returns the open ones.
func (r *Registry) close() []Conn {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed = true; len(r.open) == 0 {
		close(r.emptied)
	}
	return slices.Collect(maps.Keys(r.open))
}

// shutDown skips a connection that has ended meanwhile, since its handler may have returned.
func (r *Registry) shutDown(c Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, present := r.open[c]; present {
		c.Shutdown()
	}
}
