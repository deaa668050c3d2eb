package check

import (
	"fmt"
	"slices"
)

// Promise is one of the protocol's promises, by its number.
type Promise int

// The seven promises.
const (
	Stored Promise = iota + 1
	InOrderOnce
	LastWord
	SlowIsNotFatal
	EveryTurnEnds
	OneConversation
	NeighboursAreSafe
)

// Violation is a promise that the record shows to be broken.
type Violation struct {
	Promise Promise
	// Witness is a viewer, or the log.
	Session, Witness, Detail string
}

func (v Violation) String() string {
	return fmt.Sprintf("promise %d, session %s, %s: %s", v.Promise, v.Session, v.Witness, v.Detail)
}

// Report is the verdict, and how much it rests on.
type Report struct {
	Violations []Violation

	// Events, Jobs and the turns are those of the final logs. Unseen events left
	// retention, and no viewer is known to have seen them.
	Events, Unseen, Jobs, LostJobs, LeasedTurns, DispatchedTurns int
	// Endings counts turns by their ending and its reason.
	Endings map[string]int
	// Deliveries counts each event once for each time that a viewer was sent it.
	Deliveries, Gaps, Resets int
	// Acks are by the number of replicas awaited. So are RolledBack, those of them
	// that a failover lost and was allowed to.
	Acks, RolledBack map[int]int
	// MidTurn counts, by kind, the faults that the final log shows to have landed
	// while a turn was open: a turn of their session, if they had one.
	MidTurn map[string]int
	// ErasesRolledBack is like RolledBack, for those of the Erases that were made in a failover.
	Erases, ErasesInFailover int
	ErasesRolledBack         map[int]int
	// These count what was compared in the chats. What a failover may have taken back is left out.
	ChatTurns, WholeAnswers, PathsGiven, Pages, Streams, ErasedTexts int
}

// Check judges a record.
func Check(record *Record) *Report {
	report := &Report{
		Endings: map[string]int{}, MidTurn: map[string]int{}, Acks: map[int]int{}, RolledBack: map[int]int{}, ErasesRolledBack: map[int]int{},
	}
	checkErases(record, report)
	turns := map[string][]Span{}
	for _, s := range record.Sessions {
		spans := (&audit{record: record, session: s, report: report}).run()
		turns[s.ID], turns[""] = spans, append(turns[""], spans...)
	}
	for _, chat := range record.Chats {
		turns[chat.ID] = checkChat(record, chat, report)
	}
	checkNeighbour(record, report)
	for _, fault := range record.Faults {
		if slices.ContainsFunc(turns[fault.Session], Span{fault.At, fault.At}.overlaps) {
			report.MidTurn[fault.Kind]++
		}
	}
	return report
}

// audit is the check of one session.
type audit struct {
	record  *Record
	session *Session
	report  *Report
	history history
}

// blame records a violation.
type blame func(promise Promise, format string, args ...any)

func (a *audit) blaming(witness string) blame { return a.report.blaming(a.session.ID, witness) }

// blaming keeps the first violation of each promise, since the rest follow from it.
func (r *Report) blaming(session, witness string) blame {
	broken := map[Promise]bool{}
	return func(promise Promise, format string, args ...any) {
		if !broken[promise] {
			broken[promise] = true
			r.Violations = append(r.Violations, Violation{promise, session, witness, fmt.Sprintf(format, args...)})
		}
	}
}

// run returns when the session's turns were open.
func (a *audit) run() []Span {
	blameLog := a.blaming("the log")
	told := a.readLog(blameLog)
	var discarded []*view
	for _, viewer := range a.session.Viewers {
		views := a.follow(viewer)
		last := len(views) - 1
		a.checkLastView(views[last])
		discarded = append(discarded, views[:last]...)
	}
	for _, v := range discarded {
		a.learnFromDiscardedView(v)
	}
	for _, v := range discarded {
		a.checkForSplice(v)
	}
	a.history.index(blameLog)
	a.checkAcks(told, blameLog)

	a.report.Events += a.session.Head
	a.report.Unseen += a.history.unknownIn(0, a.session.Head)
	return told.summarise(a.report)
}

// failoverDuring returns the latest failover that overlaps a span.
func (r *Record) failoverDuring(span Span) (Failover, bool) {
	for _, failover := range slices.Backward(r.Failovers) {
		if failover.overlaps(span) {
			return failover, true
		}
	}
	return Failover{}, false
}

// exposed reports whether what was shown within a span may have been lost in a failover.
func (r *Record) exposed(span Span) bool {
	_, found := r.failoverDuring(span)
	return found
}

// mayLose reports whether a failover may lose a write that was acknowledged within a span.
func (r *Record) mayLose(span Span, awaited int) bool {
	return slices.ContainsFunc(r.Failovers, func(f Failover) bool { return f.overlaps(span) && awaited < f.Safe })
}
