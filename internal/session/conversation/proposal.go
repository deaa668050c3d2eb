package conversation

import (
	"bytes"
	"encoding/json"
	"maps"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/problem"
)

// A request lists at most maxMessages, of which at most maxImports are new. A message has at most
// maxOpenCalls tool calls whose results it does not hold.
const maxMessages, maxImports, maxOpenCalls = 50_000, 10_000, 1000

// A message has at most maxFields of its own, and maxValues at all depths.
const maxFields, maxValues = 32, 500_000

// NoHead is the Head of a page that has seen an empty conversation.
const NoHead = "none"

// Trigger is why a request was made.
type Trigger string

// The triggers.
const (
	Submit     Trigger = "submit"
	Edit       Trigger = "edit"
	Regenerate Trigger = "regenerate"
)

// History is how a request's messages stand to the start of the conversation.
type History string

// The values of the header Lastword-History.
const (
	// Whole asks that the agent be given the messages before the request's first too.
	Whole History = "whole"
	// Complete says that the page holds no message before the request's first.
	Complete History = "complete"
)

// Context is what a request says besides its body.
type Context struct {
	// Sender is the subject of its token.
	Sender string `json:"sender,omitempty"`
	// Head is the version or the message that the page last saw as the head. It is empty if the page
	// did not say.
	Head string `json:"head,omitempty"`
	// Seq is that of the page's view, or 0 if it did not say.
	Seq     uint64  `json:"seq,omitempty"`
	History History `json:"history,omitempty"`
	// Waited is true for a request that has been in the queue. Since then stands in for an empty Head,
	// in saying what the page has missed.
	Waited bool   `json:"waited,omitempty"`
	Since  string `json:"since,omitempty"`
}

// Proposal is the conversation as a framework's request lists it.
type Proposal struct {
	Context
	Dialect Dialect
	// Trigger is empty if the framework does not say. Target is the message to edit or regenerate, if named.
	Trigger Trigger
	Target  string
	// Continues is the id of the answer that the request asks the agent to go on with.
	Continues string
	// Resumes are the ids of approvals that the request answers apart from its messages.
	Resumes []string

	messages []brought
	files    map[string][]byte
}

// brought is a message of a request. Its Message has references in place of files.
type brought struct {
	Message
	digests
	// sent is the message as the client sent it.
	sent rawjson.Object
}

// Propose reads a request's list of messages, which has been checked as JSON. It does the costly
// work, so that the session's writer need not.
func Propose(d Dialect, list []byte) (*Proposal, error) {
	elements, err := SplitMessages(list)
	if err != nil {
		return nil, err
	}
	p := &Proposal{Dialect: d, messages: make([]brought, len(elements)), files: map[string][]byte{}}
	for i, element := range elements {
		m := d.Read(rawjson.Members(oneLine(withRefs(element, p.files))))
		if len(m.Open) > maxOpenCalls {
			return nil, problem.New(problem.LimitExceeded, "message %d has over %d open tool calls", i+1, maxOpenCalls)
		}
		p.messages[i] = brought{Message: m, digests: digestsOf(m), sent: rawjson.Members(element)}
	}
	return p, nil
}

// SplitMessages splits a client's list of messages, which has been checked as JSON or is nil. It refuses one
// that would take many times its size to read.
func SplitMessages(list []byte) ([][]byte, error) {
	if list != nil && !rawjson.IsArray(list) {
		return nil, problem.New(problem.BadRequest, `"messages" must be a list`)
	}
	elements, err := rawjson.Elements(list, rawjson.Nested)
	if list != nil && (err != nil || len(elements) > maxMessages) {
		return nil, problem.New(problem.LimitExceeded, "a request lists at most %d messages; send only the last ones", maxMessages)
	}
	for i, element := range elements {
		switch {
		case !rawjson.IsObject(element):
			return nil, problem.New(problem.BadRequest, "message %d is not a JSON object", i+1)
		case rawjson.CountValues(element) > maxValues || len(rawjson.Members(element)) > maxFields:
			return nil, problem.New(problem.LimitExceeded, "message %d has over %d fields, or over %d parts and values in all", i+1, maxFields, maxValues)
		}
	}
	return elements, nil
}

// Messages returns the request's messages, with references in place of their files.
func (p *Proposal) Messages() []Message {
	messages := make([]Message, len(p.messages))
	for i, m := range p.messages {
		messages[i] = m.Message
	}
	return messages
}

// Last returns the request's last message, if it lists any.
func (p *Proposal) Last() (last Message, ok bool) {
	if len(p.messages) == 0 {
		return last, false
	}
	return p.messages[len(p.messages)-1].Message, true
}

// Sent returns the message at an index as the client sent it, or nil.
func (p *Proposal) Sent(at int) rawjson.Object {
	if at < 0 {
		return nil
	}
	return p.messages[at].sent
}

// LastSize is the size of the last message as it was sent.
func (p *Proposal) LastSize() int { return p.messages[len(p.messages)-1].sent.Size() }

// Receive makes a request's files known, for as long as the conversation is open.
func (c *Conversation) Receive(p *Proposal) error {
	c.incoming = maps.Clone(p.files)
	return c.checkFiles(p)
}

// ReceiveEarly is Receive for a request whose message is shown, in the queue or as a steer, before the tree takes it.
func (c *Conversation) ReceiveEarly(p *Proposal) error {
	if last := len(p.messages) - 1; last >= 0 && p.messages[last].Role == User {
		m := &p.messages[last]
		if c.fetchIDs(m.ID); c.newItem(m, c.lookUp(m.ID), false, true).fate == erased {
			return errLastErased
		}
	}
	return c.Receive(p)
}

// oneLine compacts checked JSON that was pretty-printed, since a stream has each chunk on one line.
func oneLine(value []byte) []byte {
	if !bytes.ContainsAny(value, "\r\n") {
		return value
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, value) // The scanner has accepted it.
	return compact.Bytes()
}
