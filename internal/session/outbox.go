package session

import (
	"encoding/json"
	"slices"
	"time"
)

const (
	maxSignalTries = 8
	// The wait between tries doubles from this, to about two minutes in all.
	firstSignalWait = time.Second
)

// signal is a cancel or an approval on its way to the backend. It stays in the
// outbox until a node reports it delivered, so it goes out at least once.
type signal struct {
	ID      string `json:"id"`
	Kind    Kind   `json:"kind"`
	TurnID  string `json:"turn_id,omitempty"`
	Attempt int    `json:"attempt,omitempty"`
	Fence   int64  `json:"fence,omitempty"`
	Event   string `json:"event"`
	Tries   int    `json:"tries,omitempty"`
	// Due is when it is next sent; while a node is sending it, when that is given up.
	Due int64 `json:"due"`
}

// signal tells the backend of a logged event, unless the agent subscribes.
func (tx *Tx) signal(kind Kind, logged []byte) {
	if !tx.dispatches() {
		return
	}
	s := signal{ID: tx.newID("msg"), Kind: kind, Event: string(logged), Due: tx.now}
	if turn := tx.OpenTurn(); turn != nil {
		s.TurnID, s.Attempt = turn.ID, turn.Attempt
	}
	if tx.state.Dispatch.active() {
		s.Fence = tx.state.Lease.Fence
	}
	tx.edit().Outbox = append(tx.edit().Outbox, s)
}

func (tx *Tx) sendSignals() {
	for {
		at := slices.IndexFunc(tx.state.Outbox, func(s signal) bool { return tx.isDue(s.Due) })
		if at < 0 {
			return
		}
		s := &tx.edit().Outbox[at]
		if s.Tries >= maxSignalTries {
			tx.abandonSignal(at, reasonUnreachable, "the agent did not answer")
			continue
		}
		s.Tries, s.Due = s.Tries+1, tx.after(tx.rules.Backend.Patience()+firstSignalWait)
		tx.deliveries = append(tx.deliveries, Delivery{
			ID: s.ID, Kind: s.Kind, Session: tx.ID, TurnID: s.TurnID, Attempt: s.Attempt, Fence: s.Fence, Event: json.RawMessage(s.Event),
			Carried: tx.carriedFor([]byte(s.Event)),
		})
	}
}

func (tx *Tx) reportSignal(d Delivery, result Result) {
	at := slices.IndexFunc(tx.state.Outbox, func(s signal) bool { return s.ID == d.ID })
	if at < 0 {
		return
	}
	s := tx.edit()
	switch tries := s.Outbox[at].Tries; {
	case result.Outcome == Accepted:
		s.Outbox = slices.Delete(s.Outbox, at, at+1)
	case result.Outcome == Rejected:
		tx.abandonSignal(at, string(Rejected), result.Cause)
	case tries >= maxSignalTries:
		tx.abandonSignal(at, reasonUnreachable, result.Cause)
	default:
		s.Outbox[at].Due = tx.after(firstSignalWait << (tries - 1))
	}
}

// abandonSignal fails an attempt that would wait for ever for its approval. A
// cancel needs no such help, since its turn has a deadline.
func (tx *Tx) abandonSignal(at int, reason, cause string) {
	s := tx.edit()
	lost := s.Outbox[at]
	s.Outbox = slices.Delete(s.Outbox, at, at+1)
	if lost.Kind == KindApproval && s.Dispatch.active() && s.Lease.accepts(lost.Fence) {
		tx.failTurn(reason, "The answer to the approval did not reach the agent: "+cause+".")
	}
}
