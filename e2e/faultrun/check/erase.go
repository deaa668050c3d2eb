package check

import (
	"encoding/json"
	"fmt"
	"slices"
)

// Erase is a 200 for the erase of a prefix, whose sessions were all stored before it began and
// got no later write.
type Erase struct {
	Prefix string
	// Span and Awaited are as in an Ack.
	Span    Span
	Awaited int
	// Readable are the sessions that gave events to a request made after the answer.
	Readable []string
}

func checkErases(record *Record, report *Report) {
	for _, erase := range record.Erases {
		if report.Erases++; record.exposed(erase.Span) {
			report.ErasesInFailover++
		}
		switch {
		case len(erase.Readable) == 0:
		case record.mayLose(erase.Span, erase.Awaited):
			report.ErasesRolledBack[erase.Awaited]++
		default:
			detail := fmt.Sprintf("%q could be read after an erase that awaited %d replicas", erase.Readable, erase.Awaited)
			report.Violations = append(report.Violations, Violation{NeighboursAreSafe, erase.Prefix, "a reader", detail})
		}
	}
}

// checkErasedMessages looks for the text of each erased message in all that was read or given afterwards.
func (a *chatAudit) checkErasedMessages(fail blame) {
	gone := a.goneSince()
	readings := slices.Clone(a.chat.Readings)
	note := func(route string, from int64, data ...json.RawMessage) {
		for _, d := range data {
			readings = append(readings, Reading{route, Span{From: from}, Names(string(d))})
		}
	}
	if a.report.ErasedTexts += len(gone); len(gone) == 0 {
		return
	}
	for _, f := range a.chat.Pages {
		note("a page", f.Span.From, f.Data)
	}
	for _, c := range a.chat.Calls {
		note("call "+c.Name, a.requests[c.Request].Began, c.Given...)
	}
	note("the final page", a.chat.Collected, a.chat.Final...)
	note("the final log", a.chat.Collected, a.chat.Log...)
	note("the final export", a.chat.Collected, a.chat.Export)
	for _, reading := range readings {
		for _, name := range reading.Names {
			if since, erased := gone[name]; erased && since < reading.Span.From {
				fail(NeighboursAreSafe, "%s had the text of %s, after it was erased", reading.Route, name)
			}
		}
	}
}

// goneSince returns the time after which each erased text must be gone, by its name.
func (a *chatAudit) goneSince() map[string]int64 {
	gone := map[string]int64{}
	goes := func(name string, at int64) {
		if earlier, known := gone[name]; !known || at < earlier {
			gone[name] = at
		}
	}
	for _, r := range a.chat.Requests {
		switch {
		case r.Action != EraseMessage:
		case a.holds(r):
			goes(nameOf(r.Text), r.Span.To)
		case a.erased[r.Target] > 0:
			goes(nameOf(r.Text), a.chat.Collected-1)
		}
	}
	// The attempts that were taken back go with the answer.
	for _, c := range a.chat.Calls {
		if t := a.turns[c.Turn]; t != nil && t.erased {
			goes(c.Name, a.chat.Collected-1)
		}
	}
	return gone
}
