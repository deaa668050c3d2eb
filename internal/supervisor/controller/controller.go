//go:build linux || darwin

// Package controller is the main loop of `lastword run`. It holds a session's lease,
// starts and stops the agent's process (the runner), and turns its output into events.
// Package supervisor describes how it works with the keeper and the spool.
//
// The controller has no durable state: the gateway stores the run's record, and the spool
// holds the output that is not yet in the log. Its work is divided into terms, one for
// each time that it gets the lease. A term goes through three stages:
//
//   - takeOver checks that the previous controller is gone, and takes the lease.
//   - adopt attaches to the recorded runner, if there is one.
//   - serve loops. It commits the runner's output, forwards viewers' commands, and calls
//     advance to begin turns and to start or stop runners.
//
// A crash, a handover, a lapsed lease and a broken link to the runner are all handled in
// the same way: a new term starts from the record and the spool.
package controller

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/procid"
	"github.com/lastword-gateway/lastword/internal/session/run"
	"github.com/lastword-gateway/lastword/internal/supervisor/keeper"
	"github.com/lastword-gateway/lastword/internal/supervisor/process"
	"github.com/lastword-gateway/lastword/internal/supervisor/runapi"
)

// HandoverSignal asks a controller to exit and leave its runner to a successor.
const HandoverSignal = syscall.SIGUSR1

// shutdownWait is how long a stopping controller waits for a gateway that is down.
const shutdownWait = 5 * time.Second

// Options are what `lastword run` was asked to do.
type Options struct {
	Command []string
	// Bridge, if set, holds the arguments with which this program runs Command and translates for it.
	Bridge []string
	// Agent is empty for the name that the session has, or else the command's.
	Agent string
	Text  bool
	// Once, which needs Text, gives the runner Input and then closes its input.
	Once  bool
	Input []byte
	// CredentialCommand prints the credential of one turn.
	CredentialCommand string

	WorkFolder string
	Ignore     []string
	SaveEvery  time.Duration

	Sandbox    string
	SpoolDir   string
	SpoolBytes int64
	// Grace is how long a runner has between the stop signal and SIGKILL.
	Grace time.Duration

	Handover, Force bool
	// Allowed are the subjects whose commands may reach the runner.
	Allowed session.Subjects

	// Seat is set for a session that is served under a prefix, and Root is then that of its Home.
	Seat Seat
	Root string
	// LastTry says that nobody will try again after an error, so the viewer who waits must be told of it.
	LastTry bool

	// Signals delivers the process's signals. HandoverSignal and SIGHUP make the controller
	// exit and leave the runner alive. Any other stops the runner, and a second one kills it.
	Signals <-chan os.Signal
	// Offline reports whether the gateway is out of reach.
	Offline func() bool
	// Stderr gets the runner's standard error, and Note the controller's own lines.
	Stderr io.Writer
	Note   func(format string, args ...any)
}

// controller holds the state that carries over from one term to the next.
type controller struct {
	Options
	api  runapi.Session
	host keeper.Host
	self procid.Identity

	// current is the runner that this controller has the right to signal, if any.
	current atomic.Pointer[run.Runner]
	// stopping closes once signal is set.
	stopping chan struct{}
	signal   syscall.Signal
	stop     struct {
		sync.Mutex
		instance string
		done     chan struct{}
	}

	// home is the session's, as of the first term. It is zero without a Seat.
	home session.Home
	// fence is the lease's fence in the latest term, or 0 before the first.
	fence int64
	// supervised is true once this controller has had a live runner. folderReady is true once
	// it has restored or created the work folder.
	supervised, folderReady bool
	// relinks counts the links to the runner that broke in quick succession. lastBreak is
	// when the latest did.
	relinks   int
	lastBreak time.Time
	warned    sync.Map
	speech    speech
}

// ErrDeleted ends a run whose session the gateway no longer has.
var ErrDeleted = errors.New("the session was deleted, so its runner was stopped")

var (
	errDetached    = errors.New("detached")
	errInterrupted = errors.New("interrupted")
	errAbandoned   = errors.New("stopped before all of the runner's output was stored; the rest is in the spool, for the next `lastword run`")
)

