package check

import (
	"fmt"
	"slices"
)

// history is what each seq finally holds. Where retention has removed an event, the
// first viewer that was surely sent it says what it was, and the others must agree.
type history struct {
	// entries is by seq. One that nobody knows has seq 0.
	entries []entry
	// retained is by seq, and true for what the final log holds.
	retained []bool

	// stamped and unknownThrough are filled by index.
	stamped        []entry
	unknownThrough []int
}

// readLog starts the history from the final log, and returns what that tells.
func (a *audit) readLog(fail blame) *story {
	head := a.session.Head
	a.history = history{entries: make([]entry, head+1), retained: make([]bool, head+1)}
	entries, err := unmerge(a.session.Log)
	if err != nil {
		fail(InOrderOnce, "%v", err)
	}
	told := newStory(fail)
	last, plainBytes := 0, 0
	hole := func(before int) {
		if before > last+1 && plainBytes > 0 {
			fail(Stored, "seq %d to %d are missing, though retention has kept older events", last+1, before-1)
		}
	}
	for i, e := range entries {
		if e.seq <= last || e.seq > head {
			fail(InOrderOnce, "seq %d follows seq %d, and the head is %d", e.seq, last, head)
			continue
		}
		hole(e.seq)
		if last = e.seq; !e.isOwed() {
			plainBytes += len(a.session.Log[min(i, len(a.session.Log)-1)])
		}
		a.history.entries[e.seq], a.history.retained[e.seq] = e, true
		told.hear(e)
	}
	hole(head + 1)
	// Trimming goes in steps, so it may leave less than the allowance, but not half.
	if len(entries) < head && plainBytes < a.record.RetainBytes/2 {
		fail(Stored, "%d events are missing, with only %d of %d bytes retained", head-len(entries), plainBytes, a.record.RetainBytes)
	}
	told.expectPending(a.session.Pending)
	told.expectEndings()
	return told
}

// conflict says how an entry differs from the history, if it is known to.
func (h *history) conflict(e entry) string {
	switch {
	case e.seq < 1 || e.seq >= len(h.entries):
		return fmt.Sprintf("seq %d was shown, and the head is %d", e.seq, len(h.entries)-1)
	case h.entries[e.seq].seq != 0 && h.entries[e.seq].content != e.content:
		return fmt.Sprintf("seq %d was shown as %.200s, and is %.200s", e.seq, e.content, h.entries[e.seq].content)
	}
	return ""
}

func (h *history) unknownIn(after, through int) int {
	return max(0, h.unknownThrough[through]-h.unknownThrough[after])
}

// index checks that stamps only rise, and skip none. That rules out a repeat, a
// reordering, a hole in one producer's events, and a write under an old fence.
func (h *history) index(fail blame) {
	h.unknownThrough = make([]int, len(h.entries))
	var last entry
	for seq := 1; seq < len(h.entries); seq++ {
		e := h.entries[seq]
		if h.unknownThrough[seq] = h.unknownThrough[seq-1]; e.seq == 0 {
			h.unknownThrough[seq]++
		}
		switch {
		case e.stamp == Stamp{}:
			continue
		case e.stamp.compare(last.stamp) <= 0:
			fail(InOrderOnce, "seq %d has stamp %v, after %v at seq %d", seq, e.stamp, last.stamp, last.seq)
			continue
		case e.stamp.since(last.stamp)-1 > h.unknownIn(last.seq, seq):
			fail(Stored, "stamps are missing between %v at seq %d and %v at seq %d", last.stamp, last.seq, e.stamp, seq)
		}
		h.stamped, last = append(h.stamped, e), e
	}
}

// holds reports whether a stamp is at or before a seq, or has room among the
// unknown events there.
func (h *history) holds(stamp Stamp, bySeq int) bool {
	at, found := slices.BinarySearchFunc(h.stamped, stamp, func(e entry, s Stamp) int { return e.stamp.compare(s) })
	if found {
		return h.stamped[at].seq <= bySeq
	}
	var before entry
	if at > 0 {
		before = h.stamped[at-1]
	}
	if at < len(h.stamped) {
		bySeq = min(bySeq, h.stamped[at].seq)
	}
	return stamp.since(before.stamp) <= h.unknownIn(before.seq, bySeq)
}

func (a *audit) checkAcks(told *story, fail blame) {
	for _, ack := range a.session.Acks {
		a.report.Acks[ack.Awaited]++
		missing := a.missingOf(ack, told)
		if missing == "" {
			continue
		}
		if a.record.mayLose(ack.Span, ack.Awaited) {
			a.report.RolledBack[ack.Awaited]++
			continue
		}
		fail(Stored, "%s was acknowledged and is not stored: %+v", missing, ack)
	}
}

func (a *audit) missingOf(ack Ack, told *story) string {
	switch {
	case ack.Seq > a.session.Head:
		return fmt.Sprint("seq ", ack.Seq)
	case ack.Through.N > 0 && !a.history.holds(ack.Through, ack.Seq):
		return fmt.Sprint("stamp ", ack.Through)
	case ack.Started != "" && told.turns[ack.Started] == nil:
		return "the start of turn " + ack.Started
	case ack.Completed != "" && (told.turns[ack.Completed] == nil || told.turns[ack.Completed].ending != "turn.completed"):
		return "the completion of turn " + ack.Completed
	case ack.Message != "" && !told.messages[ack.Message]:
		return "message " + ack.Message
	}
	for _, id := range ack.Finals {
		if told.jobs[id].stage != reported {
			return "the final outcome of job " + id
		}
	}
	return ""
}
