package session

import "github.com/lastword-gateway/lastword/internal/problem"

// OnBusy is what to do with a message that comes while a turn is open.
type OnBusy string

// The choices. docs/conversations.md describes them.
const (
	Reject    OnBusy = "reject"
	Queue     OnBusy = "queue"
	Interrupt OnBusy = "interrupt"
	Steer     OnBusy = "steer"
)

// ParseOnBusy reads a choice, which may be empty. name is where the text came from.
func ParseOnBusy(name, text string) (OnBusy, error) {
	switch choice := OnBusy(text); choice {
	case "", Reject, Queue, Interrupt, Steer:
		return choice, nil
	}
	return "", problem.New(problem.BadRequest, "%s must be reject, queue, interrupt or steer", name)
}

// Busy reports whether a turn is in the way of a new message. One that only waits to be retried
// is not, since a message drops the retry.
func (s *Session) Busy() bool {
	return s.Phase() != PhaseClosed && s.Phase() != PhaseAwaitingRetry
}

// TurnInProgress is the refusal of something that cannot be done while a turn is open.
func (s *Session) TurnInProgress() error {
	return problem.New(problem.TurnInProgress, "an answer is still being written; wait for it, or stop it").With("turn_id", s.LatestTurn().ID)
}

// MakeWay applies a choice to the open turn, and returns what is left to do with the message:
// Steer, Interrupt to put it ahead of those that wait, or Queue to put it behind them.
func (in Inbox) MakeWay(origin Origin, choice OnBusy) (OnBusy, error) {
	tx := in.tx
	switch {
	case choice == Reject && tx.Busy() && tx.Phase() != PhaseCancelling:
		return "", tx.TurnInProgress()
	case choice == Steer && tx.Phase() == PhaseRunning && tx.OpenTurn().Steerable:
		return Steer, nil
	case (choice == Steer || choice == Interrupt) && tx.Busy():
		tx.cancel(origin, "")
		return Interrupt, nil
	case (choice == Steer || choice == Interrupt) && (tx.state.Conversation.Holds || tx.Phase() == PhaseAwaitingRetry && len(tx.state.Inbox) > 0):
		// There is no turn to cancel, but others wait.
		return Interrupt, nil
	}
	return Queue, nil
}
