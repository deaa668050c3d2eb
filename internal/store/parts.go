package store

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastword-gateway/lastword/internal/problem"
)

// WriterBytes is the length of the prefix that the versions of one Versions share.
const WriterBytes = 12

// Versions hands out commit ids: a random name for this writer, then a count.
type Versions struct {
	writer string
	count  atomic.Uint64
}

// NewVersions starts a writer that no other has been.
func NewVersions() *Versions { return &Versions{writer: rand.Text()[:WriterBytes]} }

// Next returns a new id, in letters and digits.
func (v *Versions) Next() Version { return Version(v.writer + strconv.FormatUint(v.count.Add(1), 36)) }

// Made reports whether a version is this writer's.
func (v *Versions) Made(version Version) bool { return strings.HasPrefix(string(version), v.writer) }

// CommitAside implements StartCommit by running a store's Commit on a goroutine.
func CommitAside(run func(context.Context, *Commit) (Version, error), commit *Commit, deadline time.Time, done Done) {
	go func() {
		ctx, cancel := context.WithDeadline(context.Background(), deadline)
		defer cancel()
		done(run(ctx, commit))
	}()
}

// Listeners maps topics to their listeners. The zero value is ready.
type Listeners struct {
	mu      sync.RWMutex
	byTopic map[string]Listener
}

// Watch implements Notifier.
func (l *Listeners) Watch(topic string, listener Listener) (stop func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byTopic == nil {
		l.byTopic = map[string]Listener{}
	}
	l.byTopic[topic] = listener
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.byTopic[topic] == listener {
			delete(l.byTopic, topic)
		}
	}
}

// Of returns a topic's listener, or nil.
func (l *Listeners) Of(topic string) Listener {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.byTopic[topic]
}

// Topics returns the topics that have a listener.
func (l *Listeners) Topics() []string {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.Collect(maps.Keys(l.byTopic))
}

// Read is one read on a caller's behalf: bounded by Timeout, and failing with the
// error that the caller should see.
func Read(ctx context.Context, sessions Sessions, query Query) (Snapshot, error) {
	return Call(ctx, func(ctx context.Context) (Snapshot, error) { return sessions.Read(ctx, query) })
}

// Call is Read for any other method of a store.
func Call[T any](ctx context.Context, method func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	result, err := method(ctx)
	if err != nil {
		return result, problem.StoreDown(err)
	}
	return result, nil
}
