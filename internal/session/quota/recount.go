package quota

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/waits"
)

const (
	// tick is how often a node reports its subjects' bytes, and recounts the tallies that are due.
	tick = time.Second
	// sweepEvery is how often it recounts every session. That takes in those that were written without
	// a quota, or while the counters were down.
	sweepEvery = time.Hour
	// sessionsAtOnce are recounted together, so that they share round trips and syncs.
	sessionsAtOnce = 512
)

// Run keeps the counts true until ctx ends.
func (m *Meter) Run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() {
		m.every(ctx, tick, func() error { m.reportSubjects(); return nil })
		m.reportSubjects()
	})
	if len(m.opts.Quotas) == 0 {
		if err := m.removeTallies(ctx); err != nil && ctx.Err() == nil {
			m.opts.OnFailure(err)
		}
		return
	}
	workers.Go(func() { m.every(ctx, sweepEvery, func() error { return m.sweep(ctx) }) })
	m.every(ctx, tick, func() error { return m.recountDue(ctx) })
}

// every runs work now, and again after each pause. A failure is tried again sooner.
func (m *Meter) every(ctx context.Context, pause time.Duration, work func() error) {
	for ctx.Err() == nil {
		wait := pause
		if err := work(); err != nil && ctx.Err() == nil {
			m.opts.OnFailure(err)
			wait = min(pause, holdFor)
		}
		_ = waits.Sleep(ctx, wait)
	}
}

// removeTallies clears up after quotas that have been taken out of the settings. Their tallies
// would otherwise name sessions that are later erased.
func (m *Meter) removeTallies(ctx context.Context) error {
	return m.eachDue(ctx, store.Never, func(id string) error {
		_, err := m.count(ctx, store.Tally{Session: id})
		return err
	})
}

// miss notes a session whose tally could not be set. If too many wait, it is left to the next sweep.
func (m *Meter) miss(id string, cause error) {
	m.opts.OnFailure(cause)
	select {
	case m.missed <- id:
	default:
	}
}

func (m *Meter) recountDue(ctx context.Context) error {
	if err := m.eachDue(ctx, m.store.Now(), func(id string) error { return m.recount(ctx, id) }); err != nil {
		return err
	}
	for range len(m.missed) {
		id := <-m.missed
		if err := m.recount(ctx, id); err != nil {
			m.miss(id, err)
			return err
		}
	}
	return nil
}

// eachDue needs work to move or remove the session's tally, unless a writer has.
func (m *Meter) eachDue(ctx context.Context, by time.Time, work func(id string) error) error {
	for {
		due, err := store.Bounded(ctx, func(ctx context.Context) ([]string, error) { return m.store.DueTallies(ctx, by, sessionsAtOnce) })
		if err == nil {
			err = together(due, work)
		}
		if err != nil || len(due) < sessionsAtOnce {
			return err
		}
	}
}

func (m *Meter) sweep(ctx context.Context) error {
	for after := ""; ; {
		listed, err := store.Bounded(ctx, func(ctx context.Context) ([]store.Listed, error) {
			return m.store.Named(ctx, "", after, sessionsAtOnce)
		})
		if err != nil {
			return err
		}
		if len(listed) == 0 {
			m.swept.Store(true)
			return nil
		}
		ids := make([]string, len(listed))
		for i, l := range listed {
			ids[i], after = l.Session, l.Session
		}
		if err := together(ids, func(id string) error { return m.recount(ctx, id) }); err != nil {
			return err
		}
	}
}

func together(ids []string, work func(id string) error) error {
	errs := make([]error, len(ids))
	var workers sync.WaitGroup
	for i, id := range ids {
		workers.Go(func() { errs[i] = work(id) })
	}
	workers.Wait()
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// Recount follows a commit that no writer made.
func (m *Meter) Recount(ctx context.Context, id string) {
	if len(m.scopesOf(id)) == 0 {
		return
	}
	if err := m.recount(ctx, id); err != nil && ctx.Err() == nil {
		m.miss(id, err)
	}
}

// recount sets a session's tally to what the store holds, unless a writer has set it lately.
func (m *Meter) recount(ctx context.Context, id string) error {
	for {
		tally, version, err := m.read(ctx, id)
		if err != nil {
			return err
		}
		if stored, err := m.count(ctx, tally); err != nil || !stored || version == "" {
			return err
		}
		// An erasure since the read has left no tally to yield to.
		if now, err := store.Read(ctx, m.store, store.Query{Session: id}); err != nil || now.Version != "" {
			return err
		}
	}
}

// read returns a session's true tally. version is empty if the tally is a removal.
func (m *Meter) read(ctx context.Context, id string) (tally store.Tally, version store.Version, err error) {
	tally = store.Tally{Session: id, At: m.store.Now(), Yields: true}
	scopes := m.scopesOf(id)
	if len(scopes) == 0 {
		return tally, "", nil
	}
	snapshot, err := store.Read(ctx, m.store, store.Query{Session: id, State: true, Keys: true, Expiry: true})
	if err != nil {
		return tally, "", err
	}
	s, unreadable := session.Load(id, snapshot)
	if unreadable != nil {
		// It must not keep the others from being counted.
		m.opts.OnFailure(errors.Join(errors.New("session "+id+" is not counted"), unreadable))
		return tally, "", nil
	}
	tally.Usage, err = s.Usage(func([]string) (int64, error) {
		return store.Bounded(ctx, func(ctx context.Context) (int64, error) { return m.store.RecordBytes(ctx, id, nil) })
	})
	if err != nil || tally.Usage.Sessions == 0 {
		return tally, "", err
	}
	for _, s := range scopes {
		tally.Under = append(tally.Under, store.Bound{Prefix: s.prefix})
	}
	// A commit that puts the expiry off need not move the tally, which then finds the session still there.
	if tally.Due = snapshot.Expires; tally.Due.Before(tally.At.Add(tick)) {
		tally.Due = tally.At.Add(tick)
	}
	return tally, snapshot.Version, nil
}

func (m *Meter) count(ctx context.Context, tally store.Tally) (stored bool, err error) {
	return store.Bounded(ctx, func(ctx context.Context) (bool, error) {
		_, stored, err := m.store.Count(ctx, tally)
		return stored, err
	})
}
