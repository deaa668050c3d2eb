package conversation

import (
	"slices"
	"strings"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/session"
)

// turn is one of the turns that built an answer.
type turn struct {
	ID        string         `json:"id"`
	RequestID string         `json:"request_id,omitempty"`
	Status    session.Status `json:"status"`
	// Start and End are the seqs of its turn.started and its ending.
	Start uint64 `json:"start"`
	End   uint64 `json:"end,omitempty"`
	// Before is how many pieces the answer had when it started.
	Before int `json:"before,omitempty"`
	// Captured is the last seq that its pieces cover, until it ends.
	Captured uint64 `json:"captured,omitempty"`
	// Compacted is the size of its pieces when they were last compacted together.
	Compacted int `json:"compacted,omitempty"`
	// PassedOn are the ids of messages that its request listed and the tree did not take, until it ends.
	PassedOn []string `json:"passed_on,omitempty"`
	// LostFrom is the first seq for which the answer had no room, or 0.
	LostFrom uint64 `json:"lost_from,omitempty"`
}

// lastTurn is never nil.
func (v *content) lastTurn() *turn {
	if len(v.Turns) == 0 {
		return &turn{}
	}
	return &v.Turns[len(v.Turns)-1]
}

func (t *turn) is(other turn) bool { return t.Start == other.Start }

func (t *turn) unfinished() bool { return t.Status == session.Failed || t.Status == session.Cancelled }

// startAnswer applies a turn.started.
func (c *Conversation) startAnswer(e rawjson.Object) {
	if c.Running != 0 {
		// Retention has removed the ending of the turn before.
		c.endAnswer(session.Cancelled, nil)
	}
	c.Refusal, c.Notice, c.Failure, c.Claims = nil, Notice{}, "", nil
	started := turn{ID: e.Text("turn_id"), RequestID: e.Text("request_id"), Status: session.Running, Start: c.Through}
	v := c.continuedAnswer(e)
	if v == nil {
		v = c.newAnswer(started)
	}
	started.Before, started.PassedOn, c.passedOn = len(v.Pieces), c.passedOn, nil
	v.Turns, v.Aliases = append(v.Turns, started), append(v.Aliases, DefaultMessageID(started.ID))
	c.index(v.number, DefaultMessageID(started.ID))
	c.revise(v)
	c.put(v)
	c.Running, c.pending = v.number, append(c.pending, e)
}

// continuedAnswer returns the answer that a turn adds to, or nil.
func (c *Conversation) continuedAnswer(started rawjson.Object) *version {
	if number := c.continued; number != 0 {
		c.continued, c.Asked = 0, nil
		return c.load(number)
	}
	return c.inferContinued(started)
}

// asked is a message in the tree that no turn has named yet.
type asked struct {
	ID      string `json:"id"`
	Version int    `json:"version"`
}

func (c *Conversation) awaitAnswer(message *version) {
	if !c.inLegacy() {
		c.Asked = append(c.Asked[max(0, len(c.Asked)+1-session.MaxWaiting):], asked{message.id(), message.number})
	}
}

// takeAsked returns the oldest version that awaits an answer under an id, or nil. A turn that names no
// message answers them all.
func (c *Conversation) takeAsked(id string) *version {
	at := slices.IndexFunc(c.Asked, func(a asked) bool { return a.ID == id })
	if id == "" {
		c.Asked = nil
	}
	if at < 0 {
		return nil
	}
	number := c.Asked[at].Version
	c.Asked = slices.Delete(c.Asked, at, at+1)
	return c.named(nameOf(number))
}

// newAnswer places an answer after the message that its turn names, or else at the end.
func (c *Conversation) newAnswer(started turn) *version {
	c.admit(started.RequestID)
	// A turn that names no message may answer all that wait.
	for started.RequestID == "" && len(c.Queue) > 0 && !c.holdsQueue() && !c.tx.Inbox().AwaitsDispatch(c.Queue[0].Seq) {
		c.admitAt(0)
	}
	answer := content{Format: c.rules.Native().Name(), Role: Assistant, IDs: []string{DefaultMessageID(started.ID)}}
	if asked := c.takeAsked(started.RequestID); asked != nil && !c.ancestorsOf(c.Head)(asked.number) {
		// The branch has moved while the agent had yet to start, and the answer stays with its message.
		return c.addChild(asked.number, answer)
	}
	for v := range c.ancestry(c.Head) {
		if v.Role != User || started.RequestID == "" {
			break
		}
		if v.id() == started.RequestID && v.number != c.Head {
			return c.insertAfter(v.number, answer)
		}
	}
	if c.inLegacy() {
		c.inferRegenerate(started)
	}
	if siblings := c.load(c.Head).Children; len(siblings) > 0 {
		previous := c.load(siblings[len(siblings)-1])
		answer.Retried = previous.Retried || (previous.RanTool && previous.lastTurn().unfinished())
	}
	return c.extend(answer)
}

// applyEnding ignores the ending of a turn that never started.
func (c *Conversation) applyEnding(e rawjson.Object) {
	if c.Running != 0 && c.load(c.Running).lastTurn().ID != e.Text("turn_id") {
		return
	}
	status := session.Status(strings.TrimPrefix(e.Text("type"), "turn."))
	if c.Failure = ""; status == session.Failed {
		c.Failure = session.Truncate(Explain(e, c.Notice), maxSentenceBytes)
	}
	c.Notice = Notice{}
	if c.Running != 0 {
		c.endAnswer(status, e)
	}
}

// endAnswer stores the rest of the running answer, and leaves it as a model would accept it.
func (c *Conversation) endAnswer(status session.Status, ending rawjson.Object) {
	v := c.load(c.Running)
	if ending != nil {
		c.pending = append(c.pending, ending)
	}
	c.store(v, true)
	t := v.lastTurn()
	t.Status, t.End, t.Compacted, t.LostFrom, c.Running = status, c.Through, 0, 0, 0
	t.PassedOn = nil
	c.summarize(v)
	c.closeAfterEnding(v)
	c.markReplaced(v)

	siblings := slices.DeleteFunc(c.load(v.Parent).Children, func(n int) bool { return n == v.number })
	switch refused := ending.Text("reason") == string(session.Rejected) || ending.Text("reason") == session.ReasonUnreachable; {
	case !v.Empty, c.tx.Approvals().AskedIn(t.ID):
	case len(siblings) == 0:
		c.Vanished = [2]int{v.number, v.Parent}
		c.markUnkept(v.allIDs(), v.Turns, slices.ContainsFunc(c.readEvents(v.Pieces), saysSomething))
		c.remove(v)
	case refused && c.inLegacy():
		c.remove(v)
		c.switchTo(siblings[len(siblings)-1])
	}
	c.admitWaiting()
}
