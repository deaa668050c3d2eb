package main

import (
	"bytes"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

const dialsAtOnce = 100

// viewer follows one source, and fails the trial at any event out of order.
type viewer struct {
	t      *trial
	source *source
	token  string
	socket *socket
	// position is where its first subscription began.
	position string

	seen   atomic.Int64
	frames int
	// delays are kept from the event after timeFrom on, if that is set.
	timeFrom atomic.Int64
	delays   []time.Duration
}

// watch subscribes so many viewers to each source, which read until the trial ends.
func (t *trial) watch(sources []*source, each int) []*viewer {
	viewers := t.newViewers(sources, each)
	t.follow(viewers)
	return viewers
}

func (t *trial) follow(viewers []*viewer) {
	forEachViewer(viewers, func(v *viewer) {
		v.connect()
		t.readers.Go(v.follow)
	})
}

// subscribe is watch for viewers that read nothing more.
func (t *trial) subscribe(sources []*source, each int) []*viewer {
	viewers := t.newViewers(sources, each)
	forEachViewer(viewers, (*viewer).connect)
	return viewers
}

func (t *trial) newViewers(sources []*source, each int) (viewers []*viewer) {
	for _, s := range sources {
		for range each {
			viewers = append(viewers, &viewer{t: t, source: s, token: mintToken(len(viewers))})
		}
	}
	return viewers
}

func forEachViewer(viewers []*viewer, act func(*viewer)) {
	parallel(dialsAtOnce, func(first int) {
		for i := first; i < len(viewers); i += dialsAtOnce {
			act(viewers[i])
		}
	})
}

// connect returns once the subscription is confirmed, and so has caught up.
func (v *viewer) connect() {
	t := v.t
	var err error
	if v.socket, err = t.dialSocket(); !t.check(err) {
		return
	}
	for _, frame := range t.system.hello(v.token, v.source.name, v.position) {
		t.check(v.socket.write(textFrame, frame))
	}
	err = v.socket.readMessages(func(message []byte) error {
		err := v.take(message)
		if position, found := t.system.position(message); found && err == nil {
			v.position = position
			return errEnough
		}
		return err
	})
	if !errors.Is(err, errEnough) {
		t.fail(err)
	}
}

func (v *viewer) follow() {
	if v.t.check(nil) {
		v.t.fail(v.socket.readMessages(v.take))
	}
}

// take checks one message. Both systems' are searched, not parsed, which costs the same
// for each.
func (v *viewer) take(message []byte) error {
	v.frames++
	for line := range bytes.Lines(message) {
		if ping := bytes.TrimSpace(line); string(ping) == "{}" { // Centrifugo's, and also its pong.
			v.t.check(v.socket.write(textFrame, ping))
		}
	}
	seen, timeFrom := v.seen.Load(), v.timeFrom.Load()
	for n, rest := numberAfter(message, `"n":`); rest != nil; n, rest = numberAfter(rest, `"n":`) {
		if seen++; n != seen {
			return fmt.Errorf("a viewer got event %d in place of %d", n, seen)
		}
		if timeFrom > 0 && seen > timeFrom {
			at, _ := numberAfter(rest, `"at":`)
			v.delays = append(v.delays, time.Since(epoch)-time.Duration(at)*time.Microsecond)
		}
	}
	v.seen.Store(seen)
	return nil
}

func numberAfter(data []byte, key string) (number int64, rest []byte) {
	_, rest, found := bytes.Cut(data, []byte(key))
	if !found {
		return 0, nil
	}
	for ; len(rest) > 0 && '0' <= rest[0] && rest[0] <= '9'; rest = rest[1:] {
		number = number*10 + int64(rest[0]-'0')
	}
	return number, rest
}

// awaitAll returns when every viewer has every event that was made.
func (t *trial) awaitAll(viewers []*viewer) {
	for _, v := range viewers {
		for v.seen.Load() < int64(v.source.made) && t.check(nil) {
			time.Sleep(time.Millisecond)
		}
	}
}

// p99 times the events that publish makes, in milliseconds. Each source must have had
// an event already.
func (t *trial) p99(viewers []*viewer, publish func()) float64 {
	t.awaitAll(viewers)
	for _, v := range viewers {
		v.timeFrom.Store(int64(v.source.made))
	}
	publish()
	if t.awaitAll(viewers); !t.check(nil) {
		return 0
	}
	var delays []time.Duration
	for _, v := range viewers {
		delays = append(delays, v.delays...)
	}
	return percentile(delays, 99)
}
