package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/lastword-gateway/lastword/internal/testkit/ports"
)

// cluster is the primaries of a Redis Cluster, which share the slots evenly and have no replicas.
type cluster []*redisServer

// startCluster returns the servers that it has started even if it fails.
func startCluster(ctx context.Context, dir string, shards int) (c cluster, err error) {
	const slots = 16384
	for i := range shards {
		bus := ports.Reserve()
		server, err := startRedis(ctx, dir, "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-config-file", "nodes"+bus)
		if err != nil {
			return c, err
		}
		c = append(c, server)
		_, port, _ := net.SplitHostPort(server.addr)
		pipe := server.client.Pipeline()
		pipe.Do(ctx, "cluster", "set-config-epoch", i+1)
		pipe.ClusterAddSlotsRange(ctx, i*slots/shards, (i+1)*slots/shards-1)
		if _, err := pipe.Exec(ctx); err != nil {
			return c, err
		}
		for _, earlier := range c[:i] {
			if err := earlier.client.Do(ctx, "cluster", "meet", "127.0.0.1", port, bus).Err(); err != nil {
				return c, err
			}
		}
	}
	for _, server := range c {
		for !strings.Contains(server.client.ClusterInfo(ctx).Val(), "cluster_state:ok") && ctx.Err() == nil {
			time.Sleep(50 * time.Millisecond)
		}
	}
	return c, ctx.Err()
}

func (c cluster) stop() {
	for _, server := range c {
		_ = server.client.Close()
		server.stop()
	}
}

// work is what a server has done: commands, with those inside scripts, microseconds of CPU, and
// bytes sent to other servers.
type work [3]float64

// workOfEach reads the servers' counters. Redis 7 does not count the bus's bytes. They are what a
// server has written but not to clients, since it has no replica and keeps no files.
func (c cluster) workOfEach(ctx context.Context) ([]work, error) {
	all := make([]work, len(c))
	for i, server := range c {
		info := server.client.InfoMap(ctx, "stats", "cpu")
		number := func(section, field string) float64 {
			value, _ := strconv.ParseFloat(info.Item(section, field), 64)
			return value
		}
		proc, _ := procfs.NewProc(server.pid())
		io, err := proc.IO()
		if err = cmp.Or(info.Err(), err); err != nil {
			return nil, fmt.Errorf("the counters of %s: %w", server.addr, err)
		}
		all[i] = work{
			number("Stats", "total_commands_processed"),
			1e6 * (number("CPU", "used_cpu_sys") + number("CPU", "used_cpu_user")),
			float64(io.WChar) - number("Stats", "total_net_output_bytes"),
		}
	}
	return all, nil
}
