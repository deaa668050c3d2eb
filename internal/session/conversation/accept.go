package conversation

import (
	"slices"

	"github.com/lastword-gateway/lastword/internal/problem"
)

// maxPassedOn bounds the ids that a turn remembers of messages that were not kept.
const maxPassedOn = 1000

var errLastErased = problem.New(problem.AlreadyResolved, "the request's last message has been erased; send a new one")

// Outcome is what a request has made of the conversation.
type Outcome struct {
	Trigger Trigger
	// Asked is the user's last message, with references in place of its files. It is zero if there is
	// none. AskedNow is true if this request brought it.
	Asked    Message
	AskedNow bool
	// Continues is true if the agent goes on with the last answer. Open are then its open calls.
	Continues bool
	Open      []ToolCall
	Prompt    Prompt
	// Behind is true if the page lacks messages of the branch, so that it must not be told the head.
	Behind bool
	// Erased are the ids of the request's messages that were erased.
	Erased map[string]bool
}

// Put makes the tree agree with a list of messages, and asks for no answer.
func (c *Conversation) Put(p *Proposal) error {
	if c.tx.OpenTurn() != nil {
		return c.tx.TurnInProgress()
	}
	head := c.Head
	if _, err := c.reconcile(p, false); err != nil {
		return err
	}
	if c.keepQuestion(c.load(head)); c.Head == head {
		c.keepRefusal()
	}
	c.dismissRefusal()
	c.announce("messages", "", p.Sender)
	return nil
}

// keepQuestion keeps the former head at the end of the branch, if it is an answer that has only an open approval,
// and the branch still ends with the message before it. A page has no message by which to list such an answer.
func (c *Conversation) keepQuestion(answer *version) {
	if !answer.Empty || c.Head == answer.number || !c.tx.Approvals().AskedIn(answer.lastTurn().ID) {
		return
	}
	switch head, asked := c.load(c.Head), c.load(answer.Parent); {
	case head.number == asked.number:
		c.switchTo(answer.number)
	case slices.Equal(head.IDs, asked.IDs) && head.Body == asked.Body:
		c.extend(c.copyOf(answer.content))
	}
}

// Accept makes the tree agree with a request whose turn the caller starts next. If that logs the user's
// message, the tree does not take it a second time.
func (c *Conversation) Accept(p *Proposal) (Outcome, error) {
	firstNew := c.Versions + 1
	outcome, err := c.reconcile(p, true)
	if err != nil {
		return outcome, err
	}
	if head := c.load(c.Head); isAnswer(head.Role) && c.Head != 0 && (p.Continues != "" || len(p.Resumes) > 0 || len(head.Open) > 0) {
		if len(head.Children) > 0 {
			// The answer stays as it is for the branch that follows it.
			c.rewind(head.Parent)
			head = c.extend(c.copyOf(head.content))
			outcome.Prompt.replace(c.load(head.Parent).Children, head.number)
		}
		c.continued, outcome.Continues, outcome.Open = head.number, true, head.Open
	}
	c.supersedeApprovals()
	for v := range c.ancestry(c.Head) {
		if v.Role == User {
			if asked := c.fold(&v.content, p.Dialect, 0); len(asked) > 0 {
				outcome.Asked, outcome.AskedNow, c.placed = asked[0], v.number >= firstNew, v.id()
				c.awaitAnswer(v)
			}
			break
		}
	}
	if p.Waited {
		c.keepRefusal()
	} else if c.load(c.Head).Role == User {
		c.RefusedEarlier = nil
	}
	c.Lost = slices.DeleteFunc(c.Lost, func(id string) bool { return id == c.placed })
	return outcome, nil
}

