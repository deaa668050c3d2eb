package wsconn

import (
	"net"
	"sync"
	"sync/atomic"
)

// gatherBytes is the most that one system call writes.
const gatherBytes = 32 << 10

var gatherBuffers = sync.Pool{New: func() any { return new([gatherBytes]byte) }}

// gatheringConn joins the writes between gather and flush, in a buffer that it
// holds only for that long.
type gatheringConn struct {
	readAheadConn
	// onProgress hears of each full buffer written. A smaller write proves nothing,
	// since the kernel takes those for a peer that has vanished.
	onProgress func()

	mu     sync.Mutex
	buffer *[gatherBytes]byte
	used   int
	// closeSent is true once no frame may follow.
	closeSent bool

	written atomic.Int64
	// What kernelBacklogMoved saw last.
	backlog, delivered int64
}

// kernelBacklogMoved reports whether the peer has taken any of what the kernel held for
// it at the last call. A blocked write shows that only after some hundred kilobytes,
// which is minutes on a poor link.
func (g *gatheringConn) kernelBacklogMoved() bool {
	// A smaller backlog may be only heartbeats, and a proxy accepts those even when the peer
	// behind it has vanished.
	const leastBacklog = 16 << 10
	written := g.written.Load()
	backlog := unacknowledged(g.Conn)
	moved := g.backlog >= leastBacklog && written-backlog > g.delivered
	g.backlog, g.delivered = backlog, written-backlog
	return moved
}

func (g *gatheringConn) gather() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.buffer, _ = gatherBuffers.Get().(*[gatherBytes]byte)
}

// Write is the library's, which writes nothing but the close frame.
func (g *gatheringConn) Write(data []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closeSent = true; g.buffer != nil {
		if err := g.writeGathered(); err != nil {
			return 0, err
		}
	}
	return g.Conn.Write(data)
}

// writeFrame must come between gather and flush.
func (g *gatheringConn) writeFrame(header, payload []byte) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closeSent {
		return net.ErrClosed
	}
	for _, rest := range [...][]byte{header, payload} {
		for len(rest) > 0 {
			copied := copy(g.buffer[g.used:], rest)
			if g.used, rest = g.used+copied, rest[copied:]; g.used == gatherBytes {
				if err := g.writeGathered(); err != nil {
					return err
				}
				g.onProgress()
			}
		}
	}
	return nil
}

func (g *gatheringConn) flush() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	err := g.writeGathered()
	gatherBuffers.Put(g.buffer)
	g.buffer = nil
	return err
}

func (g *gatheringConn) writeGathered() (err error) {
	if g.used > 0 {
		_, err = g.Conn.Write(g.buffer[:g.used])
		g.written.Add(int64(g.used))
		g.used = 0
	}
	return err
}
