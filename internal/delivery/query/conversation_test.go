package query_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/internal/chat/formats"
	"github.com/lastword-gateway/lastword/internal/delivery/query"
	"github.com/lastword-gateway/lastword/internal/session/chatrequest"
	"github.com/lastword-gateway/lastword/internal/session/conversation"
	"github.com/lastword-gateway/lastword/internal/session/writer"
	"github.com/lastword-gateway/lastword/internal/testkit/deliverytest"
	"github.com/lastword-gateway/lastword/internal/testkit/writertest"
)

// A follower keeps an entry for as long as its revision stays, so a page must not mix two moments.
func TestAPageThatCommitsOvertakeIsThatOfItsSeq(t *testing.T) {
	st := deliverytest.Open(t, 1<<20)
	rules, conversations := writertest.Rules(nil), &conversation.Rules{Dialects: formats.Dialects(), MaxBytes: 1 << 20}
	rules.Conversations, rules.LeaseTTL = &chatrequest.Rules{Rules: conversations}, time.Hour
	w := writer.New(st.Store, rules, writer.Options{})
	defer w.Close()
	reader := query.Reader{Store: st, Rules: rules, Conversations: conversations}

	// read calls meanwhile in each try, once the session's state has been read and before its records are.
	read := func(meanwhile func()) (seq uint64, text string) {
		var page conversation.Page
		if err := reader.Conversation(t.Context(), "s", false, func(c *conversation.Conversation) (err error) {
			meanwhile()
			page, err = c.Page(conversation.PageQuery{Limit: 2})
			return err
		}); err != nil {
			t.Fatal(err)
		}
		encoded, _ := json.Marshal(page)
		return page.Seq, string(encoded)
	}
	quiet, commits := map[uint64]string{}, 0
	commit := func() {
		events := []string{fmt.Sprintf(`{"type":"turn.completed","turn_id":"t%d"}`, commits)}
		if commits++; commits%2 == 1 {
			events = []string{
				fmt.Sprintf(`{"type":"user.message","request_id":"m%d","text":"Tea?"}`, commits),
				fmt.Sprintf(`{"type":"turn.started","turn_id":"t%d"}`, commits), deliverytest.Event("assistant.delta", "Yes."),
			}
		}
		if err := w.Do("s", 0, st.Publication(events...)); err != nil {
			t.Fatal(err)
		}
		seq, text := read(func() {})
		quiet[seq] = text
	}
	random := rand.New(rand.NewPCG(1, 0))
	for range 60 {
		commit()
		busyTries := random.IntN(10)
		left := busyTries
		seq, text := read(func() {
			if left--; left >= 0 {
				commit()
			}
		})
		if text != quiet[seq] {
			t.Fatalf("with %d commits under way the page was\n%s\nand at rest\n%s", busyTries, text, quiet[seq])
		}
	}
}
