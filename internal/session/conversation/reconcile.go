package conversation

import (
	"slices"

	"github.com/lastword-gateway/lastword/internal/problem"
)

// reconciler makes the tree agree with one request. It goes down the current branch and the request's
// items together, until the request ends or departs from the branch.
type reconciler struct {
	*Conversation
	p *Proposal
	// asks is true if the request wants an answer.
	asks bool
	// exact is true if the page has seen the head, so that what it leaves out is left out on purpose.
	exact bool
	// unfinished is the head, if that is an answer that was still being written when such a page saw it, or has been
	// continued since. The page may have only its start, or no message for it yet.
	unfinished int
	items      []*item
	// branch is the end of the current branch, from just before the request's first known message.
	// at is the index of the last version that an item has matched, or -1.
	branch []*version
	at     int
	// positions has the index in branch of each version.
	positions map[int]int
}

func (r *reconciler) run() (Trigger, error) {
	r.loadBranch()
	if r.mustSwitch() {
		r.loadBranch()
	}
	r.fetchAmendable()
	var pending []*item
	for i, it := range r.items {
		position := r.find(it)
		if it.fate = r.fateAt(it, position); it.fate != kept {
			continue
		}
		if position < 0 {
			pending = append(pending, it)
			continue
		}
		pending = r.passOnLeading(r.matchAlias(pending, position), position > 0)
		v, isLast := r.branch[position], i == len(r.items)-1
		edited := it.edits(v, r.p.Dialect)
		if r.exact && (edited || r.leavesOut(pending, position) || r.removes(it, v, i == 0 && r.p.History != Complete) != nil) {
			if edited && len(pending) == 0 {
				r.passEmptyAnswers(it)
			}
			r.rewindTo(position)
			return r.triggerOr(Edit, edited && isLast), r.place(append(pending, r.items[i:]...))
		}
		r.splice(pending, v.number)
		if pending = nil; edited && isLast && r.asks {
			r.rewind(r.load(v.number).Parent)
			return Edit, r.place(r.items[i:])
		}
		r.keep(it, r.load(v.number))
		it.outdated, r.at = edited, position
	}
	return r.finish(r.passOnLeading(r.matchAlias(pending, len(r.branch)), r.Head != 0))
}

// fateAt decides for an item that is at a position of the branch, or with -1 not on the rest of it.
func (r *reconciler) fateAt(it *item, position int) fate {
	switch {
	case len(it.known) == 0:
		return kept
	case r.floats(it.first().Role) && (position < 0 || it.edits(r.branch[position], r.p.Dialect)):
		return passedOn
	case position < 0 && !r.exact:
		return elsewhere
	}
	return kept
}

// asksAgain reports whether a request that brings nothing new means to replace what follows its last
// message, though its page has not said that it has seen that.
func (r *reconciler) asksAgain() bool {
	last := r.p.messages[len(r.p.messages)-1]
	if r.p.Trigger == Submit {
		// It is an old message sent again, which may get a new answer but drops no later message.
		return !slices.ContainsFunc(r.branch[r.at+1:], func(v *version) bool { return v.Role == User })
	}
	return r.p.Trigger != "" || !isAnswer(last.Role) || last.Settles != ""
}

// finish handles the end of a request that has not departed from the branch. pending are its new messages.
func (r *reconciler) finish(pending []*item) (Trigger, error) {
	trigger, target := r.triggerOr(Submit, true), r.onBranch(r.p.Target)
	unseen := slices.ContainsFunc(r.branch[r.at+1:], r.counts)
	switch {
	case len(r.p.messages) == 0 && r.p.Trigger == Regenerate:
		return Regenerate, r.rewindToRegenerate(target)
	case len(pending) > 0 && r.p.Trigger == Edit && target != nil && !isAnswer(target.Role) && !r.matched(target):
		r.rewind(target.Parent)
		trigger = Edit
	case r.at < 0 && (!r.exact || r.p.History != Complete):
	case len(pending) > 0:
		leftOut := func(v *version) bool {
			return r.counts(v) && (v.number != r.unfinished || trigger != Submit || r.p.Trigger == Edit)
		}
		if r.exact && slices.ContainsFunc(r.branch[r.at+1:], leftOut) {
			if len(pending[0].known) == 0 {
				r.passEmptyAnswers(pending[0])
			}
			r.rewindTo(-1)
		}
	case r.exact || (r.asks && !r.answersCall() && r.asksAgain()):
		r.rewindTo(-1)
		if r.load(r.Head).Role == User {
			trigger = r.triggerOr(Regenerate, unseen)
		}
	case r.asks && unseen && (r.answersCall() || r.p.Trigger == Submit):
		return trigger, errPassedBy
	}
	return trigger, r.place(pending)
}

var errPassedBy = problem.New(problem.AlreadyResolved, "later messages follow the one that this request ends with; load the conversation again").
	With("reason", "superseded")

// triggerOr is Regenerate if the request says so, and else the inferred trigger if that holds.
func (r *reconciler) triggerOr(inferred Trigger, holds bool) Trigger {
	switch {
	case inferred == Edit && holds:
		return Edit
	case r.p.Trigger == Regenerate:
		return Regenerate
	case holds:
		return inferred
	}
	return Submit
}

// answersCall reports whether the request is a client's response to the answer that it ends with.
func (r *reconciler) answersCall() bool {
	return r.p.Continues != "" || len(r.p.Resumes) > 0 || r.items[len(r.items)-1].late
}

func (r *reconciler) matched(v *version) bool {
	return slices.ContainsFunc(r.items, func(it *item) bool { return it.version == v.number })
}

// checkContinues refuses to go on with an answer that later messages follow.
func (r *reconciler) checkContinues() error {
	if r.p.Continues != "" && r.asks && !r.load(r.Head).has(r.p.Continues) &&
		slices.ContainsFunc(r.items, func(it *item) bool { return it.holds(r.p.Continues) }) {
		return errPassedBy
	}
	return nil
}

// rewindToRegenerate serves a request that names a message, or none for the last, and lists nothing.
func (r *reconciler) rewindToRegenerate(target *version) error {
	if r.p.Target == "" && r.Head != 0 {
		target = r.load(r.Head)
	}
	switch {
	case target == nil && r.Head != 0:
		return problem.New(problem.NotFound, "the conversation's current branch has no message with that id")
	case target == nil:
		// The route has the history of a chat that the gateway has not seen.
	case isAnswer(target.Role):
		r.rewind(target.Parent)
	default:
		r.rewind(target.number)
	}
	return nil
}
