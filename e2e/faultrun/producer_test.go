//go:build unix

package faultrun

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastword-gateway/lastword/e2e/faultrun/check"
	"github.com/lastword-gateway/lastword/e2e/internal/harness"
)

// session is one conversation, with whoever produces and watches it.
type session struct {
	run     *run
	index   uint64
	id      string
	loud    bool
	watches []*watch

	scripts atomic.Uint64
	// floodsOwed is how many of the next steps carry floodBytes of text.
	floodsOwed atomic.Int32
	// mishaps are taken by a leased producer while its turn is open.
	mishaps chan mishap

	mu   sync.Mutex
	acks []check.Ack
}

// mishap is a producer's death, or a pause that may outlast its lease.
type mishap struct {
	pause time.Duration
	// succeeded has another producer take the turn over.
	succeeded bool
	// struck is closed once it has happened.
	struck chan struct{}
}

func (s *session) path(rest string) string { return "/v1/sessions/" + s.id + rest }

func (s *session) note(ack check.Ack) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.acks = append(s.acks, ack)
}

// runLeasedTurns works until the run winds down.
func (s *session) runLeasedTurns(ctx context.Context) {
	for n := 1; !s.run.windingDown.Load() && ctx.Err() == nil; n++ {
		s.runTurn(ctx, fmt.Sprint("t", n))
	}
}

// runTurn gives a turn to one producer after another, until one is left to end it
// or the gateway has to.
func (s *session) runTurn(ctx context.Context, turn string) {
	p := &producer{session: s, caller: s.run.caller(), turn: turn, opened: make(chan struct{})}
	life, kill := context.WithCancel(ctx)
	done := make(chan struct{})
	s.run.producers.Go(func() {
		defer kill()
		defer close(done)
		p.work(life)
	})
	for opened, mishaps := p.opened, (chan mishap)(nil); ; {
		select {
		case <-done:
			return
		case <-opened:
			opened, mishaps = nil, s.mishaps
		case m := <-mishaps:
			if m.pause == 0 {
				kill()
			} else {
				p.pausedUntil.Store(now() + m.pause.Milliseconds())
			}
			if close(m.struck); m.succeeded {
				s.runTurn(ctx, turn)
			} else {
				s.awaitEnding(ctx)
			}
			return
		}
	}
}

// awaitEnding waits until no turn is open, nor about to be.
func (s *session) awaitEnding(ctx context.Context) (state reply) {
	patience, cancel := context.WithTimeout(ctx, 2*harness.Patience)
	defer cancel()
	for c := s.run.caller(); sleep(patience, 200*time.Millisecond); {
		latest, ok := c.call(patience, http.MethodGet, s.path(""), "", nil, "not_found")
		if !ok {
			break
		}
		if state = latest; !state.Turn.isOpen() && len(state.Unanswered) == 0 {
			return state
		}
	}
	if ctx.Err() == nil {
		s.run.t.Errorf("promise 5, session %s: nothing ends turn %+v, or answers %s", s.id, state.Turn, state.Unanswered)
	}
	return state
}

// producer is an agent process: it takes the lease, and publishes one turn under one
// retry key, by the protocol's rules for retries.
type producer struct {
	*caller
	session     *session
	turn        string
	opened      chan struct{}
	pausedUntil atomic.Int64

	fence int64
	lines []line
	// taken is how many lines the gateway has acknowledged.
	taken int
}

func (p *producer) work(ctx context.Context) {
	if !p.acquire(ctx) {
		return
	}
	script := newScript(p.session, p.fence)
	// A successor starts the turn too, in case a failover has lost its start.
	start := say(`{"type":"turn.started","turn_id":%q}`, p.turn)
	start.started = true
	if !p.publish(ctx, []line{start}) {
		return
	}
	close(p.opened)
	for range script.steps() {
		if !sleep(ctx, script.rest()) || !p.publish(ctx, script.step()) {
			return
		}
	}
	if p.publish(ctx, script.finish(p.turn)) {
		p.call(ctx, http.MethodDelete, p.session.path("/lease"), "", p.fenceHeader(), "fenced", "not_found")
	}
}

func (p *producer) acquire(ctx context.Context) bool {
	for {
		granted, ok := p.call(ctx, http.MethodPost, p.session.path("/lease"), `{"owner":"agent"}`, nil, "lease_held")
		if p.fence = granted.Fence; granted.status == http.StatusOK {
			return true
		}
		if !ok || !sleep(ctx, 150*time.Millisecond) {
			return false
		}
	}
}

func (p *producer) fenceHeader() http.Header {
	return http.Header{"Lastword-Fence": {strconv.FormatInt(p.fence, 10)}}
}

// publish reports false once the producer is dead or fenced.
func (p *producer) publish(ctx context.Context, lines []line) bool {
	p.lines = append(p.lines, lines...)
	for p.taken < len(p.lines) {
		sleep(ctx, time.Until(time.UnixMilli(p.pausedUntil.Load())))
		header, body := p.request()
		answer, _ := p.call(ctx, http.MethodPost, p.session.path("/events"), body, header, "fenced", "offset_gap")
		switch {
		case answer.status == http.StatusOK:
			p.acknowledge(answer)
		case answer.Error.Code == "offset_gap":
			// A failover has lost what was acknowledged, which the checker will judge.
			p.taken = answer.Error.Expected
		default:
			return false
		}
	}
	return true
}

// request holds the lines not yet taken, as an array or as a stream by turns.
func (p *producer) request() (http.Header, string) {
	header := p.fenceHeader()
	header.Set("Idempotency-Key", fmt.Sprint(p.turn, "/", p.fence))
	header.Set("Lastword-Offset", strconv.Itoa(p.taken))
	var events []string
	for _, l := range p.lines[p.taken:] {
		events = append(events, l.json)
	}
	if len(p.lines)%2 == 0 {
		return header, "[" + strings.Join(events, ",") + "]"
	}
	header.Set("Content-Type", "application/x-ndjson")
	return header, strings.Join(events, "\n")
}

func (p *producer) acknowledge(answer reply) {
	ack := answer.ack()
	for _, l := range p.lines[p.taken:] {
		switch {
		case l.stamp.N > 0:
			ack.Through = l.stamp
		case l.started:
			ack.Started = p.turn
		case l.final != "":
			ack.Finals = append(ack.Finals, l.final)
		case l.ends && answer.Dropped+answer.Duplicates == 0:
			ack.Completed = p.turn
		}
	}
	p.taken = len(p.lines)
	p.session.note(ack)
}
