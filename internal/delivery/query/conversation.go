package query

import (
	"bytes"
	"context"
	"errors"

	"github.com/lastword-gateway/lastword/internal/memory"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/conversation"
	"github.com/lastword-gateway/lastword/internal/store"
)

// A conversation takes several reads, and a commit may come between them. It is then read again. After
// strictTries, a result is taken unless it is torn, so that a busy session can be read too.
const strictTries, maxTries = 3, 20

// foldFactor is how many times its stored size a message takes while it is folded and sent.
const foldFactor = 5

var errChanging = problem.StoreDown(errors.New("the conversation changed during every read"))

// Conversation passes a session's conversation to read, which may run more than once. live is as for
// conversation.Rules.Read. A session that does not exist has an empty one.
func (r Reader) Conversation(ctx context.Context, id string, live bool, read func(*conversation.Conversation) error) error {
	for try := 1; try <= maxTries; try++ {
		if again, err := r.tryConversation(ctx, id, live, try <= strictTries, read); !again {
			return err
		}
	}
	return errChanging
}

func (r Reader) tryConversation(ctx context.Context, id string, live, strict bool, read func(*conversation.Conversation) error) (again bool, err error) {
	first, err := store.Read(ctx, r.Store, store.Query{Session: id, State: true})
	if err != nil {
		return false, err
	}
	s, err := session.Load(id, first)
	if err == nil {
		err = s.CheckOpen()
	}
	if err != nil {
		return false, err
	}
	moved := false
	source := &session.Source{Read: func(query store.Query) (store.Snapshot, error) {
		query.Session = id
		snapshot, err := store.Read(ctx, r.Store, query)
		moved = moved || snapshot.Version != first.Version
		return snapshot, err
	}}
	source.Reserve = func(size int) error { return memory.ClaimOf(ctx).Reserve(ctx, foldFactor*size) }
	var c *conversation.Conversation
	var result error
	for guessedWrong := true; guessedWrong; {
		tx := r.Rules.Begin(s, 0, r.Store.Now(), source)
		c = r.Conversations.Read(tx, live)
		result = read(c)
		if guessedWrong, err = tx.Records.FetchMissing(); err != nil {
			return false, err
		}
	}
	if !moved {
		return false, result
	}
	now, _, err := r.Load(ctx, id)
	if err != nil {
		return false, err
	}
	changed := !bytes.Equal(now.ConversationState().Data, s.ConversationState().Data)
	return now.Head.Epoch != s.Head.Epoch || (changed && (strict || c.Torn())), result
}
