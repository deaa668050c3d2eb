package tokenwatch

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lastword-gateway/lastword/auth"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/waits"
)

const subjectsPerRead = 1000

// Watcher watches the tokens of a node's connections for rotations. It learns of one from
// the store's notification, and also polls in case that is lost. It implements store.Listener.
type Watcher struct {
	authority     *auth.Authority
	storeClock    func() time.Time
	maxPerSubject int

	mu        sync.Mutex
	bySubject map[string][]*Token
	// byHiddenName has the subjects of bySubject by their auth.HiddenName.
	byHiddenName map[string]string
	toCheck      map[string]struct{}
	notifiedAt   time.Time
	wake         chan struct{}
}

// NewWatcher returns a watcher that does nothing until Run.
func NewWatcher(authority *auth.Authority, storeClock func() time.Time, maxPerSubject int) *Watcher {
	return &Watcher{
		authority: authority, storeClock: storeClock, maxPerSubject: maxPerSubject,
		bySubject: map[string][]*Token{}, byHiddenName: map[string]string{},
		toCheck: map[string]struct{}{}, wake: make(chan struct{}, 1),
	}
}

// Add registers the token of a connection that has just authenticated. It refuses a subject
// that has too many connections.
func (w *Watcher) Add(identity *auth.Identity, conn Conn) (*Token, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := &Token{Identity: identity, watcher: w, conn: conn, index: -1, ends: identity.ExpiresAt}
	if identity.APIKey {
		return t, nil
	}
	tokens := w.bySubject[identity.Subject]
	if len(tokens) >= w.maxPerSubject {
		return nil, problem.New(problem.RateLimited, "the subject has %d connections already; close some", len(tokens))
	}
	if tokens == nil {
		w.byHiddenName[auth.HiddenName(identity.Subject)] = identity.Subject
	}
	t.index, w.bySubject[identity.Subject] = len(tokens), append(tokens, t)
	return t, nil
}

func (w *Watcher) remove(t *Token) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if t.index < 0 {
		return
	}
	subject := t.Identity.Subject
	tokens := w.bySubject[subject]
	last := len(tokens) - 1
	tokens[t.index], tokens[last].index = tokens[last], t.index
	tokens[last], t.index = nil, -1
	if w.bySubject[subject] = tokens[:last]; last == 0 {
		delete(w.bySubject, subject)
		delete(w.byHiddenName, auth.HiddenName(subject))
	}
}

// Count returns how many connections hold a token of a subject, or with a device of that one alone.
func (w *Watcher) Count(subject, device string) (count int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, t := range w.bySubject[subject] {
		if device == "" || t.Identity.Device == device {
			count++
		}
	}
	return count
}

// Apply warns the subject's connections whose tokens a rotation has made stale.
func (w *Watcher) Apply(subject string, rotation auth.Rotation) {
	if rotation.Latest() == 0 {
		return
	}
	w.mu.Lock()
	tokens := slices.Clone(w.bySubject[subject])
	w.mu.Unlock()
	clockAhead := time.Until(w.storeClock())
	for _, t := range tokens {
		t.rotate(rotation, clockAhead)
	}
}

// Notify implements store.Listener.
func (w *Watcher) Notify(name []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	subject, named := auth.RotatedSubject(string(name))
	if !named {
		subject = w.byHiddenName[string(name)]
	}
	w.notifiedAt = time.Now()
	w.scheduleCheck(subject)
}

// Resync implements store.Listener.
func (w *Watcher) Resync() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for subject := range w.bySubject {
		w.scheduleCheck(subject)
	}
}

// recheckIfRecent covers a rotation whose notification came after a token was verified
// and before its watch was started.
func (w *Watcher) recheckIfRecent(subject string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.notifiedAt) <= store.Timeout {
		w.scheduleCheck(subject)
	}
}

// scheduleCheck needs mu.
func (w *Watcher) scheduleCheck(subject string) {
	if w.bySubject[subject] == nil {
		return
	}
	w.toCheck[subject] = struct{}{}
	waits.Wake(w.wake)
}

// Run checks a subject as soon as it is scheduled, and all subjects at each interval, until ctx ends.
func (w *Watcher) Run(ctx context.Context, interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			w.Resync()
		case <-w.wake:
			w.checkScheduled(ctx)
		}
	}
}

func (w *Watcher) checkScheduled(ctx context.Context) {
	w.mu.Lock()
	toCheck := slices.Collect(maps.Keys(w.toCheck))
	w.toCheck = map[string]struct{}{}
	w.mu.Unlock()
	for subjects := range slices.Chunk(toCheck, subjectsPerRead) {
		rotations, err := w.authority.Rotations(ctx, subjects)
		if err != nil {
			return // An outage closes nothing, and the next interval asks again.
		}
		for i, rotation := range rotations {
			w.Apply(subjects[i], rotation)
		}
	}
}
