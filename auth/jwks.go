package auth

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"

	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/waits"
)

const (
	jwksTimeout = 4 * time.Second
	// jwksMaxAge bounds how long a key that its provider withdrew still works.
	jwksMaxAge = 5 * time.Minute
	// jwksCooldown bounds how often unknown key ids cause a fetch.
	jwksCooldown = 5 * time.Second
)

// keySet follows a JWKS URL. It schedules the fetches itself, because keyfunc's
// own refresh reports a provider that is down as an unknown key, and queues
// callers behind its rate limit.
type keySet struct {
	url    string
	logger *slog.Logger
	wanted chan struct{}
	stop   context.CancelFunc
	done   chan struct{}

	mu   sync.Mutex
	keys keyfunc.Keyfunc
	// failure is the error of the latest fetch.
	failure error
	// fetched is not nil while a caller waits for a fetch, and is closed after it.
	fetched     chan struct{}
	requestedAt time.Time
}

func openKeySet(ctx context.Context, url string, logger *slog.Logger) (*keySet, error) {
	keys, err := fetchKeys(ctx, url)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	s := &keySet{url: url, logger: logger, keys: keys, stop: stop, wanted: make(chan struct{}, 1), done: make(chan struct{})}
	go s.follow(ctx)
	return s, nil
}

func (s *keySet) close() {
	s.stop()
	<-s.done
}

func (s *keySet) follow(ctx context.Context) {
	defer close(s.done)
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.wanted:
		case <-time.After(jwksMaxAge):
		}
		keys, err := fetchKeys(ctx, s.url)
		if err != nil && ctx.Err() == nil {
			s.logger.Warn("the JWKS could not be fetched; its last keys stay in use", "error", err)
		}
		s.mu.Lock()
		if s.failure = err; err == nil {
			s.keys = keys
		}
		if s.fetched != nil {
			close(s.fetched)
			s.fetched = nil
		}
		s.mu.Unlock()
	}
}

// keyfunc finds a token's key, fetching the set again for an id that is new.
func (s *keySet) keyfunc(ctx context.Context) jwt.Keyfunc {
	return func(token *jwt.Token) (any, error) {
		keys, _ := s.latest()
		key, err := keys.Keyfunc(token)
		if !errors.Is(err, jwkset.ErrKeyNotFound) {
			return key, err
		}
		if err := s.refresh(ctx); err != nil {
			return nil, jwksDown(err)
		}
		keys, failure := s.latest()
		if failure != nil {
			return nil, jwksDown(failure)
		}
		return keys.Keyfunc(token)
	}
}

func (s *keySet) latest() (keyfunc.Keyfunc, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keys, s.failure
}

// refresh waits for a fetch that all callers share, or returns at once if one
// was asked for within the cooldown.
func (s *keySet) refresh(ctx context.Context) error {
	s.mu.Lock()
	if s.fetched == nil && time.Since(s.requestedAt) >= jwksCooldown {
		s.fetched, s.requestedAt = make(chan struct{}), time.Now()
		waits.Wake(s.wanted)
	}
	fetched := s.fetched
	s.mu.Unlock()
	if fetched == nil {
		return nil
	}
	select {
	case <-fetched:
		return nil
	case <-s.done:
		return context.Canceled
	case <-ctx.Done():
		return ctx.Err()
	}
}

func jwksDown(cause error) error {
	return &problem.Error{
		Code:    problem.Unavailable,
		Message: "the identity provider's keys cannot be fetched, so the token cannot be checked; retry shortly",
		Cause:   cause,
	}
}
