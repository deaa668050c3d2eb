package check

import (
	"slices"
)

// checkRequests holds the conversation to what the devices asked for, and were told.
func (a *chatAudit) checkRequests(fail blame) {
	// most and least bound the number of turns for each message.
	most, least, written := map[string]int{}, map[string]int{}, map[said]bool{}
	regenerated := map[int]bool{}
	for _, r := range a.chat.Requests {
		if r.asksForAnswer() && (r.Taken || r.Tries > 1) {
			most[r.Target]++
			written[said{r.Target, r.Text}] = true
		}
		if !a.holds(r) {
			continue
		}
		a.checkEffect(r, fail)
		switch {
		case !r.asksForAnswer(), a.cancelled(r):
		case r.sends() && r.Seq == 0 && a.tree.imported(r.Target):
			// A page brought the message back from a lost history before its sender's retry came.
		case r.Action != Regenerate:
			least[r.Target]++
		case !a.misled(r) && !r.Queued && !regenerated[r.After]:
			least[r.Target]++
			regenerated[r.After] = true
		}
	}
	for _, r := range a.chat.Requests {
		turns := len(a.turnsFor[r.Target])
		switch {
		case !r.asksForAnswer():
		case a.withdrawn[r.Target] > 0 && turns > a.askedAnew(r.Target):
			fail(OneConversation, "message %s was both withdrawn and answered", r.Target)
		case turns > most[r.Target], turns < least[r.Target]:
			fail(OneConversation, "message %s has %d turns, for %d to %d requests", r.Target, turns, least[r.Target], most[r.Target])
		}
	}
	for _, v := range a.tree.all {
		switch {
		case v.Role == "user" && (!written[v.said()] || (a.withdrawn[v.ID] > 0 && a.askedAnew(v.ID) == 0)):
			fail(OneConversation, "%v is in the conversation, and was refused, withdrawn or never sent", v.said())
		case v.Imported && !slices.ContainsFunc(a.chat.Requests, a.misled):
			fail(OneConversation, "%v was imported, and no failover can have lost it", v.said())
		}
	}
	// Only a page from a lost history leaves a message out. Even then, no branch has a message twice.
	for _, v := range a.tree.copies {
		original := a.tree.bySaid[v.said()]
		if !slices.ContainsFunc(a.chat.Requests, a.misled) || slices.Contains(a.tree.lineage(v), original) {
			fail(OneConversation, "%v is in the conversation twice", v.said())
		}
	}
	a.checkRemovals(fail)
	a.checkOrder(fail)
}

// asksAnew reports whether a request is an edit or a regenerate that a stale page made after its message was withdrawn.
func (a *chatAudit) asksAnew(r Request) bool {
	return r.asksForAnswer() && !r.sends() && r.Taken && a.withdrawn[r.Target] > 0 && r.Seq > a.withdrawn[r.Target]
}

// askedAnew counts such requests for a message.
func (a *chatAudit) askedAnew(id string) (count int) {
	for _, r := range a.chat.Requests {
		if r.Target == id && a.asksAnew(r) {
			count++
		}
	}
	return count
}

// checkEffect looks for what an acknowledged request did.
func (a *chatAudit) checkEffect(r Request, fail blame) {
	switch {
	case r.Seq > len(a.log):
		fail(Stored, "%s %s was acknowledged at seq %d, and the head is %d", r.Action, r.Key, r.Seq, len(a.log))
	case (r.sends() || r.Action == Edit) && !a.cancelled(r) && a.tree.bySaid[said{r.Target, r.Text}] == nil:
		fail(OneConversation, "%s %s was acknowledged, and its message is not in the conversation", r.Action, r.Key)
	case a.asksAnew(r) && a.erased[r.Target] == 0 && !a.recalled[r.Target] && a.turnsFor[r.Target] == nil:
		fail(OneConversation, "%s %s was acknowledged after its message's withdrawal, and got no turn", r.Action, r.Key)
	case r.Action == Withdraw && a.withdrawn[r.Target] == 0 && !a.recalled[r.Target]:
		fail(OneConversation, "message %s was acknowledged as withdrawn, and is not", r.Target)
	case r.Action == Select:
		chosen, head := a.tree.byVersion[r.Target], a.tree.byVersion[r.Head]
		if chosen != nil && head != nil && !slices.Contains(a.tree.lineage(head), chosen) {
			fail(OneConversation, "selecting %s made %s the head, which is on another branch", r.Target, r.Head)
		}
	}
}

