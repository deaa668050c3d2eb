package check

import (
	"encoding/json"
	"fmt"
	"go/build"
	"slices"
	"strings"
	"testing"
)

func delta(seq int, stamps ...string) string {
	return fmt.Sprintf(`{"type":"assistant.delta","text":"%s;","first_seq":%d,"seq":%d}`, strings.Join(stamps, ";"), seq, seq+len(stamps)-1)
}

func logged(seq int, members string) string {
	return fmt.Sprintf(`{%s,"seq":%d,"ts":%d}`, members, seq, 100*seq)
}

func events(list ...string) string {
	return `{"type":"events","events":[` + strings.Join(list, ",") + `]}`
}

func synced(seq int, pending string) string {
	return fmt.Sprintf(`{"type":"synced","seq":%d,"state":{"pending_jobs":[%s]}}`, seq, pending)
}

const (
	subscribed = `{"type":"subscribed"}`
	reset      = `{"type":"subscribed","reset":true}`
	pending    = `{"job":"j","status":"running","pending":true}`
	start      = `"type":"turn.started","turn_id":"t"`
	call       = `"type":"tool.completed","stamp":"a.4","jobs":[` + pending + `]`
	final      = `"type":"background.updated","outcomes":[{"job":"j","status":"completed","pending":false}]`
	ending     = `"type":"turn.completed","turn_id":"t"`
)

// draft is a record of one session, in a form that is easy to plant a defect in.
type draft struct {
	log []string
	// frames are those of one viewer. With none, it gets the log event by event.
	frames    []string
	acks      []Ack
	head      int
	retain    int
	closes    []int
	failovers []Failover
}

func sound() *draft {
	return &draft{
		log: []string{
			logged(1, start), delta(2, "a.1"), delta(3, "a.2"), delta(4, "a.3"), logged(5, call), logged(6, final), logged(7, ending),
		},
		acks:   []Ack{{Span: Span{690, 710}, Seq: 7, Through: Stamp{10, 4}, Started: "t", Completed: "t", Finals: []string{"j"}}},
		head:   7,
		retain: 1 << 20,
	}
}

// sends gives the viewer the log's events with these seqs.
func (d *draft) sends(seqs ...int) *draft {
	if d.frames == nil {
		d.frames = []string{subscribed, synced(0, "")}
	}
	for _, seq := range seqs {
		d.frames = append(d.frames, events(d.log[seq-1]))
	}
	return d
}

func (d *draft) then(frames ...string) *draft {
	d.frames = append(d.frames, frames...)
	return d
}

func (d *draft) logs(members string) {
	d.head++
	d.log = append(d.log, logged(d.head, members))
}

func (d *draft) check() *Report {
	if d.frames == nil {
		d.frames = []string{subscribed, events(d.log...), synced(d.head, "")}
	}
	s := &Session{ID: "s", Acks: d.acks, Head: d.head, Viewers: []Viewer{{Name: "viewer", Closes: d.closes}}}
	for _, e := range d.log {
		s.Log = append(s.Log, json.RawMessage(e))
	}
	for i, f := range d.frames {
		s.Viewers[0].Frames = append(s.Viewers[0].Frames, Frame{Span: Span{1, int64(100 * (i + 1))}, Data: json.RawMessage(f)})
	}
	return Check(&Record{
		RetainBytes: d.retain, Failovers: d.failovers, Sessions: []*Session{s},
		Faults: []Fault{{Kind: "inside", At: 400}, {Kind: "after", At: 701}, {Kind: "elsewhere", Session: "other", At: 400}},
	})
}

func crash(from, to int64) Failover { return Failover{Span{from, to}, 1} }

var lostAck = Ack{Span: Span{440, 450}, Seq: 5, Through: Stamp{10, 5}}

