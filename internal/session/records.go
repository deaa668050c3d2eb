package session

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"maps"
	"slices"

	"github.com/lastword-gateway/lastword/internal/log/event"
)

// Records are a session's named values, such as one for each turn and job, as a Tx sees
// them. They are too many to load with the state, and most that the rules ask for do not
// exist. So a record that has not been fetched reads as absent, and its name is noted.
// FetchMissing then fetches all of those in one read, and the rules run again if any exists.
type Records struct {
	// stored is false for a new session, which has no records to fetch.
	stored  bool
	source  *Source
	missing map[string]struct{}
	written map[string][]byte
	// undo has the earlier value of each write, oldest first.
	undo []recordWrite
}

type recordWrite struct {
	name       string
	before     []byte
	hadWritten bool
}

// Get returns a record, or nil.
func (r *Records) Get(name string) []byte {
	if value, ok := r.written[name]; ok {
		return value
	}
	value, ok := r.source.records[name]
	if !ok && r.stored {
		if r.missing == nil {
			r.missing = map[string]struct{}{}
		}
		r.missing[name] = struct{}{}
	}
	return value
}

// Set writes a record. A nil value removes it.
func (r *Records) Set(name string, value []byte) {
	if r.written == nil {
		r.written = map[string][]byte{}
	}
	before, hadWritten := r.written[name]
	r.undo = append(r.undo, recordWrite{name: name, before: before, hadWritten: hadWritten})
	r.written[name] = value
}

// Fetch reads records now, for a rule that expects them to exist.
func (r *Records) Fetch(names ...string) {
	if r.stored {
		r.source.fetch(slices.DeleteFunc(slices.Clone(names), r.Known))
	}
}

// keptRecord is a copy of one record that stays with a cached Session.
type keptRecord struct {
	name  string
	value []byte
}

// fetchAndKeep returns a record that commit after commit will need. Only the first of them reads the store.
func (tx *Tx) fetchAndKeep(name string) []byte {
	if kept := tx.base.kept; kept.name == name {
		tx.Records.source.learn(name, kept.value)
	}
	tx.Records.Fetch(name)
	tx.kept = keptRecord{name, tx.Records.Get(name)}
	return tx.kept.value
}

// after returns the copy as of a commit's writes. It gives up one that is too large to cache.
func (k keptRecord) after(written map[string][]byte) keptRecord {
	const maxBytes = 16 << 10
	if value, ok := written[k.name]; ok {
		k.value = value
	}
	if len(k.value) > maxBytes {
		return keptRecord{}
	}
	return k
}

// Known reports whether Get has a record's true value.
func (r *Records) Known(name string) bool {
	_, written := r.written[name]
	_, fetched := r.source.records[name]
	return written || fetched || !r.stored
}

// FetchMissing fetches the records that were read as absent without having been fetched. If
// one of them exists, the Tx was built on a wrong guess and must be made again.
func (r *Records) FetchMissing() (guessedWrong bool, err error) {
	if len(r.missing) > 0 {
		names := slices.Collect(maps.Keys(r.missing))
		r.source.fetch(names)
		guessedWrong = slices.ContainsFunc(names, func(name string) bool { return r.source.records[name] != nil })
	}
	return guessedWrong, r.source.err
}

// rollBack undoes all but the first count writes.
func (r *Records) rollBack(count int) {
	for _, write := range slices.Backward(r.undo[count:]) {
		if write.hadWritten {
			r.written[write.name] = write.before
		} else {
			delete(r.written, write.name)
		}
	}
	r.undo = r.undo[:count]
}

// Decode reads a record that holds JSON. An absent record gives the zero value.
func Decode[T any](record []byte) (value T) {
	_ = json.Unmarshal(record, &value) // The rules wrote it.
	return value
}

// Digest shortens data of any size to 24 characters, for a record's name or a comparison.
func Digest(data []byte) string {
	return shorten(sha256.Sum256(data))
}

// DigestStream is the Digest of what write writes.
func DigestStream(write func(io.Writer)) string {
	hash := sha256.New()
	write(hash)
	return shorten([sha256.Size]byte(hash.Sum(nil)))
}

func shorten(sum [sha256.Size]byte) string { return hex.EncodeToString(sum[:12]) }

// recordName is kind and an id. A long id is given as its digest, under another kind.
func recordName(kind, id string) string {
	if len(id) > event.MaxIDBytes {
		return kind + "#" + Digest([]byte(id))
	}
	return kind + "/" + id
}
