package conversation

import "slices"

// This file lines a request's items up with the current branch.

// anchor is the first item that the conversation knows. Instructions do not count, since an app puts
// those before whichever messages it sends.
func (r *reconciler) anchor() *item {
	for _, it := range r.items {
		if len(it.known) > 0 && !isInstruction(it.first().Role) {
			return it
		}
	}
	return nil
}

func isInstruction(role string) bool { return role != User && !isAnswer(role) }

// floats reports whether a role's messages are added by the app to each request, so that changing, moving or
// leaving out one makes no branch. In a page's complete list they are messages like any other.
func (r *reconciler) floats(role string) bool { return isInstruction(role) && r.p.History != Complete }

// counts reports whether a page that lacks a version has missed something.
func (r *reconciler) counts(v *version) bool { return !v.Empty && !r.floats(v.Role) }

// loadBranch reads the branch back to the version before the anchor, and any instructions there.
func (r *reconciler) loadBranch() {
	anchor, wanted := r.anchor(), 0
	for _, it := range r.items {
		if anchor != nil && it.first().ID == anchor.first().ID {
			wanted++
		}
	}
	r.branch, r.readAhead.count = nil, len(r.items)/2
	for v := range r.ancestry(r.Head) {
		r.branch = append(r.branch, v)
		if wanted == 0 && !isInstruction(v.Role) && r.p.History != Complete {
			break
		}
		if anchor != nil && slices.Contains(anchor.known, v.number) {
			wanted = max(wanted-1, 0)
		}
	}
	slices.Reverse(r.branch)
	r.positions = make(map[int]int, len(r.branch))
	for position, v := range r.branch {
		r.positions[v.number] = position
	}
}

// mustSwitch makes the page's branch the current one, if the page means that: it has seen the head and
// lists another branch, or it asks for a new answer to a message there.
func (r *reconciler) mustSwitch() bool {
	it := r.anchor()
	if !r.exact && r.asks && len(r.items) > 0 && !r.answersCall() {
		it = r.items[len(r.items)-1]
	} else if !r.exact {
		return false
	}
	if it == nil || len(it.known) == 0 || r.find(it) >= 0 {
		return false
	}
	r.switchTo(r.likest(it).number)
	r.exact = true
	return true
}

// likest returns the latest of an item's known versions that it does not edit, or else the latest.
func (r *reconciler) likest(it *item) *version {
	for _, number := range slices.Backward(it.known) {
		if v := r.load(number); !it.edits(v, r.p.Dialect) {
			return v
		}
	}
	return r.load(it.known[len(it.known)-1])
}

// find returns where an item is on the rest of the branch, or -1.
func (r *reconciler) find(it *item) int {
	first := -1
	for _, number := range it.known {
		if position, ok := r.positions[number]; ok && position > r.at && (first < 0 || position < first) {
			first = position
		}
	}
	return first
}

// leavesOut reports whether the request skips messages before a position, or brings known ones there.
func (r *reconciler) leavesOut(pending []*item, position int) bool {
	skips := slices.ContainsFunc(r.branch[r.at+1:position], r.counts)
	return (skips && (r.at >= 0 || r.p.History == Complete)) || slices.ContainsFunc(pending, func(it *item) bool { return len(it.known) > 0 })
}

// removes returns the ids of an answer's messages that an item leaves out on purpose.
func (r *reconciler) removes(it *item, v *version, opensRequest bool) []string {
	if v.number == r.unfinished {
		return nil
	}
	return r.omissions(it, v, r.p.Dialect, opensRequest)
}

// passEmptyAnswers takes the empty answers after the last match as matched too, if a user's message comes
// next. A request need not list them, and the message belongs beside the one that it replaces.
func (r *reconciler) passEmptyAnswers(next *item) {
	for r.at >= 0 && next.first().Role == User && r.at+1 < len(r.branch) && r.branch[r.at+1].Empty {
		r.at++
	}
}

// rewindTo ends the branch at the last match. With none, it ends before a position, or at the root.
func (r *reconciler) rewindTo(position int) {
	switch {
	case r.at >= 0:
		r.rewind(r.branch[r.at].number)
	case r.p.History == Complete || position < 0:
		r.rewind(0)
	default:
		r.rewind(r.branch[position].Parent)
	}
}

// matchAlias takes an unknown answer in the place of one that the gateway named for that answer. The
// pending items stand before the position next. It returns those that are left.
func (r *reconciler) matchAlias(pending []*item, next int) []*item {
	position, which := r.at+1, 0
	if r.at < 0 {
		// The request starts here, so only its last answer can be lined up with the branch.
		position = next - 1
		for i, it := range pending {
			if isAnswer(it.first().Role) {
				which = i
			}
		}
	}
	if position < 0 || position >= next || len(pending) == 0 || which > 0 {
		return pending
	}
	it, v := pending[0], r.load(r.branch[position].number)
	gatewayNamed := len(v.Turns) > 0 && v.id() == DefaultMessageID(v.Turns[0].ID)
	if !gatewayNamed || it.first().Role != Assistant || len(it.known) > 0 || (r.at < 0 && next < len(r.branch) && len(pending) > 1) {
		return pending
	}
	v.Aliases = append(v.Aliases, it.first().ID)
	r.index(v.number, it.first().ID)
	r.put(v)
	r.keep(it, v)
	r.at = position
	return pending[1:]
}

// passOnLeading leaves out of the tree what stands before the request's first match, if that is not the
// start of the conversation: an app's instructions.
func (r *reconciler) passOnLeading(pending []*item, hasEarlier bool) []*item {
	for r.at < 0 && len(pending) > 0 && pending[0] != r.items[len(r.items)-1] {
		if !hasEarlier || !r.floats(pending[0].first().Role) {
			break
		}
		pending[0].fate, pending = passedOn, pending[1:]
	}
	return pending
}

// fetchAmendable reads at once the answers that the request may add to.
func (r *reconciler) fetchAmendable() {
	var versions []*version
	for _, it := range r.items {
		if position := r.find(it); position >= 0 && it.mayAddTo(r.branch[position]) {
			versions = append(versions, r.branch[position])
		}
	}
	r.fetchContent(versions)
}
