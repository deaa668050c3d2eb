//go:build unix

package faultrun

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/e2e/faultrun/check"
	"github.com/lastword-gateway/lastword/e2e/internal/harness"
)

var (
	seed   = flag.Uint64("seed", 1, "chooses the faults and the workload")
	faults = flag.Int("faults", 0, "make a long run, with this many faults on each store")
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// size is how large a run is. It ends by what it has done, never by the clock.
type size struct {
	// Each of the users has a chat with a native agent and one with an AI SDK route at any time.
	leased, dispatched, users int
	// loudest bounds the deltas in one publish of a loud session.
	loudest int
	// outageRests scales the pauses between the faults of nodes and of the store, and clientRests the others.
	outageRests, clientRests float64
	betweenErases            time.Duration

	faults, ofEachKind, events, jobs, leasedTurns int
}

var shortRun = size{
	leased: 6, dispatched: 1, users: 2, loudest: 160, outageRests: 0.2, clientRests: 0.2, betweenErases: 150 * time.Millisecond,
	faults: 40, ofEachKind: 1, events: 3000, jobs: 30, leasedTurns: 5,
}

// longRun has just enough work for each fault to meet some, and more of its faults are outages.
func longRun(faults int) size {
	return size{
		leased: 3, dispatched: 1, users: 2, loudest: 64, outageRests: 0.4, clientRests: 1.8, betweenErases: time.Second,
		faults: faults, ofEachKind: 1 + faults/250, events: 10 * faults, jobs: faults, leasedTurns: faults / 20,
	}
}

type run struct {
	t        *testing.T
	seed     uint64
	size     size
	setup    setup
	lanes    []lane
	nodes    []*node
	sessions []*session
	results  *summary
	// chats has each *chat by its id, and names numbers their messages, requests and calls.
	chats sync.Map
	names atomic.Uint64
	// workerMishaps are taken by a worker in mid-answer.
	workerMishaps chan workerMishap

	faultsOver, windingDown     atomic.Bool
	producers, viewers, workers sync.WaitGroup
	jobs, gaps, resets          atomic.Int64
	meter                       meter

	mu     sync.Mutex
	record check.Record
	// eraseSpans are known before the erases enter the record.
	eraseSpans []check.Span
}

func TestThePromisesHoldUnderFaults(t *testing.T) {
	var results summary
	t.Cleanup(func() { t.Logf("seed %d\n%s", *seed, results.table()) })
	for _, setup := range setups {
		t.Run(setup.name, func(t *testing.T) {
			t.Parallel() // A run mostly waits for its faults to heal.
			r := &run{
				t: t, seed: *seed, setup: setup, size: shortRun, results: &results,
				workerMishaps: make(chan workerMishap), record: check.Record{RetainBytes: retainBytes},
			}
			if *faults > 0 {
				r.size = longRun(*faults)
			}
			r.run()
		})
	}
}

func (r *run) run() {
	t := r.t
	for i := range r.size.leased + r.size.dispatched {
		r.sessions = append(r.sessions, &session{run: r, index: uint64(i + 1), id: fmt.Sprint("s", i), loud: i%2 == 0, mishaps: make(chan mishap)})
	}
	ctx, stop := context.WithCancel(t.Context())
	agents := http.NewServeMux()
	agents.HandleFunc("/turn", r.answerDispatch)
	agents.HandleFunc("/chat", func(w http.ResponseWriter, request *http.Request) { r.answerChat(ctx, w, request) })
	backend := httptest.NewServer(agents)
	t.Cleanup(func() {
		backend.Close()
		r.workers.Wait()
	})
	store := r.setup.start(t)
	r.nodes = startNodes(t, store, backend.URL)
	r.lanes = lanesOn(store, r.nodes)

	defer r.keepRecordOfFailure()
	defer r.viewers.Wait()
	defer r.producers.Wait()
	defer stop()
	began := time.Now()
	r.startWork(ctx)
	r.injectFaults(ctx)
	r.windingDown.Store(true)
	if t.Failed() {
		return
	}
	r.producers.Wait()
	r.collect(ctx)
	stop()
	r.viewers.Wait()
	r.judge(time.Since(began))
}

func (r *run) caller() *caller { return &caller{t: r.t, nodes: r.nodes} }

func (r *run) anyNode() *node { return r.nodes[rand.IntN(len(r.nodes))] }

func (r *run) mint(ctx context.Context, claims string) string {
	minted, _ := r.caller().call(ctx, http.MethodPost, "/v1/tokens", claims, nil)
	return minted.Token
}

// failsOver is false for the embedded store, which has no replica.
func (r *run) failsOver() bool { return r.mostAwaited() > 0 }

func (r *run) mostAwaited() int { return r.nodes[len(r.nodes)-1].awaits }

func (r *run) sessionNamed(id string) *session {
	return r.sessions[slices.IndexFunc(r.sessions, func(s *session) bool { return s.id == id })]
}

// startWork gives each session its producer and three viewers: a socket, an SSE
// stream, and a socket that it shares with three other sessions. Each node gets an eraser.
// The users start their chats, and the neighbour its tries.
func (r *run) startWork(ctx context.Context) {
	for i := range r.nodes {
		r.producers.Go(func() { r.eraseUsers(ctx, i) })
	}
	for user := range r.size.users {
		r.producers.Go(func() { r.holdChats(ctx, user, false) })
		r.producers.Go(func() { r.holdChats(ctx, user, true) })
	}
	r.startNeighbour(ctx)
	var viewers []*viewer
	for i, s := range r.sessions {
		viewers = append(viewers, r.newViewer("socket-"+s.id, false, s), r.newViewer("sse-"+s.id, true, s))
		if i < r.size.leased {
			r.producers.Go(func() { s.runLeasedTurns(ctx) })
		} else {
			r.producers.Go(func() { s.runDispatchedTurns(ctx) })
		}
	}
	for group := range slices.Chunk(r.sessions, 4) {
		viewers = append(viewers, r.newViewer("shared-"+group[0].id, false, group...))
	}
	for _, v := range viewers {
		r.viewers.Go(func() { v.watchAll(ctx) })
	}
}

// injectFaults returns when the run is large enough, and every fault has healed.
func (r *run) injectFaults(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	defer r.faultsOver.Store(true)
	for i := range r.lanes {
		running.Go(func() { r.runLane(ctx, i) })
	}
	deadline, limited := r.t.Deadline()
	var last string
	defer func() { r.t.Log("the run last waited for", last) }()
	for lacking := "a start"; lacking != "" && !r.t.Failed(); lacking = r.lacking() {
		last = lacking
		if limited && time.Until(deadline) < harness.Patience {
			r.t.Errorf("the test's timeout is near, and the run still lacks %s", lacking)
		}
		time.Sleep(500 * time.Millisecond)
		r.meter.sample(ctx, r)
	}
}

// collect waits for quiet, and completes the record.
func (r *run) collect(ctx context.Context) {
	r.record.Sessions = make([]*check.Session, len(r.sessions))
	var collecting sync.WaitGroup
	for i, s := range r.sessions {
		latecomer := r.newViewer("late-"+s.id, false, s)
		r.viewers.Go(func() { latecomer.watchAll(ctx) })
		collecting.Go(func() {
			// Viewers that never catch up are left to the checker, which says where they are.
			deadline := time.Now().Add(harness.Patience)
			for quiet := false; !quiet && (r.record.Sessions[i] == nil || time.Now().Before(deadline)); {
				r.record.Sessions[i], quiet = s.collect(ctx, time.Now().Add(time.Second).After(deadline))
			}
		})
	}
	collecting.Go(func() {
		for _, c := range r.chats.Range {
			c.(*chat).collect(ctx)
		}
	})
	collecting.Wait()
}

// collect reports whether the state, the viewers and the log were all at one head.
// Unless it must, it reads the log only when the others are.
func (s *session) collect(ctx context.Context, must bool) (record *check.Session, quiet bool) {
	state := s.awaitEnding(ctx)
	record, quiet = &check.Session{ID: s.id, Acks: s.acks, Head: state.Seq}, true
	for _, job := range state.PendingJobs {
		record.Pending = append(record.Pending, job.Job)
	}
	cursors := map[string]bool{}
	for _, w := range s.watches {
		viewer, cursor, seq := w.snapshot()
		record.Viewers, cursors[cursor] = append(record.Viewers, viewer), true
		quiet = quiet && seq == state.Seq && len(cursors) == 1
	}
	if !quiet && !must {
		return nil, false
	}
	for c, after := s.run.caller(), new(0); after != nil; {
		page, _ := c.call(ctx, http.MethodGet, s.path(fmt.Sprint("/events?after=", *after)), "", nil)
		record.Log, after, quiet = append(record.Log, page.Events...), page.Next, quiet && page.Head == state.Seq
	}
	return record, quiet
}
