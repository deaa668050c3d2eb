package check

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
)

// message is a message in the native form or in the AI SDK's.
type message struct {
	ID, Role, Text string
	Parts          []struct{ Type, Text string }
}

func (m message) text() (text string) {
	for _, part := range m.Parts {
		if part.Type == "text" {
			text += part.Text
		}
	}
	if text == "" {
		return m.Text
	}
	return text
}

// content is an entry's message. It is null for an empty answer, which is not the same as left out.
type content struct {
	message
	present bool
}

func (c *content) UnmarshalJSON(data []byte) error {
	c.present = true
	return json.Unmarshal(data, &c.message)
}

// version is an entry of a page, or of an export.
type version struct {
	ID, Role, Version, Parent, Status string
	Turn                              string `json:"turn_id"`
	Revision                          int
	Imported                          bool
	Message                           content
}

// said is what a version shows. No two versions that have text show the same, but for copies.
type said struct{ id, text string }

func (v *version) said() said { return said{v.ID, v.Message.text()} }

func (s said) String() string {
	return fmt.Sprintf("%s (%d bytes of %s)", s.id, len(s.text), nameOf(s.text))
}

// isOpen is true of an answer that is still being written.
func (v *version) isOpen() bool {
	return v.Status != "" && !slices.Contains([]string{"completed", "failed", "cancelled"}, v.Status)
}

// tree is the final conversation, with all its branches.
type tree struct {
	branch, all []*version
	byVersion   map[string]*version
	bySaid      map[said]*version
	// copies show the same as an earlier version. A request that leaves a message out has those after it copied to a new branch.
	copies []*version
	// answers are by their turn.
	answers map[string]*version
}

func readTree(export json.RawMessage, fail blame) *tree {
	var document struct {
		Chats []struct {
			Messages []*version
			Others   []*version `json:"other_versions"`
		}
	}
	if err := json.Unmarshal(export, &document); err != nil {
		fail(OneConversation, "the export: %v", err)
	}
	t := &tree{byVersion: map[string]*version{}, bySaid: map[said]*version{}, answers: map[string]*version{}}
	for _, chat := range document.Chats {
		t.branch, t.all = chat.Messages, slices.Concat(chat.Messages, chat.Others)
	}
	slices.SortFunc(t.all, func(a, b *version) int {
		return cmp.Or(len(a.Version)-len(b.Version), cmp.Compare(a.Version, b.Version))
	})
	for _, v := range t.all {
		if t.byVersion[v.Version] = v; t.bySaid[v.said()] == nil {
			t.bySaid[v.said()] = v
		} else if v.said().text != "" {
			t.copies = append(t.copies, v)
		}
		if v.Turn != "" && t.answers[v.Turn] == nil {
			t.answers[v.Turn] = v
		}
	}
	return t
}

// lineage returns a version and those above it, oldest first.
func (t *tree) lineage(v *version) (versions []*version) {
	for ; v != nil && len(versions) <= len(t.all); v = t.byVersion[v.Parent] {
		versions = append(versions, v)
	}
	slices.Reverse(versions)
	return versions
}

// path is what a lineage shows. It leaves out answers with no text, and what a page has brought back
// after a failover lost it, since an import may go above messages that are already there.
func (t *tree) path(v *version) (path []said) {
	for _, v := range t.lineage(v) {
		if v.said().text != "" && !v.Imported {
			path = append(path, v.said())
		}
	}
	return path
}

// above is the path that leads to a version, without it.
func (t *tree) above(v *version) []said { return t.path(t.byVersion[v.Parent]) }

// imported reports whether a page has brought a message back.
func (t *tree) imported(id string) bool {
	return slices.ContainsFunc(t.all, func(v *version) bool { return v.ID == id && v.Imported })
}

func (t *tree) copied(id string) bool {
	return slices.ContainsFunc(t.copies, func(v *version) bool { return v.ID == id })
}
