package conversation

import (
	"bytes"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/session"
)

// state is the part of a conversation that is loaded with its session.
type state struct {
	// Through is the last seq that has been read from the log. Legacy is the last that was logged
	// before the session had a conversation, until that has been read too.
	Through uint64 `json:"through,omitempty"`
	Legacy  uint64 `json:"legacy,omitempty"`

	// Head ends the current branch. Running is the answer of the open turn. Each is a version's
	// number, or 0.
	Head    int `json:"head,omitempty"`
	Running int `json:"running,omitempty"`
	// Asking are the answer that ended with approvals open, and its copies.
	Asking []int `json:"asks,omitempty"`
	// Vanished is the latest answer that was removed because it ended empty, and its parent.
	Vanished [2]int `json:"vanished,omitzero"`

	// Versions, Blobs and Revision are the last numbers handed out. None is used twice.
	Versions int `json:"versions,omitempty"`
	Blobs    int `json:"blobs,omitempty"`
	Revision int `json:"revision,omitempty"`
	// Rewrites counts the changes that may lie above the last page, which a client must load again.
	Rewrites int `json:"rewrites,omitempty"`
	// Inserted is the seq of the latest change that put a message above the head, and so left the head as it was.
	Inserted uint64 `json:"inserted,omitempty"`
	// Bytes is what counts against Rules.MaxBytes.
	Bytes   int `json:"bytes,omitempty"`
	Dropped int `json:"dropped,omitempty"`

	// Asked are the messages that wait in the tree for an agent that subscribes.
	Asked []asked  `json:"asked,omitempty"`
	Queue []queued `json:"queue,omitempty"`
	// Lost are the ids of queued messages whose node died.
	Lost   []string         `json:"lost,omitempty"`
	Claims map[string]claim `json:"claims,omitempty"`

	// Undoable is true while the undo record can take the latest request back.
	Undoable bool     `json:"undoable,omitempty"`
	Refusal  *Refusal `json:"refusal,omitempty"`
	// RefusedEarlier are refusals that a queued message or a tool's result has followed, which nobody may have seen yet.
	RefusedEarlier []Refusal `json:"refused_earlier,omitempty"`
	// Notice is the open turn's latest, which may explain its ending. Failure explains the last ending.
	Notice  Notice `json:"notice,omitzero"`
	Failure string `json:"failure,omitempty"`
}

// Save stores the state. Edit calls it at the end.
func (c *Conversation) Save() {
	before := c.tx.ConversationState()
	next := session.ConversationState{Data: rawjson.Encode(c.state), Holds: c.holdsInbox()}
	if c.holdsQueue() && !c.tx.Busy() {
		next.Due = c.tx.Now() + takeOverMillis
		if before.Due > c.tx.Now() && c.tx.LatestTurn().FinishedAt != c.tx.Now() {
			next.Due = before.Due
		}
	}
	if !bytes.Equal(next.Data, before.Data) || next.Due != before.Due {
		c.tx.Conversation().Save(next)
	}
}

// Changed is the type of the hidden event that the gateway logs when a conversation changes without
// a turn or a message. Followers wake for it.
const Changed event.Type = "conversation.changed"

// announce logs a Changed event.
func (c *Conversation) announce(change, id, subject string, details ...rawjson.Member) {
	fields := []rawjson.Member{event.Value("hidden", true), event.Text("change", change), event.Text("id", id), event.Text("subject", subject)}
	c.tx.Log().Append(event.New(Changed, append(fields, details...)...))
}

// Receipt is what a change of a conversation responds with.
type Receipt struct {
	Head *string `json:"head"`
	Seq  uint64  `json:"seq"`
}

// Receipt describes the conversation as it is now.
func (c *Conversation) Receipt() Receipt { return Receipt{nameOrNil(c.Head), c.tx.Head.Seq} }

// SetLabel replaces the session's title and metadata.
func (c *Conversation) SetLabel(label session.Label, subject string) {
	c.tx.Conversation().SetLabel(label)
	c.announce("title", "", subject)
}
