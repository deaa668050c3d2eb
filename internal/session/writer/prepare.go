package writer

import (
	"context"
	"errors"
	"time"

	"github.com/lastword-gateway/lastword/internal/log/eventlog"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/store"
)

var (
	// errWouldBlock stands for a read that was not made, because the group is inline.
	errWouldBlock = errors.New("the commit needs a read")
	// errApplyPanicked ends a try in which the Apply of a change panicked.
	errApplyPanicked = errors.New("a change panicked")
)

// cachedSession is a session as this node last saw it. It may be out of date, which the
// store's version check reveals.
type cachedSession struct {
	session.Session
	version store.Version
	mark    eventlog.Mark
}

// prepare fills in the commit, unless the changes leave the session as it is.
func (g *group) prepare() (changed bool, err error) {
	g.commit = store.Commit{Session: g.queue.id, Prev: g.queue.cached.version, ReserveRetry: g.conflicts > 0}
	if erasure := g.changes[0].erasure; erasure != nil {
		if err := g.storeTombstone(); err != nil {
			return false, err
		}
		return g.prepareErasure(erasure.seal), nil
	}
	if err := g.queue.cached.CheckWritable(); err != nil {
		return false, err
	}
	if err := g.apply(); err != nil {
		return false, err
	}
	if !g.tx.Changed() {
		// No commit will check the version, and a refusal or a count of duplicates must not
		// come from a stale cache.
		if !g.confirmed {
			_, err = g.read(store.Query{})
		}
		return false, err
	}
	for i := range g.changes {
		if change := &g.changes[i]; change.Fires != nil && change.refusal == nil {
			g.commit.Fired = append(g.commit.Fired, *change.Fires)
		}
	}
	g.started, g.spans = time.Now(), g.tx.Spans()
	g.next, err = g.tx.Prepare(&g.commit)
	g.report = Committed{Session: g.queue.id, Events: int(g.next.Head.Seq - g.queue.cached.Head.Seq), Calls: g.tx.Calls()}
	return true, err
}

// prepareErasure refuses a session that is sealed already, or that does not exist and is not to
// be sealed. An unfinished import counts as existing. The refused erase is committed all the same,
// unless it would lift a seal: the store may have remains of an expired session, or an earlier erase
// that its replicas lack.
func (g *group) prepareErasure(seal bool) (changed bool) {
	s := &g.queue.cached.Session
	refusal := s.CheckExists()
	if (seal && !s.Exists) || s.Importer() != "" {
		refusal = nil
	}
	if g.changes[0].refusal = refusal; s.CheckOpen() != nil && !seal {
		return false
	}
	if session.PrepareErase(s, &g.commit, seal, g.store.Now()); refusal != nil {
		g.commit.Notifications = nil
	}
	g.spans = s.ErasedSpans(g.store.Now().UnixMilli())
	return true
}

// storeTombstone stores the session's tombstone, if it needs one.
func (g *group) storeTombstone() error {
	commit := session.PrepareTombstone(&g.queue.cached.Session, g.store.Now())
	if commit == nil {
		return nil
	}
	ctx, cancel := context.WithDeadline(context.Background(), g.deadline())
	defer cancel()
	// After a conflict, an earlier try has stored it.
	if _, err := g.store.Commit(ctx, commit); !errors.Is(err, store.ErrConflict) {
		return storeError(err)
	}
	return nil
}

// loadIfNeeded fills the cache if it is empty. An erasure always starts from a fresh read.
func (g *group) loadIfNeeded() error {
	if g.queue.cached != nil && g.changes[0].erasure == nil {
		return nil
	}
	snapshot, err := g.readAnyVersion(store.Query{State: true, Keys: true})
	if err != nil {
		return err
	}
	s, err := session.Load(g.queue.id, snapshot)
	if err != nil {
		return err
	}
	g.queue.cached, g.confirmed = &cachedSession{Session: s, version: snapshot.Version, mark: eventlog.NewMark()}, true
	return nil
}

// apply runs the changes. If they ask for records that have not been fetched, it fetches
// those and runs the changes again.
func (g *group) apply() error {
	g.source = session.Source{Read: g.read}
	for {
		g.tx = *g.rules.Begin(g.queue.cached.Session, g.queue.cached.mark, g.store.Now(), &g.source)
		if err := g.applyOnce(); err != nil {
			return err
		}
		g.tx.DispatchReady()
		if again, err := g.tx.Records.FetchMissing(); !again || err != nil {
			return err
		}
	}
}

// applyOnce runs each change, except those that panicked in an earlier try.
func (g *group) applyOnce() (err error) {
	for i := range g.changes {
		change := &g.changes[i]
		if change.panicked() {
			continue
		}
		// The guard is inside Try, so that Try sees an error and undoes the change.
		change.refusal = g.tx.Try(func(tx *session.Tx) error {
			return g.guard(g.queue.id, func() error { return change.Apply(tx) })
		})
		if change.panicked() {
			err = errApplyPanicked
		}
	}
	return err
}

// read fails with store.ErrConflict unless the session is still as it was loaded.
func (g *group) read(query store.Query) (store.Snapshot, error) {
	snapshot, err := g.readAnyVersion(query)
	if err != nil {
		return snapshot, err
	}
	if snapshot.Version != g.queue.cached.version {
		return snapshot, store.ErrConflict
	}
	g.confirmed = true
	return snapshot, nil
}

func (g *group) readAnyVersion(query store.Query) (store.Snapshot, error) {
	if g.inline {
		return store.Snapshot{}, errWouldBlock
	}
	ctx, cancel := context.WithDeadline(context.Background(), g.deadline())
	defer cancel()
	query.Session = g.queue.id
	snapshot, err := g.store.Read(ctx, query)
	return snapshot, storeError(err)
}
