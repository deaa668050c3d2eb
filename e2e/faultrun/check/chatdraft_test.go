package check

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// chatDraft is the record of one chat, in a form that is easy to plant a defect in. The event of seq n
// has the time 100n.
type chatDraft struct {
	Chat
	// log has each event's members, and branch and others each version's.
	log, branch, others []string
	failovers           []Failover
	neighbour           Neighbour
}

const (
	first  = "~a1~0 ~a1~1 "
	second = "~a2~0 "
	third  = "~a4~0 "
	// emptied is the start of a1's entry, once its text is lost.
	emptied = `{"id":"a1","role":"assistant","version":"v2","parent":"v1","turn_id":"t1","status":"cancelled"`
)

func user(id, text string) string {
	return fmt.Sprintf(`{"id":%q,"role":"user","parts":[{"type":"text","text":%q}]}`, id, text)
}

func assistant(id, text string) string {
	return fmt.Sprintf(`{"id":%q,"role":"assistant","text":%q}`, id, text)
}

func question(version, parent, id string) string {
	return fmt.Sprintf(`{"id":%q,"role":"user","version":%q,"parent":%q,"message":%s}`, id, version, parent, user(id, Tag(id)))
}

func answer(version, parent, id, turn, text string) string {
	return fmt.Sprintf(`{"id":%q,"role":"assistant","version":%q,"parent":%q,"turn_id":%q,"status":"completed","message":%s}`,
		id, version, parent, turn, assistant(id, text))
}

func raw(texts ...string) (list []json.RawMessage) {
	for _, text := range texts {
		list = append(list, json.RawMessage(text))
	}
	return list
}

func pageAt(seq int, entries ...string) json.RawMessage {
	return fmt.Appendf(nil, `{"seq":%d,"messages":[%s]}`, seq, strings.Join(entries, ","))
}

func starts(turn, message string) string {
	return fmt.Sprintf(`"type":"turn.started","turn_id":%q,"request_id":%q`, turn, message)
}

func says(text string) string { return fmt.Sprintf(`"type":"assistant.delta","text":%q`, text) }

func completes(turn string) string { return fmt.Sprintf(`"type":"turn.completed","turn_id":%q`, turn) }

func changed(change, id string) string {
	return fmt.Sprintf(`"type":"conversation.changed","change":%q,"id":%q`, change, id)
}

func taken(key string, action Action, target string, seq int) Request {
	at := int64(100 * seq)
	return Request{Key: key, Action: action, Target: target, Text: Tag(target), Began: at - 20, Tries: 1, Span: Span{at - 10, at + 10}, Taken: true, Seq: seq}
}

// soundChat has r1 answered by a worker, while r2 and r3 queue and r3 is withdrawn. r2 is answered, and then
// r4, whose answer is erased.
func soundChat() *chatDraft {
	r1, a1, r2, a2, r4 := user("r1", Tag("r1")), assistant("a1", first), user("r2", Tag("r2")), assistant("a2", second), user("r4", Tag("r4"))
	d := &chatDraft{
		log: []string{
			starts("t1", "r1"), says("~a1~0 "), changed("queued", "r2"), changed("queued", "r3"), changed("withdrawn", "r3"), says("~a1~1 "), completes("t1"),
			starts("t2", "r2"), says(second), completes("t2"),
			starts("t4", "r4"), says(""), completes("t4"), changed("erased", "a4") + `,"turn_ids":["t4"]`,
		},
		branch: []string{
			question("v1", "", "r1"), answer("v2", "v1", "a1", "t1", first), question("v3", "v2", "r2"), answer("v4", "v3", "a2", "t2", second),
			question("v5", "v4", "r4"),
		},
		neighbour: Neighbour{
			Prefix: "n:",
			Attempts: []Attempt{
				{Kind: "read", Status: 403, Body: `{"error":{"message":"the token does not cover session \"c\""}}`},
				{Kind: "list", Filtered: true, Status: 200, Body: `{"sessions":[{"session":"n:own"}]}`},
			},
			Frames: []Frame{{Data: []byte(`{"type":"ok","id":"watch"}`)}, {Data: []byte(`{"type":"error","session":"c","code":"forbidden"}`)}},
		},
	}
	d.Chat = Chat{
		ID: "c", Framework: true, Collected: 2000,
		Requests: []Request{
			taken("r1", Send, "r1", 1), taken("r2", Send, "r2", 3), taken("r3", Send, "r3", 4), taken("w", Withdraw, "r3", 5),
			taken("r4", Send, "r4", 11), taken("e", EraseMessage, "a4", 14),
		},
		Calls: []*Call{
			{Name: "a1", Text: first, Request: "r1", Given: raw(r1), Span: Span{110, 710}, Finished: true, Pushed: true, LeaseMs: 300, Pushes: []Push{
				{Span: Span{190, 210}, Bytes: 6}, {Span: Span{590, 710}, Bytes: 12, Ended: true},
			}},
			{Name: "a2", Text: second, Request: "r2", Given: raw(r1, a1, r2), Span: Span{810, 1000}, Finished: true},
			{Name: "a4", Text: third, Request: "r4", Turn: "t4", Given: raw(r1, a1, r2, a2, r4), Span: Span{1110, 1300}, Finished: true},
		},
		Streams:  []string{"data: " + `{"type":"text-delta","delta":"` + first + `"}` + "\n\ndata: [DONE]\n\n"},
		Readings: []Reading{{"the log", Span{1300, 1500}, []string{"a4"}}, {"the log", Span{1420, 1430}, []string{"r4"}}},
	}
	return d
}