func TestWhatThePromisesAllowPasses(t *testing.T) {
	for name, change := range map[string]func(*draft){
		"a plain run": func(*draft) {},
		"a subscribe that a rotation overtakes": func(d *draft) {
			d.then(`{"type":"error","code":"token_stale"}`, subscribed, events(d.log...), synced(7, ""))
		},
		"merged deltas": func(d *draft) {
			d.sends(1).then(events(delta(2, "a.1", "a.2", "a.3"))).sends(5, 6, 7)
		},
		"a gap where retention has been": func(d *draft) {
			d.sends(1).then(`{"type":"gap","from":2,"to":3}`).sends(4, 5).then(synced(5, pending)).sends(6, 7)
			d.log, d.retain = slices.Delete(d.log, 1, 3), 100
			d.acks = append(d.acks, Ack{Seq: 3, Through: Stamp{10, 2}})
		},
		"a final that replaces lost": func(d *draft) {
			d.log, d.head = d.log[:5], 5
			d.logs(strings.Replace(final, "completed", "lost", 1))
			d.logs(ending)
			d.logs(final)
		},
		"a rollback in a failover, and a reset": func(d *draft) {
			d.failovers, d.acks = []Failover{crash(420, 480)}, append(d.acks, lostAck)
			d.sends(1, 2, 3, 4).then(events(delta(5, "a.9")), reset, events(d.log...), synced(7, ""))
		},
	} {
		d := sound()
		change(d)
		if report := d.check(); report.Violations != nil {
			t.Errorf("%s: %v", name, report.Violations)
		}
	}
}

