package redisstore

import (
	"context"
	cryptorand "crypto/rand"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/waits"
)

// A Cluster passes a classic PUBLISH on to all of its servers. So there a session's notifications
// are sent by SPUBLISH, which stays in the session's shard, and a node has a link to each shard.
// Topics that start with a slash are for all nodes, and use the classic link, as all topics do
// outside a Cluster.
//
// Nodes of format 1 know only classic pub/sub. While the store's format admits them, a commit
// publishes both ways, and sessions are watched through the classic link. Every new node always
// uses SPUBLISH, so each can move its sessions to the shards' links as it learns of a new format.

// routeInterval is how often a node compares its links with its map of the Cluster.
const routeInterval = 2 * time.Second

// notifier implements store.Notifier, by giving each watched topic to the link that hears it.
type notifier struct {
	classic *link
	// besideOldNodes is true while a Cluster has classicFormat (format.go).
	besideOldNodes atomic.Bool
	// reroute asks for an early call of route, and formatChanged for one of readFormat.
	reroute, formatChanged signal

	routing sync.Mutex
	watches map[string]*watch
	shardOf [slotCount]*shardLink
	links   map[*redis.Client]*shardLink
}

type watch struct {
	listener store.Listener
	slot     int
	// link is nil while the topic's shard has never been known.
	link  *link
	leave func()
}

type shardLink struct {
	*link
	stop, stopProbes func()
}

func newProbeTopic() string { return "/link/" + cryptorand.Text() }

func (s *Store) newNotifier() *notifier {
	classic := newLink(dialect{
		connect: s.connectToAnyShard, subscribe: (*redis.PubSub).Subscribe, unsubscribe: (*redis.PubSub).Unsubscribe,
		perCommand: idsPerPage, channel: s.keys.channel, topic: s.keys.topic, probe: s.publishProbe, doubt: func() {},
	}, s.logger)
	classic.probeOn(newProbeTopic())
	return &notifier{classic: classic, reroute: newSignal(), formatChanged: newSignal(), watches: map[string]*watch{}, links: map[*redis.Client]*shardLink{}}
}

// connectToAnyShard chooses among the shards that answer, so that the nodes spread over them.
func (s *Store) connectToAnyShard(ctx context.Context) *redis.PubSub {
	bounded, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	servers, _ := askEachShard(bounded, s, func(ctx context.Context, one shard) (*redis.Client, error) {
		return one.server, one.server.Ping(ctx).Err()
	})
	if len(servers) == 0 {
		return s.client.Subscribe(ctx) // Its failure has the cause.
	}
	return servers[rand.IntN(len(servers))].Subscribe(ctx)
}

// startShardLink returns a running link, which has no probes yet.
func (s *Store) startShardLink(server *redis.Client) *shardLink {
	doubt := func() {
		s.cluster.ReloadState(s.running)
		s.reroute.raise()
	}
	l := newLink(dialect{
		connect:   func(ctx context.Context) *redis.PubSub { return server.SSubscribe(ctx) },
		subscribe: (*redis.PubSub).SSubscribe, unsubscribe: (*redis.PubSub).SUnsubscribe,
		perCommand: 1, // A command's channels must share a slot.
		channel:    s.keys.shardChannel, topic: s.keys.shardTopic, doubt: doubt,
		probe: func(ctx context.Context, channel string) {
			if server.SPublish(ctx, channel, "").Err() != nil {
				doubt()
			}
		},
	}, s.logger.With(slog.String("shard", server.Options().Addr)))
	ctx, stop := context.WithCancel(s.running)
	s.workers.Go(func() { l.run(ctx) })
	return &shardLink{link: l, stop: stop, stopProbes: func() {}}
}

// startNotifier returns once notifications arrive, or with false if ctx ends first.
func (s *Store) startNotifier(ctx context.Context) (linked bool) {
	s.workers.Go(func() { s.classic.run(s.running) })
	if s.cluster != nil {
		s.readFormat(ctx)
		s.workers.Go(func() { s.repeat(upkeepInterval, s.formatChanged, 0, func() { s.readFormat(s.running) }) })
		s.route()
		// The map of the Cluster is reloaded in the background, so a link's doubt needs a moment.
		s.workers.Go(func() { s.repeat(routeInterval, s.reroute, slotMoveWait, s.route) })
	}
	for !s.isLinked() {
		if waits.Sleep(ctx, time.Millisecond) != nil {
			return false
		}
	}
	return true
}

