// Package wsconn adapts coder/websocket to many idle connections and some very slow ones. It
// uses small buffers, and joins frames into few system calls. It also tells a slow peer from a
// dead one: a ping can wait behind a long backlog, so reading that backlog counts as life too.
package wsconn

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/coder/websocket"
)

const (
	readBufferBytes = 128
	// writeBufferBytes holds any close frame, so the library writes that in one piece.
	writeBufferBytes = 128
	// A ping follows every so many bytes, so that a slow reader answers as it goes
	// instead of only at the end of its backlog.
	bytesPerPing = 64 << 10

	textHeader, pingHeader, pongHeader = 0x81, 0x89, 0x8A
	maxHeaderBytes                     = 10
)

// Ping may be given to WriteFrames among the text frames. The library's own Ping
// needs a goroutine to wait in, and closes a connection whose write is slow.
var Ping = []byte{pingHeader, 0}

// ErrBinary reports a binary message. The connection stays usable.
var ErrBinary = errors.New("frames must be text messages")

// ErrNotUTF8 reports a text message that is not UTF-8, after which the connection must be closed.
var ErrNotUTF8 = errors.New("a text frame must be UTF-8")

// Conn is an accepted WebSocket.
type Conn struct {
	ws  *websocket.Conn
	raw *gatheringConn
	// reader is the library's. It is nil once AwaitFrame may not look at it, and mu guards that.
	mu     sync.Mutex
	reader *bufio.Reader
	// sincePing counts the bytes written since the last ping. Only WriteFrames uses it.
	sincePing int
	// awaitedSince is when the peer was first asked for a sign of life that it has
	// not given, in Unix nanoseconds, or 0.
	awaitedSince atomic.Int64
}

// Accept upgrades a request whose origin the caller has checked. If that fails, it responds
// with the error and returns nil. reply gets a pong for each of the peer's pings, and must
// queue it for WriteFrames.
func Accept(w http.ResponseWriter, r *http.Request, reply func(pong []byte)) *Conn {
	c := &Conn{}
	offered, _, _ := strings.Cut(r.Header.Get("Sec-WebSocket-Protocol"), ",")
	var err error
	c.ws, err = websocket.Accept(hijacker{ResponseWriter: w, conn: c}, r, &websocket.AcceptOptions{
		InsecureSkipVerify: true,
		// No subprotocol changes the frames, but a browser that offers some fails unless one is chosen.
		Subprotocols:   []string{strings.TrimSpace(offered)},
		OnPongReceived: func(context.Context, []byte) { c.alive() },
		OnPingReceived: func(_ context.Context, payload []byte) bool {
			reply(append([]byte{pongHeader, byte(len(payload))}, payload...))
			return false
		},
	})
	if err != nil {
		return nil
	}
	return c
}

// hijacker hands the library small buffers in place of net/http's.
type hijacker struct {
	http.ResponseWriter
	conn *Conn
}

// BoundBacklog keeps the kernel from hiding megabytes of a stalled viewer's backlog,
// which no budget would count. The kernel also reports progress only when a good part
// of its buffer has drained, so with a larger one a slow reader looks stalled.
func BoundBacklog(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetWriteBuffer(256 << 10) // The system's own size works too, less well.
	}
}

func (h hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	BoundBacklog(conn)
	h.conn.raw = &gatheringConn{readAheadConn: readAheadConn{Conn: conn}, onProgress: h.conn.alive}
	// The library keeps what is buffered, and points the reader at the connection.
	early, _ := buffers.Peek(buffers.Reader.Buffered())
	reader := bufio.NewReaderSize(bytes.NewReader(early), max(readBufferBytes, len(early)))
	_, _ = reader.Peek(len(early))
	// The library keeps early bytes outside this reader, where AwaitFrame cannot see them.
	if len(early) == 0 {
		h.conn.reader = reader
	}
	return h.conn.raw, bufio.NewReadWriter(reader, bufio.NewWriterSize(h.conn.raw, writeBufferBytes)), nil
}

// SetReadLimit makes a longer message close the connection with 1009.
func (c *Conn) SetReadLimit(bytes int) { c.ws.SetReadLimit(int64(bytes)) }

