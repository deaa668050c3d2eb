//go:build unix

package faultrun

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"syscall"
	"time"

	"github.com/lastword-gateway/lastword/e2e/faultrun/check"
	"github.com/lastword-gateway/lastword/e2e/internal/harness"
)

// floodBytes of text in one step are more than a budget holds, and floodSteps of
// them more than retention and the kernel's buffers together.
const (
	floodBytes = 128 << 10
	floodSteps = 8
)

// lane deals its faults one after another, in a seeded order that has each kind once
// in every round. Lanes run side by side, so faults of different lanes overlap.
type lane struct {
	// rest is the longest pause between two faults.
	rest time.Duration
	// spare is how many of each kind to deal beyond the run's need, since some fall
	// between two turns of the session that they are aimed at.
	spare int
	kinds []kind
	// outages is true if its faults are those of a node or of the store.
	outages bool
	// midAnswer is true if its faults wait for a victim whose push has just been taken, and so need no spare.
	midAnswer bool
}

type kind struct {
	name   string
	inject func(*injection)
}

// lanesOn returns the lanes of a run: one for its nodes, one for its store, and those of any run.
func lanesOn(s store, nodes []*node) []lane {
	ofNodes := lane{rest: 3 * time.Second, spare: 1, outages: true, kinds: []kind{{"node killed", killNode}, {"node stopped", stopNode}}}
	if len(nodes) == 1 {
		ofNodes.rest *= 8 // Nothing is served while the only node is down.
	} else {
		ofNodes.kinds = append(ofNodes.kinds,
			kind{"node's links to the store cut", breakStoreLinks((*harness.Proxy).Cut)},
			kind{"node's links to the store swallowed", breakStoreLinks((*harness.Proxy).Swallow)})
	}
	return append([]lane{ofNodes, {rest: 14 * time.Second, outages: true, kinds: s.faults()}}, clientLanes...)
}

var clientLanes = []lane{
	{rest: 2 * time.Second, spare: 4, kinds: []kind{
		{"producer killed", befall(false)},
		{"producer paused", befall(true)},
	}},
	{rest: 8 * time.Second, midAnswer: true, kinds: []kind{
		{"worker killed", befallWorker(false)},
		{"worker paused", befallWorker(true)},
	}},
	{rest: 1500 * time.Millisecond, spare: 7, kinds: []kind{
		{"viewer's link cut", cutViewer},
		{"viewer's link swallowed", func(f *injection) { f.viewerLink(false).swallowed.Store(true) }},
		{"viewer stalled", stallViewer},
		{"token rotated", rotateToken},
	}},
}

// injection is one fault. Its choices come from a generator of its own, so how long
// one takes never changes those of the next.
type injection struct {
	*run
	*rand.Rand
	ctx  context.Context
	kind string
	// struck is when it happened, if it has.
	struck int64
}

func (r *run) runLane(ctx context.Context, index int) {
	l, rests := r.lanes[index], r.size.clientRests
	if l.outages {
		rests = r.size.outageRests
	}
	schedule, kinds := rand.New(rand.NewPCG(r.seed, uint64(index))), slices.Clone(l.kinds)
	for {
		schedule.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
		for _, k := range kinds {
			f := &injection{run: r, Rand: rand.New(rand.NewPCG(schedule.Uint64(), 0)), ctx: ctx, kind: k.name}
			if !sleep(ctx, f.upTo(time.Duration(float64(l.rest)*rests))) || r.faultsOver.Load() {
				return
			}
			if k.inject(f); l.outages {
				r.mu.Lock()
				r.record.Outages = append(r.record.Outages, check.Span{From: f.struck, To: now()})
				r.mu.Unlock()
			}
		}
	}
}

func (f *injection) upTo(longest time.Duration) time.Duration {
	return time.Duration(1 + f.Int64N(int64(longest)))
}

// strike records that the fault happens now.
func (f *injection) strike(session string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.struck = now()
	f.record.Faults = append(f.record.Faults, check.Fault{Kind: f.kind, Session: session, At: f.struck})
}

func (f *injection) node() *node { return f.nodes[f.IntN(len(f.nodes))] }

func killNode(f *injection) {
	n := f.node()
	n.struck.Lock()
	defer n.struck.Unlock()
	f.strike("")
	n.running.Swap(nil).Kill()
	time.Sleep(f.upTo(time.Second))
	n.start()
}

func stopNode(f *injection) {
	n := f.node()
	n.struck.Lock()
	defer n.struck.Unlock()
	process := n.running.Load()
	f.strike("")
	process.Signal(syscall.SIGSTOP)
	time.Sleep(f.upTo(2*leaseTTL + recoveryWindow))
	process.Signal(syscall.SIGCONT)
}

// breakStoreLinks breaks all of a node's links, or only those for notifications.
func breakStoreLinks(how func(*harness.Proxy, func(*harness.Link) bool) int) func(*injection) {
	return func(f *injection) {
		n, chosen := f.node(), harness.AnyLink
		if f.IntN(2) == 0 {
			chosen = harness.Subscriber
		}
		harness.Eventually(f.t, "a node to have a link to the store", func() bool {
			broken := 0
			for _, proxy := range n.links {
				broken += how(proxy, chosen)
			}
			return broken > 0
		})
		f.strike("")
	}
}

// befall kills or pauses a producer in mid-turn, with a successor or without.
func befall(pause bool) func(*injection) {
	return func(f *injection) {
		s, m := f.sessions[f.IntN(f.size.leased)], mishap{succeeded: f.IntN(2) == 0, struck: make(chan struct{})}
		if pause {
			m.pause = leaseTTL/2 + f.upTo(leaseTTL+recoveryWindow)
		}
		select {
		case s.mishaps <- m:
			<-m.struck
			f.strike(s.id)
		case <-f.ctx.Done():
		}
	}
}

// befallWorker kills or pauses the next worker that has pushed a part of its answer.
func befallWorker(pause bool) func(*injection) {
	return func(f *injection) {
		m := workerMishap{strike: f.strike}
		if pause {
			m.pause = shortLease + f.upTo(2*recoveryWindow)
		}
		select {
		case f.workerMishaps <- m:
		case <-f.ctx.Done():
		}
	}
}

// watch strikes a viewer once it is connected, and may flood its session.
func (f *injection) watch(flood bool) (w *watch, l *link) {
	s := f.sessions[f.IntN(len(f.sessions))]
	w = s.watches[f.IntN(len(s.watches))]
	harness.Eventually(f.t, w.viewer.name+" to be connected", func() bool {
		l = w.viewer.link.Load()
		return l != nil && !l.swallowed.Load()
	})
	if f.strike(s.id); flood && s.loud {
		s.floodsOwed.Store(floodSteps)
	}
	return w, l
}

func (f *injection) viewerLink(flood bool) *link {
	_, l := f.watch(flood)
	return l
}

func cutViewer(f *injection) {
	w, l := f.watch(f.IntN(4) == 0)
	w.viewer.awayUntil.Store(now() + f.upTo(3*time.Second).Milliseconds())
	l.Close()
}

func stallViewer(f *injection) {
	f.viewerLink(true).stalledUntil.Store(now() + (time.Second + f.upTo(4*time.Second)).Milliseconds())
}

func rotateToken(f *injection) {
	w, _ := f.watch(false)
	f.caller().call(f.ctx, http.MethodPost, "/v1/subjects/"+w.viewer.name+"/rotate", fmt.Sprintf(`{"grace_ms":%d}`, 1000*f.IntN(3)), nil)
}
