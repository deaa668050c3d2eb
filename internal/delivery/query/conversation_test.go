package query_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/internal/chat/formats"
	"github.com/lastword-gateway/lastword/internal/delivery/query"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/chatrequest"
	"github.com/lastword-gateway/lastword/internal/session/conversation"
	"github.com/lastword-gateway/lastword/internal/session/writer"
	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/testkit/deliverytest"
	"github.com/lastword-gateway/lastword/internal/testkit/writertest"
)

// overtaken is a store in which a commit may come before each read of records.
type overtaken struct {
	store.Store
	commit func()
}

func (o overtaken) Read(ctx context.Context, q store.Query) (store.Snapshot, error) {
	if len(q.Records) > 0 {
		o.commit()
	}
	return o.Store.Read(ctx, q)
}

// busyChat makes the changes of one chat, each of which touches its last answer.
type busyChat struct {
	st            *deliverytest.Store
	conversations *conversation.Rules
	random        *rand.Rand
	count         int
	// turn is the latest that was published. Its answer may be running, continued, or followed by a message.
	turn                         string
	running, continued, followed bool
}

func (b *busyChat) nextChange() func(*session.Tx) error {
	b.count++
	id, delta := fmt.Sprint("n", b.count), deliverytest.Event("assistant.delta", fmt.Sprint(b.count, " "))
	switch heads := b.random.IntN(2) == 0; {
	case b.continued:
		b.continued = false
		return b.refuse
	case b.running && heads:
		b.followed = true
		return b.st.Publication(delta, fmt.Sprintf(`{"type":"user.message","request_id":%q,"text":"And?"}`, id), delta)
	case b.running:
		b.running = false
		return b.st.Publication(fmt.Sprintf(`{"type":"turn.completed","turn_id":%q}`, b.turn))
	case b.turn != "" && !b.followed && heads:
		b.continued = true
		return func(tx *session.Tx) error { return b.continueAnswer(tx, id) }
	}
	b.running, b.followed, b.turn = true, false, id
	return b.st.Publication(fmt.Sprintf(`{"type":"turn.started","turn_id":%q}`, id), delta)
}

func (b *busyChat) continueAnswer(tx *session.Tx, turnID string) error {
	id := conversation.DefaultMessageID(b.turn)
	p, err := conversation.Propose(b.conversations.Dialect("ai-sdk"), fmt.Appendf(nil, `[{"id":%q,"role":"assistant","parts":[{"type":"text","text":"x"}]}]`, id))
	if err != nil {
		return err
	}
	p.Continues, p.Trigger = id, conversation.Submit
	_, err = b.conversations.Edit(tx, func(c *conversation.Conversation) error {
		return c.Undoably(false, func() error {
			_, err := c.Accept(p)
			tx.Turns().StartOwn(event.New(event.TurnStarted, event.Text("turn_id", turnID), event.Text("continues", id)), session.Origin{})
			return err
		})
	})
	return err
}

func (b *busyChat) refuse(tx *session.Tx) error {
	b.conversations.Undo(tx, session.CallResult{Status: 400})
	tx.Turns().End(event.TurnFailed, "rejected")
	return nil
}

// A follower keeps an entry for as long as its revision stays, so an entry must not mix two moments.
func TestAPageThatCommitsOvertakeHasTheMessagesOfItsSeq(t *testing.T) {
	for _, live := range []bool{false, true} {
		t.Run(fmt.Sprint("live ", live), func(t *testing.T) {
			st := deliverytest.Open(t, 1<<20)
			chat := &busyChat{st: st, conversations: &conversation.Rules{Dialects: formats.Dialects(), MaxBytes: 1 << 20}, random: rand.New(rand.NewPCG(1, 0))}
			rules := writertest.Rules(nil)
			rules.Conversations, rules.LeaseTTL = &chatrequest.Rules{Rules: chat.conversations}, time.Hour
			w := writer.New(st.Store, rules, writer.Options{})
			defer w.Close()

			read := func(from store.Store) (seq uint64, text string) {
				var page conversation.Page
				reader := query.Reader{Store: from, Rules: rules, Conversations: chat.conversations}
				if err := reader.Conversation(t.Context(), "s", live, func(c *conversation.Conversation) (err error) {
					page, err = c.Page(conversation.PageQuery{Limit: 2, Live: live})
					return err
				}); err != nil {
					t.Fatal(err)
				}
				for i := range page.Messages {
					page.Messages[i].Versions = nil // Each frame has these anew.
				}
				encoded, _ := json.Marshal(page.Messages)
				return page.Seq, string(encoded)
			}
			atRest := map[uint64]string{}
			commit := func() {
				if err := w.Do("s", 0, chat.nextChange()); err != nil {
					t.Fatal(err)
				}
				seq, text := read(st)
				atRest[seq] = text
			}
			for range 150 {
				commit()
				left := chat.random.IntN(12)
				seq, text := read(overtaken{st, func() {
					if left--; left >= 0 {
						commit()
					}
				}})
				if text != atRest[seq] {
					t.Fatalf("at seq %d the messages were\n%s\nand at rest\n%s", seq, text, atRest[seq])
				}
			}
		})
	}
}
