package dispatch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/lastword-gateway/lastword/internal/backend/answer"
	"github.com/lastword-gateway/lastword/internal/encoding/lines"
	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/panics"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/chatrequest"
	"github.com/lastword-gateway/lastword/internal/session/writer"
)

// recorder publishes a backend's stream as its turn.
type recorder struct {
	*call
	decoder *answer.Decoder
	stream  *writer.Stream[part]
	// pending holds the events that the stream has not been given. Its key makes a retry harmless.
	pending session.Publication
	// ended is true once the stream has given its turn an ending.
	ended bool
}

// part is the events of one read, and what a route's translator knew after them.
type part struct {
	session.Publication
	info session.AnswerInfo
}

// record stores a 200 response as the turn, until the stream ends or a limit is passed.
func (c *call) record(ctx context.Context, cancel context.CancelCauseFunc, response *http.Response, decoder *answer.Decoder) callEnd {
	// The request may hold the whole conversation. Free it, since the answer may stream for long.
	c.body, response.Request = nil, nil
	c.claim.Release()
	tooLong := time.AfterFunc(c.StreamLimit, func() {
		cancel(endWith(session.TooLong, "its answer went on for more than %v", c.StreamLimit))
	})
	defer tooLong.Stop()
	idle := time.AfterFunc(c.IdleTimeout, func() {
		cancel(endWith(session.Broken, "the agent sent nothing for %v", c.IdleTimeout))
	})
	defer idle.Stop()

	r := c.newRecorder(ctx, decoder, cancel)
	source := &answer.Stream{
		Body: timedReader{response.Body, idle, c.IdleTimeout}, MaxBytes: c.Limits.MaxBytes,
		SSE:        decoder.Translates() || strings.HasPrefix(strings.ToLower(response.Header.Get("Content-Type")), "text/event-stream"),
		BeforeRead: func(int) error { return r.submit() },
	}
	err := c.report(ctx, session.CallResult{Outcome: session.Streaming})
	if err == nil && c.carried {
		return endWith(session.Accepted, "")
	}
	if err == nil {
		err = r.decode(source)
	}
	return r.end(ctx, err)
}

// newRecorder calls stopReading if a commit fails.
func (c *call) newRecorder(ctx context.Context, decoder *answer.Decoder, stopReading func(error)) *recorder {
	decoder.Limits, decoder.TurnID = c.Limits, c.spec.TurnID
	r := &recorder{call: c, decoder: decoder, pending: session.Publication{Key: session.StreamKey(c.spec.Fence), Fence: c.spec.Fence}}
	r.stream = writer.NewStream(c.writer, c.spec.Session, func(do writer.Do, parts []part) error { return r.store(ctx, do, parts) }, stopReading)
	return r
}

// end stores the events that came before err, and returns how the call ended.
func (r *recorder) end(ctx context.Context, err error) callEnd {
	if failure := r.flush(); failure != nil {
		return r.endAfter(ctx, failure)
	}
	end := r.endAfter(ctx, err)
	end.Stored = r.pending.Offset
	return end
}

func (r *recorder) endAfter(ctx context.Context, err error) callEnd {
	if end, ok := errors.AsType[callEnd](err); ok {
		return end
	}
	switch {
	case err == nil || r.turnEnded.Load():
		return endWith(session.Finished, "")
	case errors.Is(err, panics.ErrPanicked):
		return endedByPanic
	case errors.Is(err, lines.ErrTooLong):
		return answer.TooLarge(r.Limits.MaxBytes)
	}
	return r.connectionFailed(ctx, err, session.Broken, answer.BrokeOff)
}

// timedReader runs a timer during each Read, so that time spent storing events does not
// count as silence from the backend.
type timedReader struct {
	io.Reader
	timer *time.Timer
	limit time.Duration
}

func (t timedReader) Read(into []byte) (int, error) {
	t.timer.Reset(t.limit)
	defer t.timer.Stop()
	return t.Reader.Read(into)
}

// decode adds the events of each record, and those that the stream's end brings.
func (r *recorder) decode(source *answer.Stream) error {
	for record := range source.Records() {
		if r.ended && r.decoder.Translates() {
			continue
		}
		events, fault := r.decoder.Decode(record)
		if err := cmp.Or(r.add(events), fault); err != nil || r.decoder.Closed {
			return err
		}
	}
	if !r.decoder.Translates() || r.ended {
		return source.Err
	}
	// A stream that has had its final chunk has finished, even if its connection then broke.
	events, fault := r.decoder.End()
	if fault != nil {
		fault = cmp.Or(source.Err, fault)
	}
	return cmp.Or(r.add(events), fault)
}

// recordFailure fails the attempt with an attempt.failed that lacks its turn_id.
func (c *call) recordFailure(ctx context.Context, failed rawjson.Object) callEnd {
	r := c.newRecorder(ctx, &answer.Decoder{}, func(error) {})
	events, err := r.decoder.Check(failed)
	return r.end(ctx, cmp.Or(err, r.add(events)))
}

// add queues events for the next submit. It waits for an ending to be stored.
func (r *recorder) add(events []event.Event) error {
	for _, e := range events {
		// After its turn's ending, a stream may still report on jobs, which needs no fence.
		if r.ended && e.Type() != event.BackgroundUpdated {
			continue
		}
		r.pending.Events = append(r.pending.Events, e)
		switch {
		case e.Type() == event.AttemptFailed:
			return endWith(superseded, attemptFailed)
		case e.Type().EndsTurn():
			// Set first, or a renewal could find the lease released and cancel the call.
			r.turnEnded.Store(true)
			err := r.flush()
			if r.ended, r.pending.Fence = true, 0; err != nil {
				r.turnEnded.Store(false)
				return err
			}
		}
	}
	return nil
}

// submit hands the pending events to the stream.
func (r *recorder) submit() error {
	if len(r.pending.Events) == 0 {
		return nil
	}
	next := part{Publication: r.pending}
	r.pending.Events, r.pending.Offset = nil, next.Offset+int64(len(next.Events))
	if r.isRelay() {
		next.info = r.relayed.Translator.Info()
	}
	return r.stream.Add(next, next.Events, next.Size())
}

// flush waits until all events are stored.
func (r *recorder) flush() error { return cmp.Or(r.submit(), r.stream.Flush()) }

// store makes one commit of some parts, which have the same fence.
func (r *recorder) store(ctx context.Context, do writer.Do, parts []part) error {
	publication := parts[0].Publication
	publication.Events = slices.Grow(publication.Events, len(parts)-1)
	for _, next := range parts[1:] {
		publication.Events = append(publication.Events, next.Events...)
	}
	info := parts[len(parts)-1].info
	var refusal error
	err := untilStored(ctx, do, publication.Size(), func(tx *session.Tx) error {
		if r.isRelay() {
			chatrequest.UpdateAnswer(tx, r.spec.Fence, info)
		}
		_, refusal = tx.PublishLines(publication)
		return nil
	})
	switch {
	case err != nil || refusal == nil:
		return err
	case lostLease(refusal):
		return turnHasEnded
	case problem.Is(refusal, problem.OffsetGap):
		return callEnd(session.PartLost)
	}
	return answer.Refused(problem.From(refusal).Message)
}
