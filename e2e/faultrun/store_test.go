//go:build unix

package faultrun

import (
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/e2e/faultrun/check"
)

// store is what the nodes of a run share, and what can befall it.
type store interface {
	// places returns the nodes, which are not started yet.
	places() []*node
	// faults are dealt one after another. Each returns when the store is whole again.
	faults() []kind
}

// setup is a store, and what a run on it can be asked for.
type setup struct {
	name  string
	start func(*testing.T) store
	// eraseTakes is how long an erase by prefix may take on a busy machine, where that is not brief.
	eraseTakes time.Duration
}

var setups = []setup{
	{"sentinel", startSentinel, 0},
	{"postgresql", startPostgreSQL, 0},
	// An erase by prefix reads each of a Cluster's 16,384 slots.
	{"cluster", startCluster, 3 * time.Second},
	{"embedded", startEmbedded, 0},
}

// failOver is a fault during which commits may be lost. stage gets how long the replicas lag behind
// before the primary is replaced. It returns how many replicas a write needs to survive, once all
// of them are in sync again.
func failOver(stage func(f *injection, lag time.Duration) (safe int)) func(*injection) {
	return func(f *injection) {
		from := now()
		safe := stage(f, 200*time.Millisecond+f.upTo(time.Second))
		f.mu.Lock()
		defer f.mu.Unlock()
		f.record.Failovers = append(f.record.Failovers, check.Failover{Span: check.Span{From: from, To: now()}, Safe: safe})
	}
}
