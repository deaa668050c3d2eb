// Package store is the interface between the gateway and its storage. A store keeps
// opaque bytes under versions, and knows nothing of events or turns. boltstore, redisstore
// and pgstore implement it, and storetest checks each against this contract.
//
// A writer reads a Snapshot, builds a Commit on its Version, and retries on ErrConflict.
// A successful commit sends its Notifications to every node. A session has these parts,
// split by how often they change:
//
//   - Head (where the log ends) and HotState (the few fields that even a delta changes)
//     are replaced by every commit.
//   - State is the rest of the session's state, and is replaced when it changes.
//   - Tail (the newest events) and Keys (retry keys) are appended to.
//   - Blocks hold older events, in lanes that are trimmed from the front.
//   - Records are named values, which are read only on request.
package store

import (
	"context"
	"errors"
	"time"
)

// ErrConflict reports a commit that was refused, with nothing written, because
// another writer got there first.
var ErrConflict = errors.New("the session was changed by another writer")

// Timeout bounds the store calls for one request, so that the client gets a response
// within five seconds.
const Timeout = 4 * time.Second

// Store keeps sessions, the indexes across them, and a few shared values. All
// methods are safe for concurrent use, and results are the caller's to keep.
type Store interface {
	Sessions
	Notifier
	Directory
	Deadlines
	Shared
	Counters
	Announcements
	Dumps
	// Ready returns nil when commits and notifications both work.
	Ready(ctx context.Context) error
	// Full reports whether the store is out of room, or was a few seconds ago. A full store
	// still opens, reads, swaps shared values, and takes the commits that erase.
	Full() bool
	Close() error
}

// Compactor is a Store whose own files keep what was removed until they are rewritten.
type Compactor interface {
	// Compact rewrites the files without anything that was erased or had expired when it was
	// called. The store stays in use meanwhile.
	Compact(ctx context.Context) (Compaction, error)
}

// Compaction has the size of a store's files before and after Compact.
type Compaction struct{ BytesBefore, BytesAfter int64 }

// Sessions reads and writes one session at a time, atomically. A session ceases to exist at the
// time that its last commit gave it: see Commit.Expires. The store then frees its room and its
// entries in the Directory, in batches, at a cost that does not grow with the sessions that stay.
type Sessions interface {
	Read(ctx context.Context, query Query) (Snapshot, error)
	// Commit applies the whole commit if the session is still at commit.Prev, and then sends
	// its notifications. After any error but ErrConflict, it may or may not have been
	// applied.
	Commit(ctx context.Context, commit *Commit) (Version, error)
	// StartCommit is an asynchronous Commit. It returns at once, and calls done on another
	// goroutine by the deadline. A store may implement it with CommitAsync.
	StartCommit(commit *Commit, deadline time.Time, done Done)
	// Now is the store's clock, which all nodes share.
	Now() time.Time
}

// Done gets what Commit would have returned, once. It must return quickly.
type Done func(Version, error)

// Version identifies a session's last commit, and is never used twice. A session
// that does not exist has the empty version.
type Version string

// Lanes is the number of block sequences in a session, each trimmed on its own.
const Lanes = 2

// Block is a sealed piece of a lane. Last orders it, and rises along the lane.
type Block struct {
	Last uint64
	Data []byte
}

// Journal is a write to a byte string that mostly grows at its end.
type Journal struct {
	// Clear empties it first.
	Clear  bool
	Append []byte
}

// Query selects what a Read returns besides the version, Head and HotState.
type Query struct {
	Session           string
	State, Tail, Keys bool
	Records           []string
	// Expiry asks for Snapshot.Expires.
	Expiry bool
	// MaxState, if not 0, leaves out a State of more bytes.
	MaxState int
	// BlockBytes, if not 0, asks for blocks. Each lane returns its first block whose Last is
	// at least From, and then further blocks until those add up to BlockBytes.
	BlockBytes int
	From       uint64
}

// Snapshot is a session at one version. Whatever is absent or empty is nil.
type Snapshot struct {
	Version                           Version
	Head, HotState, State, Tail, Keys []byte
	// StateLeftOut is true if State is nil because of Query.MaxState.
	StateLeftOut bool
	// Expires is when the session ceases to exist, or Never. A store whose server has a clock of
	// its own may be out by a round trip.
	Expires time.Time
	// Records match Query.Records.
	Records [][]byte
	Blocks  [Lanes][]Block
	// More is true for a lane that may have blocks after those returned.
	More [Lanes]bool
}