func (c *Conversation) reconcile(p *Proposal, asks bool) (Outcome, error) {
	if err := c.Receive(p); err != nil {
		return Outcome{}, err
	}
	c.resumed = p.Resumes
	all, itemOf := c.group(p)
	r := &reconciler{Conversation: c, p: p, asks: asks, exact: c.isHead(p.Head) && (p.Seq == 0 || p.Seq >= c.Inserted), at: -1}
	r.items = slices.DeleteFunc(slices.Clone(all), func(it *item) bool { return it.fate != kept })
	if err := r.check(all); err != nil {
		return Outcome{}, err
	}
	if r.exact && p.missedEndOf(c.load(c.Head)) {
		r.unfinished = c.Head
	}
	wasEmpty := c.Head == 0
	stale, sizeBefore := !r.exact && (p.Head != "" || p.Waited), c.Bytes
	trigger, err := r.run()
	if err != nil {
		return Outcome{}, err
	}
	if c.Bytes > sizeBefore {
		err = c.checkRoom(0)
	}
	missedEnd := r.followsUnfinished()
	behind := (!r.exact || missedEnd) && !wasEmpty && r.lacksSome()
	for _, it := range r.items {
		it.partial = r.lacksEnd(it, p.Dialect)
		behind = behind || it.partial
	}
	outcome := Outcome{Trigger: trigger, Prompt: r.prompt(itemOf, stale || missedEnd), Behind: behind, Erased: map[string]bool{}}
	for i, it := range itemOf {
		switch id := p.messages[i].ID; {
		case it.fate == erased || it.distrusted:
			outcome.Erased[id] = true
		case it.fate != kept && asks && len(c.passedOn) < maxPassedOn:
			c.passedOn = append(c.passedOn, id)
		}
	}
	return outcome, err
}

// missedEndOf reports whether the request's page is known to be from before the ending of an answer.
// One that waits for a retry has had none yet.
func (p *Proposal) missedEndOf(v *version) bool {
	last := v.lastTurn()
	return p.Seq != 0 && last.ID != "" && (last.End == 0 || p.Seq < last.End)
}

// followsUnfinished reports whether the request's new messages have gone after the answer whose end its page missed.
func (r *reconciler) followsUnfinished() bool {
	return r.unfinished != 0 && slices.ContainsFunc(r.items, func(it *item) bool {
		return it.version != 0 && r.load(it.version).Parent == r.unfinished
	})
}

// lacksSome reports whether the request leaves out part of the branch after its first match, or has no match.
func (r *reconciler) lacksSome() bool {
	listed := map[int]bool{}
	for _, it := range r.items {
		if it.fate == elsewhere || it.outdated && !isAnswer(it.first().Role) {
			return true
		}
		listed[it.version] = true
	}
	delete(listed, 0)
	for v := range r.ancestry(r.Head) {
		if len(listed) == 0 {
			break
		}
		if !listed[v.number] && r.counts(v) {
			return true
		}
		delete(listed, v.number)
	}
	return r.at < 0
}

// isHead reports whether a page that last saw name has seen the current head.
func (c *Conversation) isHead(name string) bool {
	if name == nameOf(c.Vanished[0]) && c.Vanished[0] != 0 && c.Head == c.Vanished[1] {
		return true
	}
	if c.Head == 0 || name == "" {
		return name != "" && (name == NoHead || c.Dropped == 0 && c.Versions == 0)
	}
	head := c.load(c.Head)
	if name == nameOf(c.Head) || (head.has(name) && (len(head.IDs) == 1 || name == head.IDs[len(head.IDs)-1])) {
		return true
	}
	// An empty answer is nothing to have missed.
	return head.Empty && c.Head != c.Running && c.load(head.Parent).id() == name
}

func (r *reconciler) check(all []*item) error {
	imports := 0
	for _, it := range r.items {
		if len(it.known) == 0 {
			imports++
		}
	}
	if imports > maxImports {
		return problem.New(problem.LimitExceeded, "a request brings at most %d new messages; store a longer chat in parts, with PUT", maxImports)
	}
	if last := len(all) - 1; r.asks && last >= 0 && all[last].fate == erased {
		return errLastErased
	} else if r.asks && last >= 0 && all[last].fate == passedOn && all[last].first().Role == User {
		return problem.New(problem.BadRequest, "the user's last message has the id of an earlier one; give each message its own")
	}
	return nil
}