// loseSecond takes r2 and all that followed out of the log and the tree, and leaves r2's acknowledgement and call.
func (d *chatDraft) loseSecond() {
	d.log, d.branch, d.Calls, d.Requests = d.log[:7], d.branch[:2], d.Calls[:2], d.Requests[:4]
	d.Requests[1].Span = Span{790, 810}
}

// failFirst ends the pushed answer as a failure at the time 700, with its worker's last push at the given time.
func (d *chatDraft) failFirst(reason string, pushed int64) {
	d.log[6] = fmt.Sprintf(`"type":"turn.failed","turn_id":"t1","reason":%q`, reason)
	d.Calls[0].Pushes[1] = Push{Span: Span{pushed, pushed}, Bytes: 12}
}

// answerTwice adds a turn whose answer has the texts of two attempts. between is the event after the first text.
func (d *chatDraft) answerTwice(between string) {
	d.Framework = false
	d.log = append(d.log, starts("t5", "r5"), says("~a5~0 "), between, `"type":"turn.continuation","turn_id":"t5"`, says("~a6~0 "), completes("t5"))
	d.branch = append(d.branch, question("v7", "v5", "r5"), answer("v8", "v7", "a5", "t5", "~a5~0 ~a6~0 "))
	d.Requests = append(d.Requests, taken("r5", Send, "r5", 15))
	given := append(slices.Clone(d.Calls[2].Given), raw(user("r5", Tag("r5")))...)
	for _, name := range []string{"a5", "a6"} {
		d.Calls = append(d.Calls, &Call{Name: name, Text: Tag(name) + "0 ", Request: "r5", Turn: "t5", Given: given, Span: Span{1510, 1900}, Finished: true})
	}
}

// loseErase has a failover lose the erase of a message, while r2's dispatch is made without the answer a1.
func (d *chatDraft) loseErase(id string) {
	d.Framework, d.failovers = false, []Failover{crash(780, 820)}
	d.Requests = append(d.Requests, taken("lost", EraseMessage, id, 8))
	d.Calls[1].Given = slices.Delete(d.Calls[1].Given, 1, 2)
}

// regenerateWithdrawn has r3 answered after all, for a regenerate that was acknowledged at the given seq.
func (d *chatDraft) regenerateWithdrawn(seq int) {
	d.log = append(d.log, starts("t5", "r3"), `"type":"turn.cancelled","turn_id":"t5"`)
	d.branch = append(d.branch, question("v7", "v5", "r3"))
	d.Requests = append(d.Requests, taken("again", Regenerate, "r3", seq))
}

// importSecond has a page from a lost history bring r2 back on another branch, before its sender's retry came.
func (d *chatDraft) importSecond() {
	d.others, d.failovers = []string{strings.Replace(question("v0", "v2", "r2"), "{", `{"imported":true,`, 1)}, []Failover{crash(1080, 1085)}
}

// emptyFirst has a failover lose the text of a1, which a follower had seen. The next frame has entry in its place.
func (d *chatDraft) emptyFirst(entry string) {
	before := pageAt(7, d.branch[:2]...)
	d.log[1], d.log[5], d.log[6] = `"type":"notice"`, `"type":"notice"`, `"type":"turn.cancelled","turn_id":"t1"`
	d.branch[1], d.failovers, d.Streams = emptied+`,"message":null}`, []Failover{crash(180, 720)}, nil
	for _, c := range d.Calls[1:] {
		c.Given = slices.Delete(c.Given, 1, 2)
	}
	d.Followed = []Frame{{Span{1, 700}, before}, {Span{1, 1400}, pageAt(14, slices.Replace(slices.Clone(d.branch), 1, 2, entry)...)}}
}

func (d *chatDraft) read(from int64, page json.RawMessage) {
	d.Pages = append(d.Pages, Frame{Span{from, from + 10}, page})
}

func (d *chatDraft) record() *Record {
	for i, members := range d.log {
		d.Log = append(d.Log, json.RawMessage(logged(i+1, members)))
	}
	d.Export = fmt.Appendf(nil, `{"chats":[{"messages":[%s],"other_versions":[%s]}]}`, strings.Join(d.branch, ","), strings.Join(d.others, ","))
	last := pageAt(len(d.log), d.branch...)
	d.Final = append(d.Final, last)
	if d.read(1900, last); d.Followed == nil {
		d.Followed = []Frame{{Span{1, 1900}, last}}
	}
	return &Record{Failovers: d.failovers, Chats: []*Chat{&d.Chat}, Neighbour: d.neighbour}
}
