package check

import (
	"slices"
	"strings"
	"testing"
)

func TestWhatAChatAllowsPasses(t *testing.T) {
	for name, change := range map[string]func(*chatDraft){
		"a plain chat": func(*chatDraft) {},
		"a message lost in a failover": func(d *chatDraft) {
			d.read(820, pageAt(10, d.branch[:4]...))
			d.loseSecond()
			d.failovers = []Failover{crash(780, 900)}
		},
		"a branch that a page from a lost history made": func(d *chatDraft) {
			d.others, d.failovers = []string{question("v9", "v1", "r2")}, []Failover{crash(1080, 1085)}
			d.read(1310, pageAt(13, d.branch[0], d.others[0]))
		},
		"a withdrawn message that such a page brought back": func(d *chatDraft) {
			d.others, d.failovers = []string{strings.Replace(question("v9", "v4", "r3"), "{", `{"imported":true,`, 1)}, []Failover{crash(1080, 1085)}
		},
		"a message imported on one branch, and sent again on another": (*chatDraft).importSecond,
		"a withdrawn message that a stale page asks for anew":         func(d *chatDraft) { d.regenerateWithdrawn(15) },
		"a stream of an answer that is erased meanwhile":              func(d *chatDraft) { d.Streams = []string{"data: [DONE]\n\n"} },
		"a route given such a page's copy of an answer": func(d *chatDraft) {
			d.Calls[1].Given[1], d.failovers = []byte(assistant("a1", "~a1~0 ")), []Failover{crash(280, 285)}
		},
		"a completed text that a further attempt keeps": func(d *chatDraft) { d.answerTwice(`"type":"assistant.completed"`) },
		"a worker that fell silent":                     func(d *chatDraft) { d.failFirst("agent_lost", 400) },
		"a dispatch that lacks what a lost erase took":  func(d *chatDraft) { d.loseErase("a1") },
		"a frame that empties a lost answer":            func(d *chatDraft) { d.emptyFirst(emptied + `,"message":null}`) },
		"a page from before an erase": func(d *chatDraft) {
			d.read(1310, pageAt(13, append(slices.Clone(d.branch), answer("v6", "v5", "a4", "t4", third))...))
		},
		"a frame that leaves out what the previous one had": func(d *chatDraft) {
			bare := `{"id":"r1","role":"user","version":"v1"}`
			d.Followed = []Frame{{Span{1, 100}, pageAt(1, d.branch[0])}, {Span{1, 1400}, pageAt(14, append([]string{bare}, d.branch[1:]...)...)}}
		},
	} {
		d := soundChat()
		change(d)
		if report := Check(d.record()); report.Violations != nil {
			t.Errorf("%s: %v", name, report.Violations)
		}
	}
}

type chatDefect struct {
	promise Promise
	mention string
	plant   func(*chatDraft)
}

func expectCaught(t *testing.T, defects map[string]chatDefect) {
	t.Helper()
	for name, c := range defects {
		d := soundChat()
		c.plant(d)
		expectViolation(t, name, Check(d.record()), c.promise, c.mention)
	}
}

