package redisstore

import (
	"fmt"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/lastword-gateway/lastword/internal/testkit/redistest"
)

func TestARepairReadsEachNameOnceInAPass(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	s, ctx := openURL(t, cluster.URL, "p"), t.Context()
	// The store's own repair would forget these names, which have no sessions.
	r := repairer{Store: &Store{client: s.client, keys: newKeyspace("other", 0)}}
	var want []string
	for slot, count := range map[int]int{0: 1, 5: 2*sessionsPerRepair + 1, 6: sessionsPerRepair, 7: 3, slotCount - 1: 2} {
		names := make([]redis.Z, count)
		for i := range names {
			want = append(want, fmt.Sprintf("%05d-%05d", slot, i))
			names[i].Member = want[len(want)-1]
		}
		s.client.ZAdd(ctx, r.keys.slotNames(slot), names...)
	}
	for before := 0; r.slot >= before; r.readNames(ctx) {
		before = r.slot
	}
	if slices.Sort(want); len(r.unchecked) < len(want) || !slices.Equal(r.unchecked[:len(want)], want) {
		t.Errorf("%d names were read, which do not begin with the %d in order", len(r.unchecked), len(want))
	}
}
