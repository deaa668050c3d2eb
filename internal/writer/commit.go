package writer

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/lastword-gateway/lastword/internal/eventlog"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/store"
)

// loaded is a session as this node last saw it. It may be out of date, which the
// store's version check reveals.
type loaded struct {
	session.Session
	version store.Version
	mark    eventlog.Mark
}

// attempt is one try at committing a group.
type attempt struct {
	*Writer
	line   *line
	group  []Change
	insist bool
	// current is true once the store has confirmed the loaded version during this
	// attempt, which is after every change in the group was submitted.
	current  bool
	refusals []error
}

// commit returns each change's result.
func (w *Writer) commit(l *line, group []Change) []error {
	ctx, cancel := context.WithDeadline(context.Background(), group[0].deadline)
	defer cancel()
	results := make([]error, len(group))
	for try := 0; ; try++ {
		a := attempt{Writer: w, line: l, group: group, insist: try > 0, refusals: results}
		err := a.run(ctx)
		if err == nil {
			return results
		}
		// After any doubt the mark is dropped with the state, so it never covers a
		// seq twice.
		l.loaded = nil
		if !errors.Is(err, store.ErrConflict) {
			// Such a commit may have been stored, so only its producer may repeat it.
			for i := range results {
				results[i] = err
			}
			return results
		}
		if try > 1 {
			time.Sleep(rand.N(time.Duration(min(try, 10)) * time.Millisecond))
		}
	}
}

func (a *attempt) run(ctx context.Context) error {
	erasure := a.group[0].erasure
	if a.line.loaded == nil || erasure != nil {
		if err := a.load(ctx); err != nil {
			return err
		}
	}
	if erasure != nil {
		return a.erase(ctx, erasure.seal)
	}
	tx, err := a.apply(ctx)
	if err != nil {
		return err
	}
	if !tx.Changed() {
		// Even a refusal or a count of duplicates must rest on the present state.
		if !a.current {
			_, err = a.read(ctx, store.Query{})
		}
		return err
	}

	started, before := time.Now(), a.line.loaded
	commit := a.newCommit()
	next, err := tx.Prepare(commit, func(query store.Query) (store.Snapshot, error) { return a.read(ctx, query) })
	if err != nil {
		return err
	}
	version, err := a.store.Commit(ctx, commit)
	if err != nil {
		return storeError(err)
	}
	a.observe(Committed{
		Session: a.line.id, Events: int(next.Head.Seq - before.Head.Seq), Took: time.Since(started), Deliveries: tx.Deliveries(),
	})
	before.Session, before.version = next, version
	return nil
}

func (a *attempt) load(ctx context.Context) error {
	snapshot, err := a.store.Read(ctx, store.Query{Session: a.line.id, State: true, Keys: true})
	if err != nil {
		return storeError(err)
	}
	s, err := session.Load(a.line.id, snapshot)
	if err != nil {
		return err
	}
	a.line.loaded, a.current = &loaded{Session: s, version: snapshot.Version, mark: eventlog.NewMark()}, true
	return nil
}

// apply runs the group, again and again until it has had every record it asks for.
func (a *attempt) apply(ctx context.Context) (*session.Tx, error) {
	var fetched map[string][]byte
	for {
		tx := a.rules.Begin(a.line.loaded.Session, a.line.loaded.mark, a.store.Now(), fetched)
		for i, change := range a.group {
			a.refusals[i] = tx.Try(change.Apply)
		}
		tx.Settle()
		missing := tx.Missing()
		if len(missing) == 0 {
			return tx, nil
		}
		snapshot, err := a.read(ctx, store.Query{Records: missing})
		if err != nil {
			return nil, err
		}
		if fetched == nil {
			fetched = make(map[string][]byte, len(missing))
		}
		found := false
		for i, name := range missing {
			fetched[name] = snapshot.Records[i]
			found = found || snapshot.Records[i] != nil
		}
		if !found {
			return tx, nil
		}
	}
}

// read fails with store.ErrConflict unless the session is still as it was loaded.
func (a *attempt) read(ctx context.Context, query store.Query) (store.Snapshot, error) {
	query.Session = a.line.id
	snapshot, err := a.store.Read(ctx, query)
	if err != nil {
		return snapshot, storeError(err)
	}
	if snapshot.Version != a.line.loaded.version {
		return snapshot, store.ErrConflict
	}
	a.current = true
	return snapshot, nil
}

func (a *attempt) erase(ctx context.Context, seal bool) error {
	s := &a.line.loaded.Session
	if a.refusals[0] = s.CheckExists(); a.refusals[0] != nil && (!seal || s.Exists) {
		return nil
	}
	commit := a.newCommit()
	s.PrepareErase(commit, seal, a.store.Now())
	a.line.loaded, a.refusals[0] = nil, nil
	_, err := a.store.Commit(ctx, commit)
	return storeError(err)
}

func (a *attempt) newCommit() *store.Commit {
	commit := &store.Commit{Session: a.line.id, Prev: a.line.loaded.version, Insist: a.insist}
	for _, change := range a.group {
		if change.Spends != nil {
			commit.Spent = append(commit.Spent, *change.Spends)
		}
	}
	return commit
}

func storeError(err error) error {
	if err == nil || errors.Is(err, store.ErrConflict) {
		return err
	}
	return problem.StoreDown(err)
}
