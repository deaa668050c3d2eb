package redistest

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lastword-gateway/lastword/internal/testkit/ports"
)

const slots = 16384

// Cluster is three primaries that share the slots evenly.
type Cluster struct {
	URL     string
	Servers []*Server

	t        testing.TB
	start    func(testing.TB, ...string) *Server
	settings []string
	// buses has the port on which each server talks to the others.
	buses map[*Server]string
}

// StartCluster runs a cluster until the test ends. Settings go to each server.
func StartCluster(t testing.TB, settings ...string) *Cluster {
	t.Helper()
	return startCluster(t, Start, settings)
}

// StartValkeyCluster is StartCluster for valkey-server.
func StartValkeyCluster(t testing.TB, settings ...string) *Cluster {
	t.Helper()
	return startCluster(t, StartValkey, settings)
}

func startCluster(t testing.TB, start func(testing.TB, ...string) *Server, settings []string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, start: start, settings: settings, buses: map[*Server]string{}}
	var addrs []string
	for i := range 3 {
		server := c.startMember(settings)
		c.do(server, "cluster", "set-config-epoch", i+1)
		c.do(server, "cluster", "addslotsrange", i*slots/3, (i+1)*slots/3-1)
		if i > 0 {
			c.meet(server, c.Servers[0])
		}
		c.Servers, addrs = append(c.Servers, server), append(addrs, server.Addr)
	}
	for _, server := range c.Servers {
		server.awaitCluster()
	}
	c.URL = "redis+cluster://" + strings.Join(addrs, ",")
	return c
}

func (c *Cluster) startMember(settings []string) *Server {
	bus := ports.Reserve()
	server := c.start(c.t, append([]string{"--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-announce-ip", "127.0.0.1"}, settings...)...)
	c.buses[server] = bus
	return server
}

func (c *Cluster) meet(server, other *Server) {
	c.do(server, "cluster", "meet", "127.0.0.1", other.port, c.buses[other])
}

// AddReplica gives a primary a replica, and waits until that is in sync and known to all.
func (c *Cluster) AddReplica(primary *Server) *Server {
	c.t.Helper()
	replica, ctx := c.startMember(c.settings), context.Background()
	for _, server := range c.Servers {
		c.meet(replica, server)
	}
	Await(c.t, "the replica knows its primary", func() bool {
		return replica.client.Do(ctx, "cluster", "replicate", c.do(primary, "cluster", "myid")).Err() == nil
	})
	for _, server := range append([]*Server{replica}, c.Servers...) {
		Await(c.t, "the replica is in sync and known", func() bool {
			nodes := server.client.ClusterNodes(ctx).Val()
			return primary.replicasOnline() > 0 && strings.Contains(nodes, replica.Addr) && !strings.Contains(nodes, "handshake")
		})
	}
	return replica
}

// AddShard adds a primary without slots, as the last of Servers.
func (c *Cluster) AddShard() *Server {
	c.t.Helper()
	added := c.startMember(c.settings)
	for _, server := range c.Servers {
		c.meet(added, server)
	}
	c.Servers = append(c.Servers, added)
	for _, server := range c.Servers {
		Await(c.t, "the new shard is known", func() bool {
			nodes := server.client.ClusterNodes(context.Background()).Val()
			return strings.Contains(nodes, added.Addr) && !strings.Contains(nodes, "handshake")
		})
	}
	added.awaitCluster()
	return added
}

// FailOver kills a primary, and has its replica take its place.
func (c *Cluster) FailOver(primary, replica *Server) {
	c.t.Helper()
	primary.Kill()
	c.do(replica, "cluster", "failover", "takeover")
	c.Servers[slices.Index(c.Servers, primary)] = replica
	for _, server := range c.Servers {
		Await(c.t, "every server knows the new primary", func() bool {
			slots, err := server.client.Do(context.Background(), "cluster", "slots").Slice()
			return err == nil && !strings.Contains(fmt.Sprint(slots), "127.0.0.1 "+primary.port) &&
				strings.Contains(server.client.ClusterInfo(context.Background()).Val(), "cluster_state:ok")
		})
	}
}

func (c *Cluster) do(server *Server, command ...any) any {
	c.t.Helper()
	result, err := server.client.Do(context.Background(), command...).Result()
	if err != nil {
		c.t.Fatalf("%v on %s: %v", command, server.Addr, err)
	}
	return result
}

// StartOneShard runs a Cluster of one server, which has every slot. It refuses a command that spans
// slots, and never redirects one, as a sharded Redis does behind a proxy.
func StartOneShard(t testing.TB, settings ...string) *Server {
	t.Helper()
	c := &Cluster{t: t, start: Start, buses: map[*Server]string{}}
	server := c.startMember(settings)
	c.do(server, "cluster", "addslotsrange", 0, slots-1)
	server.awaitCluster()
	return server
}

func (s *Server) awaitCluster() {
	Await(s.t, "the cluster has formed", func() bool {
		info := s.client.ClusterInfo(context.Background()).Val()
		return strings.Contains(info, "cluster_state:ok") && strings.Contains(info, fmt.Sprint("cluster_slots_ok:", slots))
	})
}

// OwnerOf returns the server that has a key's slot.
func (c *Cluster) OwnerOf(key string) *Server {
	return c.Servers[slices.IndexFunc(c.Servers, func(s *Server) bool { return s.client.Exists(context.Background(), key).Err() == nil })]
}

// MoveSlot migrates a key's slot to the next server as redis-cli does, and calls
// midway when half of its keys have gone.
func (c *Cluster) MoveSlot(key string, midway func()) {
	c.t.Helper()
	from := c.OwnerOf(key)
	to := c.Servers[(slices.Index(c.Servers, from)+1)%len(c.Servers)]
	slot, fromID, toID := c.do(from, "cluster", "keyslot", key), c.do(from, "cluster", "myid"), c.do(to, "cluster", "myid")
	c.do(to, "cluster", "setslot", slot, "importing", fromID)
	c.do(from, "cluster", "setslot", slot, "migrating", toID)
	// Keys may come and go meanwhile.
	for first := true; ; first = false {
		keys, _ := c.do(from, "cluster", "getkeysinslot", slot, 1000).([]any)
		if len(keys) == 0 {
			break
		}
		for i, name := range keys {
			if first && i == len(keys)/2 {
				midway()
			}
			c.do(from, "migrate", "127.0.0.1", to.port, name, 0, 30_000)
		}
	}
	for _, server := range append([]*Server{to, from}, c.Servers...) {
		c.do(server, "cluster", "setslot", slot, "node", toID)
	}
	// The next move must outrank this one, or gossip that is still on its way would undo it.
	epoch := func(server *Server) string {
		return currentEpoch.FindString(server.client.ClusterInfo(context.Background()).Val())
	}
	Await(c.t, "every server has heard of the move", func() bool {
		return !slices.ContainsFunc(c.Servers, func(server *Server) bool { return epoch(server) != epoch(to) })
	})
}

var currentEpoch = regexp.MustCompile(`cluster_current_epoch:\d+`)

var moveRefusals = regexp.MustCompile(`errorstat_(?:TRYAGAIN|ASK):count=(\d+)`)

// Refusals counts the commands that were turned away because their slot was moving.
func (c *Cluster) Refusals() (total int) {
	for _, server := range c.Servers {
		for _, match := range moveRefusals.FindAllStringSubmatch(server.client.Info(context.Background(), "errorstats").Val(), -1) {
			count, _ := strconv.Atoi(match[1])
			total += count
		}
	}
	return total
}
