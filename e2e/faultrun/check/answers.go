package check

import (
	"encoding/json"
	"slices"
	"strings"
)

// produced reports whether a text is the start of one call's answer, or if whole is set, all of it. The
// completed text of an earlier attempt may come first.
func (a *chatAudit) produced(text string, whole bool) bool {
	c := a.calls[nameOf(text)]
	if c == nil {
		return text == "" && !whole
	}
	if rest, found := strings.CutPrefix(text, c.Text); found && rest != "" {
		turn := a.turnOf[c.Name]
		return turn != nil && turn.completed[c.Name] && nameOf(rest) != c.Name && a.turnOf[nameOf(rest)] == turn && a.produced(rest, whole)
	}
	return text == c.Text || (!whole && strings.HasPrefix(c.Text, text))
}

// checkAnswers holds the text of each turn, in the log and in the conversation, to what its agent produced.
func (a *chatAudit) checkAnswers(fail blame) {
	for id, t := range a.turns {
		for name, text := range t.texts {
			if !a.produced(text, false) || a.turnOf[name] != t {
				fail(OneConversation, "turn %s logged %.200q, which is not what one call produced for it", id, text)
			}
		}
		if t.erased {
			continue
		}
		logged, kept := t.earlier+t.texts[t.last], ""
		if v := a.tree.answers[id]; v != nil {
			kept = v.said().text
		}
		// A native attempt that broke may be taken back, even if the turn ends before its retry.
		takenBack := kept == t.earlier && !a.chat.Framework && t.ending.Type != "turn.completed" && (a.calls[t.last] == nil || a.calls[t.last].Pushes == nil)
		if kept != logged && !takenBack {
			fail(OneConversation, "the answer of turn %s is %.200q, and its log has %.200q", id, kept, logged)
		}
		if t.ending.Type == "turn.completed" && t.ending.Reason != "continuation_not_sent" {
			if a.report.WholeAnswers++; !a.produced(kept, true) {
				fail(OneConversation, "turn %s completed with %.200q, which is not a whole answer", id, kept)
			}
		}
	}
	for _, v := range a.tree.all {
		if v.Role != "user" && (!a.produced(v.said().text, false) || (a.turns[v.Turn] == nil && !v.Imported)) {
			fail(OneConversation, "the answer %v comes from no call of a logged turn", v.said())
		}
	}
}

func (a *chatAudit) checkCalls(fail blame) {
	called := map[string]bool{}
	for _, c := range a.chat.Calls {
		turn := a.turnOf[c.Name]
		if turn == nil {
			turn = a.turns[c.Turn]
		}
		a.checkPushes(c, turn, fail)
		// A call may come from a commit that was then lost, unless the log has its text.
		r := a.requests[c.Request]
		if a.turnOf[c.Name] == nil && a.record.exposed(Span{r.Began, c.Span.From}) {
			continue
		}
		if a.chat.Framework && called[c.Request] {
			fail(OneConversation, "the route was called twice for %s %s", r.Action, r.Key)
		}
		called[c.Request] = true
		a.checkGiven(c, r, turn, fail)
	}
}

// checkGiven requires the agent to have been given the path that its answer continues.
func (a *chatAudit) checkGiven(c *Call, r Request, turn *chatTurn, fail blame) {
	var given []said
	for _, raw := range c.Given {
		var m message
		if err := json.Unmarshal(raw, &m); err != nil {
			fail(OneConversation, "call %s was given %.80s: %v", c.Name, raw, err)
		}
		if seq := a.erased[m.ID]; seq > 0 && turn != nil && seq < turn.start.Seq {
			fail(NeighboursAreSafe, "call %s was given message %s, which seq %d had erased", c.Name, m.ID, seq)
		}
		given = append(given, said{m.ID, m.text()})
	}
	asked := func(s said) bool { return s.id == r.Target && (r.Action == Regenerate || s.text == r.Text) }
	if a.erased[r.Target] == 0 && !slices.ContainsFunc(given[max(0, len(given)-1):], asked) {
		fail(OneConversation, "call %s was given %v, which does not end with the message of %s %s", c.Name, given, r.Action, r.Key)
	}
	if a.chat.Framework && a.misled(r) {
		return // A route gets the page's own list, which may then be that of a lost history.
	}
	// Its messages may have been read in a history that had an erase, which was then lost.
	var mayLack []string
	for _, e := range a.chat.Requests {
		lost := e.Action == EraseMessage && !a.holds(e) && e.Began < c.Span.From && a.record.exposed(Span{e.Began, c.Span.From})
		if lost && a.record.exposed(Span{r.Began, c.Span.From}) {
			mayLack = append(mayLack, e.Target)
		}
	}
	if turn != nil && turn.last == c.Name && a.tree.answers[turn.start.TurnID] != nil {
		given = append(given, a.tree.answers[turn.start.TurnID].said())
	}
	a.report.PathsGiven++
	if wrong := a.offPath(given, mayLack...); wrong != "" {
		fail(OneConversation, "call %s for %s %s continued %s", c.Name, r.Action, r.Key, wrong)
	}
}

// checkPushes requires what a worker was told is taken to be there, and its turn to outlive every
// fault: only the worker, a user or the lapse of its lease may end it.
func (a *chatAudit) checkPushes(c *Call, turn *chatTurn, fail blame) {
	var last Push
	for _, push := range c.Pushes {
		if !a.record.mayLose(push.Span, push.Awaited) {
			last = push
		}
	}
	switch {
	case last.Span.To == 0:
	case turn == nil:
		// Nothing but its text ties a route's call to a turn, and an erase takes that away.
		if last.Bytes > 0 && !slices.ContainsFunc(a.turnsFor[a.requests[c.Request].Target], func(t *chatTurn) bool { return t.erased }) {
			fail(Stored, "pushes of call %s were acknowledged, and none is in the log", c.Name)
		}
	case turn.continued > last.Span.To:
		fail(OneConversation, "call %s had pushed, and its turn was started again", c.Name)
	case turn.erased:
	case len(turn.texts[c.Name]) < last.Bytes, last.Ended && turn.ending.Type != "turn.completed":
		fail(Stored, "a push of call %s was acknowledged and is not stored: %+v", c.Name, last)
	case turn.ending.Type == "turn.failed" && (turn.ending.Reason != "agent_lost" || turn.ending.TS < last.Span.From+c.LeaseMs):
		fail(OneConversation, "the pushed answer of call %s failed as %s, while its worker held the lease", c.Name, turn.ending.Reason)
	}
}

// checkStreams reads each stream as the AI SDK's client does.
func (a *chatAudit) checkStreams(fail blame) {
	for _, stream := range a.chat.Streams {
		text, broken := "", false
		for line := range strings.Lines(stream) {
			var chunk struct{ Type, Delta string }
			if data, ok := strings.CutPrefix(line, "data:"); !ok || json.Unmarshal([]byte(data), &chunk) != nil {
				continue
			}
			switch chunk.Type {
			case "text-delta":
				text += chunk.Delta
			case "reset-step":
				text = ""
			case "error", "abort":
				broken = true
			}
		}
		// An answer that is erased as it is read loses the rest of its words.
		erases := func(r Request) bool {
			return r.Action == EraseMessage && (text == "" || nameOf(r.Text) == nameOf(text))
		}
		finished := !broken && strings.Contains(stream, "[DONE]") && !slices.ContainsFunc(a.chat.Requests, erases)
		if a.report.Streams++; !a.produced(text, finished) {
			fail(OneConversation, "it showed %.200q, finished: %v, which is not what one call produced", text, finished)
		}
	}
}
