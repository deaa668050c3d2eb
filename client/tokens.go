package client

import (
	"context"
	"net/url"
	"time"
)

// Grant is what a token allows.
type Grant struct {
	Subject string
	// Sessions holds ids, "*", and prefixes that end in ":*".
	Sessions []string
	// Scope is space-separated; empty means "read send".
	Scope string
	// TTL defaults to the gateway's token_ttl.
	TTL time.Duration
}

// Token is a minted JWT.
type Token struct {
	Token      string
	Generation int64
	ExpiresAt  time.Time
}

// Mint gets a token for a viewer. The client's credential must be an API key.
func (c *Client) Mint(ctx context.Context, grant Grant) (Token, error) {
	members := map[string]any{"sub": grant.Subject, "sessions": grant.Sessions}
	if grant.Scope != "" {
		members["scope"] = grant.Scope
	}
	if grant.TTL != 0 {
		members["ttl_ms"] = grant.TTL.Milliseconds()
	}
	var answer struct {
		Token      string `json:"token"`
		Generation int64  `json:"generation"`
		ExpiresAt  int64  `json:"expires_at"`
	}
	if err := c.postJSON(ctx, request{path: "/v1/tokens", proof: "token"}, members, &answer); err != nil {
		return Token{}, err
	}
	return Token{Token: answer.Token, Generation: answer.Generation, ExpiresAt: time.UnixMilli(answer.ExpiresAt)}, nil
}

// RotateOptions adjust a rotation.
type RotateOptions struct {
	// Grace is how long open subscriptions go on with an old token. Nil means the
	// gateway's rotation_grace, and zero revokes at once.
	Grace *time.Duration
}

// Rotate retires every token that subject holds, and returns its new generation.
// If an answer is lost, the retry rotates once more.
func (c *Client) Rotate(ctx context.Context, subject string, options RotateOptions) (generation int64, err error) {
	members := map[string]any{}
	if options.Grace != nil {
		members["grace_ms"] = options.Grace.Milliseconds()
	}
	var answer struct {
		Generation int64 `json:"generation"`
	}
	r := request{path: "/v1/subjects/" + url.PathEscape(subject) + "/rotate", proof: "generation"}
	err = c.postJSON(ctx, r, members, &answer)
	return answer.Generation, err
}
