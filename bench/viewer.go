package main

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

const dialsAtOnce = 100

// viewer follows one source, and fails the trial at any event out of order.
type viewer struct {
	t      *trial
	source *source
	token  string
	conn   *websocket.Conn
	frame  bytes.Buffer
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
	viewers := t.subscribe(sources, each)
	for _, v := range viewers {
		t.readers.Go(v.follow)
	}
	return viewers
}

// subscribe is watch for viewers that read nothing more.
func (t *trial) subscribe(sources []*source, each int) (viewers []*viewer) {
	for _, s := range sources {
		for range each {
			viewers = append(viewers, &viewer{t: t, source: s, token: mintToken(len(viewers))})
		}
	}
	inTurns(viewers, (*viewer).connect)
	return viewers
}

func inTurns(viewers []*viewer, act func(*viewer)) {
	parallel(dialsAtOnce, func(first int) {
		for i := first; i < len(viewers); i += dialsAtOnce {
			act(viewers[i])
		}
	})
}

// connect returns once the subscription is confirmed, and so has caught up.
func (v *viewer) connect() {
	t := v.t
	conn, _, err := websocket.Dial(t.ctx, "ws://"+t.server.addr+t.system.socketPath(), nil) //nolint:bodyclose // Dial owns it.
	if t.check(err); err != nil {
		return
	}
	v.conn = conn
	conn.SetReadLimit(-1)
	context.AfterFunc(t.ctx, func() { _ = conn.CloseNow() })
	for _, frame := range t.system.hello(v.token, v.source.name, v.position) {
		t.check(conn.Write(t.ctx, websocket.MessageText, frame))
	}
	for v.read() {
		if position, found := t.system.position(v.frame.Bytes()); found {
			v.position = position
			return
		}
	}
}

func (v *viewer) follow() {
	for more := true; more; {
		more = v.read()
	}
}

// read takes one frame. Both systems' frames are searched, not parsed, which costs the
// same for each.
func (v *viewer) read() bool {
	if !v.t.check(nil) {
		return false
	}
	_, message, err := v.conn.Reader(context.Background())
	if v.frame.Reset(); err == nil {
		_, err = v.frame.ReadFrom(message)
	}
	v.frames++
	for line := range bytes.Lines(v.frame.Bytes()) {
		if ping := bytes.TrimSpace(line); string(ping) == "{}" { // Centrifugo's, and also its pong.
			err = v.conn.Write(v.t.ctx, websocket.MessageText, ping)
		}
	}
	seen, timeFrom, rest := v.seen.Load(), v.timeFrom.Load(), v.frame.Bytes()
	for err == nil {
		var n int64
		if n, rest = numberAfter(rest, `"n":`); rest == nil {
			break
		}
		if seen++; n != seen {
			err = fmt.Errorf("a viewer got event %d in place of %d", n, seen)
		}
		if timeFrom > 0 && seen > timeFrom {
			at, _ := numberAfter(rest, `"at":`)
			v.delays = append(v.delays, time.Since(epoch)-time.Duration(at)*time.Microsecond)
		}
	}
	v.seen.Store(seen)
	return v.t.check(err)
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
	slices.Sort(delays)
	return delays[len(delays)*99/100].Seconds() * 1000
}
