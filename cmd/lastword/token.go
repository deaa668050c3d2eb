package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lastword-gateway/lastword/client"
)

func (p *process) tokenCommand() *cobra.Command {
	var grant client.Grant
	var scopes []string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "token SUBJECT SESSION...",
		Short: "Mint a token for a viewer",
		Long: `Mint a token for a viewer, and print it.

Each SESSION is an id, a prefix such as 'acme:*', or '*' for all of them.`,
		Example: `  lastword token ann build
  lastword token worker 'acme:*' --scope read,publish --ttl 24h`,
		Args: arguments(2, math.MaxInt),
	}
	cmd.Flags().StringSliceVar(&scopes, "scope", nil, "Any of read, send, publish and admin (default read,send)")
	cmd.Flags().DurationVar(&grant.TTL, "ttl", 0, "The token's lifetime (default the gateway's token_ttl)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "Print the generation and the expiry too, as JSON")
	return p.clientCommand(cmd, briefOutage, func(ctx context.Context, gateway connection, args []string) error {
		grant.Subject, grant.Sessions, grant.Scope = args[0], args[1:], strings.Join(scopes, " ")
		token, err := gateway.Mint(ctx, grant)
		if err != nil {
			return err
		}
		if asJSON {
			return json.NewEncoder(p.stdout).Encode(map[string]any{
				"token": token.Token, "generation": token.Generation, "expires_at": token.ExpiresAt.UnixMilli(),
			})
		}
		_, err = fmt.Fprintln(p.stdout, token.Token)
		return err
	})
}
