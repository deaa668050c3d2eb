package check

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Stamp makes an event unique, and says where it belongs: producers number their
// events from 1 under each fence. A delta's text is its stamp, any padding after a
// space, and a semicolon. Other events carry theirs in the field "stamp".
type Stamp struct {
	Fence int64
	N     int
}

func (s Stamp) String() string {
	return strconv.FormatInt(s.Fence, 36) + "." + strconv.Itoa(s.N)
}

func (s Stamp) compare(other Stamp) int {
	return cmp.Or(cmp.Compare(s.Fence, other.Fence), cmp.Compare(s.N, other.N))
}

// since is how many stamps a log needs after earlier, to get to s.
func (s Stamp) since(earlier Stamp) int {
	if s.Fence == earlier.Fence {
		return s.N - earlier.N
	}
	return s.N
}

// parseStamp gives the zero Stamp for text that has none.
func parseStamp(text string) Stamp {
	text, _, _ = strings.Cut(text, " ")
	fence, n, _ := strings.Cut(text, ".")
	var s Stamp
	s.Fence, _ = strconv.ParseInt(fence, 36, 64)
	s.N, _ = strconv.Atoi(n)
	return s
}

// entry is the event at one seq.
type entry struct {
	seq int
	// content is a delta's text, or all of any other event.
	content string
	stamp   Stamp
	// event is nil for a delta.
	event *event
}

type event struct {
	Type, Text, Stamp, Reason string
	Seq                       int
	FirstSeq                  int    `json:"first_seq"`
	TurnID                    string `json:"turn_id"`
	RequestID                 string `json:"request_id"`
	TS                        int64
	Jobs, Outcomes            []job
	// These are of a conversation.changed.
	Change, ID string
	TurnIDs    []string `json:"turn_ids"`
}

type job struct {
	Job, Status string
	Pending     bool
}

func (e entry) isOwed() bool {
	return e.event != nil && e.event.Type != "tool.started" && e.event.Type != "tool.progress"
}

// unmerge gives one entry for each seq that the events cover.
func unmerge(events []json.RawMessage) (entries []entry, err error) {
	for _, raw := range events {
		var e event
		if err := json.Unmarshal(raw, &e); err != nil {
			return nil, fmt.Errorf("the event %.80s: %w", raw, err)
		}
		if !strings.HasSuffix(e.Type, ".delta") {
			entries = append(entries, entry{seq: e.Seq, content: string(raw), stamp: parseStamp(e.Stamp), event: &e})
			continue
		}
		first, texts := cmp.Or(e.FirstSeq, e.Seq), strings.Split(e.Text, ";")
		if len(texts) != e.Seq-first+2 || texts[len(texts)-1] != "" {
			return nil, fmt.Errorf("the delta for seq %d to %d holds %d texts", first, e.Seq, len(texts)-1)
		}
		entries = slices.Grow(entries, len(texts))
		for i, text := range texts[:len(texts)-1] {
			entries = append(entries, entry{seq: first + i, content: text, stamp: parseStamp(text)})
		}
	}
	return entries, nil
}