func TestPlantedDefectsAreCaught(t *testing.T) {
	for name, c := range map[string]struct {
		promise Promise
		mention string
		plant   func(*draft)
	}{
		"loss on the way":     {InOrderOnce, "no gap frame", func(d *draft) { d.sends(1, 2, 4, 5, 6, 7) }},
		"loss of the end":     {InOrderOnce, "left at seq 6", func(d *draft) { d.sends(1, 2, 3, 4, 5, 6) }},
		"loss inside a merge": {InOrderOnce, "holds 2 texts", func(d *draft) { d.sends(1).then(events(strings.Replace(delta(2, "a.1", "a.2", "a.3"), "a.2;", "", 1))) }},
		"loss from the log":   {Stored, "seq 3 to 3 are missing", func(d *draft) { d.log = slices.Delete(d.log, 2, 3) }},
		"loss as retention":   {Stored, "bytes retained", func(d *draft) { d.log = slices.Delete(d.log, 1, 2) }},
		"loss before the log": {Stored, "stamps are missing", func(d *draft) { d.log[4] = strings.Replace(d.log[4], "a.4", "a.5", 1) }},
		"loss of an ack":      {Stored, "stamp a.5 was acknowledged", func(d *draft) { d.acks = []Ack{lostAck} }},
		"loss of a final":     {Stored, "outcome of job k", func(d *draft) { d.acks[0].Finals = []string{"k"} }},
		"loss of a message":   {Stored, "message m", func(d *draft) { d.acks[0].Message = "m" }},
		"loss before a failover": {Stored, "was acknowledged", func(d *draft) {
			d.failovers, d.acks = []Failover{crash(451, 480)}, []Ack{lostAck}
		}},
		"loss though replicas were awaited": {Stored, "was acknowledged", func(d *draft) {
			d.failovers, d.acks = []Failover{crash(420, 480)}, []Ack{lostAck}
			d.acks[0].Awaited = 1
		}},

		"repeat on the way":     {InOrderOnce, "seq 3 came again", func(d *draft) { d.sends(1, 2, 3, 3, 4, 5, 6, 7) }},
		"repeat in the log":     {InOrderOnce, "stamp a.2, after a.2", func(d *draft) { d.log[3] = delta(4, "a.2") }},
		"reordering on the way": {InOrderOnce, "seq 3 follows seq 1", func(d *draft) { d.sends(1, 3, 2, 4, 5, 6, 7) }},
		"reordering in a merge": {Stored, "seq 2 was shown as a.2", func(d *draft) { d.sends(1).then(events(delta(2, "a.2", "a.1", "a.3"))).sends(5, 6, 7) }},
		"reordering in the log": {InOrderOnce, "stamp a.2, after a.3", func(d *draft) { d.log[2], d.log[3] = delta(3, "a.3"), delta(4, "a.2") }},
		"a write under an old fence": {InOrderOnce, "after b.1", func(d *draft) {
			d.log[2], d.log[3] = delta(3, "b.1"), delta(4, "a.2")
		}},

		"late pending in an event": {LastWord, "as pending, after", func(d *draft) { d.logs(`"type":"background.updated","outcomes":[` + pending + `]`) }},
		"late pending in a state":  {LastWord, "as pending, after", func(d *draft) { d.sends(1, 2, 3, 4, 5, 6, 7).then(synced(7, pending)) }},
		"a second final":           {LastWord, "second update", func(d *draft) { d.logs(final) }},
		"lost after a final":       {LastWord, "from completed to lost", func(d *draft) { d.logs(strings.Replace(final, "completed", "lost", 1)) }},
		"a final that never comes": {LastWord, "leaves [j] pending", func(d *draft) { d.log[5] = logged(6, `"type":"notice"`) }},

		"a gap over retained events": {SlowIsNotFatal, "still retained", func(d *draft) {
			d.sends(1).then(`{"type":"gap","from":2,"to":4}`).sends(5, 6, 7).then(synced(7, ""))
		}},
		"a gap over an owed event in a failover": {SlowIsNotFatal, "owed event at seq 5", func(d *draft) {
			d.failovers = []Failover{crash(120, 980)}
			d.sends(1).then(`{"type":"gap","from":2,"to":5}`).sends(6, 7).then(synced(7, ""))
		}},
		"a slow viewer closed": {SlowIsNotFatal, "too slow", func(d *draft) { d.closes = []int{4408} }},

		"second ending": {EveryTurnEnds, "second ending", func(d *draft) { d.logs(`"type":"turn.failed","turn_id":"t"`) }},
		"no ending":     {EveryTurnEnds, "has no ending", func(d *draft) { d.log[6] = logged(7, `"type":"notice"`) }},

		"a reset with no cause": {Stored, "no failover can have", func(d *draft) { d.sends(1, 2).then(reset, events(d.log...), synced(7, "")) }},
		"a reset long after a failover": {Stored, "no failover can have", func(d *draft) {
			d.failovers = []Failover{crash(320, 380)}
			d.sends(1, 2, 3, 4, 5).then(reset, events(d.log...), synced(7, ""))
		}},
		"a splice": {Stored, "there was no reset", func(d *draft) {
			d.failovers = []Failover{crash(320, 380)}
			d.sends(1, 2, 3).then(events(delta(4, "a.9"))).sends(5, 6, 7)
		}},
		"a splice that a later reset hides": {Stored, "spliced", func(d *draft) {
			d.failovers = []Failover{crash(320, 380), crash(750, 780)}
			d.sends(1, 2, 3).then(events(delta(4, "a.9"))).sends(5).then(reset, events(d.log...), synced(7, ""))
		}},
	} {
		d := sound()
		c.plant(d)
		expectViolation(t, name, d.check(), c.promise, c.mention)
	}
}

func expectViolation(t *testing.T, name string, report *Report, promise Promise, mention string) {
	t.Helper()
	if !slices.ContainsFunc(report.Violations, func(v Violation) bool { return v.Promise == promise && strings.Contains(v.Detail, mention) }) {
		t.Errorf("%s: want promise %d and %q, got %v", name, promise, mention, report.Violations)
	}
}

func TestOnlyFaultsInsideTheirSessionsTurnsCount(t *testing.T) {
	report := sound().check()
	if len(report.MidTurn) != 1 || report.MidTurn["inside"] != 1 || report.Events != 7 || report.Jobs != 1 || report.LeasedTurns != 1 {
		t.Errorf("%+v", report)
	}
}

func TestTheCheckerImportsOnlyTheStandardLibrary(t *testing.T) {
	self, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range self.Imports {
		if strings.Contains(path, ".") {
			t.Errorf("it imports %s", path)
		}
	}
}
