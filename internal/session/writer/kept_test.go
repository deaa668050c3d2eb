package writer

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/testkit/writertest"
)

// push is a change that logs an event, and replaces what a stream remembers unless next is empty.
func push(stream, next string, recalled *string, refusal error) func(*session.Tx) error {
	return func(tx *session.Tx) error {
		if *recalled = string(tx.Pushes(1).Recall(stream)); next != "" {
			tx.Pushes(1).Remember(stream, []byte(next))
		}
		_ = note("piece")(tx)
		return refusal
	}
}

func TestPiecesOfOneStreamReadItsRecordOnce(t *testing.T) {
	withWriter(t, func(t *testing.T, f *fixture) {
		var recalled string
		f.do(push("a", "first", &recalled, nil))
		f.store.Inject(writertest.Faults{Read: func(store.Query) error { return errInjected }})
		f.do(push("a", "second", &recalled, nil))
		f.do(push("a", "", &recalled, nil))
		if f.do(push("a", "", &recalled, nil)); recalled != "second" {
			t.Errorf("recalled %q", recalled)
		}
	})
}

func TestAStreamRecallsWhatAnyNodeLastStored(t *testing.T) {
	withWriter(t, func(t *testing.T, f *fixture) {
		random, nodes, model := rand.New(rand.NewPCG(19, 0)), []*Writer{f.Writer, f.Writer, f.Writer, f.otherWriter()}, map[string]string{}
		for step := range 250 {
			stream, refusal := []string{"a", "a", "b"}[random.IntN(3)], []error{nil, nil, nil, errInjected}[random.IntN(4)]
			next := strings.Repeat(strconv.Itoa(step), []int{0, 0, 1, 1, 1, 20_000}[random.IntN(6)])
			var recalled string
			err := nodes[random.IntN(len(nodes))].Do("s", 0, push(stream, next, &recalled, refusal))
			if recalled != model[stream] {
				t.Fatalf("step %d recalled %.20q, want %.20q", step, recalled, model[stream])
			}
			if err == nil && next != "" {
				model[stream] = next
			}
		}
	})
}
