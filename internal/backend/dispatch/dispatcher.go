// Package dispatch calls the agent's backend and records its response. Package session
// decides what to send, and what a response means for the turn.
package dispatch

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/lastword-gateway/lastword/internal/backend/failures"
	"github.com/lastword-gateway/lastword/internal/backend/turntoken"
	"github.com/lastword-gateway/lastword/internal/backend/webhook"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/memory"
	"github.com/lastword-gateway/lastword/internal/panics"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/chatrequest"
	"github.com/lastword-gateway/lastword/internal/session/conversation"
	"github.com/lastword-gateway/lastword/internal/session/writer"
	"github.com/lastword-gateway/lastword/internal/tracing"
	"github.com/lastword-gateway/lastword/internal/waits"
)

// Options configure a dispatcher.
type Options struct {
	Agents Agents
	// WebhookURL is empty when the app wants no webhook.
	WebhookURL string
	Secrets    []webhook.Secret
	TurnTokens turntoken.Secrets
	// Transport is nil for the default, which uses the network.
	Transport http.RoundTripper
	Limits    event.Limits

	// ReadConversation is query.Reader.Conversation. With none, a call has no messages.
	ReadConversation func(ctx context.Context, session string, live bool, read func(*conversation.Conversation) error) error
	// MessagesBytes bounds the messages of a native dispatch.
	MessagesBytes int
	// WebhookMessage adds the turn's answer to each webhook.
	WebhookMessage bool

	// Presence is needed by webhooks, and by the checks for viewers.
	Presence Presence

	// MaxCalls caps the calls that run a turn. 0 is DefaultMaxCalls.
	MaxCalls int
	// SharedSubject stands for many callers, so it may use all of them.
	SharedSubject string
	// Memory bounds what calls read of conversations.
	Memory *memory.Budget

	HeaderTimeout, IdleTimeout, StreamLimit, LeaseTTL time.Duration

	// Observe is told how each call ended.
	Observe func(session.CallKind, session.Outcome)
	// Failures, if not nil, is told too.
	Failures *failures.List
	Logger   *slog.Logger
	Tracer   *tracing.Tracer
	// Guard contains a panic in a call.
	Guard panics.Guard
}

// Dispatcher makes the calls that this node's commits start. It implements
// session.Backend, and store.Listener for session.InterruptTopic.
type Dispatcher struct {
	Options
	client   *http.Client
	draining atomic.Bool
	slots    *slots
	// warnings keeps a backend that is down from filling the log.
	warnings *rate.Limiter
	skipped  atomic.Int64

	// ctx ends when a drain runs out of time.
	ctx   context.Context
	abort context.CancelCauseFunc

	mu sync.Mutex
	// turns are the calls that hold a lease, by session.
	turns map[string]map[*call]struct{}
	// short has the signals and webhooks that are waiting or under way.
	short   map[shortCall]bool
	closed  bool
	running sync.WaitGroup
}

type shortCall struct{ session, id string }

// New returns a dispatcher.
func New(opts Options) *Dispatcher {
	if opts.Transport == nil {
		opts.Transport = &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
			MaxIdleConnsPerHost: 64, ReadBufferSize: 32 << 10, MaxResponseHeaderBytes: 1 << 20,
			// Shorter than the keep-alive of Node and uvicorn: a POST that meets a closing
			// connection is not repeated.
			IdleConnTimeout: 3 * time.Second,
		}
	}
	d := &Dispatcher{Options: opts, turns: map[string]map[*call]struct{}{}, client: &http.Client{
		Transport:     opts.Transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	d.slots, d.short = newSlots(cmp.Or(opts.MaxCalls, DefaultMaxCalls())), map[shortCall]bool{}
	d.warnings = rate.NewLimiter(1, 20)
	d.ctx, d.abort = context.WithCancelCause(context.Background())
	return d
}

// warn logs a few failures a second, and counts the rest.
func (c *call) warn(message string, attrs ...any) {
	if !c.warnings.Allow() {
		c.skipped.Add(1)
		return
	}
	if skipped := c.skipped.Swap(0); skipped > 0 {
		attrs = append(attrs, "earlier_failures_not_logged", skipped)
	}
	c.logger.Warn(message, attrs...)
}

// Serves implements session.Backend.
func (d *Dispatcher) Serves(session string) bool {
	agent := d.Agents.For(session)
	return agent.URL != "" && !agent.IsRoute()
}

// Accepting implements session.Backend.
func (d *Dispatcher) Accepting() bool { return !d.draining.Load() }

// ResponseTimeout implements session.Backend.
func (d *Dispatcher) ResponseTimeout() time.Duration { return d.HeaderTimeout }

// Start makes a call in the background, and writes its result through w. After Drain has
// begun it makes none: the call's lease then lapses, and another node repeats it.
func (d *Dispatcher) Start(w *writer.Writer, spec session.Call) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := &call{Dispatcher: d, writer: w, spec: spec, logger: d.Logger, forward: forwardOf(spec), checkLease: make(chan struct{}, 1)}
	c.relayed, _ = spec.Relay.(*chatrequest.Relay)
	if d.closed {
		c.releaseViewer(nil)
		return
	}
	if spec.RunsTurn() {
		if d.turns[spec.Session] == nil {
			d.turns[spec.Session] = map[*call]struct{}{}
		}
		d.turns[spec.Session][c] = struct{}{}
	} else if key := (shortCall{spec.Session, spec.ID}); d.short[key] {
		// It has waited for its turn for so long that the rules took this node for dead.
		return
	} else {
		d.short[key] = true
	}
	d.running.Go(func() {
		c.run()
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.short, shortCall{spec.Session, spec.ID})
		if delete(d.turns[spec.Session], c); len(d.turns[spec.Session]) == 0 {
			delete(d.turns, spec.Session)
		}
	})
}

// Notify implements store.Listener. It has a session's calls check their leases at once.
func (d *Dispatcher) Notify(sessionID []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for c := range d.turns[string(sessionID)] {
		waits.Wake(c.checkLease)
	}
}

// Resync implements store.Listener. Each call's next renewal makes up for a lost
// notification.
func (*Dispatcher) Resync() {}

// StopAccepting leaves new calls to other nodes.
func (d *Dispatcher) StopAccepting() { d.draining.Store(true) }

var errNodeStopped = errors.New(session.NodeStopped)

// Drain lets calls run until ctx ends, then cancels them, so that their turns
// continue elsewhere. It returns when all have reported.
func (d *Dispatcher) Drain(ctx context.Context) {
	d.StopAccepting()
	d.mu.Lock()
	d.closed = true
	d.mu.Unlock()
	defer context.AfterFunc(ctx, func() { d.abort(errNodeStopped) })()
	d.running.Wait()
	d.abort(errNodeStopped)
	d.client.CloseIdleConnections()
}
