package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"time"

	"github.com/prometheus/procfs"
	"github.com/redis/go-redis/v9"

	"github.com/lastword-gateway/lastword/internal/testkit/ports"
)

// process is a server on a loopback port.
type process struct {
	addr string
	cmd  *exec.Cmd
}

// startProcess runs the command that is made for a free port, and waits until it listens.
func startProcess(ctx context.Context, command func(port string) *exec.Cmd) (*process, error) {
	port := ports.Reserve()
	addr := "127.0.0.1:" + port

	p := &process{addr: addr, cmd: command(port)}
	var log bytes.Buffer
	p.cmd.Stdout, p.cmd.Stderr = &log, &log
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr); err == nil {
			return p, conn.Close()
		}
	}
	p.stop()
	return nil, fmt.Errorf("%s did not start:\n%s", p.cmd.Path, &log)
}

func (p *process) stop() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

func (p *process) pid() int { return p.cmd.Process.Pid }

func statOf(pid int) procfs.ProcStat {
	proc, _ := procfs.NewProc(pid)
	stat, _ := proc.Stat() // A process that has died fails its run by other means.
	return stat
}

type redisServer struct {
	*process
	client *redis.Client
}

func startRedis(ctx context.Context, dir string, settings ...string) (*redisServer, error) {
	p, err := startProcess(ctx, func(port string) *exec.Cmd {
		usual := []string{"--bind", "127.0.0.1", "--port", port, "--dir", dir, "--save", "", "--appendonly", "no"}
		return exec.CommandContext(ctx, "redis-server", append(usual, settings...)...)
	})
	if err != nil {
		return nil, err
	}
	return &redisServer{process: p, client: redis.NewClient(&redis.Options{Addr: p.addr})}, nil
}

// keyBytes is the memory of every key and its value.
func (r *redisServer) keyBytes(ctx context.Context) (total float64, err error) {
	keys, err := r.client.Keys(ctx, "*").Result()
	for _, key := range keys {
		size, keyErr := r.client.MemoryUsage(ctx, key, 0).Result()
		total, err = total+float64(size), cmp.Or(err, keyErr)
	}
	return total, err
}

// sentBytes counts all that Redis has sent to its clients.
func (r *redisServer) sentBytes(ctx context.Context) float64 {
	sent, _ := strconv.ParseFloat(r.client.InfoMap(ctx, "stats").Item("Stats", "total_net_output_bytes"), 64)
	return sent
}
