//go:build unix

package faultrun

import (
	"context"
	"net"
	"sync/atomic"
	"time"
)

// silenceLimit is when a viewer gives up on a connection, as the browser client does.
const silenceLimit = 6 * heartbeat

// link is a viewer's TCP connection, with the faults that can befall it.
type link struct {
	net.Conn
	// keep takes over a connection whose close must not reach the node.
	keep         func(func())
	swallowed    atomic.Bool
	stalledUntil atomic.Int64
}

func dialLink(ctx context.Context, address string, keep func(func())) (*link, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	// A large buffer here would hide a stall from the node.
	return &link{Conn: conn, keep: keep}, conn.(*net.TCPConn).SetReadBuffer(64 << 10)
}

func (l *link) Read(into []byte) (int, error) {
	time.Sleep(time.Until(time.UnixMilli(l.stalledUntil.Load())))
	if err := l.SetReadDeadline(time.Now().Add(silenceLimit)); err != nil {
		return 0, err
	}
	for {
		if n, err := l.Conn.Read(into); err != nil || !l.swallowed.Load() {
			return n, err
		}
	}
}

func (l *link) Write(data []byte) (int, error) {
	if l.swallowed.Load() {
		return len(data), nil
	}
	return l.Conn.Write(data)
}

func (l *link) Close() error {
	if l.swallowed.Load() {
		l.keep(func() { l.Conn.Close() })
		return nil
	}
	return l.Conn.Close()
}
