// Package push applies a piece of a pushed answer to its session. It is pure. Any node may get the next
// piece, so whatever a decoder must remember is committed with the events that it made.
package push

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/lastword-gateway/lastword/internal/backend/answer"
	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/chatrequest"
)

// End is what a worker says about the end of its stream. If it is empty, a closing chunk at the end of the piece ends the turn.
type End string

// The values of the header Lastword-End.
const (
	Later  End = "later"
	Done   End = "done"
	Broken End = "broken"
)

func (e End) isFinal() bool { return e == Done || e == Broken }

// afterFinish is the lease of a worker whose answer is whole but has not been closed, if it does not say
// that more may come.
const afterFinish = 3 * time.Second

// Piece is some records of a stream, and what the worker has said about them.
type Piece struct {
	Fence int64
	// Stream and Format are empty if the worker gave none.
	Stream, Format string
	SSE            bool
	Offset         int64
	Records        []answer.Record
	session.Terms
	End End
	// Fault, if set, is what was found in place of the record after these.
	Fault error

	Limits event.Limits
	// Route makes a translator for the session's framework. It is nil if the session's agent is native.
	Route func() chatrequest.Translator
}

// Result is the response to a push.
type Result struct {
	Taken  int64 `json:"taken"`
	Closed bool  `json:"closed"`
	Ended  bool  `json:"ended"`
	// Cut is true if the body ended inside an event, which was not taken.
	Cut       bool               `json:"cut"`
	Approvals []session.Resolved `json:"approvals"`
	Lease     int64              `json:"lease_ms"`
	// Hold is how long the worker may keep further deltas back, so that they share a push.
	Hold int64 `json:"hold_ms"`
	// Refusal is an error for the worker that must not undo the commit.
	Refusal *problem.Error `json:"-"`
}

// memory is what a stream's decoder remembers between pieces.
type memory struct {
	Closed     bool            `json:"closed,omitempty"`
	Translator json.RawMessage `json:"translator,omitempty"`
}

// Prepare stores what a route's translator has learnt from the request. It comes before the route is
// called, since a push may reach another node before the route responds.
func Prepare(tx *session.Tx, c session.Call, saved []byte) {
	if tx.Wants(c) {
		tx.Pushes(c.Fence).Remember("", rawjson.Encode(memory{Translator: saved}))
	}
}

// Size is about how many bytes the piece adds to a commit.
func (p Piece) Size() (size int) {
	for _, record := range p.Records {
		size += len(record.Data)
	}
	return size
}

// Apply takes the records that are new, and renews the lease.
func (p Piece) Apply(tx *session.Tx) (Result, error) {
	pushes, stream := tx.Pushes(p.Fence), p.streamName()
	result := Result{Taken: pushes.Taken(stream), Approvals: []session.Resolved{}}
	if result.Ended = pushes.Ended() && p.repeatsEnd(result.Taken); result.Ended {
		tx.Reconfirm()
		return result, nil
	}
	if result.Refusal = pushes.Admit(p.Terms); result.Refusal != nil {
		return result, nil
	}
	if p.Offset > result.Taken {
		return result, problem.New(problem.OffsetGap, "offset %d is past the %d events taken; send again from offset %[2]d", p.Offset, result.Taken).
			With("expected", result.Taken).With("taken", result.Taken)
	}
	result.Approvals = append(result.Approvals, pushes.Resolved()...)
	fresh := p.Records[min(result.Taken-p.Offset, int64(len(p.Records))):]
	if len(p.Records) > 0 || p.End != Later || p.Fault != nil {
		if err := p.take(tx, fresh, &result); err != nil {
			return result, err
		}
	}
	result.Ended, result.Lease = pushes.Ended(), pushes.Lease().Milliseconds()
	return result, nil
}

// streamName keeps a provider's unnamed stream apart from the worker's own.
func (p Piece) streamName() string {
	switch {
	case p.Stream != "":
		return "named " + p.Stream
	case p.Route != nil || p.Format == answer.NativeFormat:
		return ""
	}
	return p.Format
}

// repeatsEnd reports whether the piece adds nothing to an answer that has ended. What follows the closing
// chunk in its own piece was ignored, and so is not among the records taken.
func (p Piece) repeatsEnd(taken int64) bool {
	if len(p.Records) == 0 {
		return p.End.isFinal()
	}
	return p.Offset < taken || !slices.ContainsFunc(p.Records, func(r answer.Record) bool { return !r.IsDone() })
}

