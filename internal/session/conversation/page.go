package conversation

import (
	"encoding/json"
	"slices"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/eventlog"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session"
)

// How many messages a page has by default, and at most.
const (
	UsualPage   = 50
	LargestPage = 1000
)

// maxPageBytes ends a page early. One message is sent whatever its size.
const maxPageBytes = 8 << 20

// Page is the end of the current branch, or an earlier stretch of it. docs/conversations.md describes it.
type Page struct {
	Session        string          `json:"session"`
	Seq            uint64          `json:"seq"`
	Head           *string         `json:"head"`
	Messages       []Entry         `json:"messages"`
	Next           *string         `json:"next"`
	Turn           *PageTurn       `json:"turn"`
	Refusal        *Refusal        `json:"refusal,omitempty"`
	RefusedEarlier []Refusal       `json:"refused_earlier,omitempty"`
	Approvals      []Approval      `json:"approvals,omitempty"`
	Queue          []QueuedMessage `json:"queue"`
	Lost           []string        `json:"lost,omitempty"`
	Dropped        int             `json:"dropped"`
	Rewrites       int             `json:"rewrites"`
	Inserted       uint64          `json:"inserted,omitempty"`
	session.Label

	// At is the end of the stored log that it was read from.
	At eventlog.Cursor `json:"-"`
}

// Outline returns the page without its messages, as PageQuery.Held needs it.
func (p Page) Outline() Page {
	outline := Page{Seq: p.Seq, Messages: slices.Clone(p.Messages), At: p.At}
	for i := range outline.Messages {
		outline.Messages[i].Message, outline.Messages[i].Attachments = nil, nil
	}
	return outline
}

// PageTurn is the latest turn, with a sentence if it failed.
type PageTurn struct {
	session.Turn
	Error string `json:"error,omitempty"`
}

// Entry is one message of a page.
type Entry struct {
	ID   string `json:"id"`
	Role string `json:"role"`
	// Message is left out if the reader has it already.
	Message        json.RawMessage `json:"message,omitempty"`
	Format         string          `json:"format"`
	Version        string          `json:"version"`
	Versions       []string        `json:"versions"`
	Revision       int             `json:"revision"`
	Subject        string          `json:"subject,omitempty"`
	Imported       bool            `json:"imported,omitempty"`
	TurnID         string          `json:"turn_id,omitempty"`
	EarlierTurnIDs []string        `json:"earlier_turn_ids,omitempty"`
	Status         session.Status  `json:"status,omitempty"`
	OpenCalls      []ToolCall      `json:"open_calls,omitempty"`
	RetriedTool    bool            `json:"retried_tool,omitempty"`
	Attachments    []Attachment    `json:"attachments,omitempty"`
}

// Approval is one that a route has left open, for the next request to answer.
type Approval struct {
	ID     string `json:"approval_id"`
	TurnID string `json:"turn_id,omitempty"`
	CallID string `json:"call_id,omitempty"`
	// Interrupt is AG-UI's own object.
	Interrupt json.RawMessage `json:"interrupt,omitempty"`
}

// QueuedMessage is a message that waits.
type QueuedMessage struct {
	ID      string          `json:"id"`
	Subject string          `json:"subject,omitempty"`
	Message json.RawMessage `json:"message"`
}

// PageQuery selects a page.
type PageQuery struct {
	// Dialect is nil for each message in its own.
	Dialect Dialect
	Limit   int
	// Before is the Next of a later page.
	Before string
	// Live includes the open turn's part of the running answer.
	Live bool
	// Held is the Outline of a page that the reader has. Entries that are unchanged get no message.
	Held Page
}

// Page reads a page.
func (c *Conversation) Page(q PageQuery) (Page, error) {
	last := c.Head
	if q.Before != "" {
		next := c.named(q.Before)
		if next == nil {
			return Page{}, problem.New(problem.NotFound, `"before" is not the "next" of a page, or its message has been erased; read the last page again`)
		}
		last = next.Parent
	}
	page := Page{
		Session: c.tx.ID, Seq: c.tx.Head.Seq, Head: nameOrNil(c.Head), Messages: []Entry{}, Refusal: c.Refusal, Approvals: c.openApprovals(),
		RefusedEarlier: c.RefusedEarlier, Inserted: c.Inserted,
		Queue: c.queuedMessages(q.Dialect), Lost: c.Lost, Dropped: c.Dropped, Rewrites: c.Rewrites, Label: c.tx.Label(),
	}
	if turn := c.tx.LatestTurn(); turn.ID != "" {
		page.Turn = &PageTurn{Turn: turn, Error: c.Failure}
	}
	held := map[string][]Entry{}
	// After a failover, another history may have given the same versions and revisions to other messages.
	if page.At = c.tx.StoredHead(); len(q.Held.Messages) > 0 && c.tx.Log().Continues(q.Held.At) {
		for _, e := range q.Held.Messages {
			held[e.Version] = append(held[e.Version], e)
		}
	}
	isHeld := func(v *version) bool {
		return len(held[nameOf(v.number)]) > 0 && held[nameOf(v.number)][0].Revision == v.Revision
	}
	versions := c.before(last, q.Limit, maxPageBytes)
	c.fetchContent(slices.DeleteFunc(slices.Clone(versions), isHeld))
	for _, v := range versions {
		entries := held[nameOf(v.number)]
		if !isHeld(v) {
			entries = c.entriesOf(v, q)
		}
		siblings := c.siblingsOf(v)
		for _, e := range entries {
			e.Versions = siblings
			page.Messages = append(page.Messages, e)
		}
	}
	if len(versions) > 0 && versions[0].Parent != 0 {
		page.Next = nameOrNil(versions[0].number)
	}
	return page, nil
}