// checkRemovals lets a message go only because a device asked.
func (a *chatAudit) checkRemovals(fail blame) {
	for action, removed := range map[Action]map[string]int{Withdraw: a.withdrawn, EraseMessage: a.erased} {
		for id, seq := range removed {
			// After a failover, the id of a lost answer can be another name for the one in its place.
			asked := func(r Request) bool { return r.Action == action && (r.Target == id || a.misled(r)) }
			if !slices.ContainsFunc(a.chat.Requests, asked) {
				fail(OneConversation, "seq %d removes message %s, and nobody asked to %s it", seq, id, action)
			}
		}
	}
}

// checkOrder requires a message that was acknowledged before another was sent to be answered first.
func (a *chatAudit) checkOrder(fail blame) {
	answered := slices.DeleteFunc(slices.Clone(a.chat.Requests), func(r Request) bool {
		return !r.sends() || a.turnsFor[r.Target] == nil || a.tree.imported(r.Target) || a.withdrawn[r.Target] > 0
	})
	for _, earlier := range answered {
		for _, later := range answered {
			// Only a request that was tried once is known to have been sent within its span.
			inOrder := a.holds(earlier) && later.Action == Send && (earlier.Span.To < later.Began || later.Tries == 1 && earlier.Span.To < later.Span.From)
			if inOrder && a.turnsFor[later.Target][0].start.Seq < a.turnsFor[earlier.Target][0].start.Seq {
				fail(OneConversation, "message %s was answered before %s, which was acknowledged before it was sent", later.Target, earlier.Target)
			}
		}
	}
}

// checkPlaces follows the head through the log. A new message must go after it, an edit beside the
// message that it replaces, and the last head must be the end of the current branch.
func (a *chatAudit) checkPlaces(fail blame) {
	var head *version // It is nil while the record does not tell.
	for _, e := range a.log {
		switch {
		case e.Change == "selected":
			head = a.selectedAt(e.Seq)
		case e.Type == "turn.started":
			if v := a.sentFor(e); v != nil && head != nil && !slices.Equal(a.tree.above(v), a.tree.path(head)) {
				fail(OneConversation, "%v follows %s, and the head was %s", v.said(), v.Parent, head.Version)
			}
			head = a.tree.answers[e.TurnID]
		}
	}
	if head != nil && !slices.Contains(a.tree.branch, head) {
		fail(OneConversation, "the head was left at %s, which is not on the current branch", head.Version)
	}
	first := map[string]*version{}
	for _, v := range a.tree.all {
		if other := first[v.ID]; other == nil {
			first[v.ID] = v
		} else if !slices.Equal(a.tree.above(v), a.tree.above(other)) && !a.tree.copied(v.ID) &&
			!slices.ContainsFunc(a.chat.Requests, func(r Request) bool { return r.Target == v.ID && a.misled(r) }) {
			fail(OneConversation, "%s and %s are versions of message %s, in different places", other.Version, v.Version, v.ID)
		}
	}
}

func (a *chatAudit) selectedAt(seq int) *version {
	for _, r := range a.chat.Requests {
		if r.Action == Select && r.Seq == seq && a.holds(r) {
			return a.tree.byVersion[r.Head]
		}
	}
	return nil
}

// sentFor returns the new message that a turn answers, if that had to go after the head.
func (a *chatAudit) sentFor(start event) *version {
	for _, r := range a.chat.Requests {
		if r.sends() && r.Target == start.RequestID && a.turnsFor[r.Target][0].start.Seq == start.Seq && !a.misled(r) {
			return a.tree.bySaid[said{r.Target, r.Text}]
		}
	}
	return nil
}
