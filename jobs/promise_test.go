package jobs_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// TestFinalHasTheLastWord checks promise 3 on random input, from the entries alone.
func TestFinalHasTheLastWord(t *testing.T) {
	for seed := range uint64(600) {
		random := rand.New(rand.NewPCG(seed, 0))
		s, w := &session{t: t, records: records{}}, witness{}
		var script []string
		for i := range 25 {
			line := randomInput(random, i)
			if i == 24 {
				line = "end"
			}
			w.hear(line)
			given := s.step(line)
			script = append(append(script, line), given...)
			if fault := w.see(given, s.step("pending"), line == "end"); fault != "" {
				t.Fatalf("seed %d: %s\n%s", seed, fault, strings.Join(script, "\n"))
			}
		}
	}
}

func randomInput(random *rand.Rand, step int) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	job, call := pick("a", "b"), pick("c1", "c2")
	change := fmt.Sprintf(`{"job":%q,%s}`, job, pick(
		`"status":"running"`, `"status":"running"`, `"status":"running","deadline_ms":3`, `"status":"failed"`,
		`"status":"completed","outcome":{"pending":true}`, `"status":"running","outcome":{"final":true}`))
	outcome := fmt.Sprintf(`{"job":%q,%s}`, job, pick(`"status":"running"`, `"pending":true`, `"final":true`))
	return pick("start", "start", "cancel", "end", "lose", fmt.Sprint("at ", step), "stage "+call+" "+change, "stage "+call+" "+change,
		"complete "+call, "complete "+call+" "+change, "report "+outcome, "report "+outcome)
}

// witness is a viewer that also knows which finals were sent in.
type witness map[string]*sighting

type sighting struct {
	finalSent, sawPending, sawFinal, sawReported bool
	updates                                      int
}

func (w witness) of(job string) *sighting {
	if w[job] == nil {
		w[job] = &sighting{}
	}
	return w[job]
}

func (w witness) hear(line string) {
	if _, rest, ok := strings.Cut(line, `{"job":"`); ok && strings.Contains(line, `"final"`) {
		w.of(rest[:1]).finalSent = true
	}
}

func (w witness) see(given, pending []string, turnEnded bool) (fault string) {
	for _, line := range given {
		var entry struct {
			Job, Status string
			Pending     bool
		}
		words := strings.Fields(line)
		if json.Unmarshal([]byte(words[2]), &entry) != nil {
			continue
		}
		job := w.of(entry.Job)
		switch {
		case entry.Pending && job.sawFinal:
			return "pending after final"
		case entry.Status == "lost" && job.sawReported:
			return "lost after a reported final"
		case !entry.Pending && entry.Status == "running":
			return "final and running"
		case words[1] == "update" && !entry.Pending && job.sawPending && entry.Status != "lost":
			job.updates++
		}
		job.sawPending, job.sawFinal = job.sawPending || entry.Pending, !entry.Pending
		job.sawReported = !entry.Pending && entry.Status != "lost"
	}
	for id, job := range w {
		switch {
		case job.updates > 1:
			return "a second final update"
		case slices.Contains(pending, "> pending "+id) != (job.sawPending && !job.sawFinal):
			return "the state disagrees with the log"
		case turnEnded && job.finalSent && !job.sawReported:
			return "a final outlasted its turn unshown"
		}
	}
	return ""
}