func (c *Conversation) siblingsOf(v *version) (names []string) {
	for _, number := range c.load(v.Parent).Children {
		names = append(names, nameOf(number))
	}
	return names
}

// before returns the versions that end with last, oldest first, until they have count messages or size bytes.
func (c *Conversation) before(last, count, size int) (versions []*version) {
	c.readAhead = readAhead{count: count/2 + 1}
	for v := range c.ancestry(last) {
		if count <= 0 || (size < v.size() && len(versions) > 0) {
			break
		}
		versions, count, size = append(versions, v), count-max(len(v.IDs), 1), size-v.size()
	}
	slices.Reverse(versions)
	return versions
}

func (c *Conversation) fetchContent(versions []*version) {
	var names []string
	size := 0
	for _, v := range versions {
		names, size = append(names, recordsOf(v.blobs())...), size+v.size()
	}
	c.reserve(size)
	c.fetch(names...)
}

// settledPieces counts a version's pieces without those of an open turn.
func (c *Conversation) settledPieces(v *version) int {
	if v.number == c.Running {
		return v.lastTurn().Before
	}
	return len(v.Pieces)
}

func (c *Conversation) settled(v *version, d Dialect) []Message {
	return c.fold(&v.content, d, c.settledPieces(v))
}

func (c *Conversation) entriesOf(v *version, q PageQuery) (entries []Entry) {
	d, pieces := q.Dialect, c.settledPieces(v)
	if d == nil {
		d = c.rules.Dialect(v.Format)
	}
	if q.Live {
		pieces = len(v.Pieces)
	}
	shared := Entry{
		ID: v.id(), Role: v.Role, Message: json.RawMessage("null"), Format: d.Name(), Version: nameOf(v.number), Revision: v.Revision,
		Subject: v.Subject, Imported: v.Imported, TurnID: v.lastTurn().ID, Status: v.lastTurn().Status, RetriedTool: v.Retried,
	}
	for _, t := range v.Turns[:max(0, len(v.Turns)-1)] {
		shared.EarlierTurnIDs = append(shared.EarlierTurnIDs, t.ID)
	}
	messages := c.fold(&v.content, d, pieces)
	if !slices.ContainsFunc(messages, func(m Message) bool { return !m.Empty }) {
		return []Entry{shared}
	}
	files := map[string]bool{}
	for _, f := range v.Files {
		files[f.Hash] = true
	}
	for _, m := range messages {
		e := shared
		e.ID, e.Role, e.Message, e.OpenCalls = m.ID, m.Role, m.JSON.Bytes(), m.Open
		if len(files) > 0 {
			e.Attachments, e.Message = attachmentsIn(e.Message, nil, files), c.withOwnFiles(&v.content, e.Message)
		}
		entries = append(entries, e)
	}
	return entries
}

func (c *Conversation) openApprovals() (approvals []Approval) {
	open := c.tx.Approvals().Open()
	if len(open) == 0 || c.tx.OpenTurn() != nil {
		return nil
	}
	bySeq := map[uint64]int{}
	for i, asked := range open {
		approvals, bySeq[asked.Seq] = append(approvals, Approval{ID: asked.ID, TurnID: asked.TurnID}), i
	}
	c.tx.Log().Walk(open[0].Seq-1, func(entry eventlog.Entry) bool {
		if i, ok := bySeq[entry.Seq]; ok {
			e := c.tx.Log().Whole(rawjson.Members(entry.JSON))
			approvals[i].CallID, approvals[i].Interrupt = e.Text("call_id"), e.Get("interrupt")
		}
		return entry.Seq < open[len(open)-1].Seq
	})
	return approvals
}

func (c *Conversation) queuedMessages(d Dialect) []QueuedMessage {
	messages := []QueuedMessage{}
	for _, q := range c.Queue {
		c.reserve(q.Size)
		form := d
		if form == nil {
			form = c.rules.Dialect(q.Message.Format)
		}
		for _, m := range c.fold(&q.Message, form, 0) {
			message := c.withOwnFiles(&q.Message, m.JSON.Bytes())
			if q.isRequest() {
				message = c.WithFiles(message)
			}
			messages = append(messages, QueuedMessage{ID: q.ID, Subject: q.Message.Subject, Message: message})
		}
	}
	return messages
}
