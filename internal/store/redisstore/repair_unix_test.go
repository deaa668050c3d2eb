//go:build unix

package redisstore

import (
	"fmt"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/testkit/redistest"
)

func TestARepairPutsBackADeadlineWhileAnotherShardHangs(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, "--cluster-require-full-coverage", "no", "--cluster-node-timeout", "3600000")
	s, ctx, frozen := openURL(t, cluster.URL, "p"), t.Context(), cluster.OwnerOf("{/directory}")
	// The session's slot is read together with some of the frozen shard's.
	isFrozen := func(slot int) bool { return cluster.OwnerOf("{"+slotTags()[slot%slotCount]+"}") == frozen }
	first := 0
	for !isFrozen(first) || isFrozen(first+slotsPerRepair-1) {
		first += slotsPerRepair / 2
	}
	id := ""
	for i := 0; slotOf(id) != (first+slotsPerRepair-1)%slotCount; i++ {
		id = fmt.Sprint("s", i)
	}
	home := cluster.OwnerOf("{" + id + "}")
	commit(t, s, store.Commit{Session: id, Head: []byte("h"), Due: time.Now().Add(-time.Hour)})
	lost, err := s.Earliest(ctx, 1)
	if err != nil || len(lost) != 1 {
		t.Fatalf("got %v, %v", lost, err)
	}
	home.Client().Del(ctx, s.indexOf(lost[0]))

	defer frozen.Freeze()()
	if err := (&repairer{Store: s, slot: first % slotCount}).repair(ctx); err == nil {
		t.Error("the directory answered")
	}
	if count, err := home.Client().ZCard(ctx, s.indexOf(lost[0])).Result(); count != 1 {
		t.Errorf("the index has %d entries: %v", count, err)
	}
}
