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
	// latest is the newest time that its events bear. Later frames were made after it.
	latest int64
	// doubtUntil is the end of the last failover that may have touched one of its
	// frames. An event from after that shows that the view has survived.
	doubtUntil int64
	// connection is the dial time of the last subscription that was confirmed.
	connection int64
	// owesSync is true from the start of a replay, or a gap, to the next synced.
	owesSync bool
}

// shown is the events of one frame.
type shown struct {
	// span holds the time at which the gateway made the frame.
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
		made := Span{max(recorded.Span.From, v.latest), recorded.Span.To}
		failover, exposed := a.record.failoverDuring(made)
		if f.Reset {
			if a.report.Resets++; !exposed && (v.doubtUntil == 0 || v.latest > v.doubtUntil) {
				fail(Stored, "it was reset at seq %d, and no failover can have touched what it held", v.seq)
			}
			v = &view{fail: fail, told: newStory(fail)}
			views = append(views, v)
		}
		if f.Type == "subscribed" {
			v.connection = recorded.Span.From
		} else if recorded.Span.From != v.connection && f.Code != "token_stale" { // A rotation may overtake a subscribe.
			fail(InOrderOnce, "a frame of type %s came before subscribed", f.Type)
		}
		v.doubtUntil = max(v.doubtUntil, failover.To)
		a.take(v, f, made)
	}
	return views
}

func (a *audit) take(v *view, f frame, span Span) {
	switch f.Type {
	case "subscribed":
		v.owesSync = true
	case "events":
		entries, err := unmerge(f.Events)
		if err != nil {
			v.fail(InOrderOnce, "%v", err)
		}
		for _, e := range entries {
			v.advance(e.seq, e.seq)
			if v.told.hear(e); e.event != nil {
				v.latest = max(v.latest, e.event.TS)
			}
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

// checkGap rests on retention being final, unless a failover takes it back.
func (a *audit) checkGap(v *view, f frame, span Span) {
	if a.record.exposed(span) {
		return
	}
	for seq := max(f.From, 1); seq <= min(f.To, a.session.Head); seq++ {
		if a.history.retained[seq] {
			v.fail(SlowIsNotFatal, "the gap from %d to %d skips seq %d, which is still retained", f.From, f.To, seq)
		}
	}
}

// learn takes a frame's events as part of the final history.
func (a *audit) learn(v *view, frame shown, why string) {
	for _, e := range frame.entries {
		if conflict := a.history.conflict(e); conflict != "" {
			v.fail(Stored, "%s, %s", conflict, why)
			continue
		}
		if e.isOwed() && !a.history.retained[e.seq] {
			v.fail(Stored, "the owed event at seq %d was shown, and is not in the log", e.seq)
		}
		a.history.entries[e.seq] = e
	}
}

// learnFromDiscardedView takes the frames that no failover can have touched.
func (a *audit) learnFromDiscardedView(v *view) {
	for _, frame := range v.shown {
		if !a.record.exposed(frame.span) {
			a.learn(v, frame, "outside any failover")
		}
	}
}

// checkLastView demands the final history, whole.
func (a *audit) checkLastView(v *view) {
	had := make([]bool, v.seq+1)
	for _, frame := range v.shown {
		a.learn(v, frame, "and there was no reset")
		for _, e := range frame.entries {
			had[max(e.seq, 0)] = true
		}
	}
	for _, e := range a.history.entries[:min(v.seq, a.session.Head)+1] {
		if e.isOwed() && !had[e.seq] {
			v.fail(SlowIsNotFatal, "it was never sent the owed event at seq %d", e.seq)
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

// checkForSplice allows a view that left the history in a failover to be sent
// nothing from after that failover on top.
func (a *audit) checkForSplice(v *view) {
	var failover Failover
	astray := false
	for _, frame := range v.shown {
		for _, e := range frame.entries {
			if astray && (frame.span.From > failover.To || (e.event != nil && e.event.TS > failover.To)) {
				v.fail(Stored, "seq %d was spliced onto events that a failover had lost", e.seq)
			}
			if !astray && a.history.conflict(e) != "" {
				failover, astray = a.record.failoverDuring(frame.span)
			}
		}
	}
}