func TestDefectsInWhatWasAskedForAreCaught(t *testing.T) {
	expectCaught(t, map[string]chatDefect{
		"a lost message": {OneConversation, "its message is not in the conversation", (*chatDraft).loseSecond},
		"a message lost though replicas were awaited": {OneConversation, "its message is not in the conversation", func(d *chatDraft) {
			d.loseSecond()
			d.failovers, d.Requests[1].Awaited = []Failover{crash(780, 900)}, 1
		}},
		"an unfinished text that a further attempt keeps": {OneConversation, "its log has", func(d *chatDraft) { d.answerTwice(`"type":"notice"`) }},
		"a lost stop":     {Stored, "at seq 15", func(d *chatDraft) { d.Requests = append(d.Requests, taken("s", Stop, "", 15)) }},
		"a message twice": {OneConversation, "twice", func(d *chatDraft) { d.others = []string{question("v9", "v2", "r2")} }},
		"a message twice on a branch, after a failover": {OneConversation, "twice", func(d *chatDraft) {
			d.others, d.failovers = []string{question("v9", "v4", "r2")}, []Failover{crash(1080, 1085)}
		}},
		"a message from nowhere":             {OneConversation, "never sent", func(d *chatDraft) { d.others = []string{question("v9", "v2", "r9")} }},
		"a refused message that is answered": {OneConversation, "1 turns, for 0 to 0", func(d *chatDraft) { d.Requests[1].Taken = false }},
		"an import with no failover": {OneConversation, "was imported", func(d *chatDraft) {
			d.branch[2] = strings.Replace(d.branch[2], "{", `{"imported":true,`, 1)
		}},
		"a message answered twice":                         {OneConversation, "r2 has 2 turns", func(d *chatDraft) { d.log = append(d.log, starts("t5", "r2"), completes("t5")) }},
		"a queued message never answered":                  {OneConversation, "r2 has 0 turns", func(d *chatDraft) { d.log[7] = starts("t2", "") }},
		"a withdrawn message answered":                     {OneConversation, "withdrawn and answered", func(d *chatDraft) { d.log = append(d.log, starts("t5", "r3"), completes("t5")) }},
		"a request that outlives its message's withdrawal": {OneConversation, "withdrawn and answered", func(d *chatDraft) { d.regenerateWithdrawn(4) }},
		"a dropped request after a withdrawal":             {OneConversation, "got no turn", func(d *chatDraft) { d.Requests = append(d.Requests, taken("again", Regenerate, "r3", 13)) }},
		"a lost withdrawal":                                {OneConversation, "acknowledged as withdrawn", func(d *chatDraft) { d.log[4], d.Requests[2].Taken = `"type":"notice"`, false }},
		"an unasked withdrawal":                            {OneConversation, "nobody asked to withdraw", func(d *chatDraft) { d.Requests = slices.Delete(d.Requests, 3, 4) }},
		"an unasked erase":                                 {OneConversation, "nobody asked to erase", func(d *chatDraft) { d.Requests = d.Requests[:5] }},
		"a jumped queue":                                   {OneConversation, "r2 was answered before r4", func(d *chatDraft) { d.Requests[4].Span = Span{150, 160} }},
		"a message in the wrong place":                     {OneConversation, "the head was v2", func(d *chatDraft) { d.branch[2] = question("v3", "v1", "r2") }},
		"an edit in the wrong place": {OneConversation, "in different places", func(d *chatDraft) {
			d.others = []string{strings.Replace(question("v9", "v4", "r2"), "~r2~", "~r2~x", 1)}
		}},
		"a select of another branch": {OneConversation, "on another branch", func(d *chatDraft) {
			d.Requests = append(d.Requests, Request{Action: Select, Target: "v4", Head: "v2", Taken: true})
		}},
		"a select that does not last": {OneConversation, "not on the current branch", func(d *chatDraft) {
			d.log, d.others = append(d.log, changed("selected", "v9")), []string{question("v9", "v2", "r9")}
			d.Requests = append(d.Requests, Request{Action: Select, Target: "v9", Head: "v9", Taken: true, Seq: 15})
		}},
		"a turn with no ending": {EveryTurnEnds, "has no ending", func(d *chatDraft) { d.log[12] = `"type":"notice"` }},
	})
}

