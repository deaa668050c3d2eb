package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lastword-gateway/lastword/gateway"
	"github.com/lastword-gateway/lastword/internal/demo"
	"github.com/lastword-gateway/lastword/internal/settings"
	"github.com/lastword-gateway/lastword/web"
)

const (
	headerTimeout = 10 * time.Second
	// idleTimeout outlasts that of common load balancers, which would otherwise
	// send a request on a connection that is closing.
	idleTimeout = 2 * time.Minute
)

func (p *process) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway",
		Long: `Run the gateway, with its console at /console/.

Settings come from a YAML file, the environment and flags, the later winning:
--write-timeout is also LASTWORD_WRITE_TIMEOUT, and write_timeout in the file.
With none, it keeps sessions and a generated API key in your data folder.`,
		Args: arguments(0, 0),
	}
	settings.ServerFlags(cmd.Flags())
	demoWanted := cmd.Flags().Bool("demo", false, "Also run a scripted agent, and print a link that signs in to the console once")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		loaded, warnings, err := settings.Load(cmd.Flags(), p.environ)
		if err != nil {
			return err
		}
		loaded.Logger, loaded.Version = loaded.NewLogger(p.stderr), buildVersion()
		for _, warning := range warnings {
			loaded.Logger.Warn(warning)
		}
		return p.serve(cmd.Context(), loaded, *demoWanted)
	}
	return cmd
}

// serve runs the gateway until ctx ends, and then drains it.
func (p *process) serve(ctx context.Context, s settings.Settings, demoWanted bool) error {
	listener, err := listen(ctx, s.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	keyFile, err := s.EnsureSecrets()
	if err != nil {
		return err
	}
	var scripted *demo.Demo
	if demoWanted {
		if scripted, err = demo.New(ctx, settings.LocalURL(listener.Addr().String()), &s.Config, http.DefaultClient); err != nil {
			return err
		}
		defer scripted.Close()
	}
	node, err := gateway.New(ctx, s.Config)
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler:           withDemo(scripted, withConsole(node)),
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(s.Logger.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()

	address := listener.Addr().String()
	facts := []any{"address", address, "console", settings.LocalURL(address) + "/console/", "version", s.Version}
	if keyFile != "" {
		facts = append(facts, "api_key_file", keyFile)
	}
	s.Logger.Info("listening", facts...)
	if scripted != nil {
		openDemo(ctx, scripted, p.stdout, s.Logger)
	}

	select {
	case err = <-failed:
	case <-ctx.Done():
		s.Logger.Info("shutting down")
	}
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.ShutdownTimeout)
	defer cancel()
	// The server waits for the streams that the gateway ends, and knows nothing
	// of its sockets, so the two drain together.
	stopped := make(chan error, 1)
	go func() { stopped <- server.Shutdown(draining) }()
	if err := errors.Join(node.Shutdown(draining), <-stopped); err != nil {
		s.Logger.Warn("the shutdown was not orderly", "error", errors.Join(err, server.Close()))
	}
	return err
}

func listen(ctx context.Context, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("the address %s is already in use; stop the program that holds it, or choose another with --listen", address)
	}
	if err != nil {
		return nil, fmt.Errorf("LASTWORD_LISTEN: %w", err)
	}
	return listener, nil
}

// withConsole routes by hand, since a ServeMux would redirect API paths that it
// finds unclean.
func withConsole(api http.Handler) http.Handler {
	console := web.Handler()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path == "/":
			// A relative location keeps the prefix that a proxy may have added.
			w.Header().Set("Location", "console/")
			w.WriteHeader(http.StatusFound)
		case path == "/console", strings.HasPrefix(path, "/console/"):
			console.ServeHTTP(w, r)
		default:
			api.ServeHTTP(w, r)
		}
	})
}
