package main

import (
	"fmt"
	"slices"
	"time"
)

// These workloads have no counterpart in Centrifugo.

// joining is the milliseconds to connect and read a session of 50,000 one-character deltas.
func joining(t *trial) result {
	const maxFrames = 20
	s, p := newSources(1), t.newProducer()
	for batch := range slices.Chunk(filler[:50_000], 100) {
		it := item{session: s[0].name}
		for _, letter := range batch {
			it.events = append(it.events, fmt.Appendf(nil, `{"type":"assistant.delta","text":"%c"}`, letter))
		}
		p.publish(it)
	}
	p.publish(s[0].next(1, time.Now()))
	started := time.Now()
	viewers := t.subscribe(s, 1)
	took := time.Since(started)
	if t.awaitAll(viewers); viewers[0].frames >= maxFrames {
		t.fail(fmt.Errorf("the replay took %d frames", viewers[0].frames))
	}
	return result{value: took.Seconds() * 1000}
}

// besideStalled is a healthy viewer's p99 at 1,000 events a second, after a flood that
// has filled the buffers and budgets of so many stalled ones.
func besideStalled(stalled int) workload {
	return func(t *trial) result {
		s, p := newSources(1), t.newProducer()
		t.subscribe(s, stalled)
		healthy := t.watch(s, 1)
		for range 60 {
			p.publish(s[0].next(1000, time.Now()))
			t.awaitAll(healthy)
		}
		time.Sleep(500 * time.Millisecond)
		return result{value: t.p99(healthy, func() { paced(p, s, time.Now(), time.Millisecond, 2000) })}
	}
}

// costAfter is the microseconds of CPU for each event, a tenth of which start or
// settle a job, in a session that has had so many such events before.
func costAfter(earlier int) workload {
	return func(t *trial) result {
		const measured, perRequest = 100_000, 20
		s, p := newSources(1)[0], t.newProducer()
		publish := func(events int) {
			for range events / perRequest {
				it := s.next(perRequest-2, time.Now())
				it.events = append(it.events,
					fmt.Appendf(nil, `{"type":"tool.completed","call_id":"c","jobs":[{"job":"j%d","status":"running"}]}`, s.made),
					fmt.Appendf(nil, `{"type":"background.updated","outcomes":[{"job":"j%d","status":"completed"}]}`, s.made))
				p.publish(it)
			}
		}
		publish(earlier)
		cpu := t.timed(measured, func() { publish(measured) }).cpu
		return result{value: cpu[0] + cpu[1]}
	}
}
