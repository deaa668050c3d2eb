package eventlog

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/lastword-gateway/lastword/internal/store"
)

// maxTailBytes is the size at which the tail is compressed into blocks. It is small
// because the tail is stored uncompressed, and every replay reads all of it.
const maxTailBytes = 16 << 10

// Retention is each session's two allowances, in uncompressed bytes.
type Retention struct {
	Bytes, OwedBytes int
}

func (r Retention) allowance(lane int) int {
	if lane == owedLane {
		return r.OwedBytes
	}
	return r.Bytes
}

// chunkSize returns an eighth of an allowance, capped at atMost. Retention removes whole
// blocks, so blocks and the tail must be small next to the allowance.
func chunkSize(allowance, atMost int) int { return min(atMost, allowance/8) }

// Addition is what one commit adds to a log.
type Addition struct {
	At time.Time
	// Entries continue from the head's seq, with no gap.
	Entries []Entry
	Bodies  []Body
	// Redact, if set, is offered every entry that was stored before this commit, once each
	// and in no set order. body reads a stub's whole event; it is nil for any other entry, and
	// for a stub whose body is gone. A replacement that is not nil becomes the entry's JSON,
	// under the same seq and mark and in the same lane. The entry is then no longer a delta,
	// and its body is removed. Of deltas that were shed together, only the last is offered, without
	// its text, and a replacement removes the others.
	Redact func(e Entry, body func() ([]byte, error)) (replacement []byte, err error)
	// Shed, if set, is all that the commit does to the log.
	Shed *Shedding
}

// ReadFunc reads more of the session, at the version that the commit is based on. It
// fills in the query's Session itself.
type ReadFunc func(store.Query) (store.Snapshot, error)

// appender fills in the log's part of one commit.
type appender struct {
	Retention
	head   Head
	commit *store.Commit
	read   ReadFunc
}

// Append fills in commit so that it adds entries to the log, trims the log to its
// allowances, and notifies viewers. It returns the new head. It calls read only to seal
// the tail, store a body, trim or redact, which most commits do not.
func (r Retention) Append(commit *store.Commit, head Head, added Addition, read ReadFunc) (Head, error) {
	a := appender{Retention: r, head: head, commit: commit, read: read}
	if added.Redact != nil && head.Seq > 0 {
		if err := a.redact(added); err != nil {
			return Head{}, err
		}
	}
	if added.Shed != nil {
		if err := a.shed(*added.Shed); err != nil {
			return Head{}, err
		}
	}
	if len(added.Entries) > 0 {
		if err := a.add(added); err != nil {
			return Head{}, err
		}
	}
	commit.Head = a.head.Encode()
	return a.head, nil
}

func (a *appender) add(added Addition) error {
	from, last := a.head.Cursor, added.Entries[len(added.Entries)-1]
	if from.Seq == 0 {
		a.head.Epoch = rand.Uint64() | 1
	}
	a.head.Seq, a.head.Mark = last.Seq, last.Mark
	for _, e := range added.Entries {
		a.head.lanes[e.lane()].events += len(e.JSON)
	}

	notification, encoded := encodeNotification(added, a.head.Epoch, from)
	a.commit.Notifications = append(a.commit.Notifications, store.Notification{Topic: a.commit.Session, Payload: notification})
	if a.head.tailBytes+len(encoded) <= chunkSize(min(a.Bytes, a.OwedBytes), maxTailBytes) {
		a.head.tailBytes += len(encoded)
		if redacted := a.commit.Tail.Append; redacted != nil {
			encoded = append(redacted, encoded...)
		}
		a.commit.Tail.Append = encoded
	} else if err := a.seal(added.Entries); err != nil {
		return err
	}
	return a.retain(added.Bodies)
}

// seal moves the tail, and the entries that would have followed it, into blocks.
func (a *appender) seal(entries []Entry) error {
	if a.head.tailBytes > 0 {
		snapshot, err := a.read(store.Query{Tail: true})
		if err != nil {
			return err
		}
		if entries, err = decodeEntries(snapshot.Tail, entries...); err != nil {
			return err
		}
		a.commit.Tail, a.head.tailBytes = store.Journal{Clear: true}, 0
	}
	for lane := range store.Lanes {
		a.commit.Blocks[lane] = pack(inLane(entries, lane), chunkSize(a.allowance(lane), maxBlockBytes))
	}
	return nil
}

// inLane returns the entries of one lane. It copies them only if there are others too.
func inLane(entries []Entry, lane int) []Entry {
	belongs := func(e Entry) bool { return e.lane() == lane }
	if !slices.ContainsFunc(entries, func(e Entry) bool { return !belongs(e) }) {
		return entries
	}
	var own []Entry
	for _, e := range entries {
		if belongs(e) {
			own = append(own, e)
		}
	}
	return own
}

func (a *appender) setRecord(name string, value []byte) {
	if a.commit.Records == nil {
		a.commit.Records = map[string][]byte{}
	}
	a.commit.Records[name] = value
}
