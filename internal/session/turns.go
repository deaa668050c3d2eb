package session

import (
	"encoding/json"
	"strings"

	"github.com/lastword-gateway/lastword/internal/event"
	"github.com/lastword-gateway/lastword/internal/rawjson"
)

// Turn is a turn's record. Each is kept for as long as its session, which is how
// a turn starts and ends only once.
type Turn struct {
	ID         string `json:"turn_id"`
	Status     Status `json:"status"`
	RequestID  string `json:"request_id,omitempty"`
	StartedAt  int64  `json:"started_at,omitempty"`
	FinishedAt int64  `json:"finished_at,omitempty"`
	Reason     string `json:"reason,omitempty"`
	// StartSeq and EndSeq are those of its turn.started and its ending.
	StartSeq uint64 `json:"start_seq,omitempty"`
	EndSeq   uint64 `json:"end_seq,omitempty"`
	Previous string `json:"previous_turn_id,omitempty"`
}

// TurnRecord names the record of a turn.
func TurnRecord(turnID string) string { return "turn/" + turnID }

var endingStatus = map[event.Type]Status{
	event.TurnCompleted: Completed, event.TurnFailed: Failed, event.TurnCancelled: Cancelled,
}

// OpenTurn returns the turn that has started and not ended, or nil.
func (s *Session) OpenTurn() *Turn {
	if turn := s.state.Turn; turn != nil && turn.EndSeq == 0 {
		return turn
	}
	return nil
}

func (tx *Tx) findTurn(id string) (turn Turn, found bool) {
	if latest := tx.state.Turn; latest != nil && latest.ID == id {
		return *latest, true
	}
	return turn, json.Unmarshal(tx.record(TurnRecord(id)), &turn) == nil
}

// saveTurn makes a turn the session's latest.
func (tx *Tx) saveTurn(turn Turn) {
	if latest := tx.state.Turn; latest != nil && latest.ID != turn.ID {
		turn.Previous = latest.ID
	}
	tx.edit().Turn = &turn
	tx.setRecord(TurnRecord(turn.ID), rawjson.Encode(turn))
}

// startTurn reports false for a turn that has started before.
func (tx *Tx) startTurn(started event.Event) bool {
	id := started.Fields.Text("turn_id")
	if _, found := tx.findTurn(id); found {
		return false
	}
	tx.endOpenTurn(event.TurnCancelled, "superseded")
	tx.log(started)
	tx.saveTurn(Turn{ID: id, Status: Running, RequestID: started.Fields.Text("request_id"), StartedAt: tx.now, StartSeq: tx.Head.Seq})
	tx.edit().Ledger.StartTurn()
	return true
}

// endTurn reports false for a turn that has ended before. The ending of a turn
// that never started is logged, and leaves an open turn alone.
func (tx *Tx) endTurn(ending event.Event) bool {
	id := ending.Fields.Text("turn_id")
	turn, _ := tx.findTurn(id)
	if turn.EndSeq != 0 {
		return false
	}
	open := tx.OpenTurn()
	stray := open != nil && open.ID != id
	if !stray {
		tx.logOutcomes(tx.edit().Ledger.EndTurn(jobRecords{tx}))
	}
	tx.log(ending)
	turn.ID, turn.Status, turn.FinishedAt, turn.EndSeq = id, endingStatus[ending.Type()], tx.now, tx.Head.Seq
	turn.Reason = shorten(ending.Fields.Text("reason"), event.MaxIDBytes)
	if stray {
		tx.setRecord(TurnRecord(id), rawjson.Encode(turn))
	} else {
		tx.saveTurn(turn)
	}
	return true
}

// endOpenTurn writes the gateway's own ending, if a turn is open.
func (tx *Tx) endOpenTurn(ending event.Type, reason string) {
	if open := tx.OpenTurn(); open != nil {
		tx.endTurn(event.New(ending, event.Text("turn_id", open.ID), event.Text("reason", reason)))
	}
}

func shorten(text string, maxBytes int) string {
	return strings.ToValidUTF8(text[:min(len(text), maxBytes)], "")
}