// Commit is one atomic change of a session.
type Commit struct {
	Session string
	Prev    Version
	// ReserveRetry asks that, if this commit conflicts, other writers be refused briefly so
	// that its retry succeeds. It keeps a busy writer from starving the rest.
	ReserveRetry bool
	// Erase first removes all of the session, and whatever an expired one has left. With no
	// Head it then does not exist.
	Erase bool
	// Redacts says that the commit overwrites something that a user wants gone.
	Redacts bool

	// Head and HotState are small and replaced by every commit.
	Head, HotState []byte
	// State is replaced unless nil.
	State      []byte
	Tail, Keys Journal
	// Trim removes each lane's blocks whose Last is at most this.
	Trim [Lanes]uint64
	// Replace gives new data to stored blocks that are not trimmed, each named by its Last.
	// It may cost as much as writing the whole lane.
	Replace [Lanes][]Block
	// Blocks are added to the end of each lane.
	Blocks [Lanes][]Block
	// Records are set by name; a nil value removes one.
	Records map[string][]byte

	Notifications []Notification
	// Active, if set, becomes the session's time in the Directory.
	Active time.Time
	// Label, if set, becomes the session's label in the Directory: one of a few short words,
	// without spaces. It changes only in a commit that has State and Active, or begins the session.
	Label string
	// Expires is when the session ceases to exist, to the millisecond, unless a later commit says
	// otherwise. It may be earlier than before, or past, or Never. Zero stands for the store's TTL
	// from now, as a seal wants it.
	//
	// Active has no part in it. So a commit that brings in an old session with its own Active must
	// say how long that is kept: the Snapshot.Expires of its source, or what the session's prefix is
	// given by package retention.
	Expires time.Time
	// Due, if set, adds a Deadline, which may be stored even if the rest is refused.
	Due time.Time
	// Fired are the deadlines that this commit handles. They are removed only if it is
	// stored.
	Fired []Deadline
}

// Never is the expiry of what is kept for ever. Compare with it by Equal.
var Never = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// ExpiresAt returns Expires, with a store's TTL applied if it is zero.
func (c *Commit) ExpiresAt(now time.Time, ttl time.Duration) time.Time {
	if c.Expires.IsZero() {
		return now.Add(ttl)
	}
	return c.Expires
}

// Erases reports whether the commit removes data at a user's request. A store takes such a
// commit even when it is full, and clears that data from its files and replicas.
func (c *Commit) Erases() bool { return c.Erase || c.Redacts }

// Notification is a message to whoever watches a topic. A session's topic is its id, and only
// its own commits notify that. Other topics start with a slash.
type Notification struct {
	Topic   string
	Payload []byte
}

// Notifier delivers notifications at most once, normally in commit order.
type Notifier interface {
	// Watch sets the listener for a topic until stop is called. A topic has at most one
	// listener on each node.
	Watch(topic string, listener Listener) (stop func())
}

// Listener receives a topic's notifications. Its methods must return quickly.
type Listener interface {
	// Notify receives a payload that nobody changes afterwards.
	Notify(payload []byte)
	// Resync says that notifications may have been missed, as after a reconnect. The listener
	// should read the store again.
	Resync()
}

// Deadline is a time at which a session must be checked, such as a lease's expiry. It may
// be stale, so the session's state decides whether anything is due.
type Deadline struct {
	Session string
	Due     time.Time
	// Tag distinguishes it from the session's other deadlines.
	Tag string
}

// Deadlines is the index of what is due, to the millisecond.
type Deadlines interface {
	// Earliest returns the first deadlines by time, due or not. If part of the index cannot be
	// read, it may return those of the rest with the error.
	Earliest(ctx context.Context, limit int) ([]Deadline, error)
	// Owns reports whether a deadline is this node's to act on first, because its commit added it.
	Owns(deadline Deadline) bool
	// RemoveDeadlines removes deadlines without a commit. It is for sessions that no longer
	// exist; others use Commit.Fired.
	RemoveDeadlines(ctx context.Context, deadlines []Deadline) error
}

// FormatValue names the shared value that has the store's format number.
const FormatValue = "format"

// ValuesTopic gets the name of each shared value that changes.
const ValuesTopic = "/values"

// Shared keeps small named values for ever.
type Shared interface {
	// Values returns nil for a name that has none.
	Values(ctx context.Context, names []string) ([][]byte, error)
	// Swap sets a value if it still equals old, and reports whether it did. A nil next erases
	// the value.
	Swap(ctx context.Context, name string, old, next []byte) (bool, error)
	// ValueNames returns a page of the names, in any order. page is "" for the first, and next is ""
	// after the last. A name that has a value throughout comes at least once.
	ValueNames(ctx context.Context, page string) (names []string, next string, err error)
}
