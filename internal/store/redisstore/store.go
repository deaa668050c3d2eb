// Package redisstore keeps sessions in Redis 7 or later, for any number of nodes.
//
// A session is six keys in one hash slot (keys.go). Lua scripts read and commit them
// atomically, and a commit publishes its notifications. Commands from all sessions are
// batched into pipelines (pipeline.go). Commits that only append take a faster path, many
// to one script (extend.go). A node receives the notifications over one pub/sub
// connection, and in a Cluster one more to each shard (notifier.go).
// directory.go explains how sessions are found.
package redisstore

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lastword-gateway/lastword/internal/store"
)

// upkeepInterval is how often a node reads Redis's clock and settings, and sweeps the directory.
const upkeepInterval = 2 * time.Second

// Options say which Redis to use, and how.
type Options struct {
	URL    string
	Prefix string
	// ReadOnly is as in store.Options.
	ReadOnly bool
	TTL      time.Duration
	Logger   *slog.Logger
}

// Store implements store.Store.
type Store struct {
	*notifier
	store.Fullness
	client redis.UniversalClient
	// cluster is client, or nil if Redis is not a Cluster.
	cluster *redis.ClusterClient
	// sharded is true if a script's keys must all be in one hash slot. It decides where things
	// are stored, while cluster only decides where commands are sent.
	sharded       bool
	keys          keyspace
	ttl           time.Duration
	awaitReplicas int
	// lacksWait is true if Redis refuses the command WAIT.
	lacksWait bool
	readOnly  bool
	logger    *slog.Logger
	versions  *store.Versions
	// clockAhead is how far Redis's clock is ahead of ours.
	clockAhead atomic.Int64
	mayExtend  atomic.Bool
	extensions chan *extension
	deadlines  *spreadSet
	// activity is nil outside a Cluster.
	activity *activity
	// recheckedAll belongs to the caller of Reindex.
	recheckedAll time.Time

	running context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	// copying is held while a dump has a copy of a session in Redis.
	copying sync.Mutex

	mu     sync.Mutex
	queues map[pipeline]chan *operation
}

// Open connects, and fails with the cause if Redis cannot serve.
func Open(ctx context.Context, opts Options) (*Store, error) {
	target, err := parseURL(opts.URL)
	if err != nil {
		return nil, fmt.Errorf("LASTWORD_STORE: %w", err)
	}
	s := &Store{
		client: target.connect(), keys: newKeyspace(opts.Prefix, target.options.DB),
		ttl: opts.TTL, awaitReplicas: target.awaitReplicas, logger: opts.Logger,
		versions: store.NewVersions(), queues: map[pipeline]chan *operation{}, extensions: make(chan *extension, maxWaitingExtensions),
	}
	s.readOnly = opts.ReadOnly
	s.cluster, _ = s.client.(*redis.ClusterClient)
	s.deadlines = newDeadlines(s.keys, s.cluster != nil)
	if s.cluster != nil {
		s.sharded, s.activity = true, newActivity(s.keys)
	}
	s.running, s.stop = context.WithCancel(context.Background())
	s.notifier = s.newNotifier()
	if err := s.start(ctx); err != nil {
		_ = s.Close()
		return nil, fmt.Errorf("cannot use Redis at %s: %w", target, err)
	}
	return s, nil
}

func (s *Store) start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	if err := s.survey(ctx); err != nil || s.readOnly {
		return err
	}
	s.probeRoom(ctx)
	if server, single := s.client.(*redis.Client); single {
		for range sendersPerPipeline {
			s.workers.Go(func() { s.sendExtensions(pipeline{server: server, writes: true}) })
		}
	}
	s.workers.Go(func() { s.runUpkeep(s.running) })
	if s.sharded {
		s.workers.Go(func() { s.runRepair(s.running) })
	}
	if !s.startNotifier(ctx) {
		return s.noNotifications()
	}
	return nil
}

func (s *Store) runUpkeep(ctx context.Context) {
	sweep := sweeper{Store: s}
	store.Every(ctx, upkeepInterval, func() {
		round, cancel := context.WithTimeout(ctx, store.Timeout)
		// Errors are dropped, since requests and Ready report an outage.
		_, _ = s.readClock(round)
		s.checkEviction(round)
		s.probeRoom(round)
		_ = sweep.removeExpired(round)
		cancel()
	})
}

// Close ends calls in flight and releases the connections.
func (s *Store) Close() error {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	err := s.client.Close()
	s.workers.Wait()
	return err
}
