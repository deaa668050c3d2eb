package e2e

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// proxy forwards TCP connections, and can break the ones that are open. New
// connections always work.
type proxy struct {
	address string

	mu     sync.Mutex
	links  []*link
	closed bool
}

type link struct {
	near, far net.Conn
	swallowed atomic.Bool
	// subscriber says that the near side has sent a Redis SUBSCRIBE.
	subscriber atomic.Bool
}

func anyLink(*link) bool { return true }

func redisSubscriber(l *link) bool { return l.subscriber.Load() }

func startProxy(t *testing.T, target string) *proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &proxy{address: listener.Addr().String()}
	t.Cleanup(func() {
		listener.Close()
		p.mu.Lock()
		p.closed = true
		p.mu.Unlock()
		p.cut(anyLink)
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			p.connect(near, target)
		}
	}()
	return p
}

func (p *proxy) connect(near net.Conn, target string) {
	far, err := net.Dial("tcp", target)
	if err != nil {
		near.Close()
		return
	}
	l := &link{near: near, far: far}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		l.close()
	}
	p.links = append(p.links, l)
	go l.forward(near, far)
	go l.forward(far, near)
}

func (l *link) forward(from, to net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if from == l.near && bytes.Contains(bytes.ToLower(buffer[:n]), []byte("subscribe\r\n")) {
			l.subscriber.Store(true)
		}
		if err == nil && !l.swallowed.Load() {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			break
		}
	}
	if !l.swallowed.Load() {
		l.close()
	}
}

func (l *link) close() {
	l.near.Close()
	l.far.Close()
}

// cut closes the chosen links.
func (p *proxy) cut(chosen func(*link) bool) { p.each(chosen, (*link).close) }

// swallow drops all that the chosen links carry from now on, closes included, and
// returns how many there were.
func (p *proxy) swallow(chosen func(*link) bool) int {
	return p.each(chosen, func(l *link) { l.swallowed.Store(true) })
}

func (p *proxy) each(chosen func(*link) bool, act func(*link)) (count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		if chosen(l) {
			act(l)
			count++
		}
	}
	return count
}
