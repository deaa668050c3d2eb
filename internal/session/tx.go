package session

import (
	"time"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/eventlog"
	"github.com/lastword-gateway/lastword/internal/session/heal"
	"github.com/lastword-gateway/lastword/internal/store"
)

// Rules are the settings that the rules depend on.
type Rules struct {
	Retention      eventlog.Retention
	InlineBytes    int
	MaxPendingJobs int
	MaxRetryKeys   int

	LeaseTTL, RecoveryWindow, CancelTimeout time.Duration
	Healing                                 heal.Policy
	// Backend says whether a session's commands can be dispatched. Nil means never.
	Backend Backend
	// Webhooks are the kinds that the app is told of. They need a Backend.
	Webhooks []CallKind
	// CancelUnwatchedAfter is 0 if a turn runs on without viewers. Otherwise it needs a Backend.
	CancelUnwatchedAfter time.Duration
	// Expires gives the store.Commit.Expires of a write at a time. Nil leaves that to the store.
	Expires func(id string, now time.Time) time.Time
	// Conversations keeps each session's conversation. Nil means that none is kept.
	Conversations Conversations
	// Tracer is nil when tracing is off.
	Tracer Tracer
}

// Tx gathers the changes of one commit. It changes nothing outside itself, so it
// can be thrown away and made again on a newer Session.
type Tx struct {
	rules *Rules
	base  Session
	mark  eventlog.Mark
	at    time.Time
	now   int64

	changes
	// Records are the session's named values.
	Records Records
	// ownsState is true while state is a copy that no Try may have to restore.
	ownsState bool
	// buffer is the memory that log entries are written into.
	buffer []byte
	// timestamp caches the "ts" field of this commit's events.
	timestamp [1]rawjson.Member
}

// changes is the part of a Tx that Try can save and restore by assignment.
type changes struct {
	Session
	entries []eventlog.Entry
	bodies  []eventlog.Body

	demand Demand
	calls  []Call
	spans  []Span
	// publisher is the Publication.Traceparent of the publication that is being applied.
	publisher string
	// forwarding lists the commands of this commit that have something to Forward.
	forwarding []Origin
	// interrupts is true if a call of the backend in progress is no longer wanted.
	interrupts bool
	ticked     bool
	// redactions are applied, in order, to the log that was stored before this commit.
	redactions []Redaction
	// shedding is nil unless the commit sheds deltas.
	shedding *eventlog.Shedding
	// editingConversation is true inside Conversation.Edit.
	editingConversation bool
}

// Begin starts a commit on a session, whose entries will have the given mark. Tries at one
// commit share their source.
func (r *Rules) Begin(s Session, mark eventlog.Mark, at time.Time, source *Source) *Tx {
	return &Tx{
		rules: r, base: s, mark: mark, at: at, now: at.UnixMilli(),
		changes: changes{Session: s}, Records: Records{stored: s.Exists, source: source},
	}
}

// Try runs change, and undoes all of it if it fails.
func (tx *Tx) Try(change func(*Tx) error) error {
	saved, writes := tx.changes, len(tx.Records.undo)
	tx.ownsState = false
	err := change(tx)
	if err != nil {
		tx.Records.rollBack(writes)
		tx.changes, tx.ownsState = saved, false
	}
	return err
}

// edit returns the state for changing, and copies it first if it is shared. So a pointer
// into the state from before the call must not be written through.
func (tx *Tx) edit() *state {
	if !tx.ownsState {
		stored := tx.state
		if tx.state, tx.ownsState = stored.clone(), true; tx.hot.jobs != nil {
			tx.state.Ledger, tx.hot.jobs = tx.hot.jobs.mergeInto(stored), nil
		}
	}
	return tx.state
}

// Reconfirm forces a commit, for a repeat that changes nothing. Where commits wait for replicas, the repeat
// is then acknowledged only once they have the original.
func (tx *Tx) Reconfirm() { tx.edit() }

// StoredHead is the end of the log as it was stored before this commit.
func (tx *Tx) StoredHead() eventlog.Cursor { return tx.base.Head.Cursor }

// Now is the time of the commit.
func (tx *Tx) Now() int64 { return tx.now }

// after returns the time at which a wait from now ends.
func (tx *Tx) after(wait time.Duration) int64 { return tx.now + wait.Milliseconds() }

// Changed reports whether there is anything to commit.
func (tx *Tx) Changed() bool {
	return tx.ticked || tx.shedding != nil || len(tx.entries) > 0 || len(tx.Records.written) > 0 || tx.state != tx.base.state ||
		tx.hot != tx.base.hot || len(tx.keys.journal) != len(tx.base.keys.journal)
}

// Calls are the requests to backends that this node must make once the commit is stored.
func (tx *Tx) Calls() []Call { return tx.calls }

// Prepare fills in the commit, and returns the session as it is once that is stored.
func (tx *Tx) Prepare(commit *store.Commit) (Session, error) {
	if len(tx.entries) > 0 || !tx.base.Exists {
		tx.hot.updatedAt, commit.Active = tx.now, tx.at
	}
	if tx.state != tx.base.state {
		commit.State = rawjson.Encode(tx.state)
	}
	if tx.state != tx.base.state || tx.hot.jobs != tx.base.hot.jobs || tx.ticked || tx.hot.leaseUntil < tx.base.hot.leaseUntil {
		commit.Due = tx.schedule()
	}
	if status := tx.Status(); status != tx.base.Status() || !tx.Label().equal(tx.base.state.Label) {
		change := StatusChange{Session: tx.ID, Status: status, UpdatedAt: tx.hot.updatedAt, Label: tx.state.Label}
		commit.Notifications = append(commit.Notifications, change.notification())
	}
	if tx.interrupts {
		commit.Notifications = append(commit.Notifications, interruption(tx.ID))
	}
	tx.hot.measured, commit.Label = false, tx.DirectoryLabel()
	if tx.rules.Expires != nil {
		commit.Expires = tx.rules.Expires(tx.ID, tx.at)
	}
	commit.HotState, commit.Records, commit.Redacts = tx.hot.encode(), tx.Records.written, len(tx.redactions) > 0
	next := tx.Session
	next.kept = tx.kept.after(commit.Records)
	next.keys, commit.Keys = tx.keys.since(tx.base.keys, tx.rules.MaxRetryKeys, tx.Pushes(tx.state.Lease.Fence).keysInUse)

	var err error
	next.Exists = true
	head := tx.base.Head
	head.Upgraded = tx.Head.Upgraded
	next.Head, err = tx.rules.Retention.Append(commit, head,
		eventlog.Addition{At: tx.at, Entries: tx.entries, Bodies: tx.bodies, Redact: tx.Log().redactStored(), Shed: tx.shedding}, tx.Records.source.Read)
	return next, err
}

// PrepareErase fills in a commit that removes a session and resets its viewers.
// With seal, a marker stays behind, which refuses the id until the marker expires.
func PrepareErase(s *Session, commit *store.Commit, seal bool, at time.Time) {
	gone := StatusChange{Session: s.ID, Status: Idle, UpdatedAt: at.UnixMilli(), Deleted: true}
	commit.Erase, commit.Notifications = true, []store.Notification{{Topic: s.ID}, gone.notification()}
	if s.state.Dispatch.active() {
		commit.Notifications = append(commit.Notifications, interruption(s.ID))
	}
	if seal {
		commit.Head, commit.State, commit.Label = eventlog.Head{}.Encode(), rawjson.Encode(state{Sealed: true}), Unlisted
	}
}
