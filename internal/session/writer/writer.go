// Package writer is a node's only way to change a session. It runs each session's changes
// in order, and stores all that are waiting in one commit.
//
// A change joins its session's queue (queue.go). The waiting changes are taken as a group,
// and applied to the cached session to make a commit (prepare.go). The store accepts that
// only if the session has not changed since it was cached. Otherwise the writer loads the
// session and applies the group again (commit.go).
//
// A streamed body goes through a Stream, in which deltas wait briefly for each other (stream.go).
package writer

import (
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/lastword-gateway/lastword/internal/panics"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/quota"
	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/tracing"
)

var errClosed = problem.StoreDown(errors.New("the gateway is shutting down"))

// Change is one caller's change of a session.
type Change struct {
	// Size is about how many bytes it adds.
	Size int
	// Apply runs once for each try at a commit, so it must overwrite any result that it
	// gives its caller, and not add to it. An error undoes this change and no other. So does
	// a panic, after which Done gets panics.ErrPanicked. Apply may run on the goroutine that
	// submits it.
	Apply func(*session.Tx) error
	// Done is called once, with nil if the change is stored. It must return quickly.
	Done func(error)
	// Fires is the deadline that the change acts on, if any. It leaves the store's index
	// only if the change is stored.
	Fires *store.Deadline

	erasure  *erasure
	deadline time.Time
	// refusal is what Apply last returned.
	refusal error
	// startsGroup keeps the change out of the group of those before it.
	startsGroup bool
}

func (c *Change) panicked() bool { return errors.Is(c.refusal, panics.ErrPanicked) }

type erasure struct{ seal bool }

// Committed describes a stored commit.
type Committed struct {
	Session string
	Events  int
	Took    time.Duration
	// Calls are the requests to backends that this node must now make.
	Calls []session.Call
}

// Options configure a writer. The zero value is usable.
type Options struct {
	// Guard contains a panic in a rule or a callback.
	Guard panics.Guard
	// OnCommit, if not nil, is called after each commit, before the Done of its changes.
	OnCommit func(Committed)
	// Quotas, if not nil, counts each commit and may refuse it.
	Quotas *quota.Meter
	// Tracer, if not nil, exports the spans that commits end. It needs a Logger.
	Tracer *tracing.Tracer
	Logger *slog.Logger
	// DeltaWindow is the longest that a Stream holds a delta.
	DeltaWindow time.Duration
}

// Writer is safe for concurrent use.
type Writer struct {
	store store.Sessions
	rules *session.Rules
	opts  Options

	mu      sync.Mutex
	queues  map[string]*queue
	closed  bool
	sweeper *time.Timer
	// window is nil while no stream waits for its end.
	window chan struct{}
	// running counts the busy queues, and the holds.
	running sync.WaitGroup
}

// New returns a writer, which must be closed.
func New(st store.Sessions, rules *session.Rules, opts Options) *Writer {
	w := &Writer{store: st, rules: rules, opts: opts, queues: map[string]*queue{}}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sweeper = time.AfterFunc(idleLimit, w.unloadIdle)
	return w
}

// Submit queues a change, and never waits for the store. Done follows within store.Timeout.
func (w *Writer) Submit(id string, change Change) {
	change.deadline = time.Now().Add(store.Timeout)
	if q := w.enqueue(id, change); q != nil {
		w.nextGroup(q).startWithoutWaiting()
	}
}

// Do is Submit, and waits.
func (w *Writer) Do(id string, size int, apply func(*session.Tx) error) error {
	return w.wait(id, Change{Size: size, Apply: apply}, &hold{})
}

// For returns Do for one session.
func (w *Writer) For(id string) Do {
	return func(size int, apply func(*session.Tx) error) error { return w.Do(id, size, apply) }
}

// Get is Do for a change that has a result.
func Get[T any](w *Writer, id string, size int, apply func(*session.Tx) (T, error)) (result T, err error) {
	err = w.Do(id, size, func(tx *session.Tx) (err error) {
		result, err = apply(tx)
		return err
	})
	return result, err
}

// InSteps is Get for a change that may first need some commits of other work. It runs until step is done.
func InSteps[T any](w *Writer, id string, size int, step func(*session.Tx) (result T, done bool, err error)) (result T, err error) {
	for done := false; !done && err == nil; {
		err = w.Do(id, size, func(tx *session.Tx) (err error) {
			result, done, err = step(tx)
			return err
		})
	}
	return result, err
}

// GetLater is Submit for a change that has a result.
func GetLater[T any](w *Writer, id string, size int, apply func(*session.Tx) (T, error), done func(T, error)) {
	var result T
	w.Submit(id, Change{
		Size: size,
		Apply: func(tx *session.Tx) (err error) {
			result, err = apply(tx)
			return err
		},
		Done: func(err error) { done(result, err) },
	})
}

// Erase removes a session. With seal, its id is then refused for as long as the store
// keeps an unused session.
func (w *Writer) Erase(id string, seal bool) error {
	return w.wait(id, Change{erasure: &erasure{seal: seal}}, &hold{})
}

// wait queues a change, in the place that is held if one is, and returns its result.
func (w *Writer) wait(id string, change Change, held *hold) error {
	done := make(chan error, 1)
	change.Done, change.deadline = func(err error) { done <- err }, time.Now().Add(store.Timeout)
	var q *queue
	if held.queue != nil {
		q = held.end(change)
	} else {
		q = w.enqueue(id, change)
	}
	if q != nil {
		w.nextGroup(q).start()
	}
	return <-done
}

// guard runs work, and returns panics.ErrPanicked if it panics.
func (w *Writer) guard(id string, work func() error) error {
	return w.opts.Guard.Run(panics.Rule, id, work)
}

// callDone gives a change its result. A panic in Done affects nothing else.
func (w *Writer) callDone(id string, change *Change, err error) {
	_ = w.guard(id, func() error {
		change.Done(err)
		return nil
	})
}

// Close refuses new changes, and waits for those already queued.
func (w *Writer) Close() {
	w.mu.Lock()
	w.closed = true
	w.sweeper.Stop()
	w.mu.Unlock()
	w.running.Wait()
}
