package check

import (
	"maps"
	"slices"
	"strings"
)

// story follows the jobs and turns of one sequence of events: the log, or a view.
type story struct {
	fail     blame
	jobs     map[string]jobState
	pending  map[string]bool
	turns    map[string]*turn
	messages map[string]bool
}

type stage int

const (
	unsettled stage = iota
	// vanished is no longer pending, by a state that came after a gap.
	vanished
	lost
	reported
)

type jobState struct {
	stage  stage
	status string
	// updated is true once a background.updated has brought its reported final.
	updated bool
}

type turn struct {
	open           Span
	ending, reason string
	dispatched     bool
}

func newStory(fail blame) *story {
	return &story{
		fail: fail, jobs: map[string]jobState{}, pending: map[string]bool{},
		turns: map[string]*turn{}, messages: map[string]bool{},
	}
}

func (s *story) hear(at entry) {
	e := at.event
	if e == nil {
		return
	}
	for _, j := range e.Jobs {
		s.show(j, e.Seq, false)
	}
	for _, j := range e.Outcomes {
		s.show(j, e.Seq, true)
	}
	switch e.Type {
	case "user.message":
		if s.messages[e.RequestID] {
			s.fail(InOrderOnce, "seq %d repeats message %s", e.Seq, e.RequestID)
		}
		s.messages[e.RequestID] = true
	case "turn.started":
		if s.turns[e.TurnID] != nil {
			s.fail(EveryTurnEnds, "seq %d starts turn %s again", e.Seq, e.TurnID)
		}
		s.expectEndings()
		s.turns[e.TurnID] = &turn{open: Span{From: e.TS}, dispatched: e.RequestID != ""}
	case "turn.completed", "turn.failed", "turn.cancelled":
		s.end(e)
	}
}

func (s *story) end(e *event) {
	switch t := s.turns[e.TurnID]; {
	case t == nil:
		s.fail(EveryTurnEnds, "seq %d ends turn %s, which has not started", e.Seq, e.TurnID)
	case t.ending != "":
		s.fail(EveryTurnEnds, "seq %d is a second ending of turn %s", e.Seq, e.TurnID)
	default:
		t.ending, t.reason, t.open.To = e.Type, e.Reason, e.TS
	}
	if e.Reason == "agent_lost" && len(s.pending) > 0 {
		s.fail(LastWord, "seq %d gives the agent up, and leaves %v pending", e.Seq, slices.Sorted(maps.Keys(s.pending)))
	}
}

func (s *story) show(j job, seq int, inUpdate bool) {
	was := s.jobs[j.Job]
	now := jobState{stage: reported, status: j.Status, updated: was.updated}
	switch {
	case j.Pending || j.Status == "running":
		if was.stage != unsettled {
			s.fail(LastWord, "seq %d shows job %s as pending, after it was final", seq, j.Job)
		}
		s.jobs[j.Job], s.pending[j.Job] = was, true
		return
	case was.stage == reported && j.Status != was.status:
		s.fail(LastWord, "seq %d changes job %s from %s to %s", seq, j.Job, was.status, j.Status)
	case inUpdate && (was.updated || (was.stage == lost && j.Status == "lost")):
		s.fail(LastWord, "seq %d is a second update that job %s is final", seq, j.Job)
	case j.Status == "lost":
		now.stage = lost
	case inUpdate:
		now.updated = true
	}
	s.jobs[j.Job] = now
	delete(s.pending, j.Job)
}

// sync takes the pending jobs of a synced frame.
func (s *story) sync(seq int, pending []job) {
	before := s.pending
	s.pending = map[string]bool{}
	for _, j := range pending {
		s.show(job{Job: j.Job, Pending: true}, seq, false)
	}
	for id := range before {
		if !s.pending[id] {
			s.jobs[id] = jobState{stage: vanished}
		}
	}
}

func (s *story) expectPending(want []string) {
	if got := slices.Sorted(maps.Keys(s.pending)); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		s.fail(LastWord, "it leaves %v pending, and the state has %v", got, want)
	}
}

func (s *story) expectEndings() {
	for id, t := range s.turns {
		if t.ending == "" {
			s.fail(EveryTurnEnds, "turn %s has no ending", id)
		}
	}
}

// summarise adds the story to a report, and returns when its turns were open.
func (s *story) summarise(report *Report) (open []Span) {
	for _, j := range s.jobs {
		if report.Jobs++; j.stage == lost {
			report.LostJobs++
		}
	}
	for _, t := range s.turns {
		if open = append(open, t.open); t.dispatched {
			report.DispatchedTurns++
		} else {
			report.LeasedTurns++
		}
		report.Endings[endingName(t.ending, t.reason)]++
	}
	return open
}

func endingName(ending, reason string) string { return strings.TrimSpace(ending + " " + reason) }
