//go:build unix

package faultrun

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/lastword-gateway/lastword/e2e/faultrun/check"
)

// A worker's lease outlasts most outages. It asks for the short one just before a mishap, so that
// the run does not wait long for the lapse.
const (
	workerLease = 5 * time.Second
	shortLease  = 300 * time.Millisecond
)

// workerMishap is a worker's death, or a pause that outlasts its lease.
type workerMishap struct {
	pause  time.Duration
	strike func(session string)
}

// worker pushes an answer as docs/pushing.md says, with nothing but its turn token.
type worker struct {
	*answer
	by *caller
	// taken is how many chunks the gateway has, and hold how long it wants deltas kept back.
	taken int
	hold  time.Duration
	// frail is true of the few that a mishap may befall. The others must get their answers through.
	frail bool
}

// handOver responds with 202. Half the time it first makes the empty push that lets a turn
// survive the loss of that response.
func (a *answer) handOver(ctx context.Context, w http.ResponseWriter, request *http.Request) {
	worker := &worker{answer: a, by: a.chat.caller(request.Header.Get("Lastword-Turn-Token")), frail: a.random.IntN(4) == 0}
	if a.random.IntN(2) == 0 {
		worker.push(ctx, 0, workerLease)
	}
	a.chat.run.workers.Go(func() { worker.work(ctx) })
	w.Header().Set("Lastword-Lease-Ms", strconv.FormatInt(workerLease.Milliseconds(), 10))
	w.WriteHeader(http.StatusAccepted)
}

func (w *worker) work(ctx context.Context) {
	for began, ready := time.Now(), 0; w.taken < len(w.chunks); {
		if ready < len(w.chunks) && !sleep(ctx, max(w.hold, time.Until(began.Add(w.chunks[ready].due)))) {
			return
		}
		for ready < len(w.chunks) && w.chunks[ready].due <= time.Since(began) {
			ready++
		}
		if !w.push(ctx, ready, workerLease) || !w.survives(ctx) {
			return
		}
	}
}

// survives takes a mishap, if one is waiting for a frail worker in mid-answer.
func (w *worker) survives(ctx context.Context) bool {
	if w.taken == len(w.chunks) || !w.frail {
		return true
	}
	select {
	case m := <-w.chat.run.workerMishaps:
		m.strike(w.chat.id)
		return w.push(ctx, w.taken, shortLease) && m.pause > 0 && sleep(ctx, m.pause)
	default:
		return true
	}
}

// push sends the chunks before end that are not yet taken, and reports whether to go on.
func (w *worker) push(ctx context.Context, end int, lease time.Duration) bool {
	w.chat.note(func() {
		if w.record.LeaseMs == 0 || lease.Milliseconds() < w.record.LeaseMs {
			w.record.LeaseMs = lease.Milliseconds()
		}
	})
	from := w.taken
	switch w.random.IntN(8) {
	case 0:
		from = max(0, from-3) // As after a response that was lost.
	case 1, 2:
		w.by.at = nil // As behind a load balancer.
	}
	got, _ := w.by.call(ctx, http.MethodPost, "/v1/turn/stream", joined(w.chunks[from:end]), http.Header{
		"Content-Type":      {w.contentType},
		"Lastword-Offset":   {strconv.Itoa(from)},
		"Lastword-Lease-Ms": {strconv.FormatInt(lease.Milliseconds(), 10)},
		"Lastword-Worker":   {w.record.Name},
	}, "fenced", "offset_gap")
	if got.Error.Code == "offset_gap" {
		// A failover has lost what was acknowledged, which the checker will judge.
		w.taken = got.Error.Expected
		return true
	}
	if !got.succeeded() {
		return false
	}
	w.taken, w.hold = got.Taken, time.Duration(got.HoldMs)*time.Millisecond
	push := check.Push{Span: got.span, Awaited: got.awaited, Ended: got.Ended}
	if w.taken > 0 {
		push.Bytes = w.chunks[w.taken-1].bytes
	}
	w.chat.note(func() {
		w.record.Pushes, w.record.Span.To, w.record.Finished = append(w.record.Pushes, push), now(), got.Ended
	})
	return !got.Ended
}
