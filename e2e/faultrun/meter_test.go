//go:build unix

package faultrun

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/lastword-gateway/lastword/e2e/faultrun/check"
)

// queueLimit is all that a viewer may cost: its budget, the reserve for control
// frames, and the one frame that an empty queue always admits. A frame is cut at a
// quarter of the budget, and its last event may be as large as the inline limit.
const queueLimit = budget + 16<<10 + budget/4 + inlineBytes

// meter watches what no frame shows: how much the nodes hold for their viewers.
type meter struct {
	fullestQueue int
	paused       bool
}

func (m *meter) sample(ctx context.Context, r *run) {
	for _, n := range r.nodes {
		// A node that is dead or stopped is skipped.
		got, _ := (&caller{at: n}).try(ctx, 200*time.Millisecond, http.MethodGet, "/v1/node", "", nil)
		var described reply
		if json.Unmarshal(got.body, &described) != nil {
			continue
		}
		for _, socket := range described.Sockets {
			m.fullestQueue, m.paused = max(m.fullestQueue, socket.QueuedBytes), m.paused || socket.Pauses > 0
			if socket.QueuedBytes > queueLimit {
				r.t.Errorf("promise 4: %s has %d bytes queued, on a budget of %d", socket.Subject, socket.QueuedBytes, budget)
			}
		}
	}
}

// lacking names what the run has too little of, if anything. It goes by what the
// producers and the faults report, with a margin for what failovers take back and
// for faults that fall between two turns. The checker has the true counts.
func (r *run) lacking() string {
	events, jobs, turns := 0, 0, map[string]bool{}
	for _, s := range r.sessions {
		s.mu.Lock()
		if len(s.acks) > 0 {
			events += s.acks[len(s.acks)-1].Seq
		}
		for _, ack := range s.acks {
			if jobs += len(ack.Finals); ack.Started != "" {
				turns[s.id+"/"+ack.Started] = true
			}
		}
		s.mu.Unlock()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	struck := r.struck()
	for _, l := range r.lanes {
		for _, k := range l.kinds {
			if struck[k.name] < r.size.ofEachKind+l.spare {
				return "faults of the kind: " + k.name
			}
		}
	}
	enough := func(got, want int) bool { return got >= want+want/10+10 }
	switch {
	case len(r.record.Faults) < r.size.faults, !enough(events, r.size.events), !enough(jobs, r.size.jobs), !enough(len(turns), r.size.leasedTurns):
		return fmt.Sprintf("work: it has %d faults, %d events, %d jobs and %d turns", len(r.record.Faults), events, jobs, len(turns))
	case !r.meter.paused, r.gaps.Load() == 0:
		return "a pause or a gap"
	case r.failsOver() && r.resets.Load() == 0:
		return "a reset"
	case r.failsOver() && !r.erasedInAFailover():
		return "an erase during a failover"
	}
	activity := r.record.Activity()
	for _, kind := range activities() {
		if activity[kind].InOutage < r.size.ofEachKind {
			return "in an outage, " + kind
		}
	}
	return ""
}

// struck counts the faults by kind. It needs r.mu.
func (r *run) struck() map[string]int {
	counts := map[string]int{}
	for _, fault := range r.record.Faults {
		counts[fault.Kind]++
	}
	return counts
}

// activities are the kinds of check.Activity that a run must have, each during outages.
func activities() []string {
	kinds := []string{"request: queued", "request: repeated", "neighbour: frame"}
	for _, action := range deck {
		kinds = append(kinds, "request: "+string(action))
	}
	for _, framework := range []bool{false, true} {
		kinds = append(kinds, check.AnswerKind(framework, false), check.AnswerKind(framework, true))
	}
	for _, t := range trespasses {
		kinds = append(kinds, "neighbour: "+t.kind)
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}
