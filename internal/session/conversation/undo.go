package conversation

import (
	"slices"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/log/eventlog"
	"github.com/lastword-gateway/lastword/internal/session"
)

const (
	undoRecord      = "chat/undo"
	maxRefusalBytes = 16 << 10
)

// Refusal is the response of an agent that did not take a request.
type Refusal struct {
	RequestID string `json:"request_id"`
	Status    int    `json:"status"`
	Body      string `json:"body"`
}

// journal has what is needed to take a request back.
type journal struct {
	Head     int              `json:"head"`
	Asking   []int            `json:"asks"`
	Claims   map[string]claim `json:"claims,omitempty"`
	Inserted uint64           `json:"inserted,omitempty"`
	// Added is how many bytes the request added.
	Added int `json:"added"`
	// Before has the earlier value of each record that it wrote, which is nil for a new one.
	Before map[string][]byte `json:"before"`
	// ErrorRefuses says that an error in place of any output is a refusal too.
	ErrorRefuses bool `json:"error_refuses,omitempty"`
}

// Undoably runs change, which applies a request and starts its turn, so that a refusal can take it back.
func (c *Conversation) Undoably(errorRefuses bool, change func() error) error {
	j := &journal{Head: c.Head, Asking: slices.Clone(c.Asking), Claims: c.Claims, Inserted: c.Inserted, Added: -c.Bytes, Before: map[string][]byte{}, ErrorRefuses: errorRefuses}
	c.journal = j
	err := change()
	c.CatchUp()
	c.journal, j.Added = nil, j.Added+c.Bytes
	if c.Undoable = c.Running != 0; c.Undoable {
		c.tx.Records.Set(undoRecord, rawjson.Encode(j))
	}
	return err
}

// noteWrite comes before a record is written. Any write but the request's own ends the chance to undo it.
func (c *Conversation) noteWrite(name string) {
	if c.journal == nil {
		c.forgetUndo()
	} else if _, noted := c.journal.Before[name]; !noted && c.tx.Records.Known(name) {
		c.journal.Before[name] = c.tx.Records.Get(name)
	} else if !noted {
		c.journal.Before[name] = nil
	}
}

// noteRemoval comes before a record that has not been read is removed.
func (c *Conversation) noteRemoval(name string) {
	if c.journal != nil {
		c.fetch(name)
	}
}

func (c *Conversation) forgetUndo() {
	if c.Undoable {
		c.Undoable = false
		c.tx.Records.Set(undoRecord, nil)
	}
}

// aside runs a change that shares no record with the latest request, which can so still be undone.
func (c *Conversation) aside(change func()) {
	undoable := c.Undoable
	c.Undoable = false
	change()
	c.Undoable = undoable
}

// undo takes the latest request back, if nothing has happened since.
func (c *Conversation) undo() bool {
	if !c.Undoable {
		return false
	}
	j := session.Decode[journal](c.get(undoRecord))
	c.forgetUndo()
	for name, value := range j.Before {
		c.tx.Records.Set(name, value)
	}
	clear(c.versions)
	// A page whose result was refused has run its tool, so no other may start it now.
	c.Claims = j.Claims
	for call, held := range c.Claims {
		c.Claims[call] = claim{Owner: held.Owner, Until: c.tx.Now() + claimMillis}
	}
	c.Head, c.Asking, c.Inserted, c.Running, c.Bytes = j.Head, j.Asking, j.Inserted, 0, c.Bytes-j.Added
	c.Rewrites++
	return true
}

// undoMessage takes back a native message and its empty answer.
func (c *Conversation) undoMessage() bool {
	answer := c.load(c.Running)
	asked := c.load(answer.Parent)
	if c.Running == 0 || asked.Format != c.rules.Native().Name() || asked.id() != answer.lastTurn().RequestID {
		return false
	}
	c.Running = 0
	c.remove(answer)
	c.remove(c.load(asked.number))
	return true
}

// Undo implements part of session.Conversations.
func (r *Rules) Undo(tx *session.Tx, refusal session.CallResult) (undone bool) {
	tx.Conversation().Edit(func() {
		c := r.open(tx)
		answer := c.load(c.Running)
		if undone = !c.behind() && (c.undo() || c.undoMessage()); undone && answer.number != 0 {
			c.markRefused(answer)
		}
		if refusal.Status != 0 {
			c.Refuse(tx.LatestTurn().RequestID, refusal.Status, refusal.Body)
		}
		c.Save()
	})
	return undone
}

// Refuse records why the latest request got no answer.
func (c *Conversation) Refuse(requestID string, status int, body []byte) {
	c.keepRefusal()
	c.Refusal = &Refusal{RequestID: requestID, Status: status, Body: session.Truncate(string(body), maxRefusalBytes)}
}

// dismissRefusal follows a change between turns. A refused request is in no branch, so its failure goes too.
func (c *Conversation) dismissRefusal() {
	if c.Refusal = nil; c.tx.LatestTurn().Refused {
		c.Failure = ""
	}
}

// keepRefusal comes before a change that nobody made in answer to the refusal: a queued message starts, or a
// page gives a tool's result.
func (c *Conversation) keepRefusal() {
	const kept, bodyBytes = 10, 1 << 10
	if refusal := c.Refusal; refusal != nil {
		refusal.Body = session.Truncate(refusal.Body, bodyBytes)
		c.RefusedEarlier, c.Refusal = append(c.RefusedEarlier[max(0, len(c.RefusedEarlier)+1-kept):], *refusal), nil
	}
}

// refusedInStream reports whether an ending is an error that came in place of any output, to a request
// that a route may refuse in that way.
func (c *Conversation) refusedInStream(ending event.Event) bool {
	d := c.rules.dialectOf(ending.Fields)
	if !c.Undoable || d == c.rules.Native() || ending.Type() != event.TurnFailed ||
		!session.Decode[journal](c.get(undoRecord)).ErrorRefuses {
		return false
	}
	silent, isNew := true, func(id string) bool { return len(c.lookUp(id).Versions) == 0 }
	c.tx.Log().Walk(c.Through, func(e eventlog.Entry) bool {
		fields := rawjson.Members(e.JSON)
		silent = len(d.Compact([]rawjson.Object{fields})) == 0 || fields.True("hidden") || event.Type(fields.Text("type")) == event.ApprovalResolved
		// A snapshot is output if it has a message that the conversation lacks.
		silent = silent && d.Without(c.tx.Log().Whole(fields), isNew) == nil
		return silent
	})
	return silent
}
