// Package headroom tunes Go's garbage collector for a gateway, by adjusting GOGC to how fast
// garbage is made.
//
// By default a heap may double between collections. A busy node with few sockets then
// collects many times a second, and one with many idle sockets holds twice their memory.
package headroom

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// period is how often a node collects, if the bounds on its room allow.
	period = 2 * time.Second
	// A quiet node has at least quietBytes of room, and a busy one may always have busyBytes.
	quietBytes, busyBytes = 4 << 20, 32 << 20
	// smallestHeap is the runtime's minimum heap size, to which it rounds up smaller heaps.
	smallestHeap = 4 << 20
)

// heap is a reading of the heap. allocated counts from the start of the process.
type heap struct{ live, allocated uint64 }

func read() heap {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(samples)
	return heap{max(samples[0].Value.Uint64()+samples[1].Value.Uint64(), smallestHeap), samples[2].Value.Uint64()}
}

// tuner decides how much room there is for garbage.
type tuner struct {
	// allocated is as of the start of this period, and lastPeriod is what the one before added.
	allocated, lastPeriod uint64
	// wasBusy is true if there has been a busy period since memory was last given back.
	wasBusy bool
}

// quiet is the most that a quiet period allocates, and the least room that is left for garbage.
func (h heap) quiet() uint64 { return max(h.live/10, quietBytes) }

// busy is the least that a busy period allocates, and the most room that is left for garbage.
func (h heap) busy() uint64 { return max(h.live/2, busyBytes) }

// percent is the GOGC that leaves room for a period's garbage, but for between a tenth and a half of what is live.
func (t *tuner) percent(now heap) int {
	garbage := max(t.lastPeriod, now.allocated-t.allocated)
	return int(100 * min(max(garbage, now.quiet()), now.busy()) / now.live)
}

// endPeriod reports whether a busy spell is over. The runtime would take minutes to give back its memory.
func (t *tuner) endPeriod(now heap) (giveBack bool) {
	t.allocated, t.lastPeriod = now.allocated, now.allocated-t.allocated
	giveBack = t.wasBusy && t.lastPeriod <= now.quiet()
	t.wasBusy = (t.wasBusy && !giveBack) || t.lastPeriod >= now.busy()
	return giveBack
}

// Keep sets GOGC after each collection and each period, for the life of the process.
func Keep() {
	collected := make(chan struct{}, 1)
	awaitCollection := func() {
		// Nothing refers to the new pointer, so the next collection frees it.
		runtime.AddCleanup(new(*byte), func(struct{}) { collected <- struct{}{} }, struct{}{})
	}
	awaitCollection()
	go func() {
		var t tuner
		for periods := time.Tick(period); ; {
			giveBack := false
			select {
			case <-collected:
				awaitCollection()
			case <-periods:
				giveBack = t.endPeriod(read())
			}
			if debug.SetGCPercent(t.percent(read())); giveBack {
				debug.FreeOSMemory()
			}
		}
	}()
}
