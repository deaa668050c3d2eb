package check

import (
	"encoding/json"
	"slices"
)

const closedAsSlow = 4408

// view is what a viewer held from its start or a reset, to the next reset or the end.
type view struct {
	fail  blame
	told  *story
	shown []shown
	// seq is the last that an event or a gap has covered.
	seq int
	// exposed is true once a failover may have touched one of its frames.
	exposed bool
	// connection is the dial time of the last subscription that was confirmed.
	connection int64
	// owesSync is true from the start of a replay, or a gap, to the next synced.
	owesSync bool
}

// shown is the events of one frame.
type shown struct {
	span    Span
	entries []entry
}

type frame struct {
	Type, Code    string
	Reset         bool
	Seq, From, To int
	Events        []json.RawMessage
	State         struct {
		PendingJobs []job `json:"pending_jobs"`
	}
}

// follow walks a viewer's frames, and checks all that needs no other viewer.
func (a *audit) follow(viewer Viewer) []*view {
	fail := a.blaming(viewer.Name)
	if slices.Contains(viewer.Closes, closedAsSlow) {
		fail(SlowIsNotFatal, "it was closed as too slow, though it never stalled for the write timeout")
	}
	v := &view{fail: fail, told: newStory(fail)}
	views := []*view{v}
	for _, recorded := range viewer.Frames {
		var f frame
		if err := json.Unmarshal(recorded.Data, &f); err != nil {
			fail(InOrderOnce, "the frame %.80s: %v", recorded.Data, err)
			continue
		}
		_, exposed := a.failoverDuring(recorded.Span)
		if f.Reset {
			if a.report.Resets++; !v.exposed && !exposed {
				fail(Stored, "it was reset at seq %d, and no failover can have touched what it held", v.seq)
			}
			v = &view{fail: fail, told: newStory(fail)}
			views = append(views, v)
		}
		v.exposed = v.exposed || exposed
		a.take(v, f, recorded.Span)
	}
	return views
}

func (a *audit) take(v *view, f frame, span Span) {
	if f.Type != "subscribed" && f.Type != "error" && span.From != v.connection {
		v.fail(InOrderOnce, "a frame of type %s came before subscribed", f.Type)
	}
	switch f.Type {
	case "subscribed":
		v.connection, v.owesSync = span.From, true
	case "events":
		entries, err := unmerge(f.Events)
		if err != nil {
			v.fail(InOrderOnce, "%v", err)
		}
		for _, e := range entries {
			v.advance(e.seq, e.seq)
			v.told.hear(e)
		}
		v.shown = append(v.shown, shown{span, entries})
		a.report.Deliveries += len(entries)
	case "gap":
		v.advance(f.From, f.To)
		v.owesSync = true
		a.report.Gaps++
		a.checkGap(v, f, span)
	case "synced":
		if f.Seq != v.seq {
			v.fail(InOrderOnce, "synced names seq %d, and the replay ran to %d", f.Seq, v.seq)
		}
		v.told.sync(f.Seq, f.State.PendingJobs)
		v.owesSync = false
	}
}

func (v *view) advance(first, last int) {
	switch {
	case first > v.seq+1:
		v.fail(InOrderOnce, "seq %d follows seq %d, with no gap frame", first, v.seq)
	case first <= v.seq || last < first:
		v.fail(InOrderOnce, "seq %d came again or late, after seq %d", first, v.seq)
	}
	v.seq = max(v.seq, last)
}

// checkGap rests on retention being final. Only a failover can bring an event back,
// and no owed one ever goes.
func (a *audit) checkGap(v *view, f frame, span Span) {
	_, exposed := a.failoverDuring(span)
	for seq := max(f.From, 1); seq <= min(f.To, a.session.Head); seq++ {
		if a.history.retained[seq] && (!exposed || a.history.entries[seq].isOwed()) {
			v.fail(SlowIsNotFatal, "the gap from %d to %d skips seq %d, which is still retained", f.From, f.To, seq)
		}
	}
}

// checkLastView demands the final history, whole, and adds to what is known of it.
func (a *audit) checkLastView(v *view) {
	for _, frame := range v.shown {
		for _, e := range frame.entries {
			if conflict := a.history.conflict(e); conflict != "" {
				v.fail(Stored, "%s, and there was no reset", conflict)
				continue
			}
			if e.isOwed() && !a.history.retained[e.seq] {
				v.fail(Stored, "the owed event at seq %d was shown, and is not in the log", e.seq)
			}
			a.history.entries[e.seq] = e
		}
	}
	if v.seq < a.session.Head {
		v.fail(InOrderOnce, "it was left at seq %d of %d", v.seq, a.session.Head)
	}
	if v.owesSync {
		v.fail(InOrderOnce, "its last replay or gap was not followed by synced")
	}
	v.told.expectPending(a.session.Pending)
	v.told.expectEndings()
}

// checkDiscardedView allows a view that was reset to leave the history only in a
// failover, and to be sent nothing from after that failover on top.
func (a *audit) checkDiscardedView(v *view) {
	var failover Span
	astray := false
	for _, frame := range v.shown {
		for _, e := range frame.entries {
			if astray && (frame.span.From > failover.To || (e.event != nil && e.event.TS > failover.To)) {
				v.fail(Stored, "seq %d was spliced onto events that a failover had lost", e.seq)
			}
			if conflict := a.history.conflict(e); conflict != "" && !astray {
				if failover, astray = a.failoverDuring(frame.span); !astray {
					v.fail(Stored, "%s, outside any failover", conflict)
				}
			}
		}
	}
}
