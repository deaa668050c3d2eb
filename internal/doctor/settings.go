package doctor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/lastword-gateway/lastword/gateway"
	"github.com/lastword-gateway/lastword/internal/settings"
)

// usualIdleTimeout is the default of nginx and of many load balancers.
const usualIdleTimeout = time.Minute

// CheckSettings reports whether `lastword serve` would take s, and what is risky in it.
func CheckSettings(ctx context.Context, s settings.Settings, report Report) {
	const check = "settings"
	if err := rehearse(ctx, s); err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			report.fail(check, errors.New(line), "")
		}
		return
	}
	report.ok(check, "a gateway starts with them")
	if s.Heartbeat >= usualIdleTimeout {
		report.warn(check, fmt.Sprintf("heartbeats come every %v, and many proxies close a connection after %v of silence", s.Heartbeat, usualIdleTimeout),
			"lower LASTWORD_HEARTBEAT")
	}
	if slices.Contains(s.AllowedOrigins, "*") {
		report.warn(check, "any website may connect", "list your apps' origins in LASTWORD_ALLOWED_ORIGINS")
	}
}

// rehearse starts a gateway on an empty store of its own, where it has no work to take on.
func rehearse(ctx context.Context, s settings.Settings) error {
	scratch, err := os.MkdirTemp("", "lastword-doctor-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	s.DataDir = scratch
	if _, err := s.EnsureSecrets(); err != nil {
		return err
	}
	s.Store, s.Logger = "", slog.New(slog.DiscardHandler)
	node, err := gateway.New(ctx, s.Config)
	if err != nil {
		return err
	}
	return node.Shutdown(ctx)
}
