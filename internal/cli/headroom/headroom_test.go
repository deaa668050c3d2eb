package headroom

import (
	"runtime"
	"runtime/metrics"
	"testing"
)

const megabyte = 1 << 20

func TestRoomFollowsTheGarbageWithinItsBounds(t *testing.T) {
	for _, c := range []struct {
		name                string
		live, garbage, room uint64
	}{
		{"a small, quiet node", 8, 0, 4},
		{"a small, busy node", 8, 500, 32},
		{"a large, quiet node", 1000, 1, 100},
		{"a large node with some work", 1000, 200, 200},
		{"a large, busy node", 1000, 5000, 500},
	} {
		var tuner tuner
		now := heap{live: c.live * megabyte, allocated: c.garbage * megabyte}
		during := tuner.percent(now)
		tuner.endPeriod(now)
		if want := int(100 * c.room / c.live); during != want || tuner.percent(now) != want {
			t.Errorf("%s: GOGC is %d during the period and %d after it, want %d", c.name, during, tuner.percent(now), want)
		}
	}
}

func TestMemoryIsGivenBackOnceAfterEachBusySpell(t *testing.T) {
	var tuner tuner
	now := heap{live: 100 * megabyte}
	for i, period := range []struct {
		garbage  uint64
		giveBack bool
	}{{1, false}, {20, false}, {1, false}, {90, false}, {20, false}, {1, true}, {1, false}, {90, false}, {0, true}} {
		now.allocated += period.garbage * megabyte
		if got := tuner.endPeriod(now); got != period.giveBack {
			t.Errorf("period %d: giveBack is %t", i, got)
		}
	}
}

var sink []byte

func TestKeepSetsGOGCAfterACollection(t *testing.T) {
	Keep()
	setting := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	for range 1000 {
		for range busyBytes / megabyte {
			sink = make([]byte, megabyte)
		}
		runtime.GC()
		if metrics.Read(setting); setting[0].Value.Uint64() == 100*busyBytes/smallestHeap {
			return
		}
	}
	t.Fatalf("GOGC stays at %d", setting[0].Value.Uint64())
}
