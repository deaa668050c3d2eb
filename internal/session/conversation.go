package session

import (
	"bytes"
	"encoding/json"

	"github.com/lastword-gateway/lastword/internal/log/event"
)

// Conversations keeps each session's conversation in step with its log. Package chatrequest
// implements it, on package conversation.
type Conversations interface {
	// Update reads what has been logged. It follows each user.message, turn.started and ending,
	// and is also called during a long turn, before retention can take any of it.
	Update(tx *Tx)
	// Admit refuses a viewer's message of some size if the conversation has no room for it.
	Admit(tx *Tx, size int) error
	// Imported reports whether a page has brought a user's message as history, and others follow it.
	Imported(tx *Tx, id, text string) bool
	// Undo takes back the request of the open turn, which its agent did not take. It reports
	// whether it could.
	Undo(tx *Tx, refusal CallResult) bool
	// BeforeFailure is called before a route's turn fails or is cancelled. It logs results for
	// the calls that have none, unless it finds that the ending is a refusal, and undoes the request.
	BeforeFailure(tx *Tx, ending event.Event) (undone bool)
	// StartQueued is called when ConversationState.Due has come.
	StartQueued(tx *Tx)
}

// ConversationState is the conversation's part of a session's state.
type ConversationState struct {
	// Data is package conversation's own. It changes whenever the conversation does.
	Data json.RawMessage `json:"data,omitempty"`
	// Due is when a queued chat request is taken from a node that has not started it, or 0.
	Due int64 `json:"due,omitempty"`
	// Holds is true while such a request is ahead of the messages in the inbox.
	Holds bool `json:"holds,omitempty"`
}

// ConversationState returns what the conversation last saved.
func (s *Session) ConversationState() ConversationState { return s.state.Conversation }

// Conversation connects the rules of this package with Rules.Conversations.
type Conversation struct{ tx *Tx }

// Conversation returns the connection to the session's conversation.
func (tx *Tx) Conversation() Conversation { return Conversation{tx} }

// Save stores the conversation's state. The session is in format 2 from then on.
func (c Conversation) Save(state ConversationState) {
	released := c.tx.state.Conversation.Holds && !state.Holds
	c.tx.edit().Conversation, c.tx.Head.Upgraded, c.tx.hot.unread = state, true, 0
	if released {
		c.tx.Inbox().requestLeft()
	}
}

// Saved reports whether this Tx has changed the conversation.
func (c Conversation) Saved() bool {
	return !bytes.Equal(c.tx.state.Conversation.Data, c.tx.base.state.Conversation.Data)
}

// SetLabel replaces the session's title and metadata.
func (c Conversation) SetLabel(label Label) { c.tx.edit().Label = label }

// Edit runs work, which has the conversation open and saves it itself. The rules that work
// calls leave the conversation alone meanwhile.
func (c Conversation) Edit(work func()) {
	c.tx.editingConversation = true
	defer func() { c.tx.editingConversation = false }()
	work()
}

func (c Conversation) kept() bool {
	return c.tx.rules.Conversations != nil && !c.tx.editingConversation && c.tx.Head.Upgraded
}

// update moves a session on from format 1 only between turns, since a node that knows no later
// format may be writing the open one.
func (c Conversation) update(betweenTurns bool) {
	if tx := c.tx; c.kept() || (betweenTurns && tx.rules.Conversations != nil && !tx.editingConversation) {
		tx.rules.Conversations.Update(tx)
	}
}

func (c Conversation) noteLogged(size int) {
	if tx := c.tx; tx.Head.Upgraded && tx.OpenTurn() != nil {
		tx.hot.unread += size
	}
}

// keepUp has the conversation read the open turn long before retention would remove any of it.
func (c Conversation) keepUp() {
	const maxUnread = 1 << 20
	if retention := c.tx.rules.Retention; c.tx.hot.unread > min(maxUnread, retention.Bytes/4, retention.OwedBytes/4) {
		c.update(false)
	}
}

func (c Conversation) admit(size int) error {
	if c.tx.rules.Conversations == nil {
		return nil
	}
	return c.tx.rules.Conversations.Admit(c.tx, size)
}

func (c Conversation) imported(id, text string) bool {
	return c.kept() && c.tx.rules.Conversations.Imported(c.tx, id, text)
}

func (c Conversation) undo(refusal CallResult) {
	if c.kept() && c.tx.OpenTurn().Attempt == 1 && c.tx.rules.Conversations.Undo(c.tx, refusal) {
		c.markRefused()
	}
}

func (c Conversation) beforeFailure(ending event.Event) {
	if c.kept() && c.tx.rules.Conversations.BeforeFailure(c.tx, ending) {
		c.markRefused()
	}
}

func (c Conversation) markRefused() { c.tx.Turns().edit(func(turn *Turn) { turn.Refused = true }) }
