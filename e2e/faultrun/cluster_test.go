//go:build unix

package faultrun

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/e2e/internal/harness"
	"github.com/lastword-gateway/lastword/internal/testkit/redistest"
)

// cluster is a Redis Cluster of three primaries, each with a replica. Its servers never give up on
// each other, so the only failovers are those that the record knows of.
type cluster struct {
	*redistest.Cluster
	t *testing.T
	// replicas match Servers.
	replicas []*redistest.Server
}

func startCluster(t *testing.T) store {
	c := &cluster{t: t, Cluster: redistest.StartCluster(t, "--cluster-node-timeout", "3600000", "--repl-backlog-size", "16mb")}
	for _, primary := range c.Servers {
		c.replicas = append(c.replicas, c.AddReplica(primary))
	}
	c.settle()
	return c
}

func (c *cluster) all() []*redistest.Server { return slices.Concat(c.Servers, c.replicas) }

// places gives each node proxies of its own, whose ports replace those that the Cluster announces.
func (c *cluster) places() (nodes []*node) {
	for _, awaits := range []int{0, 0, 1} {
		n := &node{awaits: awaits}
		var replacer atomic.Pointer[strings.Replacer]
		var seeds, replacements []string
		for _, server := range c.all() {
			proxy := harness.StartProxy(c.t, server.Addr, func(reply string) string { return replacer.Load().Replace(reply) })
			n.links, seeds = append(n.links, proxy), append(seeds, proxy.Address)
			for _, before := range []string{"port\r\n:", "127.0.0.1\r\n:"} { // As in CLUSTER SHARDS and CLUSTER SLOTS.
				replacements = append(replacements, before+portOf(server.Addr), before+portOf(proxy.Address))
			}
			replacements = append(replacements, server.Addr, proxy.Address)
		}
		replacer.Store(strings.NewReplacer(replacements...))
		n.env = []string{fmt.Sprint("LASTWORD_STORE=redis+cluster://", strings.Join(seeds, ","), "?await_replicas=", awaits)}
		nodes = append(nodes, n)
	}
	return nodes
}

func (c *cluster) faults() []kind {
	return []kind{
		{"Redis killed and restarted", c.restart},
		{"slot moved", c.moveSlot},
		{"failover after a crash", failOver(c.takeOver(true))},
		{"failover with two primaries", failOver(c.takeOver(false))},
	}
}

// settle waits until all servers serve and agree on who has each slot, and each replica has caught up.
func (c *cluster) settle() {
	owners := func(server *redistest.Server) (ranges []string) {
		slots, _ := server.Client().ClusterSlots(c.t.Context()).Result() //nolint:staticcheck // Its successor gives the ranges in no fixed order.
		for _, slot := range slots {
			ranges = append(ranges, fmt.Sprint(slot.Start, slot.End, slot.Nodes[0].Addr))
		}
		return ranges
	}
	for _, server := range c.all() {
		redistest.Await(c.t, "the servers agree", func() bool {
			return slices.Equal(owners(server), owners(c.Servers[0])) && strings.Contains(server.Client().ClusterInfo(c.t.Context()).Val(), "cluster_state:ok")
		})
	}
	for i, primary := range c.Servers {
		awaitCaughtUp(c.t, primary, c.replicas[i])
	}
}

// deadlinesKey is the hash tag of the deadlines of whichever shard has it.
const deadlinesKey = "{/deadlines}"

// someKey is the hash tag of a session, or now and then that of something that sessions share.
func someKey(f *injection) string {
	if shared := []string{"{/directory}", deadlinesKey, "{/values}"}; f.IntN(4) == 0 {
		return shared[f.IntN(len(shared))]
	}
	return "{" + f.sessions[f.IntN(len(f.sessions))].id + "}"
}

func (c *cluster) restart(f *injection) {
	server := c.OwnerOf(someKey(f))
	f.strike("")
	server.Kill()
	time.Sleep(f.upTo(time.Second))
	server.Restart()
	c.settle()
}

func (c *cluster) moveSlot(f *injection) {
	key, pause := someKey(f), f.upTo(time.Second)
	f.strike("")
	c.MoveSlot(key, func() { time.Sleep(pause) })
	c.settle()
}

// takeOver mostly stops replication first, so that commits are really lost. An old primary that
// has not crashed takes writes until it hears of the new one.
func (c *cluster) takeOver(crash bool) func(*injection, time.Duration) int {
	return func(f *injection, lag time.Duration) (safe int) {
		c.settle()
		shard := slices.Index(c.Servers, c.OwnerOf(someKey(f)))
		old, next, feed := c.Servers[shard], c.replicas[shard], func() {}
		if c.OwnerOf(deadlinesKey) == old && f.IntN(2) == 0 { // Its sessions' deadlines then outlive their commits.
			c.MoveSlot(deadlinesKey, func() {})
			c.settle()
		}
		if f.IntN(8) > 0 {
			feed = next.Starve()
		}
		time.Sleep(lag)
		if f.strike(""); crash {
			old.Kill()
		}
		if err := next.Client().Do(c.t.Context(), "cluster", "failover", "takeover").Err(); err != nil {
			c.t.Error(err)
		}
		c.Servers[shard], c.replicas[shard] = next, old
		if feed(); crash {
			old.Restart()
		}
		c.settle()
		return 1
	}
}
