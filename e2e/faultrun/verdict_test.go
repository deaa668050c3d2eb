//go:build unix

package faultrun

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/lastword-gateway/lastword/e2e/faultrun/check"
)

// judge fails the run if a promise was broken, or if it did too little to tell.
func (r *run) judge(took time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t, report := r.t, check.Check(&r.record)
	for _, violation := range report.Violations {
		t.Error(violation)
	}
	t.Logf("it took %v, and the fullest queue seen had %d bytes", took.Round(time.Second), r.meter.fullestQueue)
	atLeast := func(what string, got, want int) {
		if r.results.add(what, r.setup.name, got); got < want {
			t.Errorf("the run needs %d of %q, and has %d", want, what, got)
		}
	}
	atLeast("violations", len(report.Violations), 0)
	atLeast("faults", len(r.record.Faults), r.size.faults)
	atLeast("faults of nodes and of the store", len(r.record.Outages), 1)
	atLeast("failovers", len(r.record.Failovers), 0)
	for _, l := range r.lanes {
		for _, k := range l.kinds {
			hits := report.MidTurn[k.name]
			if l.midAnswer {
				hits = r.struck()[k.name] // A failover may have taken the whole turn out of the log.
			}
			atLeast("mid-turn: "+k.name, hits, r.size.ofEachKind)
		}
	}
	r.countSessions(report, atLeast)
	r.countChats(report, atLeast)
	for _, ending := range slices.Sorted(maps.Keys(report.Endings)) {
		atLeast(ending, report.Endings[ending], 0)
	}
}

// keepRecordOfFailure writes what has been recorded, even if the run stopped early.
func (r *run) keepRecordOfFailure() {
	if r.t.Failed() {
		r.mu.Lock()
		defer r.mu.Unlock()
		file := filepath.Join(r.t.ArtifactDir(), "record.json")
		data, _ := json.Marshal(&r.record)
		r.t.Log("with -artifacts, the record is kept as", file, os.WriteFile(file, data, 0o600))
	}
}

func (r *run) countSessions(report *check.Report, atLeast func(what string, got, want int)) {
	atLeast("events", report.Events, r.size.events)
	atLeast("events that no viewer or final log has", report.Unseen, 0)
	atLeast("deliveries", report.Deliveries, r.size.events)
	atLeast("gaps", report.Gaps, 1)
	atLeast("jobs", report.Jobs, r.size.jobs)
	atLeast("jobs left as lost", report.LostJobs, 0)
	atLeast("leased turns", report.LeasedTurns, r.size.leasedTurns)
	atLeast("dispatched turns", report.DispatchedTurns, 1)
	for awaits := range r.mostAwaited() + 1 {
		atLeast(fmt.Sprintf("acknowledgements awaiting %d", awaits), report.Acks[awaits], 1)
		atLeast(fmt.Sprintf("acknowledgements awaiting %d, lost", awaits), report.RolledBack[awaits], 0)
		atLeast(fmt.Sprintf("erases awaiting %d, lost", awaits), report.ErasesRolledBack[awaits], 0)
	}
	atLeast("erases", report.Erases, 1)
	if r.failsOver() {
		atLeast("erases during a failover", report.ErasesInFailover, 1)
		atLeast("resets", report.Resets, 1)
	}
}

func (r *run) countChats(report *check.Report, atLeast func(what string, got, want int)) {
	atLeast("chats", len(r.record.Chats), 1)
	atLeast("turns of chats", report.ChatTurns, 1)
	atLeast("compared: whole answers", report.WholeAnswers, 1)
	atLeast("compared: paths given to agents", report.PathsGiven, 1)
	atLeast("compared: pages", report.Pages, 1)
	atLeast("compared: streams", report.Streams, r.size.ofEachKind-1)
	// In a short run, a failover may lose the only erase.
	atLeast("compared: erased texts", report.ErasedTexts, r.size.ofEachKind-1)
	activity := r.record.Activity()
	for _, kind := range activities() {
		atLeast(kind, activity[kind].Done, 1)
		atLeast(kind+", in an outage", activity[kind].InOutage, r.size.ofEachKind)
	}
}

// summary adds up the runs of all stores.
type summary struct {
	mu     sync.Mutex
	rows   []string
	stores []string
	counts map[[2]string]int
}

func (s *summary) add(row, store string, count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.counts == nil {
		s.counts = map[[2]string]int{}
	}
	if !slices.Contains(s.rows, row) {
		s.rows = append(s.rows, row)
	}
	if !slices.Contains(s.stores, store) {
		s.stores = append(s.stores, store)
	}
	s.counts[[2]string{row, store}] = count
}

func (s *summary) table() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\t%s\tall\n", strings.Join(s.stores, "\t"))
	for _, row := range s.rows {
		fmt.Fprint(table, row)
		total := 0
		for _, store := range s.stores {
			count := s.counts[[2]string{row, store}]
			total += count
			fmt.Fprint(table, "\t", count)
		}
		fmt.Fprintf(table, "\t%d\n", total)
	}
	_ = table.Flush() // A Builder takes every write.
	return text.String()
}
