package chatrequest

import (
	"bytes"
	"encoding/json"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/conversation"
)

func (r Request) nameRecord() string {
	if r.RetryKey {
		return "ask/key/" + session.Digest([]byte(r.Digest+r.Name))
	}
	return "ask/name/" + session.Digest([]byte(r.Name))
}

// recordNames are the records through which a repeat of the request finds its Answer.
func (r Request) recordNames() (names []string) {
	if r.Name != "" {
		names = append(names, r.nameRecord())
	}
	if !r.Repeatable {
		names = append(names, "ask/digest/"+r.Digest)
	}
	for _, d := range r.Decisions {
		names = append(names, session.DecisionRecord(d.ApprovalID))
	}
	return names
}

// remember lets a repeat of the request find its answer.
func (r Request) remember(tx *session.Tx, answer session.Answer) {
	for _, name := range r.recordNames() {
		tx.Records.Set(name, rawjson.Encode(answer))
		tx.AgeOut(name)
	}
}

// rememberJoining lets a repeat of the request find what became of the queued one that it has joined.
func (r Request) rememberJoining(tx *session.Tx, queued conversation.Ticket) {
	record := rawjson.Encode(session.RequestRecord{Joined: queued.Name})
	if r.Name != "" && !bytes.Equal(tx.Records.Get(r.nameRecord()), record) {
		tx.Records.Set(r.nameRecord(), record)
		tx.AgeOut(r.nameRecord())
	}
}

// outcomeOf returns what became of a request, or of the one that it joined, if that has started or been withdrawn.
func outcomeOf(tx *session.Tx, name string) (record session.RequestRecord, found bool) {
	stored := tx.Records.Get(name)
	if joined := session.Decode[session.RequestRecord](stored).Joined; joined != "" {
		stored = tx.Records.Get(joined)
	}
	found = json.Unmarshal(stored, &record) == nil && record.Joined == ""
	return record, found
}

func hasOutcome(tx *session.Tx, name string) bool {
	_, found := outcomeOf(tx, name)
	return found
}

// findEarlier looks for the answer to a request that this one repeats.
func (r Request) findEarlier(tx *session.Tx) (session.Answer, bool, error) {
	if latest := tx.Answer(); tx.OpenTurn() != nil && ownsLatestTurn(&tx.Session, latest) && latest.Digest == r.Digest {
		if r.Name != "" && !hasOutcome(tx, r.nameRecord()) {
			// A retry under this name must find the same answer after the turn has ended.
			tx.Records.Set(r.nameRecord(), rawjson.Encode(latest))
			tx.AgeOut(r.nameRecord())
		}
		return latest, true, nil
	}
	for _, name := range r.recordNames() {
		switch earlier, found := outcomeOf(tx, name); {
		case !found:
		case earlier.Withdrawn:
			return session.Answer{}, false, errWithdrawn
		case r.repeats(tx, earlier.Answer, name == r.nameRecord()):
			return earlier.Answer, true, nil
		}
	}
	for _, d := range r.Decisions {
		if err := tx.Approvals().CheckNotDeclined(d.ApprovalID); err != nil {
			return session.Answer{}, false, err
		}
	}
	return session.Answer{}, false, nil
}

// repeats reports whether the request must join an earlier one, so that no tool runs twice. byName says
// that it is a retry of that very request.
func (r Request) repeats(tx *session.Tx, earlier session.Answer, byName bool) bool {
	turn, _ := tx.Turns().Find(earlier.TurnID)
	switch {
	case turn.Reason == string(session.Rejected) || turn.Reason == session.ReasonUnreachable:
		// The route cannot have run anything.
		return false
	case byName:
		return true
	}
	// A request that was undone may be made again, but only on purpose, which a new name shows.
	return !turn.Refused || r.Name == ""
}
