//go:build linux || darwin

package controller

import (
	"context"
	"fmt"
	"time"

	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/recovery"
	"github.com/lastword-gateway/lastword/internal/session/run"
	"github.com/lastword-gateway/lastword/internal/supervisor/keeper"
	"github.com/lastword-gateway/lastword/internal/supervisor/process"
	"github.com/lastword-gateway/lastword/internal/waits"
)

// childExitWait is how long the children of a dead runner get to exit.
const childExitWait = 3 * time.Second

// claimRefusedError ends a controller that may neither reattach to the runner nor start a
// new one.
type claimRefusedError struct{ reason recovery.Reason }

func (u claimRefusedError) Error() string {
	return fmt.Sprintf("%s (%s); no process was killed or started", u.reason.Explain(), u.reason)
}

// adopt attaches to the runner named in the run's record, unless its exit is already
// stored. It attaches even to a dead runner, because all of its output must reach the log
// before recovery is decided.
func (t *term) adopt(ctx context.Context) error {
	runner := t.view.Runner
	if plan := t.view.Next; plan != nil && !plan.Sandbox && process.Observe(plan.By).Elsewhere {
		// A controller on another host planned a runner. It may have started it, and that cannot
		// be checked from here.
		return t.refuse(ctx, recovery.RemoteAmbiguous, false)
	}
	if runner != nil && runner.Exit != nil && !runner.Exit.Unseen && !t.view.Finished && !t.supervised {
		t.discard(ctx, runner.Place) // The last controller may have died before it could.
	}
	if runner == nil || runner.Exit != nil {
		return nil
	}
	if err := t.occupy(runner.Place); err != nil {
		return err
	}
	if t.takeover == "" && t.supervised {
		t.attach(ctx)
		return t.resumeOwn(ctx)
	}
	found, err := t.host.Probe(ctx, *runner)
	if err != nil && t.Force && !t.supervised {
		return t.refuse(ctx, recovery.ProbeRefused, false)
	} else if err != nil {
		return err
	}
	t.backlog = found.End
	if found.Verified && (!found.Reattachable() || t.view.Next != nil) {
		t.draining = !found.Reattachable()
		t.attach(ctx)
		return nil
	}
	decision := decide(t.evidence(found, 0), found)
	if decision.Claim == recovery.None || decision.Claim.StartsRunner() {
		return t.refuse(ctx, decision.Reason, false)
	}
	if err := t.claim(ctx, decision, nil); err != nil {
		return err
	}
	t.attach(ctx)
	return nil
}

// resumeOwn resumes a turn that the gateway marked as recovering because this same
// controller's lease lapsed.
func (t *term) resumeOwn(ctx context.Context) error {
	if turn := t.openTurn(); turn == nil || turn.Status != session.Recovering {
		return nil
	}
	return t.claim(ctx, recovery.Decision{Claim: recovery.Reattach, Reason: recovery.RunnerVerified}, nil)
}

func (t *term) evidence(found keeper.ProbeResult, attempts int) recovery.Evidence {
	// Under a prefix the sandbox is the session's own, so what a probe verifies there counts as it does here.
	remote := t.view.Runner.Sandbox && (t.Seat == nil || !found.Verified) || !found.Verified && found.Runner.Elsewhere
	return recovery.Evidence{
		Processes: found.Processes, Remote: remote,
		Checkpoint: found.Report.CheckpointStatus(t.api.ID), ProviderSeen: found.Report.ProviderSeen, Attempts: attempts,
	}
}

// decide applies recovery.Decide, and then refuses a claim that the probe shows cannot be
// carried out.
func decide(evidence recovery.Evidence, found keeper.ProbeResult) recovery.Decision {
	decision := recovery.Decide(evidence)
	switch {
	case decision.Claim == recovery.ReattachRemote && !found.Reattachable():
		return recovery.Decision{Reason: recovery.ProbeRefused}
	case decision.Claim != recovery.None && !found.Verified:
		return recovery.Decision{Reason: recovery.RunnerMismatch}
	case decision.Claim == recovery.Reattach && !found.KeeperAlive:
		return recovery.Decision{Reason: recovery.OutputLost}
	}
	return decision
}

// probeAfterExit probes a runner that has exited. It waits up to childExitWait for the
// runner's children and providers to exit too.
func (t *term) probeAfterExit(ctx context.Context) (keeper.ProbeResult, error) {
	for deadline := time.Now().Add(childExitWait); ; {
		found, err := t.host.Probe(ctx, *t.view.Runner)
		if err != nil || !found.Verified || found.Survivor() == "" || time.Now().After(deadline) {
			return found, err
		}
		if err := waits.Sleep(ctx, 4*keeper.ExitPoll); err != nil {
			return found, err
		}
	}
}

// recoverTurn handles an open turn that has no runner. It plans a new runner if that is
// safe, and otherwise fails the turn.
func (t *term) recoverTurn(ctx context.Context) error {
	record, err := t.api.Turn(ctx, t.openTurn().ID)
	if err != nil {
		return err
	}
	decision, gone := recovery.Decide(recovery.Evidence{Attempts: record.Attempts}), true
	if t.view.Runner != nil {
		found, err := t.probeAfterExit(ctx)
		if err != nil {
			return err
		}
		decision, gone = decide(t.evidence(found, record.Attempts), found), found.Survivor() == "" && !t.view.Runner.Exit.Unseen
	}
	if !decision.Claim.StartsRunner() {
		return t.refuse(ctx, decision.Reason, gone)
	}
	return t.claim(ctx, decision, t.plan(run.ForRecovery, decision.Claim))
}

func (t *term) claim(ctx context.Context, decision recovery.Decision, plan *run.Plan) error {
	if err := t.commit(ctx, run.Step{Claim: &run.Recovery{Decision: decision, Takeover: t.takeover}, Plan: plan}); err != nil {
		return err
	}
	t.takeover = ""
	t.Note("%s (%s)", decision.Claim, decision.Reason)
	return nil
}

// refuse records that the run cannot be recovered, which fails the open turn. gone says
// that none of the run's processes is alive.
//
// With --force it forgets the old runner and returns nil, so that a new one starts. That
// applies only to a runner found at startup, not to one that this controller supervised.
func (t *term) refuse(ctx context.Context, reason recovery.Reason, gone bool) error {
	forced := t.Force && !t.supervised
	if gone && t.openTurn() != nil {
		t.saveBestEffort(ctx, true)
	}
	step := run.Step{
		Claim:    &run.Recovery{Decision: recovery.Decision{Reason: reason}, Takeover: t.takeover},
		DropPlan: t.view.Next != nil && !process.Observe(t.view.Next.By).Elsewhere, Finish: gone || forced, Forget: forced,
	}
	if err := t.commit(ctx, step); err != nil {
		return err
	}
	if t.takeover = ""; !forced {
		return claimRefusedError{reason}
	}
	t.Note("%s (%s); --force starts afresh", reason.Explain(), reason)
	return nil
}
