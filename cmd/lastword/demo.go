package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/lastword-gateway/lastword/internal/demo"
	"github.com/lastword-gateway/lastword/internal/settings"
)

// newDemo makes the demo for a gateway at address, and adds its key to s.
func newDemo(ctx context.Context, s *settings.Settings, address string) (*demo.Demo, error) {
	d, err := demo.New(ctx, settings.LocalURL(address), nil, s.Logger)
	if err == nil {
		s.APIKeys = append(s.APIKeys, d.APIKey())
	}
	return d, err
}

// withDemo adds the routes of d, which is nil without --demo.
func withDemo(d *demo.Demo, rest http.Handler) http.Handler {
	if d == nil {
		return rest
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/demo/") {
			d.ServeHTTP(w, r)
		} else {
			rest.ServeHTTP(w, r)
		}
	})
}

// openDemo starts a first run for those with no browser, and prints the link.
// The link is a secret until it is used, so it stays out of the log.
func openDemo(d *demo.Demo, stdout io.Writer) {
	session, err := d.Play()
	if err != nil {
		return // The gateway is already shutting down.
	}
	_, _ = fmt.Fprintf(stdout, "\nThe demo's scripted agent is ready. Open this link, which signs in once:\n\n  %s\n\n"+
		"Or watch a run from another terminal:\n\n  lastword tail %s\n\n", d.Link(), session)
}
