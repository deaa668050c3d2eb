package failures

import (
	"context"
	"encoding/json"
	"time"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/waits"
)

const (
	topic = "/failures"
	// sharePause gathers the failures of an outage into few broadcasts.
	sharePause = 500 * time.Millisecond
)

// update is one broadcast.
type update struct {
	From             string
	Entries          []entry
	Since, DroppedAt int64
	// WantsAll asks every other node for its whole list.
	WantsAll bool
}

// Run shares the list with the other nodes until ctx ends.
func (l *List) Run(ctx context.Context) {
	defer l.store.Watch(topic, l)()
	l.Resync()
	for {
		select {
		case <-l.wake:
			l.share(ctx)
		case <-ctx.Done():
		}
		select {
		case <-time.After(sharePause):
		case <-ctx.Done():
			// What the calls of a drain have added.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sharePause)
			defer cancel()
			l.share(ctx)
			return
		}
	}
}

func (l *List) wakeUp() {
	waits.Wake(l.wake)
}

// share broadcasts whatever is owed. After a failure it owes the whole list.
func (l *List) share(ctx context.Context) {
	l.mu.Lock()
	next, all := update{From: l.node, Since: l.since, DroppedAt: l.droppedAt, WantsAll: l.needsAll}, l.owesAll
	for k := range l.unshared {
		next.Entries = append(next.Entries, l.entries[k])
	}
	clear(l.unshared)
	l.needsAll, l.owesAll = false, false
	l.mu.Unlock()
	if len(next.Entries) == 0 && !all && !next.WantsAll {
		return
	}
	_, err := store.Bounded(ctx, func(ctx context.Context) (_ any, err error) {
		if all {
			if next.Entries, _, err = l.current(ctx, func(string) bool { return true }); err != nil {
				return nil, err
			}
		}
		return nil, l.store.Broadcast(ctx, store.Notification{Topic: topic, Payload: rawjson.Encode(next)})
	})
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.needsAll, l.owesAll = l.needsAll || next.WantsAll, true
		l.wakeUp()
	}
}

// Notify implements store.Listener.
func (l *List) Notify(payload []byte) {
	var got update
	if json.Unmarshal(payload, &got) != nil || got.From == l.node {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range got.Entries {
		l.add(e)
	}
	l.since, l.droppedAt = min(l.since, got.Since), max(l.droppedAt, got.DroppedAt)
	if l.trim(); got.WantsAll {
		l.owesAll = true
		l.wakeUp()
	}
}

// Resync implements store.Listener.
func (l *List) Resync() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.needsAll = true
	l.wakeUp()
}
