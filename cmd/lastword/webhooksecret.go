package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

func (p *process) webhookSecretCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "webhook-secret",
		Short: "Print the secret that signs dispatches",
		Long: `Print the secret with which the gateway signs its calls of agent_url, in the form
that Standard Webhooks libraries take. It needs an API key.`,
		Example: "  WEBHOOK_SECRET=$(lastword webhook-secret) ./my-agent",
		Args:    arguments(0, 0),
	}
	return p.clientCommand(cmd, briefOutage, func(ctx context.Context, gateway connection, _ []string) error {
		secret, err := gateway.WebhookSecret(ctx)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(p.stdout, secret)
		return err
	})
}
