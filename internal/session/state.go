// Package session holds the rules of a session, once, for every store and
// transport. It is pure: stored state, input and the time go into a Tx, and new
// state and log entries come out. Times are Unix milliseconds.
package session

import (
	"encoding/json"
	"fmt"

	"github.com/lastword-gateway/lastword/internal/eventlog"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/rawjson"
	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/wire"
	"github.com/lastword-gateway/lastword/jobs"
)

// Status is what a session, or a turn, is doing.
type Status string

// The statuses.
const (
	Idle       Status = "idle"
	Running    Status = "running"
	Waiting    Status = "waiting"
	Recovering Status = "recovering"
	Completed  Status = "completed"
	Failed     Status = "failed"
	Cancelled  Status = "cancelled"
)

// Statuses lists every Status.
var Statuses = []Status{Idle, Running, Waiting, Recovering, Completed, Failed, Cancelled}

// Session is a session as of one commit, less its log and records. Copies share
// memory, so nothing is changed in place.
type Session struct {
	ID     string
	Exists bool
	Head   eventlog.Head

	state *state
	pulse pulse
	keys  retryKeys
}

// state is what events fold into. It is stored as JSON, and only when it changed.
// Whatever grows with a session's age goes into records instead.
type state struct {
	// Turn is the open turn, or else the latest.
	Turn   *Turn       `json:"turn,omitempty"`
	Ledger jobs.Ledger `json:"ledger,omitzero"`
	Sealed bool        `json:"sealed,omitempty"`
}

func (s *state) clone() *state {
	clone := *s
	clone.Turn = clonePointer(s.Turn)
	clone.Ledger = s.Ledger.Clone()
	return &clone
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

// pulse is the little that even a delta changes.
type pulse struct {
	updatedAt int64
}

func (p pulse) encode() []byte { return wire.AppendInt(nil, p.updatedAt) }

func decodePulse(data []byte) pulse {
	in := wire.NewReader(data)
	return pulse{updatedAt: int64(in.Uint())}
}

// Load decodes a snapshot that has State, and also Keys if a Tx is to begin on it.
func Load(id string, snapshot store.Snapshot) (Session, error) {
	head, err := eventlog.DecodeHead(snapshot.Head)
	if err != nil {
		return Session{}, err
	}
	s := Session{
		ID: id, Exists: snapshot.Version != "", Head: head,
		state: &state{}, pulse: decodePulse(snapshot.Pulse), keys: retryKeys{journal: snapshot.Keys},
	}
	if snapshot.State != nil {
		if err := json.Unmarshal(snapshot.State, s.state); err != nil {
			return Session{}, fmt.Errorf("%w: %w", wire.ErrCorrupt, err)
		}
	}
	return s, nil
}

// CheckOpen refuses a session that was deleted and sealed.
func (s *Session) CheckOpen() error {
	if s.state.Sealed {
		return problem.New(problem.Gone, "session %s was deleted and its id sealed; use another id", s.ID)
	}
	return nil
}

// CheckExists is CheckOpen, and also refuses a session that has nothing stored.
func (s *Session) CheckExists() error {
	if !s.Exists {
		return problem.New(problem.NotFound, "there is no session %s; a session exists from its first event", s.ID)
	}
	return s.CheckOpen()
}

// Status is what the session is doing.
func (s *Session) Status() Status {
	if s.state.Turn == nil {
		return Idle
	}
	return s.state.Turn.Status
}

// Describe returns the state that viewers get. It tells only of logged events.
func (s *Session) Describe() json.RawMessage {
	type pendingJob struct {
		Job      string `json:"job"`
		Status   string `json:"status"`
		Pending  bool   `json:"pending"`
		CallID   string `json:"call_id,omitempty"`
		Deadline int64  `json:"deadline,omitempty"`
	}
	pending := make([]pendingJob, len(s.state.Ledger.Pending))
	for i, p := range s.state.Ledger.Pending {
		pending[i] = pendingJob{Job: p.Job, Status: p.Status, Pending: true, CallID: p.Call, Deadline: p.Due}
	}
	return rawjson.Encode(struct {
		Session     string       `json:"session"`
		Seq         uint64       `json:"seq"`
		Status      Status       `json:"status"`
		UpdatedAt   int64        `json:"updated_at,omitempty"`
		Turn        *Turn        `json:"turn"`
		PendingJobs []pendingJob `json:"pending_jobs"`
		Approvals   []struct{}   `json:"approvals"`
	}{s.ID, s.Head.Seq, s.Status(), s.pulse.updatedAt, s.state.Turn, pending, []struct{}{}})
}
