package conversation

import (
	"encoding/json"
	"slices"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/session"
)

// content is what a version holds: one message, or an answer that its dialect splits into several.
type content struct {
	Revision int    `json:"revision,omitempty"`
	Format   string `json:"format,omitempty"`
	Role     string `json:"role,omitempty"`
	// IDs are those of its messages. Aliases are other ids that it is known by.
	IDs      []string `json:"ids,omitempty"`
	Aliases  []string `json:"aliases,omitempty"`
	Subject  string   `json:"subject,omitempty"`
	Imported bool     `json:"imported,omitempty"`

	// Base is the message as it was brought, and Pieces are the events that follow. Both have
	// references in place of the Files.
	Base   blob   `json:"base,omitzero"`
	Pieces []blob `json:"pieces,omitempty"`
	Files  []file `json:"files,omitempty"`
	// Omitted are the ids of messages that a client has taken out of the answer.
	Omitted []string `json:"omitted,omitempty"`
	// Turns are those that built an answer.
	Turns []turn `json:"turns,omitempty"`
	// Retried is true if an earlier version of the answer ran a tool and did not complete.
	Retried bool `json:"retried,omitempty"`
	// Amended is true if a client or the gateway has settled one of its calls.
	Amended bool `json:"amended,omitempty"`

	summary
}

// summary is what the rules need of a version's folded messages, so that they seldom fold.
type summary struct {
	Empty   bool       `json:"empty,omitempty"`
	Open    []ToolCall `json:"open,omitempty"`
	RanTool bool       `json:"ran_tool,omitempty"`
	// Settles are the calls of earlier versions that it has results for.
	Settles []string `json:"settles,omitempty"`
	digests
}

// digests show whether a client's copy differs from what is recorded.
type digests struct {
	// Body and Text are those of a message that is not an answer. Text is for a copy in another dialect.
	Body string `json:"body,omitempty"`
	Text string `json:"text,omitempty"`
	// Metadata and Results are those of an answer.
	Metadata string `json:"metadata,omitempty"`
	Results  string `json:"results,omitempty"`
}

// maxSorted is the most values that digestOf decodes, which takes much memory. Past it the order of keys counts.
const maxSorted = 10_000

// digestOf is equal for JSON values that a client cannot tell apart, and empty for none.
func digestOf(values ...[]byte) string {
	values = slices.DeleteFunc(values, func(value []byte) bool { return value == nil })
	if len(values) == 0 {
		return ""
	}
	data := withRefs(rawjson.Array(values), nil)
	if rawjson.CountValues(data) > maxSorted {
		return session.Digest(rawjson.Encode(json.RawMessage(data)))[:16]
	}
	var decoded any
	_ = json.Unmarshal(data, &decoded) // It fails only for a huge number, and reads the rest.
	return session.Digest(rawjson.Encode(decoded))[:16]
}

func digestOfText(text string) string { return digestOf(rawjson.Encode(text)) }

func digestsOf(messages ...Message) digests {
	if len(messages) == 1 && !isAnswer(messages[0].Role) {
		return digests{Body: digestOf(messages[0].Body, messages[0].Metadata), Text: digestOfText(messages[0].Text)}
	}
	var metadata, results [][]byte
	for _, m := range messages {
		metadata, results = append(metadata, m.Metadata), append(results, m.Results)
	}
	return digests{Metadata: digestOf(metadata...), Results: digestOf(results...)}
}

// isAnswer is false for the roles of what an agent is told.
func isAnswer(role string) bool { return role != User && role != "system" && role != "developer" }

func (v *content) id() string {
	if len(v.IDs) == 0 {
		return ""
	}
	return v.IDs[0]
}

// allIDs has every id under which the version holds something.
func (v *content) allIDs() []string { return slices.Concat(v.IDs, v.Aliases, v.Omitted) }

func (v *content) has(id string) bool {
	return slices.Contains(v.IDs, id) || slices.Contains(v.Aliases, indexedAs(id))
}

// isImportOf reports whether the version is a user's message that came as a request's history.
func (v *content) isImportOf(id, textDigest string) bool {
	return v.Imported && v.Role == User && v.id() == id && v.Text == textDigest
}

// size is about how large the version's messages are, with their files.
func (v *content) size() int {
	size, _ := sizeOf(v.Pieces)
	return size + v.Base.Size + sizeOfFiles(v.Files)
}

// contentOf stores a message that has references in place of its files.
func (c *Conversation) contentOf(d Dialect, m Message, sums digests, subject string) content {
	data := m.JSON.Bytes()
	return content{
		Format: d.Name(), Role: m.Role, IDs: []string{m.ID}, Subject: subject,
		Base: c.storeJSON(data), Files: c.holdFiles(nil, data),
		summary: summary{Open: m.Open, RanTool: m.RanTool, digests: sums},
	}
}

func (v *content) blobs() []blob { return append([]blob{v.Base}, v.Pieces...) }

// copyOf returns content that shares what is stored.
func (c *Conversation) copyOf(original content) content {
	c.shareBlobs(original.blobs()...)
	for _, f := range original.Files {
		c.share(f.record())
	}
	return original
}

func (c *Conversation) release(what content) {
	c.releaseBlobs(what.blobs()...)
	c.releaseFiles(what.Files)
}

