package event

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/lastword-gateway/lastword/internal/rawjson"
)

// Stub returns what stands in the log for an event over the inline limit: the
// event less its largest fields, and where to get the whole. It fits the limit
// unless the ids of its jobs alone do not.
func (e Event) Stub(limit int, ref string, fullBytes int) rawjson.Object {
	pointer := rawjson.Object{Value("full_bytes", fullBytes), Text("ref", ref)}
	size := e.Fields.Size() + pointer.Size() + len(`"omitted":[]`)

	kept := slices.Clone(e.Fields)
	var omitted [][]byte
	// An event of countless small fields would be no smaller for naming them all.
	roomForNames := limit / 4
	for _, i := range e.omissionOrder() {
		if size <= limit {
			break
		}
		m := kept[i]
		size -= m.Size()
		if kept[i].Value = e.summary(m); kept[i].Value != nil {
			size += kept[i].Size()
		}
		if cost := len(m.Key()) + len(","); cost <= roomForNames {
			omitted = append(omitted, m.Key())
			roomForNames -= cost
			size += cost
		}
	}
	kept = slices.DeleteFunc(kept, func(m rawjson.Member) bool { return m.Value == nil })
	return append(append(kept, rawjson.Field("omitted", rawjson.Array(omitted))), pointer...)
}

// omissionOrder lists the positions of the fields that may go, largest first.
func (e Event) omissionOrder() []int {
	const maxIDFields = 16
	var order []int
	ids := 0
	for i, m := range e.Fields {
		switch name := m.Name(); {
		case string(name) == "type", string(name) == "ts":
		case (string(name) == "id" || bytes.HasSuffix(name, []byte("_id"))) && m.Size() <= 2*MaxIDBytes && ids < maxIDFields:
			ids++
		default:
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(e.Fields[b].Size(), e.Fields[a].Size()) })
	return order
}

// summary is what a stub keeps of an omitted field: each job's id and finality.
func (e Event) summary(m rawjson.Member) []byte {
	listsJobs := (e.Type() == ToolCompleted && m.Is("jobs")) || (e.Type() == BackgroundUpdated && m.Is("outcomes"))
	if !listsJobs {
		return nil
	}
	entries := elementsOf(m.Value)
	for i, entry := range entries {
		entries[i] = slices.DeleteFunc(rawjson.Members(entry), func(m rawjson.Member) bool {
			return !m.Is("job") && !m.Is("status") && !m.Is("pending")
		}).Bytes()
	}
	return rawjson.Array(entries)
}