// AwaitFrame may come before a Read, and waits in its place on a smaller stack.
func (c *Conn) AwaitFrame() {
	c.mu.Lock()
	betweenFrames := c.reader != nil && c.reader.Buffered() == 0
	if betweenFrames {
		c.raw.skipping.Add(1)
	}
	c.mu.Unlock()
	if betweenFrames {
		c.raw.skipPongs(c.alive)
	}
}

// Read waits for the next message, and takes it in through readAll. Pongs are seen only while it does.
func (c *Conn) Read(readAll func(io.Reader) ([]byte, error)) (data []byte, err error) {
	// No context: one that ends would drop the connection without a close frame.
	kind, message, err := c.ws.Reader(context.Background())
	if err == nil {
		data, err = readAll(message)
	}
	switch {
	case err != nil:
		return nil, err
	case kind != websocket.MessageText:
		return nil, ErrBinary
	case !utf8.Valid(data):
		return nil, ErrNotUTF8
	}
	return data, nil
}

// BrokeProtocol reports whether an error from Read means that the peer's bytes are not WebSocket frames.
// The library has no type for that, so it is any error that is not the connection's own.
func BrokeProtocol(err error) bool {
	_, ofNetwork := errors.AsType[net.Error](err)
	return !ofNetwork && websocket.CloseStatus(err) < 0 &&
		!errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, io.ErrClosedPipe)
}

// WriteFrames implements outbound.Sink.
func (c *Conn) WriteFrames(frames [][]byte) (err error) {
	c.raw.gather()
	for i := 0; i < len(frames) && err == nil; i++ {
		err = c.writeFrame(frames[i])
	}
	return errors.Join(err, c.raw.flush())
}

func (c *Conn) writeFrame(frame []byte) error {
	if IsControl(frame) {
		return c.raw.writeFrame(nil, frame)
	}
	var header [maxHeaderBytes]byte
	if err := c.raw.writeFrame(appendTextHeader(header[:0], len(frame)), frame); err != nil {
		return err
	}
	if c.sincePing += len(frame); c.sincePing < bytesPerPing {
		return nil
	}
	c.sincePing = 0
	return c.writeFrame(Ping)
}

// appendTextHeader starts a server's text frame, as in RFC 6455, section 5.2. The library's Write would too, but its
// locks and the stack that they need are a tenth of the cost of delivering an event.
func appendTextHeader(dst []byte, size int) []byte {
	const twoByteSize, eightByteSize = 126, 127
	switch {
	case size < twoByteSize:
		return append(dst, textHeader, byte(size))
	case size <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(dst, textHeader, twoByteSize), uint16(size))
	}
	return binary.BigEndian.AppendUint64(append(dst, textHeader, eightByteSize), uint64(size))
}

// IsControl reports whether a frame is a ping or a pong, which a page cannot see.
func IsControl(frame []byte) bool { return frame[0] == pingHeader || frame[0] == pongHeader }

// Await returns how long the peer has owed a sign of life, which is a pong or progress on
// its backlog. If it owes none, Await starts a new wait and returns 0, and the caller should
// then send a Ping. Calls must not overlap.
func (c *Conn) Await(now time.Time) time.Duration {
	if c.raw.kernelBacklogMoved() {
		c.alive()
	}
	if since := c.awaitedSince.Load(); since != 0 {
		return max(now.Sub(time.Unix(0, since)), 1)
	}
	c.awaitedSince.Store(now.UnixNano())
	return 0
}

func (c *Conn) alive() { c.awaitedSince.Store(0) }

// EndBy makes every read and write fail at the deadline, even one that has begun.
func (c *Conn) EndBy(deadline time.Time) { _ = c.raw.SetDeadline(deadline) }

// Close makes the closing handshake. Call EndBy first, or a stalled peer would block it.
func (c *Conn) Close(code int, reason string) {
	const maxReasonBytes = 123
	c.mu.Lock()
	c.reader = nil
	c.mu.Unlock()
	reason = string(bytes.ToValidUTF8([]byte(reason[:min(len(reason), maxReasonBytes)]), nil))
	_ = c.ws.Close(websocket.StatusCode(code), reason) // The connection is gone either way.
}
