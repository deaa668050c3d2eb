//go:build unix

package faultrun

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/e2e/faultrun/check"
	"github.com/lastword-gateway/lastword/e2e/internal/harness"
)

// caller is an HTTP client. It keeps to one node until that fails it.
type caller struct {
	t     *testing.T
	nodes []*node
	at    *node
	// token is its credential. Without one it has the API key.
	token string
	// patience is added to the time that a first try gets.
	patience time.Duration
}

type response struct {
	status  int
	body    []byte
	span    check.Span
	awaited int
	// tries is how often the request was sent.
	tries int
}

func (r response) succeeded() bool { return r.status/100 == 2 }

func (r response) frame() check.Frame { return check.Frame{Span: r.span, Data: r.body} }

// reply is a response, with the fields that the run acts on.
type reply struct {
	response
	Error struct {
		Code, Message string
		Expected      int
	}
	Seq, Duplicates, Dropped, Head int
	Fence                          int64
	Token                          string
	Turn                           *turnState
	Taken                          int
	Ended                          bool
	HoldMs                         int                    `json:"hold_ms"`
	PendingJobs                    []struct{ Job string } `json:"pending_jobs"`
	Unanswered                     []json.RawMessage
	Events                         []json.RawMessage
	Next                           *int
	Sockets                        []struct {
		Subject     string
		QueuedBytes int `json:"queued_bytes"`
		Pauses      int
	}
}

type turnState struct {
	ID         string `json:"turn_id"`
	FinishedAt int64  `json:"finished_at"`
}

func (t *turnState) isOpen() bool { return t != nil && t.FinishedAt == 0 }

func (r reply) ack() check.Ack { return check.Ack{Span: r.span, Awaited: r.awaited, Seq: r.Seq} }

var pool = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// call is insist for a response in JSON. Any failure but one of the codes fails the run.
func (c *caller) call(ctx context.Context, method, path, body string, header http.Header, codes ...string) (reply, bool) {
	got, ok := c.insist(ctx, method, path, body, header)
	r := reply{response: got}
	if ok {
		c.decode(method+" "+path, got, &r, codes...)
	}
	return r, ok
}

// decode fails the run unless a response is a success, or an error with one of the codes.
func (c *caller) decode(request string, r response, into any, codes ...string) {
	var refusal struct{ Error struct{ Code string } }
	expected := r.succeeded() || (json.Unmarshal(r.body, &refusal) == nil && slices.Contains(codes, refusal.Error.Code))
	if err := json.Unmarshal(r.body, into); err != nil || !expected {
		c.t.Errorf("%s: %d %.500s (%v)", request, r.status, r.body, err)
	}
}

// insist repeats a request until it has a response other than 503, or ctx ends. It
// gives up on a node early, so the request that it abandons may still be committed
// after its repeat.
func (c *caller) insist(ctx context.Context, method, path, body string, header http.Header) (response, bool) {
	tries := 0
	for timeout := time.Second; ctx.Err() == nil; timeout += timeout / 4 {
		if c.at == nil {
			c.at = c.nodes[rand.IntN(len(c.nodes))]
		}
		r, err := c.try(ctx, min(c.patience+timeout, harness.Patience), method, path, body, header)
		if tries += r.tries; err == nil && r.status != http.StatusServiceUnavailable {
			r.tries = tries
			return r, true
		}
		if c.at = nil; !errors.Is(err, context.DeadlineExceeded) {
			timeout = time.Second
			sleep(ctx, 100*time.Millisecond)
		}
	}
	return response{tries: tries}, false
}

// try returns as much of the body as came, even with an error.
func (c *caller) try(ctx context.Context, timeout time.Duration, method, path, body string, header http.Header) (r response, err error) {
	address, err := c.at.address()
	if err != nil {
		return r, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://"+address+path, strings.NewReader(body))
	if err != nil {
		return r, err
	}
	if header != nil {
		request.Header = header.Clone()
	}
	request.Header.Set("Authorization", "Bearer "+cmp.Or(c.token, harness.APIKey))
	request.GetBody = nil // Or the transport would repeat a request that has a retry key, uncounted.
	r.span.From, r.awaited, r.tries = now(), c.at.awaits, 1
	got, err := pool.Do(request)
	if err != nil {
		return r, err
	}
	defer got.Body.Close()
	r.body, err = io.ReadAll(got.Body)
	r.span.To, r.status = now(), got.StatusCode
	return r, err
}

func now() int64 { return time.Now().UnixMilli() }

// sleep reports whether ctx is still alive.
func sleep(ctx context.Context, wait time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(wait):
		return true
	}
}
