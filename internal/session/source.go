package session

import (
	"slices"

	"github.com/lastword-gateway/lastword/internal/log/eventlog"
	"github.com/lastword-gateway/lastword/internal/store"
)

// maxRecordsPerRead keeps one read from holding the store up.
const maxRecordsPerRead = 1000

// Source is how a Tx reads the parts of a session that are not loaded with its state. A read
// that fails gives the rules nothing, as if the part did not exist. The error is kept for
// Records.FetchMissing, and the Tx must then be thrown away.
type Source struct {
	Read eventlog.ReadFunc
	// Reserve, if set, is told how many stored bytes the rules are about to read, and may refuse.
	Reserve func(size int) error
	// records has a nil value for one that is known to be absent.
	records map[string][]byte
	err     error
}

func (s *Source) fetch(names []string) {
	for batch := range slices.Chunk(names, maxRecordsPerRead) {
		s.try(func() error {
			snapshot, err := s.Read(store.Query{Records: batch})
			for i, value := range snapshot.Records {
				s.learn(batch[i], value)
			}
			return err
		})
	}
}

func (s *Source) learn(name string, value []byte) {
	if s.records == nil {
		s.records = map[string][]byte{}
	}
	s.records[name] = value
}

// try makes a read, unless an earlier one has failed.
func (s *Source) try(read func() error) {
	if s.err == nil {
		s.err = read()
	}
}

// Reserve comes before a read of many bytes.
func (tx *Tx) Reserve(size int) {
	if source := tx.Records.source; source.Reserve != nil {
		source.try(func() error { return source.Reserve(size) })
	}
}

// Fail spoils the Tx, for a rule that has found stored data that it cannot decode.
func (tx *Tx) Fail(err error) { tx.Records.source.try(func() error { return err }) }
