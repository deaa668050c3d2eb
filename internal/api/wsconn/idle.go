package wsconn

import (
	"net"
	"sync"
)

// emptyPongBytes is the size of a client's answer to Ping: two bytes of header, and a mask.
const emptyPongBytes = 6

// readAheadConn lets an idle socket wait outside the library. A goroutine that waits inside it needs twice
// the smallest stack, which is a fifth of a socket's memory.
type readAheadConn struct {
	net.Conn

	// skipping holds up the read that the library makes from a second goroutine, when it closes.
	skipping sync.WaitGroup
	buffer   [emptyPongBytes]byte
	// ahead and err are what skipPongs has read, and Read has yet to return.
	ahead []byte
	err   error
}

// skipPongs waits until something other than an empty pong comes. It must be called between two frames,
// after adding to skipping.
func (c *readAheadConn) skipPongs(onPong func()) {
	const maskedAndEmpty = 0x80
	defer c.skipping.Done()
	for len(c.ahead) == 0 && c.err == nil {
		var n int
		if n, c.err = c.Conn.Read(c.buffer[:]); n == emptyPongBytes && c.buffer[0] == pongHeader && c.buffer[1] == maskedAndEmpty {
			onPong()
		} else {
			c.ahead = c.buffer[:n]
		}
	}
}

func (c *readAheadConn) Read(into []byte) (int, error) {
	c.skipping.Wait()
	switch {
	case len(c.ahead) > 0:
		n := copy(into, c.ahead)
		c.ahead = c.ahead[n:]
		return n, nil
	case c.err != nil:
		return 0, c.err
	}
	return c.Conn.Read(into)
}
