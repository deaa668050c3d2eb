// Package redistest runs real Redis servers for a test.
package redistest

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lastword-gateway/lastword/internal/testkit/need"
	"github.com/lastword-gateway/lastword/internal/testkit/ports"
)

// Server is a Redis on loopback that logs every write, so that its data outlives Kill.
type Server struct {
	Addr string
	URL  string

	t       testing.TB
	port    string
	command []string
	process *exec.Cmd
	exited  chan struct{}
	client  *redis.Client
}

// Start runs a server with any further command-line settings until the test ends.
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	return start(t, []string{"redis-server"}, settings)
}

// StartValkey is Start for valkey-server.
func StartValkey(t testing.TB, settings ...string) *Server {
	t.Helper()
	return start(t, []string{"valkey-server"}, settings)
}

func start(t testing.TB, command, settings []string) *Server {
	t.Helper()
	command = slices.Concat([]string{need.Program(t, command[0])}, command[1:])
	port := ports.Reserve()
	addr := "127.0.0.1:" + port
	s := &Server{
		Addr: addr, URL: "redis://" + addr, t: t, port: port,
		command: slices.Concat(command, []string{"--bind", "127.0.0.1", "--port", port, "--dir", t.TempDir()}),
		client:  redis.NewClient(&redis.Options{Addr: addr, Protocol: 2}),
	}
	if !slices.Contains(command, "--sentinel") {
		s.command = append(s.command, "--save", "", "--appendonly", "yes", "--appendfsync", "no", "--repl-diskless-sync-delay", "0")
	}
	s.command = append(s.command, settings...)
	t.Cleanup(func() {
		s.Kill()
		_ = s.client.Close()
	})
	s.Restart()
	return s
}

// Await fails the test unless a condition comes to hold.
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Client talks to the server behind the gateway's back.
func (s *Server) Client() *redis.Client { return s.client }

// Follow makes the server a replica, and waits until it is in sync.
func (s *Server) Follow(primary *Server) {
	s.t.Helper()
	ctx := context.Background()
	s.must(s.client.ReplicaOf(ctx, "127.0.0.1", primary.port).Err())
	Await(s.t, "the replica is in sync", func() bool {
		return primary.replicasOnline() > 0 && strings.Contains(s.client.Info(ctx, "replication").Val(), "master_link_status:up")
	})
}

// Starve stops a replica's replication until feed is called, by a password that its primary refuses.
func (s *Server) Starve() (feed func()) {
	s.t.Helper()
	ctx := context.Background()
	s.must(s.client.ConfigSet(ctx, "masterauth", "wrong").Err())
	s.must(s.client.ClientKillByFilter(ctx, "type", "master").Err())
	return func() { s.must(s.client.ConfigSet(ctx, "masterauth", "").Err()) }
}

// Mentions returns the keys that have a text in their name, in a member of their sorted set, or in a
// field of their hash.
func (s *Server) Mentions(text string) []string {
	s.t.Helper()
	ctx := context.Background()
	keys, err := s.client.Keys(ctx, "*").Result()
	if err != nil {
		s.t.Fatal(err)
	}
	return slices.DeleteFunc(keys, func(key string) bool {
		members, err := s.client.ZRange(ctx, key, 0, -1).Result()
		if err != nil && !redis.HasErrorPrefix(err, "WRONGTYPE") {
			s.t.Fatal(err)
		}
		fields, err := s.client.HGetAll(ctx, key).Result()
		if err != nil && !redis.HasErrorPrefix(err, "WRONGTYPE") {
			s.t.Fatal(err)
		}
		return !strings.Contains(fmt.Sprint(key, members, fields), text)
	})
}

// Kill ends the server as kill -9 does.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Process.Kill()
		<-s.exited
		s.process = nil
	}
}

// Restart starts the server again on its port and data, and waits until it answers.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	process := exec.CommandContext(context.Background(), s.command[0], s.command[1:]...)
	var log bytes.Buffer
	// A child that writes a snapshot outlives a kill. It holds this pipe, so Wait waits for it too.
	process.Stdout, process.Stderr = &log, &log
	s.must(process.Start())
	exited := make(chan struct{})
	s.process, s.exited = process, exited
	go func() {
		_ = process.Wait()
		close(exited)
	}()
	Await(s.t, s.command[0]+" answers on "+s.Addr, func() bool {
		select {
		case <-exited:
			s.t.Fatalf("%s did not start:\n%s", s.command[0], &log)
		default:
		}
		return s.answers()
	})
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
