package session

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/problem"
)

const (
	// MaxPushedStreams bounds the streams of one attempt.
	MaxPushedStreams = 1000
	// endingRecord has the events that end the turn if its worker says no more.
	endingRecord = "push/ending"
)

// pushState is the part of a dispatch that concerns a worker who pushes its answer. Its slices are
// replaced, never changed.
type pushState struct {
	// Pushed is true once any push has come, even an empty one.
	Pushed bool `json:"pushed,omitempty"`
	// Worker is a digest of the first name that a push gave its worker.
	Worker string `json:"worker,omitempty"`
	// NoRetry is true once the worker has said that another attempt would repeat its work.
	NoRetry bool `json:"no_retry,omitempty"`
	// Streams are those that have had more than an empty push.
	Streams []pushedStream `json:"streams,omitempty"`
	// Format is the one that the 202 named, if any.
	Format string `json:"format,omitempty"`
	// Prepared is true if the unnamed stream has a record, whether or not it has been pushed to.
	Prepared bool `json:"prepared,omitempty"`
	// Whole is true while there is an endingRecord.
	Whole bool `json:"whole,omitempty"`
	// Resolved are the attempt's latest resolved approvals.
	Resolved []Resolved `json:"resolved,omitempty"`
}

type pushedStream struct {
	Record string `json:"record"`
	Format string `json:"format,omitempty"`
}

// Resolved tells a worker how an approval was resolved.
type Resolved struct {
	ID string `json:"approval_id"`
	resolution
}

func streamRecord(stream string) string { return "push/" + Digest([]byte(stream)) }

// Pushes are the rules for the worker that has the token of one dispatch. Package push decodes its streams.
//
// The count of a stream is kept under a retry key. So it costs a commit only a few bytes, and outlasts
// the attempt, which lets a worker repeat its last piece.
type Pushes struct {
	tx    *Tx
	fence int64
}

// Pushes returns the rules for the dispatch that has a fence.
func (tx *Tx) Pushes(fence int64) Pushes { return Pushes{tx, fence} }

// Live reports whether the dispatch still runs the open turn.
func (p Pushes) Live() bool {
	return p.tx.state.Dispatch.active() && p.tx.state.Lease.accepts(p.fence) && p.tx.OpenTurn() != nil
}

// Relayed reports whether the dispatch is a chat request to a route.
func (p Pushes) Relayed() bool { return p.tx.state.Dispatch.Relayed }

// Terms are what a push says about its worker. Each is optional.
type Terms struct {
	// Lease is how long it may now be silent.
	Lease time.Duration
	// Worker names it. The first to give a name has the attempt to itself.
	Worker  string
	NoRetry bool
}

// Admit starts a push, and renews the lease. Its refusal may have ended the turn, so the Tx must be kept.
func (p Pushes) Admit(terms Terms) *problem.Error {
	tx := p.tx
	if p.Live() && tx.Phase() == PhaseCancelling {
		// The Stop came while the job was still in a queue.
		tx.Turns().forceEnd(event.TurnCancelled, ReasonCancelled)
	}
	if !p.Live() {
		return problem.New(problem.Fenced, "the turn was stopped, has ended or has another attempt; stop working on it")
	}
	attempt := tx.state.Dispatch
	worker, noRetry := attempt.Worker, attempt.NoRetry || terms.NoRetry
	if terms.Worker != "" {
		worker = Digest([]byte(terms.Worker))
	}
	if attempt.Worker != "" && worker != attempt.Worker {
		return problem.New(problem.Fenced, "another worker has this attempt; leave it to that one")
	}
	if _, err := tx.Renew(p.fence); err != nil {
		return problem.From(err)
	}
	if !attempt.Pushed {
		tx.Timelines().note(Step{Kind: StepPushed})
	}
	if !attempt.Pushed || worker != attempt.Worker || noRetry != attempt.NoRetry {
		edited := &tx.edit().Dispatch
		edited.Pushed, edited.Worker, edited.NoRetry = true, worker, noRetry
	}
	p.Extend(terms.Lease)
	return nil
}

// Extend says how long the worker may now be silent. 0 is the lease's usual time.
func (p Pushes) Extend(lease time.Duration) {
	p.tx.hot.leaseUntil = p.tx.now + cmp.Or(lease.Milliseconds(), p.tx.state.Lease.TTL)
}

// Lease is how long the worker may now be silent.
func (p Pushes) Lease() time.Duration {
	if !p.Live() {
		return 0
	}
	return time.Duration(p.tx.hot.leaseUntil-p.tx.now) * time.Millisecond
}

// Resolved returns the approvals that were resolved in this attempt.
func (p Pushes) Resolved() []Resolved { return p.tx.state.Dispatch.Resolved }

// Open returns a stream's format, which its first piece sets. Later ones may leave it out. With mayInherit, a
// first piece that has none takes the 202's.
func (p Pushes) Open(stream, format string, mayInherit bool) (string, error) {
	attempt, record := p.tx.state.Dispatch, streamRecord(stream)
	at := slices.IndexFunc(attempt.Streams, func(s pushedStream) bool { return s.Record == record })
	switch {
	case attempt.Relayed && attempt.Stage == streaming:
		return "", problem.New(problem.BadRequest, "the route responded with 200, so its response is the answer; respond with 202 to push it")
	case at >= 0 && (stream == "" || cmp.Or(format, attempt.Streams[at].Format) == attempt.Streams[at].Format):
		return attempt.Streams[at].Format, nil
	case at >= 0:
		return "", problem.New(problem.BadRequest, "this stream began with another Lastword-Format; give each stream a Lastword-Stream of its own")
	case len(attempt.Streams) >= MaxPushedStreams:
		return "", problem.New(problem.LimitExceeded, "an attempt may have %d streams", MaxPushedStreams)
	}
	if mayInherit {
		format = cmp.Or(format, attempt.Format)
	}
	p.tx.edit().Dispatch.Streams = append(slices.Clip(attempt.Streams), pushedStream{record, format})
	return format, nil
}

