package gateway

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/lastword-gateway/lastword/internal/dispatch"
	"github.com/lastword-gateway/lastword/internal/eventlog"
	"github.com/lastword-gateway/lastword/internal/heal"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/webhook"
)

func (c Config) rules(backend session.Backend) *session.Rules {
	healWaits := map[string]time.Duration{}
	for provider, wait := range c.HealWaits {
		healWaits[strings.ToLower(provider)] = wait
	}
	return &session.Rules{
		Retention:   eventlog.Retention{Bytes: c.RetainBytes, OwedBytes: c.RetainOwedBytes},
		InlineBytes: c.InlineBytes, MaxPendingJobs: c.MaxPendingJobs, MaxRetryKeys: c.MaxRetryKeys,
		LeaseTTL: c.LeaseTTL, RecoveryWindow: c.RecoveryWindow, CancelTimeout: c.CancelTimeout,
		Healing: heal.Policy{
			HealWait: c.HealWait, HealWaits: healWaits,
			RetryWaits: c.RetryWaits, RetryMargin: c.RetryMargin, MaxRetryWait: c.MaxRetryWait,
		},
		Backend: backend, Webhook: c.WebhookURL != "",
	}
}

func (g *Gateway) newDispatcher(secrets []webhook.Secret) *dispatch.Dispatcher {
	return dispatch.New(dispatch.Options{
		Agents: g.cfg.agents(), WebhookURL: g.cfg.WebhookURL, Secrets: secrets, Transport: g.cfg.AgentTransport, Limits: g.limits,
		HeaderTimeout: g.cfg.AgentHeaderTimeout, IdleTimeout: g.cfg.AgentIdleTimeout,
		StreamLimit: g.cfg.AgentStreamLimit, LeaseTTL: g.cfg.LeaseTTL, Logger: g.log,
		Observe: func(kind session.Kind, outcome session.Outcome) {
			g.metrics.Dispatches.WithLabelValues(string(kind), string(outcome)).Inc()
		},
	})
}

// webhookSecrets returns the configured secrets, or else the one that all nodes share.
func webhookSecrets(ctx context.Context, cfg Config, st store.Store) ([]webhook.Secret, error) {
	if len(cfg.WebhookSecrets) > 0 {
		return parseWebhookSecrets(cfg.WebhookSecrets)
	}
	stored, err := sharedValues{st}.ensure(ctx, "webhook-secret", webhook.NewSecret())
	return []webhook.Secret{stored}, err
}

func parseWebhookSecrets(texts []string) ([]webhook.Secret, error) {
	secrets := make([]webhook.Secret, len(texts))
	for i, text := range texts {
		var err error
		if secrets[i], err = webhook.ParseSecret(text); err != nil {
			return nil, fmt.Errorf("entry %d: %w", i+1, err)
		}
	}
	return secrets, nil
}

func (g *Gateway) showWebhookSecret(c *call) error {
	if !c.identity.APIKey {
		return problem.New(problem.Forbidden, "only an API key may see the webhook secret")
	}
	return c.answer(map[string]string{"secret": g.dispatcher.Secrets[0].Encode()})
}
