// Package demo is the scripted agent behind `lastword serve --demo`, and the
// routes under /demo/ through which the console drives it. The agent reaches the
// gateway as any backend would: over HTTP, with an API key.
package demo

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/lastword-gateway/lastword/client"
	"github.com/lastword-gateway/lastword/internal/problem"
)

// Demo serves /demo/. It is safe for concurrent use.
type Demo struct {
	http.Handler

	url, apiKey string
	code        string
	codeSpent   atomic.Bool
	gateway     *client.Client
	logger      *slog.Logger

	// ctx bounds the runs, which outlive the requests that start them.
	ctx     context.Context
	stop    context.CancelFunc
	playing sync.WaitGroup

	mu   sync.Mutex
	runs map[string]*run
}

// New makes a demo for the gateway at url, which must be made to accept APIKey.
// A nil httpClient is the default one. The caller must Close the demo.
func New(ctx context.Context, url string, httpClient *http.Client, logger *slog.Logger) (*Demo, error) {
	d := &Demo{url: url, apiKey: rand.Text() + rand.Text(), code: rand.Text(), logger: logger, runs: map[string]*run{}}
	var err error
	if d.gateway, err = client.New(client.Config{URL: url, Credential: d.apiKey, HTTPClient: httpClient}); err != nil {
		return nil, err
	}
	d.ctx, d.stop = context.WithCancel(ctx)

	routes := http.NewServeMux()
	routes.Handle("POST /demo/sign-in", answer(d.signIn))
	routes.Handle("POST /demo/runs", d.withKey(d.startRun))
	routes.Handle("GET /demo/runs/{session}", d.withKey(d.showRun))
	routes.Handle("POST /demo/runs/{session}/flood", d.withKey(d.floodRun))
	d.Handler = routes
	return d, nil
}

// APIKey is the demo's own key. It is stored nowhere, so it ends with the process.
func (d *Demo) APIKey() string { return d.apiKey }

// Link opens the console and signs in, once. Its code is in the fragment, which
// browsers send to no server and no proxy.
func (d *Demo) Link() string { return d.url + "/console/#code=" + d.code }

// Close stops the runs and waits for them.
func (d *Demo) Close() {
	d.mu.Lock()
	d.stop()
	d.mu.Unlock()
	d.playing.Wait()
}

// answer is a route that gives a JSON body or a problem.
type answer func(*http.Request) (any, error)

func (a answer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	body, err := a(r)
	if err != nil {
		refusal := problem.From(err)
		w.WriteHeader(refusal.Code.Status())
		body = map[string]any{"error": refusal}
	}
	_ = json.NewEncoder(w).Encode(body) // It fails only when the caller has gone.
}

func bears(r *http.Request, secret string) bool {
	return subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+secret)) == 1
}

func (d *Demo) withKey(next answer) answer {
	return func(r *http.Request) (any, error) {
		if !bears(r, d.apiKey) {
			return nil, problem.New(problem.Unauthorized, "open the link that lastword serve --demo printed")
		}
		return next(r)
	}
}

func (d *Demo) signIn(r *http.Request) (any, error) {
	if !bears(r, d.code) || d.codeSpent.Swap(true) {
		return nil, problem.New(problem.Unauthorized, "that link has been used; restart lastword serve --demo for a new one")
	}
	return map[string]string{"api_key": d.apiKey}, nil
}

// Play starts the script in a new session, and returns the session's id.
func (d *Demo) Play() (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		return "", problem.New(problem.Unavailable, "the demo is shutting down")
	}
	session := "demo:" + strings.ToLower(rand.Text()[:8])
	started := newRun(d.gateway, session)
	d.runs[session] = started
	d.playing.Go(func() {
		if err := started.play(d.ctx); err != nil && d.ctx.Err() == nil {
			d.logger.Warn("the demo's agent stopped", "session", session, "error", err)
		}
	})
	return session, nil
}

func (d *Demo) startRun(*http.Request) (any, error) {
	session, err := d.Play()
	return map[string]string{"session": session}, err
}

func (d *Demo) find(r *http.Request) (*run, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if found, ok := d.runs[r.PathValue("session")]; ok {
		return found, nil
	}
	return nil, problem.New(problem.NotFound, "this run is not from the demo that is running now; press Run again")
}

func (d *Demo) showRun(r *http.Request) (any, error) {
	found, err := d.find(r)
	if err != nil {
		return nil, err
	}
	return found.snapshot(), nil
}

func (d *Demo) floodRun(r *http.Request) (any, error) {
	found, err := d.find(r)
	if err != nil {
		return nil, err
	}
	bytes, err := found.flood(d.ctx)
	return map[string]int{"bytes": bytes}, err
}
