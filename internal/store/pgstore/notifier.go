package pgstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/waits"
)

const (
	probeInterval = time.Second
	// The listening connection is replaced when nothing has come for this long, not even a probe.
	linkSilence = 3 * time.Second
	relinkWait  = 250 * time.Millisecond
)

var (
	errPooled = errors.New("notifications do not arrive, as happens behind PgBouncer and other poolers in transaction mode; " +
		"set LASTWORD_STORE_LISTEN to a URL that reaches the same database directly")
	errListensElsewhere = errors.New("notifications do not arrive; LASTWORD_STORE_LISTEN must reach the same server and database " +
		"as LASTWORD_STORE, and not through a pooler in transaction mode")
	errSilent = errors.New("notifications have stopped arriving")
)

// notifier is the state of a node's one listening connection. That receives every notification of
// the deployment, so a watch begins at once.
type notifier struct {
	store.Listeners
	listenConfig *pgx.ConnConfig
	// errDeaf explains a connection on which no probe ever arrives.
	errDeaf error
	// probeChannel is this node's own, and it sends probes there through the pool. Their arrival
	// shows that the connection hears the server that takes the commits. A ping would not: a
	// pooler answers that, and so does a primary that has been replaced.
	probeChannel string
	// broken says why notifications do not arrive, and is nil while they do.
	broken     atomic.Pointer[error]
	firstTried chan struct{}
	endFirst   func()
}

func (n *notifier) configureLink(pooled *pgx.ConnConfig, listenURL string) error {
	n.listenConfig, n.errDeaf = pooled.Copy(), errPooled
	if listenURL != "" {
		direct, err := parseURL(listenURL)
		if err != nil {
			return err
		}
		n.listenConfig, n.errDeaf = direct.ConnConfig, errListensElsewhere
	}
	n.listenConfig.OnNotification = nil // pgx then keeps them for WaitForNotification.
	n.probeChannel = "lastword_probe_" + strings.ToLower(rand.Text())
	n.firstTried = make(chan struct{})
	n.endFirst = sync.OnceFunc(func() { close(n.firstTried) })
	return nil
}

func (n *notifier) linkError() error {
	if err := n.broken.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *Store) keepListening() {
	for {
		linked, err := s.link()
		if s.running.Err() != nil {
			return
		}
		if linked {
			// After a restart or a failover, the pool's connections are as stale as this one.
			_ = s.pool.renew() // It has worked before.
		} else if codeOf(err) == tooManyConnections {
			s.pool.giveWay(s.running, err)
		}
		err = fmt.Errorf("cannot listen at %s: %w", describe(s.listenConfig), err)
		if s.broken.Swap(&err) == nil {
			s.logger.Warn("the notification link to PostgreSQL is down; reconnecting", "cause", err)
		}
		s.endFirst()
		if waits.Sleep(s.running, relinkWait) != nil {
			return
		}
	}
}

// link serves one connection until it fails, and reports whether it ever worked.
func (s *Store) link() (linked bool, err error) {
	conn, err := pgx.ConnectConfig(s.running, s.listenConfig)
	if err != nil {
		return false, explain(err)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.Background(), pingTimeout)
		defer cancel()
		_ = conn.Close(ctx)
	}()
	// The deployment's channel comes only after a probe. A pooler would leave one of its own
	// connections listening there for good.
	if err := s.listen(conn, s.probeChannel, ""); err != nil {
		return false, err
	}
	var probeFailure atomic.Pointer[error]
	group, ctx := errgroup.WithContext(s.running)
	group.Go(func() error { return s.sendProbes(ctx, &probeFailure) })
	group.Go(func() error { return s.receive(ctx, conn, &linked) })
	switch err = group.Wait(); {
	case !errors.Is(err, errSilent) || linked:
		return linked, err
	case probeFailure.Load() != nil:
		return false, *probeFailure.Load()
	}
	return false, s.errDeaf
}

// listen joins a channel, and runs any further statement.
func (s *Store) listen(conn *pgx.Conn, channel, further string) error {
	ctx, cancel := context.WithTimeout(s.running, linkSilence)
	defer cancel()
	if _, err := conn.Exec(ctx, "listen "+pgx.Identifier{channel}.Sanitize()+";"+s.schema.qualify(further)); err != nil {
		return explain(err)
	}
	return nil
}

// sendProbes runs until ctx ends. A probe carries the name of the deployment's channel.
func (s *Store) sendProbes(ctx context.Context, failure *atomic.Pointer[error]) error {
	for {
		probe, cancel := context.WithTimeout(ctx, linkSilence)
		err := s.query(probe, "select pg_notify($1, lastword.channel_name())", []any{s.probeChannel}, nil, nil)
		if cancel(); err != nil && !errors.Is(err, context.Canceled) {
			failure.Store(&err)
		}
		if waits.Sleep(ctx, probeInterval) != nil {
			return nil
		}
	}
}

// receive delivers notifications until the connection fails or falls silent.
func (s *Store) receive(ctx context.Context, conn *pgx.Conn, linked *bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(linkSilence, func() { cancel(errSilent) })
	defer silence.Stop()
	var channel string
	var reader noticeReader
	for {
		received, err := conn.WaitForNotification(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return explain(err)
		}
		silence.Reset(linkSilence)
		switch {
		case received.Channel == channel && !reader.read(received.Payload, &s.Listeners):
			return errors.New("a notification was not one that Lastword sent")
		case received.Channel == s.probeChannel && received.Payload != channel:
			if err := s.join(conn, received); err != nil {
				return err
			}
			channel, *linked = received.Payload, true
		}
	}
}

// attend prepares a connection that has proved to be the node's own. HasNodes looks for the lock, and
// nothing ever waits for it. The server must not end the connection for being idle. It must end
// it if the node stops reading, or it would keep every notification for that node.
const attend = `select pg_advisory_lock_shared('pg_class'::regclass::oid::int, 'lastword.channel'::regclass::oid::int);
	select set_config(name, '0', false) from pg_settings where name = 'idle_session_timeout';
	set tcp_user_timeout = '30s'`

// join listens on the channel that a probe names. Whatever came before is lost, so every listener resyncs.
func (s *Store) join(conn *pgx.Conn, probe *pgconn.Notification) error {
	if err := s.listen(conn, probe.Payload, attend); err != nil {
		return err
	}
	for _, topic := range s.Topics() {
		if listener := s.Of(topic); listener != nil {
			listener.Resync()
		}
	}
	s.broken.Store(nil)
	s.endFirst()
	return nil
}
