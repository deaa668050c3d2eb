package redisstore

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/waits"
)

const (
	probeInterval = time.Second
	// The connection is replaced after a whole period of this length with no message, not
	// even a probe.
	linkSilence = 3 * time.Second
	relinkWait  = 250 * time.Millisecond
	// resubscribeWait follows a subscription that a shard has refused or ended.
	resubscribeWait = 100 * time.Millisecond
)

// dialect is one of Redis's two kinds of pub/sub: classic, or that of one shard.
type dialect struct {
	connect                func(ctx context.Context) *redis.PubSub
	subscribe, unsubscribe func(conn *redis.PubSub, ctx context.Context, channels ...string) error
	// perCommand is how many channels one of those two may name.
	perCommand int
	channel    func(topic string) string
	topic      func(channel string) string
	// probe publishes an empty message. A failure shows as silence on the connection.
	probe func(ctx context.Context, channel string)
	// doubt is called when the link's topics may belong to another server.
	doubt func()
}

// link keeps one pub/sub connection subscribed to the topics that are watched through it. It runs
// its own receive loop because PubSub.Channel drops messages and hides reconnects, and it replaces
// a connection itself because go-redis then loses a shard's channels. Every confirmation of a
// subscription is a Resync for its listener.
type link struct {
	dialect
	log       *slog.Logger
	listeners store.Listeners
	// up is true while probes arrive.
	up atomic.Bool

	changes, refusals, probeNow signal

	mu sync.Mutex
	// probeTopic is private to this link, which publishes probes to it. Receiving them proves
	// that notifications arrive. A PING would not, since a primary that has been replaced
	// still answers it.
	probeTopic string
	changed    map[string]struct{}
	// confirmed has the topics that the present connection was asked for, and whether it has them.
	confirmed map[string]bool
}

// signal wakes one goroutine, once for any number of calls of raise.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() { waits.Wake(s) }

// newLink returns a link that needs calls of probeOn and run.
func newLink(d dialect, logger *slog.Logger) *link {
	return &link{
		dialect: d, log: logger, changed: map[string]struct{}{},
		changes: newSignal(), refusals: newSignal(), probeNow: newSignal(),
	}
}

func (l *link) watch(topic string, listener store.Listener) (stop func()) {
	forget := l.listeners.Watch(topic, listener)
	l.markChanged(topic)
	return func() {
		forget()
		l.markChanged(topic)
	}
}

// probeOn makes a topic the one for probes, until stop is called.
func (l *link) probeOn(topic string) (stop func()) {
	l.mu.Lock()
	l.probeTopic = topic
	l.mu.Unlock()
	return l.watch(topic, probeListener{l})
}

func (l *link) probed() (topic string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.probeTopic
}

type probeListener struct{ *link }

func (p probeListener) Notify([]byte) { p.up.Store(true) }
func (p probeListener) Resync()       { p.probeNow.raise() }

func (l *link) markChanged(topics ...string) {
	l.mu.Lock()
	for _, topic := range topics {
		l.changed[topic] = struct{}{}
	}
	l.mu.Unlock()
	l.changes.raise()
}

func (l *link) run(ctx context.Context) {
	for {
		err := l.serve(ctx)
		if ctx.Err() != nil {
			return
		}
		if l.doubt(); l.up.Swap(false) {
			l.log.Warn("the notification link to Redis broke; reconnecting", "cause", err)
		}
		if waits.Sleep(ctx, relinkWait) != nil {
			return
		}
	}
}

// serve uses one connection until it fails.
func (l *link) serve(ctx context.Context) error {
	l.mu.Lock()
	l.confirmed = map[string]bool{}
	l.mu.Unlock()
	l.markChanged(l.listeners.Topics()...)

	conn := l.connect(ctx)
	var heard atomic.Bool
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return l.receive(ctx, conn, &heard) })
	group.Go(func() error { return l.maintain(ctx, conn) })
	group.Go(func() error { return l.sendProbes(ctx) })
	group.Go(func() error {
		defer func() { _ = conn.Close() }() // Ends a blocked receive.
		for {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(linkSilence):
				if !heard.Swap(false) {
					return errors.New("no probe came through in time")
				}
			}
		}
	})
	return group.Wait()
}

func (l *link) receive(ctx context.Context, conn *redis.PubSub, heard *atomic.Bool) error {
	for {
		received, err := conn.Receive(ctx)
		// These refuse one slot's channel. The connection keeps the others.
		if isSlotMove(err) || redis.HasErrorPrefix(err, "CLUSTERDOWN") {
			l.retryLater()
			continue
		}
		if err != nil {
			return err
		}
		heard.Store(true)
		switch message := received.(type) {
		case *redis.Message:
			if listener := l.listeners.Of(l.topic(message.Channel)); listener != nil {
				listener.Notify([]byte(message.Payload))
			}
		case *redis.Subscription:
			l.acknowledge(l.topic(message.Channel), message.Kind == "subscribe" || message.Kind == "ssubscribe")
		}
	}
}

// acknowledge notes that a subscription has begun or ended. A shard ends those of a slot that it
// gives up, without being asked.
func (l *link) acknowledge(topic string, subscribed bool) {
	l.mu.Lock()
	_, wanted := l.confirmed[topic]
	if wanted {
		l.confirmed[topic] = subscribed
	}
	l.mu.Unlock()
	if listener := l.listeners.Of(topic); subscribed && listener != nil {
		listener.Resync()
	} else if !subscribed && wanted {
		l.retryLater()
	}
}

func (l *link) retryLater() {
	l.doubt()
	l.refusals.raise()
}

func (l *link) sendProbes(ctx context.Context) error {
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		case <-l.probeNow:
		}
		bounded, cancel := context.WithTimeout(ctx, probeInterval)
		l.probe(bounded, l.channel(l.probed()))
		cancel()
	}
}

// maintain subscribes and unsubscribes as the watched topics change.
func (l *link) maintain(ctx context.Context, conn *redis.PubSub) (err error) {
	var retry <-chan time.Time
	for err == nil {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-l.changes:
			err = l.applyChanges(ctx, conn)
		case <-l.refusals:
			if retry == nil {
				retry = time.After(resubscribeWait)
			}
		case <-retry:
			retry = nil
			l.markChanged(l.unconfirmed()...)
		}
	}
	return err
}

func (l *link) unconfirmed() (topics []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for topic, confirmed := range l.confirmed {
		if !confirmed {
			topics = append(topics, topic)
		}
	}
	return topics
}

func (l *link) applyChanges(ctx context.Context, conn *redis.PubSub) error {
	join, leave := l.takeChanges()
	for channels := range slices.Chunk(join, l.perCommand) {
		if err := l.subscribe(conn, ctx, channels...); err != nil {
			return err
		}
	}
	for channels := range slices.Chunk(leave, l.perCommand) {
		if err := l.unsubscribe(conn, ctx, channels...); err != nil {
			return err
		}
	}
	return nil
}

// takeChanges returns channels. A topic that was left and watched again is joined again, since it
// had no listener in between, and so is owed a Resync.
func (l *link) takeChanges() (join, leave []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for topic := range l.changed {
		if _, asked := l.confirmed[topic]; l.listeners.Of(topic) != nil {
			l.confirmed[topic], join = false, append(join, l.channel(topic))
		} else if asked {
			delete(l.confirmed, topic)
			leave = append(leave, l.channel(topic))
		}
	}
	l.changed = map[string]struct{}{}
	return join, leave
}