func TestDefectsInAnswersAreCaught(t *testing.T) {
	expectCaught(t, map[string]chatDefect{
		"a piece twice":                {OneConversation, "not what one call produced for it", func(d *chatDraft) { d.log[5] = d.log[1] }},
		"a completed stump":            {OneConversation, "not a whole answer", func(d *chatDraft) { d.Calls[1].Text += "~a2~1 " }},
		"an answer unlike its log":     {OneConversation, "and its log has", func(d *chatDraft) { d.branch[1] = answer("v2", "v1", "a1", "t1", "~a1~0 ") }},
		"an answer of no turn":         {OneConversation, "no call of a logged turn", func(d *chatDraft) { d.others = []string{answer("v9", "v1", "a9", "t9", first)} }},
		"a lost piece":                 {Stored, "is not stored", func(d *chatDraft) { d.log[5] = `"type":"notice"` }},
		"all pieces lost":              {Stored, "none is in the log", func(d *chatDraft) { d.log[1], d.log[5] = `"type":"notice"`, `"type":"notice"` }},
		"a push that dies with a node": {OneConversation, "held the lease", func(d *chatDraft) { d.failFirst("agent_stream_broken", 400) }},
		"a worker given up early":      {OneConversation, "held the lease", func(d *chatDraft) { d.failFirst("agent_lost", 401) }},
		"a pushed turn started again": {OneConversation, "started again", func(d *chatDraft) {
			d.log[3], d.Calls[0].Pushes = `"type":"turn.continuation"`, d.Calls[0].Pushes[:1]
		}},
		"a stream that skips":      {OneConversation, "it showed", func(d *chatDraft) { d.Streams[0] = strings.Replace(d.Streams[0], "~a1~0 ", "", 1) }},
		"a stream that ends early": {OneConversation, "finished: true", func(d *chatDraft) { d.Streams[0] = strings.Replace(d.Streams[0], "~a1~1 ", "", 1) }},

		"a route called twice":            {OneConversation, "called twice", func(d *chatDraft) { d.Calls = append(d.Calls, &Call{Name: "a9", Request: "r2"}) }},
		"an agent not given an answer":    {OneConversation, "where the conversation has", func(d *chatDraft) { d.Calls[1].Given = slices.Delete(d.Calls[1].Given, 1, 2) }},
		"an agent given half an answer":   {OneConversation, "where the conversation has", func(d *chatDraft) { d.Calls[1].Given[1] = []byte(assistant("a1", "~a1~0 ")) }},
		"a lost erase of another message": {OneConversation, "where the conversation has", func(d *chatDraft) { d.loseErase("r1") }},
		"an agent given a later message":  {OneConversation, "does not end with", func(d *chatDraft) { d.Calls[1].Given = d.Calls[2].Given }},
	})
}

func TestDefectsInPagesAreCaught(t *testing.T) {
	expectCaught(t, map[string]chatDefect{
		"nodes that differ": {OneConversation, "in the end a node gave", func(d *chatDraft) { d.Final = append(d.Final, pageAt(14, d.branch[:4]...)) }},
		"devices that differ": {OneConversation, "and another", func(d *chatDraft) {
			d.read(1010, pageAt(10, d.branch[:4]...))
			d.read(1010, pageAt(10, d.branch[:2]...))
		}},
		"a page with a hole": {OneConversation, "where the conversation has", func(d *chatDraft) { d.read(1010, pageAt(10, d.branch[0], d.branch[2])) }},
		"a page without a message that was also imported": {OneConversation, "where the conversation has", func(d *chatDraft) {
			d.importSecond()
			d.read(1010, pageAt(10, d.branch[0], d.branch[1], d.branch[3]))
		}},
		"a page of another history": {OneConversation, "not in the conversation", func(d *chatDraft) { d.read(1010, pageAt(10, question("v1", "", "r9"))) }},
		"a garbled running answer": {OneConversation, "not what one call produced", func(d *chatDraft) {
			d.read(210, pageAt(2, strings.Replace(answer("v2", "v1", "a1", "t1", "~a1~1 "), "completed", "running", 1)))
		}},
		"a follower left with a lost answer": {OneConversation, "was left with", func(d *chatDraft) { d.emptyFirst(emptied + "}") }},
		"a stale page":                       {OneConversation, "after send r4 was acknowledged", func(d *chatDraft) { d.read(1200, pageAt(10, d.branch[:4]...)) }},
		"a follower left behind":             {OneConversation, "was left with", func(d *chatDraft) { d.Followed = []Frame{{Span{1, 1000}, pageAt(10, d.branch[:4]...)}} }},
	})
}

