// Package redisstore keeps sessions in Redis 7 or later, for any number of nodes.
package redisstore

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/lastword-gateway/lastword/internal/store"
)

// upkeepInterval is how often a node sets its clock and tidies the directory.
const upkeepInterval = 2 * time.Second

var (
	//go:embed upkeep.lua
	upkeepSource string
	upkeepScript = redis.NewScript(upkeepSource)
)

// Options say which Redis to use, and how.
type Options struct {
	URL    string
	Prefix string
	TTL    time.Duration
	Logger *slog.Logger
}

// Store implements store.Store.
type Store struct {
	*notifier
	client   redis.UniversalClient
	keys     keyspace
	ttl      time.Duration
	logger   *slog.Logger
	versions *store.Versions
	// Reads have their own pipelines, so that a wave of replays delays no commit.
	reads, commits *pipeline
	// clockAhead is how far Redis's clock is ahead of ours.
	clockAhead atomic.Int64

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Open connects, and fails with the cause if Redis cannot serve.
func Open(ctx context.Context, opts Options) (*Store, error) {
	clientOptions, err := parseURL(opts.URL)
	if err != nil {
		return nil, err
	}
	quietLibrary()
	s := &Store{
		client:   redis.NewClient(clientOptions),
		keys:     keyspace{prefix: opts.Prefix, database: clientOptions.DB},
		ttl:      opts.TTL,
		logger:   opts.Logger,
		versions: store.NewVersions(),
	}
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	if err := s.upkeep(ctx); err != nil {
		_ = s.client.Close()
		return nil, fmt.Errorf("cannot use Redis at %s (LASTWORD_STORE must name a running Redis 7 or later): %w", clientOptions.Addr, err)
	}
	s.warnOfDataLoss(ctx)

	running, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.notifier = newNotifier(s.client, s.keys, s.logger)
	s.reads, s.commits = s.startPipeline(running), s.startPipeline(running)
	s.workers.Go(func() { s.run(running) })
	s.workers.Go(func() { s.keepUp(running) })
	select {
	case <-s.firstLinked:
		return s, nil
	case <-ctx.Done():
		_ = s.Close()
		return nil, fmt.Errorf("cannot subscribe on Redis at %s; its user needs the channels %s", clientOptions.Addr, s.keys.channel("*"))
	}
}

func parseURL(rawURL string) (*redis.Options, error) {
	options, err := redis.ParseURL(rawURL)
	if _, quotesURL := errors.AsType[*url.Error](err); quotesURL {
		// That error repeats the URL, password and all.
		return nil, errors.New("LASTWORD_STORE is not a valid URL; percent-encode any special character in its password")
	}
	if err != nil {
		return nil, fmt.Errorf("LASTWORD_STORE must be empty or a redis:// or rediss:// URL: %w", err)
	}
	options.ContextTimeoutEnabled = true
	options.Protocol = 2
	options.DisableIdentity = true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	// One more try gets past a pooled connection that died; further ones only
	// delay the refusal.
	options.MaxRetries, options.DialerRetries = 1, 1
	return options, nil
}

// quietLibrary moves go-redis's own messages, which repeat the errors that it
// returns, from standard error to the debug log.
var quietLibrary = sync.OnceFunc(func() { redis.SetLogger(debugLog{}) })

type debugLog struct{}

func (debugLog) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, "go-redis", "message", fmt.Sprintf(format, args...))
}

func (s *Store) warnOfDataLoss(ctx context.Context) {
	// Hosted services often forbid CONFIG; an unreadable setting draws no warning.
	setting := func(name string) (string, bool) {
		value, ok := s.client.ConfigGet(ctx, name).Val()[name]
		return value, ok
	}
	if policy, ok := setting("maxmemory-policy"); ok && policy != "noeviction" {
		s.logger.Warn("Redis may evict sessions; set maxmemory-policy to noeviction", "policy", policy)
	}
	appendOnly, _ := setting("appendonly")
	if snapshots, ok := setting("save"); ok && snapshots == "" && appendOnly == "no" {
		s.logger.Warn("Redis persists nothing, so its restart erases every session; set appendonly to yes")
	}
}

func (s *Store) keepUp(ctx context.Context) {
	ticker := time.NewTicker(upkeepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			round, cancel := context.WithTimeout(ctx, store.Timeout)
			_ = s.upkeep(round) // Requests and Ready report an outage.
			cancel()
		}
	}
}

func (s *Store) upkeep(ctx context.Context) error {
	sent := time.Now()
	micros, err := upkeepScript.Run(ctx, s.client, []string{s.keys.byTime(), s.keys.byName()}, s.ttl.Microseconds()).Int64()
	if err != nil {
		return err
	}
	// The reading is only as good as the round trip, so within that the clock is
	// left steady.
	roundTrip := time.Since(sent)
	ahead := time.UnixMicro(micros).Sub(sent.Add(roundTrip / 2))
	if (ahead - time.Duration(s.clockAhead.Load())).Abs() > roundTrip+time.Millisecond {
		s.clockAhead.Store(int64(ahead))
	}
	return nil
}

// Now implements store.Sessions.
func (s *Store) Now() time.Time { return time.Now().Add(time.Duration(s.clockAhead.Load())) }

// Ready implements store.Store.
func (s *Store) Ready(ctx context.Context) error {
	if err := s.upkeep(ctx); err != nil {
		return err
	}
	if !s.linked.Load() {
		return errors.New("the notification link to Redis is down")
	}
	return nil
}

// Close ends calls in flight and releases the connections.
func (s *Store) Close() error {
	s.stop()
	err := s.client.Close()
	s.workers.Wait()
	return err
}

// keyspace names everything in Redis. A session's keys share one hash tag.
type keyspace struct {
	prefix   string
	database int
}

// The places of a session's keys in the scripts' KEYS.
const (
	noKey = iota
	metaKey
	tailKey
	keysKey
	recordsKey
	firstLaneKey
)

func (k keyspace) appendSession(args []any, session string) []any {
	stem := k.prefix + ":{" + session + "}:"
	return append(args, "6", stem+"m", stem+"t", stem+"k", stem+"r", stem+"0", stem+"1")
}

func (k keyspace) byTime() string    { return k.prefix + ":{/directory}:time" }
func (k keyspace) byName() string    { return k.prefix + ":{/directory}:name" }
func (k keyspace) deadlines() string { return k.prefix + ":{/deadlines}" }
func (k keyspace) values() string    { return k.prefix + ":{/values}" }

// channel includes the database, which Redis's channels otherwise ignore.
func (k keyspace) channel(topic string) string {
	return k.prefix + ":" + strconv.Itoa(k.database) + "|" + topic
}
