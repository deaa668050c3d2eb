// Package redistest runs a real redis-server for a test.
package redistest

import (
	"context"
	"net"
	"os/exec"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// Server is a Redis on loopback that logs every write, so that its data outlives Kill.
type Server struct {
	Addr string
	URL  string

	t       testing.TB
	args    []string
	process *exec.Cmd
	client  *redis.Client
}

// Start runs a server with any further command-line settings until the test ends.
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	addr := listener.Addr().String()
	_ = listener.Close()
	_, port, _ := net.SplitHostPort(addr)
	s := &Server{
		Addr: addr, URL: "redis://" + addr, t: t,
		args: append([]string{
			"--bind", "127.0.0.1", "--port", port, "--dir", t.TempDir(),
			"--save", "", "--appendonly", "yes", "--appendfsync", "no",
		}, settings...),
		client: redis.NewClient(&redis.Options{Addr: addr, Protocol: 2}),
	}
	t.Cleanup(func() {
		s.Kill()
		_ = s.client.Close()
	})
	s.Restart()
	return s
}

// Client talks to the server behind the gateway's back.
func (s *Server) Client() *redis.Client { return s.client }

// Kill ends the server as kill -9 does.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
		s.process = nil
	}
}

// Restart starts the server again on its port and data, and waits until it answers.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	process := exec.CommandContext(context.Background(), "redis-server", s.args...)
	if err := process.Start(); err != nil {
		s.t.Fatalf("these tests need redis-server, which scripts/test installs: %v", err)
	}
	s.process = process
	for deadline := time.Now().Add(30 * time.Second); !s.answers(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("redis-server did not answer on %s", s.Addr)
		}
	}
}

func (s *Server) answers() bool {
	// Dialled by hand first, since the client logs and backs off when refused.
	conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", s.Addr)
	if err != nil {
		return false
	}
	_ = conn.Close()
	err = s.client.Ping(context.Background()).Err()
	return err == nil || redis.HasErrorPrefix(err, "NOAUTH")
}
