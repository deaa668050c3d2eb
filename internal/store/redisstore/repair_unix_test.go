//go:build unix

package redisstore

import (
	"testing"

	"github.com/lastword-gateway/lastword/internal/testkit/redistest"
)

func TestARepairPutsBackADeadlineWhileAnotherShardHangs(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, "--cluster-require-full-coverage", "no", "--cluster-node-timeout", "3600000")
	s, ctx, frozen := openURL(t, cluster.URL, "p"), t.Context(), cluster.OwnerOf("{/directory}")
	first := lastWindowOf(cluster, frozen)
	restored := loseDeadline(t, s, cluster, idIn(first+slotsPerRepair-1))
	defer frozen.Freeze()()
	if err := (&repairer{Store: s, slot: first}).repair(ctx); err == nil || !restored() {
		t.Errorf("the repair returned %v, and the deadline is back: %v", err, restored())
	}
}
