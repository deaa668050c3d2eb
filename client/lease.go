package client

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/sessionid"
	"github.com/lastword-gateway/lastword/internal/waits"
)

const (
	// renewalsPerTTL lets a lease outlast one renewal that is lost.
	renewalsPerTTL   = 3
	ownerSuffixChars = 12
)

var errReleased = errors.New("the lease was released")

// LeaseOptions adjust a request for a lease.
type LeaseOptions struct {
	// Owner names the holder in the errors that others get. "#" and a random suffix are
	// added, so that a retry after a lost response can recognise its own lease.
	Owner string
	// TTL defaults to the gateway's lease_ttl.
	TTL time.Duration
	// Controller, if set, is encoded as a JSON object that identifies this process.
	// Expiry alone never frees such a lease: a successor needs Evidence or Force.
	Controller any
	Evidence   *Evidence
	// Continues says that the open turn's unfinished text stands, and that this holder
	// goes on from it. Otherwise viewers discard that text.
	Continues bool
	// Force takes the lease from any holder. It needs the scope admin.
	Force bool
}

// Evidence says that the controller which holds Fence was examined and is gone.
type Evidence struct {
	Fence  int64  `json:"fence"`
	Reason string `json:"reason"`
}

// Holder describes the existing lease that caused a request to be refused.
type Holder struct {
	// Reason is why it cannot be taken, such as "lease_active" or "evidence_required".
	Reason string
	Owner  string
	Fence  int64
	// Controller is nil if the lease names none.
	Controller json.RawMessage
	// ExpiresAt is on the gateway's clock.
	ExpiresAt time.Time
}

// Lease is the sole right to write to a session. It is renewed in the background,
// through outages, until its Context ends. It is safe for concurrent use.
type Lease struct {
	client  *Client
	session string
	fence   int64
	ctx     context.Context
	end     context.CancelCauseFunc
}

type leaseGrant struct {
	Fence int64 `json:"fence"`
	TTL   int64 `json:"ttl_ms"`
}

// Acquire takes a session's lease, and holds it until ctx ends. If another has it,
// the error is an *Error with a Holder.
func (c *Client) Acquire(ctx context.Context, session string, options LeaseOptions) (*Lease, error) {
	if err := sessionid.Check(session); err != nil {
		return nil, err
	}
	body := struct {
		Owner      string    `json:"owner"`
		TTL        int64     `json:"ttl_ms,omitempty"`
		Controller any       `json:"controller,omitempty"`
		Evidence   *Evidence `json:"evidence,omitempty"`
		Continues  bool      `json:"continues"`
	}{options.Owner + "#" + rand.Text()[:ownerSuffixChars], options.TTL.Milliseconds(), options.Controller, options.Evidence, options.Continues}
	r := leaseRequest(http.MethodPost, session, 0)
	if options.Force {
		r.path += "?force=true"
	}
	var grant leaseGrant
	err := c.callJSON(ctx, r, body, &grant)
	if held := refusedAs(err, problem.LeaseHeld); held != nil && held.Holder.Owner == body.Owner {
		return c.Hold(ctx, session, held.Holder.Fence)
	}
	if err != nil {
		return nil, err
	}
	return c.keep(ctx, session, grant), nil
}

// Hold renews a lease that was granted already, such as that of a Dispatch answered
// with 202, and holds it until ctx ends.
func (c *Client) Hold(ctx context.Context, session string, fence int64) (*Lease, error) {
	if err := sessionid.Check(session); err != nil {
		return nil, err
	}
	var grant leaseGrant
	if err := c.call(ctx, leaseRequest(http.MethodPut, session, fence), &grant); err != nil {
		return nil, err
	}
	return c.keep(ctx, session, grant), nil
}

func (c *Client) keep(ctx context.Context, session string, grant leaseGrant) *Lease {
	l := &Lease{client: c, session: session, fence: grant.Fence}
	l.ctx, l.end = context.WithCancelCause(ctx)
	go l.renew(time.Duration(grant.TTL) * time.Millisecond / renewalsPerTTL)
	return l
}

func (l *Lease) renew(every time.Duration) {
	for {
		if waits.Sleep(l.ctx, every) != nil {
			return
		}
		if err := l.client.call(l.ctx, leaseRequest(http.MethodPut, l.session, l.fence), &leaseGrant{}); err != nil {
			l.end(err)
		}
	}
}

// Fence is for PublisherOptions.Fence.
func (l *Lease) Fence() int64 { return l.fence }

// Context ends when the lease is no longer held, so work done under it stops.
// context.Cause gives an *Error with the code "fenced" if the gateway ended the lease
// or gave it to another. An outage does not end it, short of Config.RetryFor.
func (l *Lease) Context() context.Context { return l.ctx }

// Publish is Client.Publish under the lease.
func (l *Lease) Publish(ctx context.Context, events ...any) (Receipt, error) {
	receipt, err := l.client.publish(ctx, l.session, l.fence, events)
	if refusedAs(err, problem.Fenced) != nil {
		l.end(err)
	}
	return receipt, err
}

// Release gives the lease up, if it is still this holder's. A turn that is left open
// waits for a successor.
func (l *Lease) Release(ctx context.Context) error {
	l.end(errReleased)
	r := leaseRequest(http.MethodDelete, l.session, l.fence)
	r.requiredField = "released"
	if err := l.client.call(ctx, r, &struct{}{}); refusedAs(err, problem.Fenced) == nil {
		return err
	}
	return nil
}

func leaseRequest(method, session string, fence int64) request {
	return request{method: method, path: "/v1/sessions/" + session + "/lease", header: fenceHeader(fence), requiredField: "fence"}
}

func fenceHeader(fence int64) http.Header {
	if fence == 0 {
		return http.Header{}
	}
	return http.Header{"Lastword-Fence": {strconv.FormatInt(fence, 10)}}
}
