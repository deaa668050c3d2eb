package main

// workload runs once, and returns its figure.
type workload func(*trial) result

type contender struct {
	label    string
	system   system
	workload workload
}

// comparison holds one figure against another.
type comparison struct {
	name, unit         string
	subject, reference contender
	// target is for subject divided by reference: at least this, or at most if
	// lowerIsBetter.
	target        float64
	lowerIsBetter bool
}

func comparisons(ours lastword, peer centrifugo) []comparison {
	const rate = "events/s"
	versus := func(name, unit string, w workload, target float64, lowerIsBetter bool) comparison {
		return comparison{name, unit, contender{"Lastword", ours, w}, contender{"Centrifugo", peer, w}, target, lowerIsBetter}
	}
	batched := publishing(100, 1, 60)
	streamed := versus("streamed, against Centrifugo's batches", rate, batched, 2.5, false)
	streamed.subject.workload = streaming
	embedded := ours
	embedded.embedded = true

	return []comparison{
		versus("1,000 sessions, one event a request", rate, publishing(1, 1, 25), 1.2, false),
		versus("100 sessions a request", rate, batched, 1.5, false),
		streamed,
		versus("20 events of one session a request", rate, publishing(1, 20, 4), 6, false),
		versus("one session, 2,000 viewers", "deliveries/s", fanOut, 5, false),
		versus("p99 at 20,000 events/s", "ms", latency, 0.5, true),
		versus("memory for each of 8,000 idle sockets", "KB", idleMemory, 0.4, true),
		versus("2,000 viewers reconnect and catch up", "ms", reconnecting, 1/1.5, true),
		versus("Redis memory for each token", "bytes", storedBytes, 0.5, true),

		{"joining after 50,000 deltas", "ms", contender{"Lastword", ours, joining}, contender{system: centrifugo{}}, 0, true},
		{"p99 beside stalled viewers", "ms", contender{"200 stalled", ours, besideStalled(200)}, contender{"none", ours, besideStalled(0)}, 1.2, true},
		{"the stores, 20 events a request", rate, contender{"embedded", embedded, publishing(1, 20, 4)}, contender{"Redis", ours, publishing(1, 20, 4)}, 0.5, false},
		{"CPU for each event as a session ages", "µs", contender{"after 600,000", ours, costAfter(600_000)}, contender{"new", ours, costAfter(0)}, 1.2, true},
	}
}
