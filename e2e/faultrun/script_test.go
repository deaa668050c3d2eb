//go:build unix

package faultrun

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/lastword-gateway/lastword/e2e/faultrun/check"
)

// line is one input event, and what its acknowledgement vouches for.
type line struct {
	json    string
	stamp   check.Stamp
	started bool
	ends    bool
	final   string
}

// script makes up what an agent says under one fence.
type script struct {
	session *session
	random  *rand.Rand
	stamp   check.Stamp
	// later is what the agent still has to say about its calls and jobs, by step.
	later [][]line
}

func newScript(s *session, fence int64) *script {
	return &script{session: s, random: rand.New(rand.NewPCG(s.run.seed, s.index<<32+s.scripts.Add(1))), stamp: check.Stamp{Fence: fence}}
}

func say(format string, args ...any) line { return line{json: fmt.Sprintf(format, args...)} }

// stamped gives an event the next stamp, in place of its "@".
func (s *script) stamped(l line) line {
	if before, after, found := strings.Cut(l.json, "@"); found {
		s.stamp.N++
		l.json, l.stamp = before+s.stamp.String()+after, s.stamp
	}
	return l
}

// steps is how many publishes a turn takes.
func (s *script) steps() int { return 4 + s.random.IntN(8) }

// rest is the pause between two steps.
func (s *script) rest() time.Duration {
	return time.Duration(100+s.random.IntN(300)) * time.Millisecond
}

// step is some text, perhaps new tool calls, and whatever has come due.
func (s *script) step() (lines []line) {
	deltas, padding := s.random.IntN(4), ""
	if s.session.loud {
		deltas = s.random.IntN(s.session.run.size.loudest)
	}
	if s.session.floodsOwed.Load() > 0 && s.session.floodsOwed.Add(-1) >= 0 {
		deltas, padding = 64, " "+strings.Repeat("~", floodBytes/64)
	}
	for range deltas {
		lines = append(lines, line{json: `{"type":"assistant.delta","text":"@` + padding + `;"}`})
	}
	for range s.random.IntN(5) {
		s.planJob()
	}
	if len(s.later) > 0 {
		lines, s.later = append(lines, s.later[0]...), s.later[1:]
	}
	return s.stampAll(lines)
}

func (s *script) stampAll(lines []line) []line {
	for i := range lines {
		lines[i] = s.stamped(lines[i])
	}
	return lines
}

// planJob spreads one job over the next steps, in one of the orders that the ledger
// must cope with.
func (s *script) planJob() {
	id := fmt.Sprint("j", s.session.run.jobs.Add(1))
	running := fmt.Sprintf(`{"job":%q,"status":"running"}`, id)
	output := strings.Repeat("o", s.random.IntN(40))
	if s.random.IntN(50) == 0 {
		output = strings.Repeat("o", 2*inlineBytes)
	}
	var (
		start    = say(`{"type":"tool.started","call_id":%q,"name":"build","stamp":"@"}`, id)
		stage    = say(`{"type":"job.changed","call_id":%q,"change":%s}`, id, running)
		complete = func(changes string) line {
			return say(`{"type":"tool.completed","call_id":%q,"name":"build","success":true,"stamp":"@","output":%q,"jobs":[%s]}`, id, output, changes)
		}
		update = func(status string) line {
			return say(`{"type":"background.updated","outcomes":[{"job":%q,"status":%q}]}`, id, status)
		}
		final = line{json: update("completed").json, final: id}
	)
	orders := [][]line{
		{start, complete(running), final},
		{start, stage, complete(""), update("running"), final},
		{start, stage, final, complete("")},
		{start, complete(running), final, update("running"), update("failed")},
		{start, final, complete(running)},
		{start, complete(fmt.Sprintf(`{"job":%q,"status":"running","deadline_ms":300}`, id)), final},
	}
	step := 0
	for _, l := range orders[s.random.IntN(len(orders))] {
		for step += s.random.IntN(3); len(s.later) <= step; {
			s.later = append(s.later, nil)
		}
		s.later[step] = append(s.later[step], l)
	}
}

// finish ends the turn, sometimes twice. The last job outcomes come after that.
func (s *script) finish(turn string) (lines []line) {
	var afterwards []line
	for _, step := range s.later {
		for _, l := range step {
			if strings.Contains(l.json, "background.updated") {
				afterwards = append(afterwards, l)
			} else {
				lines = append(lines, l)
			}
		}
	}
	ending := say(`{"type":"turn.completed","turn_id":%q}`, turn)
	ending.ends = true
	lines = append(lines, say(`{"type":"assistant.completed","stamp":"@"}`), ending)
	if s.random.IntN(10) == 0 {
		lines = append(lines, say(`{"type":"turn.failed","turn_id":%q}`, turn))
	}
	return s.stampAll(append(lines, afterwards...))
}
