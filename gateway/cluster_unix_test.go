//go:build unix

package gateway_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lastword-gateway/lastword/gateway"
	gt "github.com/lastword-gateway/lastword/internal/testkit/gatewaytest"
	"github.com/lastword-gateway/lastword/internal/testkit/redistest"
)

// Each of the three shards is lost once, so each shared index is too.
func TestTurnsEndOnTheHealthyShardsOfACluster(t *testing.T) {
	freeze := func(s *redistest.Server) { s.Freeze() }
	for name, c := range map[string]struct {
		shard, leases int
		lose          func(*redistest.Server)
	}{
		"the first dies":     {0, 10, (*redistest.Server).Kill},
		"the second dies":    {1, 1100, (*redistest.Server).Kill},
		"the third dies":     {2, 10, (*redistest.Server).Kill},
		"the second freezes": {1, 10, freeze},
		"the third freezes":  {2, 10, freeze},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := redistest.StartCluster(t, "--cluster-require-full-coverage", "no", "--cluster-node-timeout", "3000")
			n := gt.Embedded(t, withQuotas(quotas{"*:": {}}), func(cfg *gateway.Config) {
				cfg.Store, cfg.LeaseTTL, cfg.RecoveryWindow = cluster.URL, 3*time.Second, time.Second
			})
			var doomed, healthy []string
			for i := 0; len(doomed) < c.leases || len(healthy) < 3; i++ {
				if id := fmt.Sprint("a:", i); cluster.OwnerOf("{"+id+"}") == cluster.Servers[c.shard] {
					doomed = append(doomed, id)
				} else {
					healthy = append(healthy, id)
				}
			}
			var leasing errgroup.Group
			leasing.SetLimit(50)
			for _, id := range doomed[:c.leases] {
				request := n.Request(http.MethodPost, "/v1/sessions/"+id+"/lease", strings.NewReader(plainLease))
				leasing.Go(func() error {
					_, err := n.Try(request)
					return err
				})
			}
			if err := leasing.Wait(); err != nil {
				t.Fatal(err)
			}
			for _, id := range healthy[:3] {
				fence := n.Post("/v1/sessions/"+id+"/lease", plainLease).OK().At("fence").String()
				n.With("Lastword-Fence", fence).Publish(id, startOf("t"))
			}
			c.lose(cluster.Servers[c.shard])
			for _, id := range healthy[:3] {
				n.Eventually(id+" has ended", func() bool { return strings.Contains(n.Events(id).String(), `"turn.failed"`) })
			}
			n.Eventually("the node is ready", func() bool { return n.Get("/readyz").Status == http.StatusOK })
		})
	}
}

func TestHealthySessionsAreListedWhileAnotherShardIsDown(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, "--cluster-require-full-coverage", "no")
	n := gt.Embedded(t, func(cfg *gateway.Config) { cfg.Store = cluster.URL })
	lost := cluster.Servers[slices.IndexFunc(cluster.Servers, func(s *redistest.Server) bool {
		return s != cluster.OwnerOf("{/directory}") && s != cluster.OwnerOf("{/values}")
	})]
	var healthy []string
	for i := 0; len(healthy) < 3; i++ {
		if id := fmt.Sprint("a:", i); cluster.OwnerOf("{"+id+"}") != lost {
			healthy = append(healthy, id)
			n.Publish(id, `{"type":"tick"}`)
		}
	}
	for i := range 10 {
		n.Publish(fmt.Sprint("b:", i), `{"type":"tick"}`)
	}
	lost.Kill()

	n.Publish(healthy[0], `{"type":"tick"}`)
	var listed []string
	for _, state := range n.Get("/v1/sessions?prefix=a:").OK().At("sessions").List() {
		listed = append(listed, state.At("session").Text())
	}
	if want := []string{healthy[0], healthy[2], healthy[1]}; !slices.Equal(listed, want) {
		t.Errorf("listed %q, want %q", listed, want)
	}
	if status := n.Get("/v1/sessions?prefix=b:").Status; status != http.StatusServiceUnavailable {
		t.Errorf("a listing that has sessions of the lost shard got %d", status)
	}
}
