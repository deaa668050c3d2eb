package session

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/lastword-gateway/lastword/internal/encoding/wire"
	"github.com/lastword-gateway/lastword/internal/log/eventlog"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session/heal"
	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/jobs"
)

// Session is a session as of one commit, without its log and records. Copies share
// memory, so nothing in it may be changed in place.
type Session struct {
	ID     string
	Exists bool
	Head   eventlog.Head

	state *state
	hot   hotState
	keys  retryKeys
	kept  keptRecord
	// stateBytes is the size of the stored state, as of Load or Tx.Measure.
	stateBytes int
}

// state is what the rules remember between commits. It is stored as JSON, and only when
// it has changed. Anything that grows with a session's age belongs in a record instead.
type state struct {
	// Turn is the open turn, or else the latest.
	Turn   *Turn       `json:"turn,omitempty"`
	Trace  turnTrace   `json:"trace,omitzero"`
	Ledger jobs.Ledger `json:"ledger,omitzero"`
	Sealed bool        `json:"sealed,omitempty"`
	// Importer is set only in a placeholder; see importing.go.
	Importer string `json:"importer,omitempty"`

	Approvals []approval `json:"approvals,omitempty"`
	// Inbox holds the messages that no turn has answered, oldest first.
	Inbox []WaitingMessage `json:"inbox,omitempty"`
	// Lease is the latest that was granted, so its fence is the highest handed out.
	Lease lease `json:"lease,omitzero"`
	phaseDeadlines
	Home Home `json:"home,omitzero"`

	Timeline openTimeline `json:"timeline,omitzero"`
	Spent    heal.Spent   `json:"spent,omitzero"`
	// Dispatch is the call of the backend for which the gateway holds the lease.
	Dispatch dispatch      `json:"dispatch,omitzero"`
	Outbox   []pendingCall `json:"outbox,omitempty"`
	// Webhooks are those that the app has not yet acknowledged.
	Webhooks []pendingCall `json:"webhooks,omitempty"`
	// Attendance is zero unless the open turn may be cancelled for want of viewers.
	Attendance attendance `json:"attendance,omitzero"`
	// Answer belongs to the latest chat request. Its slices are replaced, never changed.
	Answer       Answer            `json:"reply,omitzero"`
	Conversation ConversationState `json:"conversation,omitzero"`
	Label
	// Guards counts the records that have been given to AgeOut.
	Guards uint64 `json:"guards,omitempty"`

	// jobPlaces caches placesOfJobs.
	jobPlaces map[string]int
}

func (s *state) clone() *state {
	clone := *s
	if s.Turn != nil {
		clone.Turn = new(*s.Turn)
	}
	clone.Ledger, clone.jobPlaces = s.Ledger.Clone(), nil
	clone.Approvals, clone.Inbox, clone.Outbox = slices.Clone(s.Approvals), slices.Clone(s.Inbox), slices.Clone(s.Outbox)
	clone.Webhooks, clone.Dispatch.Resolved = slices.Clone(s.Webhooks), slices.Clone(s.Dispatch.Resolved)
	return &clone
}

// hotState is the part of the state that even a delta changes. It is stored apart, in a
// few bytes, so that a commit of deltas does not rewrite the JSON.
type hotState struct {
	updatedAt int64
	// textFrom is the seq of the first delta that is part of an unfinished text, or that no
	// assistant.completed has followed.
	textFrom   uint64
	unfinished unfinished
	leaseUntil int64
	// scheduledAt is the time of the session's entry in the store's deadline index, which
	// is no later than any of its deadlines. It is 0 if there is no entry.
	scheduledAt int64
	// unread is how many bytes have been logged since the conversation last read the log.
	unread int
	// recordBytes is the size of all records, if measured. Only a commit under a quota keeps it.
	recordBytes int64
	measured    bool
	// jobs is nil if the state's ledger is up to date.
	jobs *jobChanges
}

// These flags follow the hot state's numbers.
const (
	flagMeasured = 1 << iota
	flagJobs
)

func (h hotState) encode() []byte {
	const usualSize = 48
	data := wire.AppendInt(wire.AppendInt(make([]byte, 0, usualSize), h.updatedAt), h.textFrom)
	data = wire.AppendInt(wire.AppendInt(data, h.leaseUntil), h.scheduledAt)
	hasFlags := h.unfinished != "" || h.jobs != nil
	if h.unread > 0 || h.measured || hasFlags {
		data = wire.AppendInt(data, h.unread)
	}
	if h.measured || hasFlags {
		data = wire.AppendInt(data, h.recordBytes)
	}
	if !hasFlags {
		return data
	}
	flags := 0
	if h.measured {
		flags = flagMeasured
	}
	if h.jobs == nil {
		data = wire.AppendInt(data, flags)
	} else {
		data = wire.AppendBytes(wire.AppendInt(data, flags|flagJobs), h.jobs.encoded)
	}
	return append(data, h.unfinished...)
}

func decodeHotState(data []byte) (h hotState, err error) {
	in := wire.NewReader(data)
	h = hotState{updatedAt: int64(in.Uint()), textFrom: in.Uint(), leaseUntil: int64(in.Uint()), scheduledAt: int64(in.Uint())}
	if in.More() {
		h.unread = in.Int()
	}
	if h.measured = in.More(); h.measured {
		h.recordBytes = int64(in.Uint())
	}
	if in.More() {
		flags := in.Uint()
		if h.measured = flags&flagMeasured != 0; flags&flagJobs != 0 {
			h.jobs, err = decodeJobChanges(in.Bytes())
		}
		rest := in.Rest()
		h.unfinished = unfinished(rest[:len(rest)-len(rest)%entryBytes])
	}
	return h, err
}

// Load decodes a snapshot. It must have been read with State, and also with Keys if a Tx
// is to begin on it.
func Load(id string, snapshot store.Snapshot) (Session, error) {
	head, err := eventlog.DecodeHead(snapshot.Head)
	if err != nil {
		return Session{}, err
	}
	s := Session{
		ID: id, Exists: snapshot.Version != "", Head: head, stateBytes: len(snapshot.State),
		state: &state{}, keys: retryKeys{journal: snapshot.Keys},
	}
	if s.hot, err = decodeHotState(snapshot.HotState); err == nil && snapshot.State != nil {
		err = json.Unmarshal(snapshot.State, s.state)
	}
	if err != nil {
		return Session{}, fmt.Errorf("%w: %w", wire.ErrCorrupt, err)
	}
	s.Exists = s.Exists && s.state.Importer == ""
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