func (p Piece) take(tx *session.Tx, fresh []answer.Record, result *Result) error {
	pushes, stream := tx.Pushes(p.Fence), p.streamName()
	format, err := pushes.Open(stream, p.Format, p.SSE && p.Stream == "" && p.Format == "")
	if err != nil {
		return err
	}
	decoder, err := p.restore(tx, format, result.Taken)
	if err != nil {
		return err
	}
	// An end that comes with a late copy of an earlier piece is not the stream's.
	atHead := p.Offset+int64(len(p.Records)) >= result.Taken
	events, fault := decode(decoder, fresh)
	if errors.Is(fault, errClosed) {
		return fault
	}
	if fault == nil && atHead && !endsAttempt(events) {
		var last []event.Event
		last, fault = p.finish(decoder)
		events = append(events, last...)
	}
	result.Taken, result.Closed = decoder.Count, decoder.Closed
	pushes.SetTaken(stream, decoder.Count)
	p.save(tx, decoder)
	if refusal := pushes.Publish(events); refusal != nil {
		fault = answer.Refused(problem.From(refusal).Message)
	}
	ended, isFault := errors.AsType[answer.Fault](fault)
	switch {
	case !pushes.Live():
	case isFault && ended.Outcome == session.BadStream:
		pushes.Fail(session.CallResult(ended))
		result.Refusal = problem.New(problem.BadEvent, "the turn has failed: %s", ended.Cause)
	case isFault:
		pushes.Finish(session.CallResult(ended))
	case p.End.isFinal() && atHead:
		pushes.Finish(session.CallResult{Outcome: session.Finished})
	case decoder.Route != nil:
		p.noteIfWhole(pushes, decoder)
	}
	return nil
}

var errClosed = problem.New(problem.BadRequest, "this stream has had its closing chunk; give each model call a Lastword-Stream of its own")

// decode stops at the record that ends the attempt.
func decode(decoder *answer.Decoder, records []answer.Record) (events []event.Event, fault error) {
	for _, record := range records {
		if decoder.Closed && !record.IsDone() && record.Name != "ping" {
			return nil, errClosed
		}
		next, fault := decoder.Decode(record)
		if events = append(events, next...); fault != nil {
			decoder.Count--
			return events, fault
		}
		if endsAttempt(next) {
			break
		}
	}
	return events, nil
}

func endsAttempt(events []event.Event) bool {
	return slices.ContainsFunc(events, func(e event.Event) bool { return e.Type().EndsTurn() || e.Type() == event.AttemptFailed })
}

// finish returns the events that the end of the piece brings.
func (p Piece) finish(decoder *answer.Decoder) ([]event.Event, error) {
	switch {
	case p.Fault != nil:
		return nil, p.Fault
	case p.End == Broken:
		return decoder.Break()
	case p.End == Done, p.End == "" && decoder.Route != nil && decoder.Route.Closing():
		return decoder.End()
	}
	return nil, nil
}

// noteIfWhole leaves the rules the events that end the turn if the worker says no more. It uses the decoder up.
func (p Piece) noteIfWhole(pushes session.Pushes, decoder *answer.Decoder) {
	ending, _ := decoder.End() // An answer that is not whole has none.
	if pushes.SetEnding(ending); ending != nil && p.End != Later {
		pushes.Extend(cmp.Or(p.Lease, min(afterFinish, pushes.Lease())))
	}
}

func (p Piece) restore(tx *session.Tx, format string, taken int64) (*answer.Decoder, error) {
	pushes, stream := tx.Pushes(p.Fence), p.streamName()
	decoder := &answer.Decoder{Limits: p.Limits, TurnID: tx.OpenTurn().ID, Count: taken}
	var err error
	if pushes.Relayed() != (p.Route != nil) {
		return nil, problem.New(problem.Unavailable, "this node has another agent_format for the session than the node that started the turn")
	} else if p.Route != nil {
		decoder.Route = p.Route()
	} else if decoder.Provider, err = answer.NewProvider(format, p.Fence, stream); err != nil {
		return nil, problem.New(problem.BadRequest, "%v", err)
	}
	if !decoder.Translates() {
		return decoder, nil
	}
	saved := session.Decode[memory](pushes.Recall(stream))
	decoder.Closed = saved.Closed
	if decoder.Route != nil {
		decoder.Route.Begin(decoder.TurnID, tx.Answer().AnswerInfo)
		decoder.Route.Restore(saved.Translator)
	} else if saved.Translator != nil {
		err = json.Unmarshal(saved.Translator, decoder.Provider)
	}
	return decoder, err
}

func (p Piece) save(tx *session.Tx, decoder *answer.Decoder) {
	saved := memory{Closed: decoder.Closed}
	switch {
	case !decoder.Translates():
		return
	case decoder.Route != nil:
		chatrequest.UpdateAnswer(tx, p.Fence, decoder.Route.Info())
		saved.Translator = decoder.Route.Save()
	case !decoder.Closed:
		saved.Translator = rawjson.Encode(decoder.Provider)
	}
	tx.Pushes(p.Fence).Remember(p.streamName(), rawjson.Encode(saved))
}