// Recall returns what a stream's decoder last had Remember keep, or nil.
func (p Pushes) Recall(stream string) []byte { return p.tx.fetchAndKeep(streamRecord(stream)) }

// Remember keeps a value until the attempt ends. Only the unnamed stream need not be Open.
func (p Pushes) Remember(stream string, value []byte) {
	tx, record := p.tx, streamRecord(stream)
	if stream == "" && !tx.state.Dispatch.Prepared {
		tx.edit().Dispatch.Prepared = true
	}
	if !tx.Records.Known(record) || !bytes.Equal(tx.Records.Get(record), value) {
		tx.Records.Set(record, value)
	}
}

func (p Pushes) countKey(record string) string { return record + " " + strconv.FormatInt(p.fence, 10) }
func (p Pushes) endedKey() string              { return p.countKey("pushed") }

// keysInUse are those of the attempt's streams. If one were forgotten, its events would count as lost.
func (p Pushes) keysInUse() map[keyDigest]bool {
	keys := map[keyDigest]bool{digestOfKey(StreamKey(p.fence)): true}
	for _, stream := range p.tx.state.Dispatch.Streams {
		keys[digestOfKey(p.countKey(stream.Record))] = true
	}
	return keys
}

// Taken is how many of a stream's records have been taken.
func (p Pushes) Taken(stream string) int64 { return p.tx.keys.count(p.countKey(streamRecord(stream))) }

// SetTaken notes a higher count.
func (p Pushes) SetTaken(stream string, count int64) {
	p.tx.keys.raise(p.countKey(streamRecord(stream)), count)
}

// Ended reports whether the worker's own pushes have ended the attempt.
func (p Pushes) Ended() bool { return p.tx.keys.count(p.endedKey()) > 0 }

// Publish applies the worker's events. Those before a refusal are kept.
func (p Pushes) Publish(events []event.Event) (refusal error) {
	if len(events) == 0 {
		return nil
	}
	if _, refusal = p.tx.PublishLines(Publication{Events: events, Fence: p.fence, pushed: true}); !p.Live() {
		p.tx.keys.raise(p.endedKey(), 1)
	}
	return refusal
}

// Fail ends the attempt as the end of a response with that result would.
func (p Pushes) Fail(result CallResult) { p.tx.Dispatcher().conclude(result) }

// Finish is Fail for an end that the worker has asked for.
func (p Pushes) Finish(result CallResult) {
	p.Fail(result)
	p.tx.keys.raise(p.endedKey(), 1)
}

// SetEnding keeps the events that end the turn if the lease lapses. Nil means that the answer is not whole.
func (p Pushes) SetEnding(events []event.Event) {
	tx := p.tx
	if events == nil && !tx.state.Dispatch.Whole {
		return
	}
	var record []byte
	for _, e := range events {
		record = append(e.Fields.AppendTo(record), '\n')
	}
	tx.Records.Set(endingRecord, record)
	tx.edit().Dispatch.Whole = events != nil
}

// finishIfWhole acts on a lapse. It reports whether the answer lacked nothing but its closing chunk, and has ended.
func (p Pushes) finishIfWhole() bool {
	if !p.tx.state.Dispatch.Whole {
		return false
	}
	var events []event.Event
	for line := range bytes.Lines(p.tx.Records.Get(endingRecord)) {
		if e, refusal := (event.Limits{MaxBytes: len(line), MaxDepth: math.MaxInt16}).Parse(bytes.TrimSpace(line)); refusal == nil {
			events = append(events, e)
		}
	}
	_ = p.Publish(events) // If one is refused, the turn stays open, and the lapse fails it.
	return !p.Live()
}

// keepsAttempt reports whether a worker has the attempt although its dispatch had no 202. A refusal counts only
// until the worker has pushed some of the answer, since a route may check its token before it refuses.
func (s pushState) keepsAttempt(result CallResult, relayed bool) bool {
	switch result.Outcome {
	case Unreachable, Broken, Rejected, RouteFailed:
		return len(s.Streams) > 0 || (s.Pushed && result.Status == 0)
	case Streaming:
		return relayed && len(s.Streams) > 0
	default:
		return false
	}
}

// Carried reports whether a worker has the attempt, or has finished it.
func (p Pushes) Carried() bool {
	return p.Ended() || (p.Live() && p.tx.state.Dispatch.Stage == accepted)
}

// noteResolved keeps a resolution for the worker's next push. A route is told by a chat request instead.
func (p Pushes) noteResolved(resolved Resolved) {
	if attempt := p.tx.state.Dispatch; attempt.active() && !attempt.Relayed {
		own := &p.tx.edit().Dispatch
		own.Resolved = append(own.Resolved[max(0, len(own.Resolved)+1-MaxOpenApprovals):], resolved)
	}
}

// forget removes the records of a dispatch that is ending.
func (p Pushes) forget() {
	attempt, records := p.tx.state.Dispatch, &p.tx.Records
	for _, stream := range attempt.Streams {
		records.Set(stream.Record, nil)
	}
	if attempt.Prepared {
		records.Set(streamRecord(""), nil)
	}
	if attempt.Whole {
		records.Set(endingRecord, nil)
	}
}