// repeat runs work at every interval, and a delay after each signal, until the store is closed.
func (s *Store) repeat(interval time.Duration, early signal, delay time.Duration, work func()) {
	for {
		select {
		case <-s.running.Done():
			return
		case <-time.After(interval):
		case <-early:
			time.Sleep(delay)
		}
		work()
	}
}

// isLinked is true if the classic link is up, and in a Cluster that of any shard.
func (n *notifier) isLinked() bool {
	n.routing.Lock()
	defer n.routing.Unlock()
	for _, shard := range n.links {
		if shard.up.Load() {
			return n.classic.up.Load()
		}
	}
	return len(n.links) == 0 && n.classic.up.Load()
}

// Watch implements store.Notifier.
func (s *Store) Watch(topic string, listener store.Listener) (stop func()) {
	switch {
	case s.cluster != nil && topic == store.ValuesTopic:
		return s.classic.watch(topic, formatListener{listener, s.formatChanged})
	case s.cluster == nil || strings.HasPrefix(topic, "/"):
		return s.classic.watch(topic, listener)
	}
	w := &watch{listener: listener, slot: slotOf(topic), leave: func() {}}
	s.routing.Lock()
	defer s.routing.Unlock()
	if replaced := s.watches[topic]; replaced != nil {
		replaced.leave()
	}
	s.watches[topic] = w
	s.place(topic, w)
	return func() {
		s.routing.Lock()
		defer s.routing.Unlock()
		if s.watches[topic] == w {
			delete(s.watches, topic)
			w.leave()
		}
	}
}

// place moves a session's watch to the link that hears it. It needs routing.
func (n *notifier) place(topic string, w *watch) {
	to := w.link
	if n.besideOldNodes.Load() {
		to = n.classic
	} else if shard := n.shardOf[w.slot]; shard != nil {
		to = shard.link
	}
	if to != w.link {
		w.leave()
		w.link, w.leave = to, to.watch(topic, w.listener)
	}
}

// placeAll needs routing.
func (n *notifier) placeAll() {
	for topic, w := range n.watches {
		n.place(topic, w)
	}
}

// route gives each primary of a Cluster a link, and each link the sessions of its slots. The slots
// of a shard that has failed stay with its link, which keeps trying.
func (s *Store) route() {
	owners := make([]*redis.Client, slotCount)
	for slot, tag := range slotTags() {
		owners[slot], _ = s.serverOf(s.running, tag)
	}
	s.routing.Lock()
	defer s.routing.Unlock()
	moved := false
	for slot, server := range owners {
		if server == nil {
			continue
		}
		if s.links[server] == nil {
			s.links[server] = s.startShardLink(server)
		}
		if s.shardOf[slot] != s.links[server] {
			s.shardOf[slot], moved = s.links[server], true
		}
	}
	if moved {
		for server := range s.links {
			s.tendLink(server)
		}
		s.placeAll()
	}
}

// tendLink keeps a link's probes in one of its own slots, and ends a link that has none left. It
// needs routing.
func (s *Store) tendLink(server *redis.Client) {
	shard := s.links[server]
	if !slices.Contains(s.shardOf[:], shard) {
		shard.stop()
		delete(s.links, server)
		return
	}
	if topic := shard.probed(); topic == "" || s.shardOf[slotOf(topic)] != shard {
		for topic = newProbeTopic(); s.shardOf[slotOf(topic)] != shard; {
			topic = newProbeTopic()
		}
		shard.stopProbes()
		shard.stopProbes = shard.probeOn(topic)
	}
}

// admitOldNodes moves the sessions to the classic link, or back to their shards' links.
func (n *notifier) admitOldNodes(admit bool) {
	n.routing.Lock()
	defer n.routing.Unlock()
	if n.besideOldNodes.Swap(admit) != admit {
		n.placeAll()
	}
}

// writeNotifications adds a commit's notifications to its script.
func (s *Store) writeNotifications(commit *store.Commit, write func(command string, key int, rest ...any)) {
	for _, n := range commit.Notifications {
		inShard := s.cluster != nil && n.Topic == commit.Session
		if inShard {
			write("SPUBLISH", noKey, s.keys.shardChannel(n.Topic), n.Payload)
		}
		if !inShard || s.besideOldNodes.Load() {
			write("PUBLISH", noKey, s.keys.channel(n.Topic), n.Payload)
		}
	}
}