// inserted is the type of a stored event that holds a client's tool result, in a dialect where that
// is a "message" of its own. It stands "after" another of the answer's messages.
const inserted = "conversation.inserted"

// stored returns a version's first pieces as a dialect folds them, and the inserted results that
// it must be given afterwards.
func (c *Conversation) stored(v *content, d Dialect, pieces int) (stored Content, inserts []rawjson.Object) {
	own := c.rules.Dialect(v.Format)
	stored.MessageID, stored.Base = v.id(), rawjson.Members(c.readBlob(v.Base))
	if stored.Base != nil && d != own {
		stored.Base = d.FromText(v.id(), v.Role, own.Read(stored.Base).Text)
	}
	for _, e := range c.readEvents(v.Pieces[:pieces]) {
		switch {
		case e.Text("type") != inserted:
			stored.Events = append(stored.Events, e)
		case d == own:
			inserts = append(inserts, e)
		default:
			result := own.Read(rawjson.Members(e.Get("message")))
			stored.Events = append(stored.Events, event.New(event.ToolCompleted,
				event.Text("call_id", result.Settles), event.Value("success", !result.Failed), rawjson.Field("output", result.Body)).Fields)
		}
	}
	if d != own && len(v.Omitted) > 0 {
		stored.Events = c.withoutOmitted(*v, pieces, stored.Events)
	}
	return stored, inserts
}

// withoutOmitted drops the events of omitted messages, for a dialect that does not fold them under their ids.
func (c *Conversation) withoutOmitted(whole content, pieces int, events []rawjson.Object) []rawjson.Object {
	omitted, calls := setOf(whole.Omitted), map[string]bool{}
	whole.Omitted = nil
	for _, m := range c.fold(&whole, c.rules.Dialect(whole.Format), pieces) {
		if !omitted[m.ID] {
			continue
		}
		for _, call := range m.Open {
			calls[call.ID] = true
		}
		if m.Settles != "" {
			calls[m.Settles] = true
		}
	}
	return slices.DeleteFunc(events, func(e rawjson.Object) bool { return omitted[e.Text("id")] || calls[e.Text("call_id")] })
}

// fold returns the messages that a version's first pieces make.
func (c *Conversation) fold(v *content, d Dialect, pieces int) []Message {
	stored, inserts := c.stored(v, d, pieces)
	if stored.Base == nil && len(stored.Events) == 0 {
		return nil
	}
	if len(v.Turns) == 1 && stored.Base == nil && d.Field() != "" && d.Name() == v.Format {
		stored.MessageID = "" // Its stream names it.
	}
	messages := d.Fold(stored)
	for _, e := range inserts {
		messages = insertResult(messages, d.Read(rawjson.Members(e.Get("message"))), e.Text("after"))
	}
	omitted := setOf(v.Omitted)
	return slices.DeleteFunc(messages, func(m Message) bool { return omitted[m.ID] })
}

// insertResult puts a client's result where the client had it. A later turn of the answer may have repeated
// it in a snapshot, and that copy then takes its place.
func insertResult(messages []Message, result Message, after string) []Message {
	if at := slices.IndexFunc(messages, func(m Message) bool { return m.ID == result.ID && m.Settles == result.Settles }); at >= 0 {
		result = messages[at]
		messages = slices.Delete(messages, at, at+1)
	}
	at := len(messages)
	for i := range messages {
		messages[i].Open = slices.DeleteFunc(messages[i].Open, func(call ToolCall) bool { return call.ID == result.Settles })
		if messages[i].ID == after {
			at = i + 1
		}
	}
	return slices.Insert(messages, at, result)
}

// summarize folds an answer after a change, and stores the version.
func (c *Conversation) summarize(v *version) {
	d := c.rules.Dialect(v.Format)
	messages := c.fold(&v.content, d, len(v.Pieces))
	v.summary = summary{Empty: true, digests: digestsOf(messages...)}
	var ids []string
	for _, m := range messages {
		v.Empty, v.RanTool, v.Open = v.Empty && m.Empty, v.RanTool || m.RanTool, append(v.Open, m.Open...)
		if m.ID != "" {
			ids = append(ids, m.ID)
		}
		if m.Settles != "" {
			v.Settles = append(v.Settles, m.Settles)
		}
	}
	if len(ids) > 0 && !slices.Equal(ids, v.IDs) {
		stay := setOf(slices.Concat(ids, v.Aliases, v.Omitted))
		c.unindex(v.number, slices.DeleteFunc(v.IDs, func(id string) bool { return stay[id] || stay[indexedAs(id)] })...)
		c.index(v.number, ids...)
		v.IDs = ids
	}
	c.revise(v)
	c.put(v)
}

// amend adds events to an answer that is not being written.
func (c *Conversation) amend(v *version, events []rawjson.Object) {
	if len(events) == 0 {
		return
	}
	for _, e := range events {
		v.Files = c.holdFiles(v.Files, e.Bytes())
	}
	hadOpen := len(v.Open) > 0
	v.Pieces, v.Amended = append(v.Pieces, c.storeEvents(events)...), v.Amended || hadOpen
	c.summarize(v)
	if v.number != c.Head {
		c.Rewrites++
	}
}
