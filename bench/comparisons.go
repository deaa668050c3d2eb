package main

import "fmt"

// workload runs once, and returns its figure.
type workload func(*trial) result

type contender struct {
	label    string
	system   program
	workload workload
}

// comparison compares one measurement with another, or with a fixed target.
type comparison struct {
	name, unit string
	// reference may be absent.
	subject, reference contender
	// target is for subject, divided by reference if there is one.
	target target
}

// target is a bound, which is zero for none.
type target struct {
	bound         float64
	lowerIsBetter bool
	// absolute makes it a bound for the subject alone, even if there is a reference.
	absolute bool
}

func atLeast(bound float64) target { return target{bound: bound} }
func atMost(bound float64) target  { return target{bound: bound, lowerIsBetter: true} }

// comparisons takes Centrifugo as released, and a build of it with a write delay.
func comparisons(ours lastword, peer, delayed centrifugo) []comparison {
	const rate = "events/s"
	versus := func(name, unit string, w workload, t target) comparison {
		return comparison{name, unit, contender{"Lastword", ours, w}, contender{"Centrifugo", peer, w}, t}
	}
	alone := func(name, unit, label string, w workload, t target) comparison {
		return comparison{name: name, unit: unit, subject: contender{label, ours, w}, target: t}
	}
	batched := publishing(100, 1, 150)
	streamed := versus("streamed, against Centrifugo's batches", rate, batched, atLeast(2.5))
	streamed.subject.workload = streaming
	withDelay := versus("the same, with a write delay in Centrifugo", "deliveries/s", fanOut, target{})
	withDelay.reference.system = delayed
	embedded := ours
	embedded.embedded = true

	return []comparison{
		versus("1,000 sessions, one event a request", rate, publishing(1, 1, 60), atLeast(1.3)),
		versus("100 sessions a request", rate, batched, atLeast(2)),
		streamed,
		versus("20 events of one session a request", rate, publishing(1, 20, 10), atLeast(8)),
		versus("one session, 2,000 viewers", "deliveries/s", fanOut, atLeast(5)),
		withDelay,
		versus("p99 at 20,000 events/s", "ms", latency(20_000), atMost(0.5)),
		versus("p99 at 5,000 events/s", "ms", latency(5000), target{lowerIsBetter: true}),
		versus("memory for each of 8,000 idle sockets", "KB", idleMemory, target{bound: 11, lowerIsBetter: true, absolute: true}),
		versus("2,000 viewers reconnect and catch up", "ms", reconnecting, atMost(1/1.5)),
		versus("Redis memory for each token", "bytes", storedBytes, atMost(0.5)),

		alone("joining after 50,000 deltas", "ms", "Lastword", joining, atMost(100)),
		alone("memory for each of 200 stalled viewers", "KB", "Lastword", stalledMemory, target{}),
		{"p99 beside stalled viewers", "ms", contender{"200 stalled", ours, besideStalled(200)}, contender{"none", ours, besideStalled(0)}, atMost(1.2)},
		{"the stores, 20 events a request", rate, contender{"embedded", embedded, publishing(1, 20, 10)}, contender{"Redis", ours, publishing(1, 20, 10)}, atLeast(0.5)},
		{"CPU for each event as a session ages", "µs", contender{"after 600,000", ours, costAfter(600_000)}, contender{"new", ours, costAfter(0)}, atMost(1.2)},
		{"CPU for a job's change", "µs", contender{"10,000 pending", ours, jobChange(10_000)}, contender{"100", ours, jobChange(100)}, atMost(1.5)},
		alone("CPU for each idle socket", "µs a second", "Lastword", idleCPU, target{}),
		alone("memory for each of 100,000 idle sockets", "KB", "Lastword", crowd{ours, 6, 100_000}.memory, atMost(11)),
		alone("Redis alone, one event a write", rate, "Redis", redisAlone(1, 200), target{}),
		alone("Redis alone, 20 events a write", rate, "Redis", redisAlone(20, 50), target{}),
	}
}

