package conversation

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/session"
)

// DefaultMessageID is the id of a turn's answer when its agent has not given one.
func DefaultMessageID(turnID string) string { return "msg_" + session.Digest([]byte(turnID)) }

// loggedID is the id of the message in a user.message.
func loggedID(e rawjson.Object, seq uint64) string {
	return cmp.Or(e.Text("request_id"), "seq_"+string(rawjson.Encode(seq)))
}

// partOfAnswer matches the ids that a dialect makes up when it splits an answer into messages.
var partOfAnswer = regexp.MustCompile(`^(msg_[0-9a-f]{24})_[0-9]+$`)

// indexedAs is the id under which the index has a message.
func indexedAs(id string) string {
	if match := partOfAnswer.FindStringSubmatch(id); match != nil {
		return match[1]
	}
	return id
}

// known is what the conversation knows of a message id.
type known struct {
	// Versions are oldest first.
	Versions []int `json:"versions,omitempty"`
	Erased   bool  `json:"erased,omitempty"`
	// Withdrawn, Dropped and TakenBack say why a message has no version, so that a page that still has it does
	// not bring it back. Turns say where an answer that the tree does not keep is in the log.
	Withdrawn bool   `json:"withdrawn,omitempty"`
	Dropped   bool   `json:"dropped,omitempty"`
	TakenBack bool   `json:"taken_back,omitempty"`
	Turns     []turn `json:"turns,omitempty"`
}

func indexRecord(id string) string { return "chat/id/" + session.Digest([]byte(indexedAs(id))) }

func (c *Conversation) fetchIDs(ids ...string) {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = indexRecord(id)
	}
	c.fetch(names...)
}

// lookUp is only a guess for an id that has not been fetched.
func (c *Conversation) lookUp(id string) known {
	return session.Decode[known](c.guess(indexRecord(id)))
}

func (c *Conversation) index(number int, ids ...string) {
	for _, id := range ids {
		if entry := c.lookUp(id); !slices.Contains(entry.Versions, number) {
			entry.Versions = append(entry.Versions, number)
			c.set(indexRecord(id), rawjson.Encode(entry))
		}
	}
}

func (c *Conversation) unindex(number int, ids ...string) {
	c.fetchIDs(ids...)
	for _, id := range ids {
		entry, record := c.lookUp(id), []byte(nil)
		if entry.Versions = slices.DeleteFunc(entry.Versions, func(n int) bool { return n == number }); len(entry.Versions) > 0 || entry.Erased || entry.Dropped || len(entry.Turns) > 0 {
			record = rawjson.Encode(entry)
		}
		c.set(indexRecord(id), record)
	}
}

// mark changes what is known of an id.
func (c *Conversation) mark(id string, change func(*known)) {
	c.fetchIDs(id)
	entry := c.lookUp(id)
	change(&entry)
	c.set(indexRecord(id), rawjson.Encode(entry))
}

// onBranch returns the last version of the current branch that has a message id, or nil.
func (c *Conversation) onBranch(id string) *version {
	if versions := c.lookUp(id).Versions; len(versions) > 0 {
		for v := range c.ancestry(c.Head) {
			if slices.Contains(versions, v.number) {
				return v
			}
		}
	}
	return nil
}
