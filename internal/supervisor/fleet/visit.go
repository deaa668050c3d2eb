//go:build linux || darwin

package fleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/run"
	"github.com/lastword-gateway/lastword/internal/supervisor/controller"
	"github.com/lastword-gateway/lastword/internal/supervisor/keeper"
	"github.com/lastword-gateway/lastword/internal/supervisor/runapi"
	"github.com/lastword-gateway/lastword/internal/waits"
)

// maxTries is how often a controller may fail in a row before the session's turn does.
const maxTries = 3

type outcome int

const (
	// nothingToDo holds until the session changes.
	nothingToDo outcome = iota
	// served may have left a message that came as the controller ended.
	served
	// blocked left work undone.
	blocked
)

// visit is one spell of attention to a session, from the sign that it has work until it has no runner.
// It implements controller.Seat.
type visit struct {
	*seat
	fleet   *fleet
	api     runapi.Session
	signals chan os.Signal
	outcome outcome
	// changed is true if the session has had events during the visit. It belongs to fleet.loop.
	changed bool
}

// Folder implements controller.Seat.
func (v *visit) Folder(home session.Home) string {
	return v.fleet.root.pathOf(folder{Session: v.api.ID, Since: home.Since})
}

// Occupy implements controller.Seat.
func (v *visit) Occupy(home session.Home, place run.Place) error {
	v.hold()
	if err := v.fleet.root.save(folder{Session: v.api.ID, Since: home.Since, Spool: place, Running: true}); err != nil {
		return err
	}
	return os.MkdirAll(v.Folder(home), 0o777)
}

func (v *visit) note(format string, args ...any) {
	v.fleet.each.Note("%s: %s", v.api.ID, fmt.Sprintf(format, args...))
}

// noteOnce is for a state that lasts, and that is found again at each look.
func (v *visit) noteOnce(text string) {
	if _, before := v.fleet.noted.LoadOrStore(v.api.ID+" "+text, true); !before {
		v.note("%s", text)
	}
}

// serve returns when the session needs no controller, or cannot have one. ctx ends when the fleet stops,
// and a controller that is running is then told by a signal.
func (v *visit) serve(ctx context.Context) outcome {
	for try := 1; ; try++ {
		result, err := v.try(ctx, try == maxTries)
		switch {
		case err == nil || ctx.Err() != nil:
			return result
		case errors.Is(err, controller.ErrDeleted) || runapi.Refused(err, problem.NotFound):
			v.evict(ctx)
			return served
		}
		v.note("%v", err)
		if try == maxTries {
			v.evict(ctx)
			return blocked
		}
		_ = waits.Sleep(ctx, time.Duration(try)*time.Second)
	}
}

func (v *visit) try(ctx context.Context, last bool) (outcome, error) {
	options := v.fleet.each
	view, err := v.api.Run(ctx)
	if err != nil && !runapi.Refused(err, problem.Gone) {
		return blocked, err
	}
	own, running := v.fleet.root.running(v.api.ID)
	if running && own.Since != view.Home.Since {
		// The runner is of a session that this gateway does not have. The slot goes to the next in line.
		v.evict(ctx)
		return served, nil
	}
	switch {
	case !running && !hasWork(view):
		return nothingToDo, nil
	case view.Home.Root != "" && view.Home.Root != options.Root && !options.Force:
		v.noteOnce("its folder is under another root, so it is left to the `lastword run` that has that; --force takes it, with an empty folder")
		return nothingToDo, v.vacate()
	case !controller.CanTakeOver(view, options.Force):
		if !view.Held {
			v.noteOnce("its last controller may be alive; if you know that it is not, use --force")
		}
		return blocked, v.vacate()
	}
	options.Seat, options.LastTry, options.Signals, options.Note = v, last, v.signals, v.note
	if _, err := controller.Run(context.WithoutCancel(ctx), v.api, options); err != nil || ctx.Err() != nil {
		return blocked, err
	}
	return served, v.vacate()
}

// hasWork reports whether a session that has no runner needs a controller. A turn that another agent
// has open is left to that agent.
func hasWork(view run.View) bool {
	if turn := view.Turn; turn != nil && turn.EndSeq == 0 {
		return view.Home.Root != ""
	}
	return len(view.Unanswered) > 0 || view.Turn != nil && view.LostInQueue(*view.Turn)
}

// vacate notes that the session has no runner of this process.
func (v *visit) vacate() error {
	own, running := v.fleet.root.running(v.api.ID)
	if !running {
		return nil
	}
	own.Running, own.Spool = false, run.Place{}
	return v.fleet.root.save(own)
}

// evict stops a runner that no controller has. Its spool stays, in case the session turns out to exist.
func (v *visit) evict(ctx context.Context) {
	own, running := v.fleet.root.running(v.api.ID)
	if !running {
		return
	}
	request := keeper.StopRequest{Signal: syscall.SIGTERM, Grace: v.fleet.each.Grace}
	request.Place, own.Running = own.Spool, false
	err := v.fleet.hostOf(own).Evict(context.WithoutCancel(ctx), request)
	if err := errors.Join(err, v.fleet.root.save(own)); err != nil {
		v.note("its runner may not have been stopped: %v", err)
	}
}

func (f *fleet) hostOf(own folder) keeper.Host {
	return keeper.Host{Sandbox: f.each.Sandbox, Env: controller.SessionEnv(own.Session, f.root.pathOf(own))}
}
