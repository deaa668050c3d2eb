package check

import (
	"encoding/json"
	"fmt"
	"slices"
)

// chatAudit is the check of one chat. The final log and the final tree say what happened, and
// everything that was acknowledged, shown or given must agree with them.
type chatAudit struct {
	record *Record
	chat   *Chat
	report *Report

	tree *tree
	// log has the event of seq n at n-1.
	log []event
	// turns are by id, and turnsFor by the id of the message that they answer.
	turns    map[string]*chatTurn
	turnsFor map[string][]*chatTurn
	// erased and withdrawn have the seq at which a message went, by its id.
	erased, withdrawn map[string]int
	// recalled has the messages that are in the conversation though a request for them left the queue. That was an
	// edit or a regenerate, or a send whose message another page had brought back after a failover.
	recalled map[string]bool

	requests map[string]Request
	calls    map[string]*Call
	// turnOf has the turn in which a call's text was logged, by the call's name.
	turnOf map[string]*chatTurn
}

type chatTurn struct {
	start, ending event
	// texts has the logged text of each call, and last names the call that wrote last.
	texts map[string]string
	last  string
	// completed has the calls whose text got its assistant.completed. A further attempt keeps that text,
	// and earlier has all that is kept so.
	completed map[string]bool
	earlier   string
	// continued is when it last got a further attempt.
	continued int64
	erased    bool
}

// checkChat returns when the chat's turns were open.
func checkChat(record *Record, chat *Chat, report *Report) (open []Span) {
	a := &chatAudit{
		record: record, chat: chat, report: report,
		turns: map[string]*chatTurn{}, turnsFor: map[string][]*chatTurn{}, erased: map[string]int{}, withdrawn: map[string]int{},
		recalled: map[string]bool{},
		requests: map[string]Request{}, calls: map[string]*Call{}, turnOf: map[string]*chatTurn{},
	}
	for _, r := range chat.Requests {
		a.requests[r.Key] = r
	}
	for _, c := range chat.Calls {
		a.calls[c.Name] = c
	}
	a.tree = readTree(chat.Export, a.blaming("the export"))
	a.readLog(a.blaming("the log"))
	a.checkRequests(a.blaming("the requests"))
	a.checkPlaces(a.blaming("the tree"))
	a.checkAnswers(a.blaming("the answers"))
	a.checkCalls(a.blaming("the agent"))
	a.checkStreams(a.blaming("a stream"))
	a.checkPages(a.blaming("the pages"))
	a.checkErasedMessages(a.blaming("a reader"))
	for _, t := range a.turns {
		report.ChatTurns++
		report.Endings[endingName(t.ending.Type, t.ending.Reason)]++
		open = append(open, Span{t.start.TS, t.ending.TS})
	}
	return open
}

func (a *chatAudit) blaming(witness string) blame { return a.report.blaming(a.chat.ID, witness) }

func (a *chatAudit) readLog(fail blame) {
	told := newStory(fail)
	var open *chatTurn
	for i, raw := range a.chat.Log {
		var e event
		if err := json.Unmarshal(raw, &e); err != nil || e.Seq != i+1 {
			fail(InOrderOnce, "event %d is %.80s", i+1, raw)
		}
		a.log = append(a.log, e)
		if e.Type != "user.message" { // An edit and a regenerate repeat their message's id.
			told.hear(entry{event: &e})
		}
		switch e.Type {
		case "turn.started":
			open = &chatTurn{start: e, texts: map[string]string{}, completed: map[string]bool{}}
			a.turns[e.TurnID], a.turnsFor[e.RequestID] = open, append(a.turnsFor[e.RequestID], open)
		case "conversation.changed":
			a.noteChange(e)
		case "assistant.delta", "assistant.completed", "turn.continuation", "turn.completed", "turn.failed", "turn.cancelled":
			if open == nil {
				fail(EveryTurnEnds, "seq %d is a %s outside any turn", e.Seq, e.Type)
			} else if a.addToTurn(open, e); open.ending.Seq > 0 {
				open = nil
			}
		}
	}
	told.expectEndings()
}

func (a *chatAudit) addToTurn(t *chatTurn, e event) {
	switch {
	case e.Type == "turn.continuation":
		if t.completed[t.last] {
			t.earlier += t.texts[t.last]
		}
		t.continued, t.last = e.TS, ""
	case e.Type == "assistant.completed":
		t.completed[t.last] = t.last != ""
	case e.Type != "assistant.delta":
		t.ending = e
	case e.Text != "":
		t.last = nameOf(e.Text)
		t.texts[t.last] += e.Text
		a.turnOf[t.last] = t
	}
}

func (a *chatAudit) noteChange(e event) {
	switch e.Change {
	case "withdrawn":
		again := func(r Request) bool {
			return r.Target == e.ID && r.asksForAnswer() && !r.sends() && (r.Queued || r.Tries > 1)
		}
		logged := func(m event) bool { return m.Type == "user.message" && m.RequestID == e.ID }
		if (slices.ContainsFunc(a.chat.Requests, again) && slices.ContainsFunc(a.log, logged)) || a.tree.imported(e.ID) {
			a.recalled[e.ID] = true
		} else {
			a.withdrawn[e.ID] = e.Seq
		}
	case "erased":
		a.erased[e.ID] = e.Seq
		for _, id := range e.TurnIDs {
			if t := a.turns[id]; t != nil {
				t.erased = true
			}
		}
	}
}

// holds reports whether a request was acknowledged in a way that no failover may take back.
func (a *chatAudit) holds(r Request) bool { return r.Taken && !a.record.mayLose(r.Span, r.Awaited) }

// cancelled reports whether what a request asked for may have been withdrawn or erased.
func (a *chatAudit) cancelled(r Request) bool {
	return a.withdrawn[r.Target]+a.erased[r.Target] > 0 || (a.recalled[r.Target] && (!r.sends() || a.tree.imported(r.Target)))
}

// misled reports whether a failover may have taken back the page that a request was made from.
func (a *chatAudit) misled(r Request) bool { return a.record.exposed(Span{r.Began, r.Span.To}) }

// offPath says how some messages differ from the tree's path to the last of them, if they do.
// It passes over those that have been erased since, and those that a path leaves out. mayLack are ids that need not be shown.
func (a *chatAudit) offPath(shown []said, mayLack ...string) string {
	imported := func(s said) bool { return a.tree.bySaid[s] != nil && a.tree.bySaid[s].Imported }
	shown = slices.DeleteFunc(slices.Clone(shown), func(s said) bool { return s.text == "" || a.erased[s.id] > 0 })
	for len(shown) > 0 && imported(shown[len(shown)-1]) {
		shown = shown[:len(shown)-1]
	}
	if len(shown) == 0 {
		return ""
	}
	last := shown[len(shown)-1]
	if a.tree.bySaid[last] == nil {
		return fmt.Sprintf("%v, which is not in the conversation", last)
	}
	excused := func(s said) bool { return slices.Contains(mayLack, s.id) && !slices.Contains(shown, s) }
	leadsTo := func(v *version) bool {
		path := slices.DeleteFunc(a.tree.path(v), excused)
		// A message that was imported on one branch may have been sent again on another.
		leftOut := func(s said) bool { return imported(s) && !slices.Contains(path, s) }
		return slices.Equal(path, slices.DeleteFunc(slices.Clone(shown), leftOut))
	}
	if v := a.tree.bySaid[last]; !leadsTo(v) && !slices.ContainsFunc(a.tree.copies, leadsTo) {
		return fmt.Sprintf("%v, where the conversation has %v", shown, a.tree.path(v))
	}
	return ""
}
