package chat

import (
	"context"
	"iter"
	"slices"

	"github.com/lastword-gateway/lastword/internal/delivery/feed"
	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/log/eventlog"
	"github.com/lastword-gateway/lastword/internal/session/conversation"
)

// Changes yields at once, and then after each event that can change a session's conversation. It ends
// with an error, or with ctx.
func (l Log) Changes(ctx context.Context, sessionID string) iter.Seq[error] {
	return func(yield func(error) bool) {
		current, _, err := l.Reader.Load(ctx, sessionID)
		if !yield(err) || err != nil {
			return
		}
		for _, err := range l.ChangesAfter(ctx, sessionID, current.Head.Cursor) {
			if !yield(err) {
				return
			}
		}
	}
}

// ChangesAfter yields the position of each such event after a cursor. It also yields when the session is
// deleted, or rolled back to before the last position that it has passed.
func (l Log) ChangesAfter(ctx context.Context, sessionID string, after eventlog.Cursor) iter.Seq2[eventlog.Cursor, error] {
	wakes := func(e eventlog.Event) bool {
		return conversation.Wakes(event.Type(rawjson.Members(e.JSON).Text("type")))
	}
	return func(yield func(eventlog.Cursor, error) bool) {
		for update := range l.Hub.Updates(ctx, sessionID, after) {
			if update.Kind == feed.Failed {
				yield(eventlog.Cursor{}, update.Err)
				return
			}
			matters := update.Reset || update.Kind == feed.Gap || slices.ContainsFunc(update.Events, wakes)
			if matters && !yield(update.Cursor, nil) {
				return
			}
		}
	}
}
