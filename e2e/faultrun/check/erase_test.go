package check

import "testing"

func TestOnlyAFailoverThatMayLoseAWriteMayUndoAnErase(t *testing.T) {
	during, after, readable := Span{15, 16}, Span{21, 22}, []string{"a:1"}
	for _, c := range []struct {
		erase  Erase
		broken bool
	}{
		{Erase{Span: after}, false},
		{Erase{Span: after, Readable: readable}, true},
		{Erase{Span: during, Readable: readable}, false},
		{Erase{Span: during, Awaited: 1, Readable: readable}, true},
	} {
		report := Check(&Record{Failovers: []Failover{{Span: Span{10, 20}, Safe: 1}}, Erases: []Erase{c.erase}})
		if broken := len(report.Violations) == 1 && report.Violations[0].Promise == NeighboursAreSafe; broken != c.broken {
			t.Errorf("%+v: %v", c.erase, report.Violations)
		}
	}
}