func TestErasedTextThatRemainsIsCaught(t *testing.T) {
	erased := answer("v6", "v5", "a4", "t4", third)
	expectCaught(t, map[string]chatDefect{
		"in a reading":  {NeighboursAreSafe, "the log had the text of a4", func(d *chatDraft) { d.Readings[1].Names = []string{"a4"} }},
		"in the log":    {NeighboursAreSafe, "the final log had", func(d *chatDraft) { d.log[11] = says(third) }},
		"in the export": {NeighboursAreSafe, "the final export had", func(d *chatDraft) { d.others = []string{erased} }},
		"in a page":     {NeighboursAreSafe, "which seq 14 had erased", func(d *chatDraft) { d.read(1400, pageAt(14, erased)) }},
		"in the log, though a failover did not lose the erase": {NeighboursAreSafe, "the final log had", func(d *chatDraft) {
			d.log[11], d.failovers = says(third), []Failover{crash(1380, 1450)}
		}},
		"in an attempt that was taken back": {NeighboursAreSafe, "text of a3", func(d *chatDraft) {
			d.log[11], d.Calls = says("~a3~0 "), append(d.Calls, &Call{Name: "a3", Turn: "t4"})
		}},
		"in what an agent is given": {NeighboursAreSafe, "was given message a4", func(d *chatDraft) {
			d.log = append(d.log, starts("t5", "r5"), completes("t5"))
			d.Calls = append(d.Calls, &Call{Name: "a5", Turn: "t5", Given: raw(assistant("a4", third))})
		}},
	})
}

func TestANeighbourWhoGetsInIsCaught(t *testing.T) {
	frame := func(data string) func(*chatDraft) {
		return func(d *chatDraft) { d.neighbour.Frames[0].Data = []byte(data) }
	}
	expectCaught(t, map[string]chatDefect{
		"let in":                   {NeighboursAreSafe, "was not refused", func(d *chatDraft) { d.neighbour.Attempts[0].Status = 200 }},
		"told what is there":       {NeighboursAreSafe, "was not refused", func(d *chatDraft) { d.neighbour.Attempts[0].Status = 404 }},
		"text in a refusal":        {NeighboursAreSafe, "read was sent", func(d *chatDraft) { d.neighbour.Attempts[0].Body = first }},
		"a listed session":         {NeighboursAreSafe, "list was sent", func(d *chatDraft) { d.neighbour.Attempts[1].Body = `{"sessions":[{"session":"c"}]}` }},
		"a watched session":        {NeighboursAreSafe, "socket was sent", frame(`{"type":"session","session":"c"}`)},
		"a subscription":           {NeighboursAreSafe, "socket was sent", frame(`{"type":"subscribed"}`)},
		"a command":                {NeighboursAreSafe, "socket was sent", frame(`{"type":"ok","id":"cancel"}`)},
		"a write that was refused": {NeighboursAreSafe, "has written", func(d *chatDraft) { d.log[2] += `,"subject":"n:admin"` }},
	})
}

func TestActivityCountsWhatMetAnOutage(t *testing.T) {
	record := soundChat().record()
	record.Outages = []Span{{650, 660}}
	activity := record.Activity()
	// r1 and r2 were then waiting for their answers.
	for kind, want := range map[string]Tally{
		"request: send": {4, 2}, "request: erase": {1, 0}, AnswerKind(true, true): {1, 1}, AnswerKind(true, false): {2, 0}, "request: edit": {},
	} {
		if activity[kind] != want {
			t.Errorf("%s: %+v, want %+v", kind, activity[kind], want)
		}
	}
}