// conversationCosts takes the first release, and the URL of an AI SDK route.
func conversationCosts(ours, release lastword, route string) []comparison {
	versus := func(name, unit string, w workload, t target) comparison {
		return comparison{name, unit, contender{"now", ours, w}, contender{"release", release, w}, t}
	}
	relayed := func(name, unit string, w workload, t target) comparison {
		c, ours, release := versus(name, unit, w, t), ours, release
		ours.route, release.route = route, route
		c.subject.system, c.reference.system = ours, release
		return c
	}
	const readBytes = "bytes for each byte returned"
	lower := target{lowerIsBetter: true}
	history := relayed("chats: read from Redis for /history of 2,000 turns", readBytes, historyBytes, atMost(2))
	history.target.absolute = true

	return []comparison{
		{"chats: the last page", "ms", contender{"20,000 turns", ours, lastPage(20_000)}, contender{"20 turns", ours, lastPage(20)}, atMost(2)},
		{
			"chats: read from Redis for the last page", readBytes,
			contender{"20,000 turns", ours, lastPageBytes(20_000)}, contender{"20 turns", ours, lastPageBytes(20)},
			target{bound: 2, lowerIsBetter: true, absolute: true},
		},
		history,
		{
			"chats: the last page, while still in format 1", "ms",
			contender{"2,000 turns", release, lastPageAfterUpgrade(ours, 2000)}, contender{"20 turns", release, lastPageAfterUpgrade(ours, 20)}, lower,
		},
		versus("chats: CPU for a delta, one a request", "µs", deltaCost(1, 600), atMost(1)),
		versus("chats: CPU for a delta, 20 a request", "µs", deltaCost(20, 300), atMost(1)),
		versus("chats: CPU for a token of whole native turns", "µs", exchangeCost(native), lower),
		relayed("chats: CPU for a token of whole AI SDK turns", "µs", exchangeCost(aiSDK), lower),
		versus("chats: Redis memory a token, deltas outside a turn", "bytes", storedBytes, atMost(1.25)),
		versus("chats: Redis memory a token, a commit for each", "bytes", chatBytes(nativeSingly), atMost(1.25)),
		versus("chats: Redis memory a token, native answers in a burst", "bytes", chatBytes(native), atMost(1.25)),
		relayed("chats: Redis memory a token, AI SDK answers in a burst", "bytes", chatBytes(aiSDK), atMost(1.25)),
	}
}

// postgresCosts takes the number of tokens after which the tables are measured.
func postgresCosts(ours lastword, tokens int) []comparison {
	postgres := ours
	postgres.postgres = true
	versus := func(name, unit string, w workload, t target) comparison {
		return comparison{name, unit, contender{"PostgreSQL", postgres, w}, contender{"Redis", ours, w}, t}
	}
	return []comparison{
		versus("postgres: 100 sessions a request", "events/s", publishing(100, 1, 150), atLeast(1.0/3)),
		versus("postgres: 20 events of one session a request", "events/s", publishing(1, 20, 10), atLeast(1.0/3)),
		versus("postgres: one event a request", "events/s", publishing(1, 1, 60), target{}),
		versus("postgres: p99 of 200 live answers", "ms", liveAnswers(200), target{bound: 200, lowerIsBetter: true, absolute: true}),
		{name: "postgres: tables after a vacuum", unit: "times the export", subject: contender{"PostgreSQL", postgres, tablesForExport(tokens)}, target: atMost(3)},
	}
}

// liveCosts takes Lastword with a route behind it, and the proxies for the same route.
func liveCosts(ours lastword, plain nginx, resumable resumableStream) []comparison {
	const unit = "µs of CPU a token"
	relayed, pushed := answers{count: 200, tokensASecond: 80}, answers{count: 200, tokensASecond: 80, pushed: true}
	embedded, postgres, noWindow := ours, ours, ours
	embedded.embedded, postgres.postgres, noWindow.noWindow = true, true, true
	versusNginx := func(name string, l lastword, a answers) comparison {
		return comparison{"answers: " + name, unit, contender{"Lastword", l, a.cost}, contender{"nginx", plain, relayed.cost}, atMost(1.75)}
	}
	many := func(name string, a answers) comparison {
		return comparison{name: fmt.Sprintf("answers: p99 of %d, %s", a.count, name), unit: "ms", subject: contender{"Lastword", ours, a.delay}, target: atMost(150)}
	}
	return []comparison{
		versusNginx("relayed, on Redis", ours, relayed),
		{"answers: against resumable-stream", unit, contender{"Lastword", ours, relayed.cost}, contender{"resumable-stream", resumable, relayed.cost}, atMost(0.6)},
		versusNginx("relayed, embedded", embedded, relayed),
		versusNginx("relayed, on PostgreSQL", postgres, relayed),
		versusNginx("pushed, on Redis", ours, pushed),
		versusNginx("pushed, embedded", embedded, pushed),
		versusNginx("pushed, on PostgreSQL", postgres, pushed),
		{"answers: what the window saves", unit, contender{"with it", ours, relayed.cost}, contender{"without", noWindow, relayed.cost}, target{lowerIsBetter: true}},
		many("relayed", answers{count: 800, tokensASecond: 50}),
		many("pushed", answers{count: 800, tokensASecond: 50, pushed: true}),
		many("relayed", answers{count: 700, tokensASecond: 50}),
		many("pushed", answers{count: 700, tokensASecond: 50, pushed: true}),
	}
}

func (c contender) present() bool { return c.system != nil && c.system.present() }
