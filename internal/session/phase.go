package session

// Phase is where a session's latest turn stands. This file holds every change of phase,
// as the methods of transitions:
//
//	from                           to              by
//	closed                         running         open
//	running, yielding              awaiting_retry  awaitRetry
//	awaiting_retry                 running         endRetryWait
//	awaiting_retry                 yielding        yield
//	yielding                       running         stopYielding
//	running                        recovering      agentLeft
//	recovering                     running         agentReturned
//	running, recovering            cancelling      requestCancel
//	any open phase                 closed          close
//
// Every open phase but running has a deadline, which Tick acts on. A running turn is
// bounded by its agent's lease. That is why a turn under a lease always ends.
//
// A controller that takes over closes the recovery window before it resumes the turn. In
// between, the turn is recovering and bounded by the controller's lease. If an attempt fails
// then, the turn awaits its retry, and is recovering again afterwards.
type Phase string

// The phases.
const (
	// PhaseClosed means that no turn is open: the last has ended, or there has been none.
	PhaseClosed Phase = "closed"
	// PhaseRunning is a turn whose agent is at work.
	PhaseRunning Phase = "running"
	// PhaseRecovering is a turn whose agent lost or released its lease. It waits for that
	// agent or a successor, and fails when the recovery window ends.
	PhaseRecovering Phase = "recovering"
	// PhaseAwaitingRetry is a turn whose attempt failed. The next starts at the deadline.
	PhaseAwaitingRetry Phase = "awaiting_retry"
	// PhaseYielding is a turn whose retry was dropped because the user wrote, while no agent
	// held the lease. The turn for that message replaces it, or else the deadline ends it.
	PhaseYielding Phase = "yielding"
	// PhaseCancelling is a turn that the user has asked to stop. If its agent has not
	// ended it by the deadline, the gateway does.
	PhaseCancelling Phase = "cancelling"
)

// phaseDeadlines is the stored form of the phase: a phase holds while its deadline is set.
// Only this file reads or writes these fields.
type phaseDeadlines struct {
	CancelBy int64 `json:"cancel_by,omitempty"`
	// RecoverBy ends the recovery window. The window belongs to the agent and not to the
	// turn, so it also runs while a turn is cancelling, and for jobs that outlive their turn.
	RecoverBy    int64 `json:"recover_by,omitempty"`
	Continuation struct {
		Due int64 `json:"due,omitempty"`
		// Respawn asks the next attempt to use a new process, after an expired credential.
		Respawn    bool  `json:"respawn,omitempty"`
		YieldUntil int64 `json:"stood_down_until,omitempty"`
	} `json:"continuation,omitzero"`
}

// Phase returns the phase of the latest turn.
func (s *Session) Phase() Phase {
	phase, _ := s.phaseAndDeadline()
	return phase
}

// phaseAndDeadline gives 0 as the deadline of a recovering turn: see recoveryDeadline.
func (s *Session) phaseAndDeadline() (Phase, int64) {
	switch turn, waits := s.OpenTurn(), &s.state.phaseDeadlines; {
	case turn == nil:
		return PhaseClosed, 0
	case waits.CancelBy != 0:
		return PhaseCancelling, waits.CancelBy
	case waits.Continuation.Due != 0:
		return PhaseAwaitingRetry, waits.Continuation.Due
	case waits.Continuation.YieldUntil != 0:
		return PhaseYielding, waits.Continuation.YieldUntil
	case turn.Status == Recovering:
		return PhaseRecovering, 0
	}
	return PhaseRunning, 0
}

// recoveryDeadline is when an absent agent is given up, or 0 if none is awaited.
func (s *Session) recoveryDeadline() int64 { return s.state.RecoverBy }

// RetryRespawns reports whether the awaited retry needs a new agent process.
func (s *Session) RetryRespawns() bool { return s.state.Continuation.Respawn }

// transitions changes the phase. It logs nothing: its callers log the event that tells
// viewers of the change.
type transitions struct{ tx *Tx }

func (tx *Tx) transition() transitions { return transitions{tx} }

// open makes a new turn the session's open one. Its turn.started is the last event logged.
func (t transitions) open(turn Turn) {
	turn.Status, turn.Attempt, turn.StartedAt, turn.StartSeq = Running, 1, t.tx.now, t.tx.Head.Seq
	t.tx.Turns().save(turn)
	t.tx.Timelines().open()
	t.tx.Unwatched().restart()
}

// close makes an ended turn the session's latest, and drops the waits of its last phase.
func (t transitions) close(ended Turn) {
	t.endRetryWait()
	t.tx.edit().CancelBy = 0
	t.tx.Unwatched().stop()
	t.tx.Timelines().close(ended.ID)
	t.tx.Turns().save(ended)
}

func (t transitions) requestCancel() { t.tx.edit().CancelBy = t.tx.after(t.tx.rules.CancelTimeout) }

func (t transitions) awaitRetry(due int64, respawn bool) {
	retry := &t.tx.edit().Continuation
	retry.Due, retry.Respawn, retry.YieldUntil = due, respawn, 0
}

// endRetryWait also gives a held lease its full time again. It could not lapse during the
// wait, so its holder had no reason to renew it.
func (t transitions) endRetryWait() {
	tx := t.tx
	if tx.state.Continuation.Due != 0 && tx.state.Lease.Status == held {
		tx.hot.leaseUntil = max(tx.hot.leaseUntil, tx.now+tx.state.Lease.TTL)
	}
	t.awaitRetry(0, false)
}

func (t transitions) yield() {
	t.endRetryWait()
	t.tx.edit().Continuation.YieldUntil = t.tx.after(t.tx.rules.RecoveryWindow)
}

// expireYield makes a yielding turn's deadline due.
func (t transitions) expireYield() { t.tx.edit().Continuation.YieldUntil = t.tx.now }

// stopYielding is for an agent that has taken the lease, which now bounds the turn.
func (t transitions) stopYielding() { t.tx.edit().Continuation.YieldUntil = 0 }

// agentLeft opens the recovery window. It runs from now and not from the lease's expiry,
// so time during which no gateway was up does not count against the agent.
func (t transitions) agentLeft() {
	t.tx.edit().RecoverBy = t.tx.after(t.tx.rules.RecoveryWindow)
	t.setStatus(Recovering)
}

func (t transitions) agentReturned() {
	t.closeRecoveryWindow()
	t.setStatus(Running)
}

// closeRecoveryWindow stops the wait for an agent, and leaves the turn as it is.
func (t transitions) closeRecoveryWindow() { t.tx.edit().RecoverBy = 0 }

func (t transitions) setStatus(status Status) {
	if t.tx.OpenTurn() != nil {
		t.tx.Turns().edit(func(turn *Turn) { turn.Status = status })
	}
}
