package check

import (
	"encoding/json"
	"fmt"
	"slices"
)

// page is a response of GET …/messages, or a conversation frame.
type page struct {
	Seq      int
	Messages []*version
	Queue    []struct{ ID string }
	Turn     struct {
		StartedAt  int64 `json:"started_at"`
		FinishedAt int64 `json:"finished_at"`
	}
}

func readPage(data json.RawMessage, fail blame) (p page) {
	if err := json.Unmarshal(data, &p); err != nil {
		fail(OneConversation, "the page %.80s: %v", data, err)
	}
	return p
}

// settled is what the page shows, but for an answer that is being written.
func (p page) settled() (shown []said) {
	for _, v := range p.Messages {
		if !v.isOpen() {
			shown = append(shown, v.said())
		}
	}
	return shown
}

func (p page) equal(other page) bool {
	return p.Seq == other.Seq && slices.Equal(p.settled(), other.settled()) && slices.Equal(p.Queue, other.Queue)
}

func (p page) String() string {
	return fmt.Sprintf("%v and the queue %v at seq %d", p.settled(), p.Queue, p.Seq)
}

// checkPages requires every device to have shown the conversation, and the same one at the same seq.
func (a *chatAudit) checkPages(fail blame) {
	bySeq := map[int]page{}
	judge := func(p page, made Span) {
		if a.record.exposed(made) {
			return
		}
		a.report.Pages++
		if other, seen := bySeq[p.Seq]; seen && !p.equal(other) {
			fail(OneConversation, "one device showed %v, and another %v", other, p)
		}
		bySeq[p.Seq] = p
		a.checkPage(p, fail)
	}
	final := page{Seq: len(a.log), Messages: a.tree.branch}
	for _, data := range a.chat.Final {
		if p := readPage(data, fail); !p.equal(final) {
			fail(OneConversation, "in the end a node gave %v, and the export and the log %v", p, final)
		}
	}
	bySeq[final.Seq] = final

	var read, followed page
	for _, f := range a.chat.Pages {
		read = readPage(f.Data, fail)
		judge(read, f.Span)
		a.checkFresh(read, f.Span, fail)
	}
	for _, f := range a.chat.Followed {
		followed = readPage(f.Data, fail).filledFrom(followed)
		judge(followed, Span{max(f.Span.From, followed.Turn.StartedAt, followed.Turn.FinishedAt), f.Span.To})
	}
	if !followed.equal(read) {
		fail(OneConversation, "the device that followed was left with %v, and another read %v", followed, read)
	}
}

// filledFrom puts back the messages that a frame leaves out because the previous one had them.
func (p page) filledFrom(previous page) page {
	for _, v := range p.Messages {
		for _, had := range previous.Messages {
			if !v.Message.present && had.Version == v.Version && had.ID == v.ID && had.Revision == v.Revision {
				v.Message = had.Message
			}
		}
	}
	return p
}

func (a *chatAudit) checkPage(p page, fail blame) {
	if wrong := a.offPath(p.settled()); wrong != "" {
		fail(OneConversation, "the page at seq %d showed %s", p.Seq, wrong)
	}
	for _, v := range p.Messages {
		if v.Role != "user" && !a.produced(v.said().text, false) {
			fail(OneConversation, "the page at seq %d showed %.200q, which is not what one call produced", p.Seq, v.said().text)
		}
		if seq := a.erased[v.ID]; seq > 0 && seq <= p.Seq {
			fail(NeighboursAreSafe, "the page at seq %d showed message %s, which seq %d had erased", p.Seq, v.ID, seq)
		}
	}
}

// checkFresh requires a page to reflect every change that was acknowledged before it was asked for.
func (a *chatAudit) checkFresh(p page, span Span, fail blame) {
	for _, r := range a.chat.Requests {
		if r.Span.To < span.From && r.Seq > p.Seq && a.holds(r) {
			fail(OneConversation, "a page was at seq %d, after %s %s was acknowledged at seq %d", p.Seq, r.Action, r.Key, r.Seq)
		}
	}
}
