//go:build linux || darwin

package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session/procid"
	"github.com/lastword-gateway/lastword/internal/session/recovery"
	"github.com/lastword-gateway/lastword/internal/session/run"
	"github.com/lastword-gateway/lastword/internal/supervisor/keeper"
	"github.com/lastword-gateway/lastword/internal/supervisor/process"
	"github.com/lastword-gateway/lastword/internal/supervisor/runapi"
	"github.com/lastword-gateway/lastword/internal/waits"
)

// HandoverTimeout is how long the previous controller gets to exit after HandoverSignal.
const HandoverTimeout = 30 * time.Second

// takeOver takes the session's lease, and returns why that was allowed. The reason is ""
// when this controller is taking its own lease again.
func (c *controller) takeOver(ctx context.Context) (view run.View, reason recovery.Reason, err error) {
	for {
		view, err = c.api.Run(ctx)
		if c.fence != 0 {
			err = c.checkStillOurs(ctx, view, err)
		} else if err == nil {
			reason, err = c.checkTakeover(ctx, view)
		}
		if err != nil {
			return view, reason, err
		}
		examined := view.Fence
		view, err = c.api.TakeOver(ctx, run.Takeover{
			Controller: c.self, Fence: examined, Reason: reason, Force: c.Force && c.fence == 0, Agent: c.Agent, Folder: c.WorkFolder != "",
			Root: c.Root, Allowed: c.Allowed,
		})
		// If two controllers race for the lease, the loser goes round again, so that its error
		// names the winner.
		if !runapi.Refused(err, problem.LeaseHeld) {
			return view, reason, err
		}
		if err := waits.Sleep(ctx, keeper.ExitPoll); err != nil {
			return view, reason, err
		}
	}
}

// holderOf returns the controller that the lease names. Its PID is 0 if it cannot be
// identified.
func holderOf(view run.View) (holder procid.Identity) {
	if json.Unmarshal(view.Controller, &holder) != nil {
		return procid.Identity{}
	}
	return holder
}

// CanTakeOver reports whether a new controller in this process would get the lease without taking it
// from one that is at work.
func CanTakeOver(view run.View, force bool) bool {
	if view.Controller == nil {
		return !view.Held
	}
	holder := holderOf(view)
	allowed, _ := recovery.Takeover(&recovery.Prior{Observation: process.Observe(holder), LeaseExpired: !view.Held})
	return allowed || holder.Same(process.Identify(os.Getpid())) || force && !view.Held
}

// checkStillOurs returns nil if the lease still names this controller, which may then
// take it again. It fails if the lease has passed to another or the session was deleted.
func (c *controller) checkStillOurs(ctx context.Context, view run.View, readErr error) error {
	switch {
	case readErr != nil && !runapi.Refused(readErr, problem.Gone):
		return readErr
	case holderOf(view).Same(c.self):
		return nil
	case view.Agent != "":
		c.current.Store(nil)
		return errors.New("the session's lease has passed to another; this controller leaves the runner to it")
	}
	// With the record gone, no controller could ever find the runner again.
	if runner := c.current.Load(); runner != nil {
		c.stopRunner(ctx, syscall.SIGTERM)
		c.awaitStop()
		c.discard(ctx, runner.Place)
	}
	return ErrDeleted
}

// checkTakeover decides whether a new controller may take the lease, and returns the
// reason. With --handover it first asks the previous controller to exit, and waits for
// it.
func (c *controller) checkTakeover(ctx context.Context, view run.View) (recovery.Reason, error) {
	if c.isStopping() {
		return "", errInterrupted
	}
	c.Agent = cmp.Or(c.Agent, view.Agent, filepath.Base(c.Command[0]))
	if err := c.checkOptions(ctx, view); err != nil {
		return "", err
	}
	if view.Controller == nil {
		if view.Held && !c.Force {
			return "", errors.New("another agent holds the session's lease; wait for it to finish, or take the lease with --force")
		}
		_, reason := recovery.Takeover(nil)
		return reason, nil
	}
	holder := holderOf(view)
	if holder.Same(c.self) {
		return "", nil // Under a prefix, this process tries again after an error.
	}
	prior := recovery.Prior{Observation: process.Observe(holder), LeaseExpired: !view.Held}
	if prior.HandingOver = c.Handover && prior.Exact(); prior.HandingOver {
		c.Handover = false // Signal only once, even if a third controller wins the lease meanwhile.
		if err := syscall.Kill(holder.PID, HandoverSignal); err != nil && !errors.Is(err, syscall.ESRCH) {
			return "", fmt.Errorf("ask the controller with PID %d to hand over: %w", holder.PID, err)
		}
	}
	allowed, reason := recovery.Takeover(&prior)
	for deadline := time.Now().Add(HandoverTimeout); reason == recovery.CoordinatedControllerAlive && time.Now().Before(deadline); {
		c.warnOnce("handover", "waiting for the controller with PID %d to exit (%s)", holder.PID, reason)
		if err := waits.Sleep(ctx, keeper.ExitPoll); err != nil {
			return "", err
		}
		prior.Observation = process.Observe(holder)
		allowed, reason = recovery.Takeover(&prior)
	}
	if allowed || c.Force {
		return reason, nil
	}
	advice := "stop it, or replace it with --handover"
	if reason == recovery.ControllerUnknown {
		advice = "if you know that it is, use --force"
	}
	return "", fmt.Errorf("%s (%s: PID %d on %q); %s", reason.Explain(), reason, holder.PID, holder.Host, advice)
}

// checkOptions refuses options that conflict with the run already recorded, such as
// another work folder or agent name.
func (c *controller) checkOptions(ctx context.Context, view run.View) error {
	if c.Sandbox == "" {
		if _, err := exec.LookPath(c.Command[0]); err != nil {
			return err
		}
	}
	unfinished := view.Runner != nil && !view.Finished
	switch {
	case c.Force:
	case c.Sandbox == "" && (unfinished && view.Runner.Sandbox || view.Next != nil && view.Next.Sandbox):
		return errors.New("the session's runner is in a sandbox; name it with --sandbox")
	case c.WorkFolder == "" && view.Turn != nil && view.Turn.EndSeq == 0 && view.Folder:
		return errors.New("the session's open turn saves a work folder; name it with --work-folder")
	case unfinished && usesOtherFolder(*view.Runner, c.WorkFolder):
		return fmt.Errorf("the session's runner works in %s; name that with --work-folder", view.Runner.WorkFolder)
	case unfinished && view.Agent != c.Agent:
		return fmt.Errorf("the session is being run by agent %q; leave --agent out to go on with it", view.Agent)
	}
	return c.checkManifest(ctx)
}

// usesOtherFolder reports whether the runner may still be working in a different work
// folder. Saving folder would then overwrite the saved copy of the runner's.
func usesOtherFolder(runner run.Runner, folder string) bool {
	return runner.WorkFolder != "" && runner.WorkFolder != folder && runner.Exit == nil && (runner.Sandbox || process.Observe(runner.Identity).Exact())
}

func (c *controller) discard(ctx context.Context, place run.Place) {
	if err := c.host.Discard(ctx, place); err != nil {
		c.Note("the spool of runner %s could not be removed: %v", place.Instance, err)
	}
}