// finished is the error with which a term reports the run's normal end. It carries the
// runner's exit code.
type finished struct{ code int }

func (finished) Error() string { return "the run has finished" }

// Run supervises the session's agent until it ends, and returns its exit code. After an
// error or a handover, a live runner is left running for the next controller.
func Run(ctx context.Context, api runapi.Session, options Options) (code int, err error) {
	c := &controller{
		Options: options, api: api, host: keeper.Host{Sandbox: options.Sandbox},
		self: process.Identify(os.Getpid()), stopping: make(chan struct{}),
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	go c.handleSignals(ctx, abort)
	for err = c.runTerm(ctx); ctx.Err() == nil && needsNewTerm(err); {
		err = c.runTerm(ctx)
	}
	if end, ok := errors.AsType[finished](err); ok {
		return end.code, nil
	}
	if errors.Is(context.Cause(ctx), errDetached) {
		c.Note("detached; the runner is left to the next `lastword run`")
		return 0, nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return 1, err
}

func needsNewTerm(err error) bool {
	return errors.Is(err, errRelink) || runapi.Refused(err, problem.Fenced) || runapi.Refused(err, problem.Gone)
}

// handleSignals runs on its own goroutine, since the term may be blocked on the gateway.
func (c *controller) handleSignals(ctx context.Context, abort context.CancelCauseFunc) {
	for {
		select {
		case <-ctx.Done():
			return
		case received := <-c.Signals:
			switch signal, _ := received.(syscall.Signal); {
			case signal == HandoverSignal || signal == syscall.SIGHUP:
				abort(errDetached)
			case c.isStopping():
				if runner := c.current.Load(); runner != nil {
					c.signalRunner(ctx, runner, syscall.SIGKILL)
				}
				abort(errAbandoned)
			default:
				c.signal = signal
				close(c.stopping)
				go c.shutDown(ctx, abort)
			}
		}
	}
}

// shutDown stops the runner after a signal. It aborts the run if the gateway is
// unreachable, since the remaining output could not be stored.
func (c *controller) shutDown(ctx context.Context, abort context.CancelCauseFunc) {
	if c.current.Load() == nil && c.Offline() {
		abort(errInterrupted)
	}
	c.stopRunner(ctx, c.signal)
	c.awaitStop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(shutdownWait):
			if c.Offline() {
				abort(errAbandoned)
			}
		}
	}
}

func (c *controller) isStopping() bool {
	select {
	case <-c.stopping:
		return true
	default:
		return false
	}
}

// stopRunner starts to stop the current runner, and returns at once. Calling it again for
// the same runner does nothing. The stop continues even if the term ends.
func (c *controller) stopRunner(ctx context.Context, signal syscall.Signal) {
	c.stop.Lock()
	defer c.stop.Unlock()
	runner := c.current.Load()
	if runner == nil || runner.Instance == c.stop.instance {
		return
	}
	done := make(chan struct{})
	c.stop.instance, c.stop.done = runner.Instance, done
	go func() {
		defer close(done)
		c.signalRunner(context.WithoutCancel(ctx), runner, signal)
	}()
}

func (c *controller) signalRunner(ctx context.Context, runner *run.Runner, signal syscall.Signal) {
	if err := c.host.Stop(ctx, keeper.StopRequest{Runner: *runner, Signal: signal, Grace: c.Grace}); err != nil {
		c.Note("the runner could not be stopped: %v", err)
	}
}

// awaitStop waits until the last stopRunner has ended or killed the runner's process
// group.
func (c *controller) awaitStop() {
	c.stop.Lock()
	done := c.stop.done
	c.stop.Unlock()
	if done != nil {
		<-done
	}
}

// warnOnce writes a line the first time that it sees key, and reports whether it did.
func (c *controller) warnOnce(key, format string, args ...any) bool {
	_, before := c.warned.LoadOrStore(key, true)
	if !before {
		c.Note(format, args...)
	}
	return !before
}
