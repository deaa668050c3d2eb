// Package socket is the WebSocket transport: the handshake, the token, liveness and closing.
// What the frames mean is left to a Protocol. An idle socket costs one goroutine and two timers.
package socket

import (
	"context"
	"errors"
	"io"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/lastword-gateway/lastword/auth"
	"github.com/lastword-gateway/lastword/internal/api/connections"
	"github.com/lastword-gateway/lastword/internal/api/endpoint"
	"github.com/lastword-gateway/lastword/internal/api/origins"
	"github.com/lastword-gateway/lastword/internal/api/tokenwatch"
	"github.com/lastword-gateway/lastword/internal/api/wsconn"
	"github.com/lastword-gateway/lastword/internal/memory"
	"github.com/lastword-gateway/lastword/internal/panics"
	"github.com/lastword-gateway/lastword/internal/problem"
)

// maxAuthFrameBytes is the most that a client can make the gateway read before it has a token.
const maxAuthFrameBytes = 64 << 10

// Protocol gives a socket's frames their meaning.
type Protocol interface {
	// Handle takes one frame, on the socket's reading goroutine. unreadable is set in place
	// of data for a frame that is not text. It reports whether more frames are likely to
	// follow at once.
	Handle(data []byte, unreadable error) (more bool)
	// Close is called once, when the socket begins to close. It stops whatever fills the
	// queue, and returns when the last responses have been queued.
	Close()
}

// Server is what a node's sockets share.
type Server struct {
	Connections *connections.Registry
	Authority   *auth.Authority
	Errors      *endpoint.Errors
	Guard       panics.Guard
	Origins     origins.Allowed
	AuthTimeout time.Duration
	// BodyTimeout is that of the memory.Pace of a long frame.
	BodyTimeout time.Duration
}

// Socket is one WebSocket. It implements connections.Conn and outbound.Sink. A protocol
// embeds the zero value, and calls Accept and then Serve.
type Socket struct {
	server   *Server
	protocol Protocol
	viewer   connections.Viewer
	ws       *wsconn.Conn
	// authStarted is set by the first frame, which either brings a token or closes the socket.
	authStarted atomic.Bool
	// These belong to the reading goroutine. frame is the claim of the frame being handled, or nil.
	maxFrameBytes int
	frame         *memory.Claim

	mu sync.Mutex
	// token is nil until the socket has authenticated.
	token   *tokenwatch.Token
	timer   *time.Timer
	closing bool
}

// Accept makes the handshake. If ok is false, the request has either been responded to, or is
// to be refused with err.
func (s *Socket) Accept(server *Server, r *endpoint.Request, protocol Protocol, dialect connections.Dialect) (ok bool, err error) {
	if origin := r.Header.Get("Origin"); origin != "" && !server.Origins.Includes(r.Request, origin) {
		return false, problem.New(problem.Forbidden, "this origin is not the gateway's own; add it to LASTWORD_ALLOWED_ORIGINS")
	}
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return false, problem.New(problem.BadRequest, "this route is a WebSocket; a proxy must pass on the Upgrade and Connection headers")
	}
	s.server, s.protocol, s.viewer.Dialect = server, protocol, dialect
	s.viewer.Open(server.Connections, connections.WebSocket, r.RemoteAddr, s, nil)
	if s.ws = wsconn.Accept(r.W, r.Request, s.pong); s.ws == nil {
		return false, nil
	}
	s.setReadLimit(maxAuthFrameBytes)
	s.timer = time.AfterFunc(math.MaxInt64, s.checkLiveness)
	if !server.Connections.Add(s, connections.WebSocket) {
		s.Shutdown()
	}
	s.checkAgainIn(server.AuthTimeout)
	return true, nil
}

// Serve reads frames on a new goroutine. The handler can then return, which frees the request
// and the stack that grew while serving it.
func (s *Socket) Serve() {
	go func() {
		s.ws.AwaitFrame()
		s.read()
	}()
}

func (s *Socket) read() {
	for {
		data, err := s.ws.Read(s.readMessage)
		if err != nil && !errors.Is(err, wsconn.ErrBinary) {
			s.KeepFrame().Release()
			s.closeAfter(err)
			return
		}
		s.authStarted.Store(true)
		more := s.isClosing() || s.protocol.Handle(data, err)
		s.KeepFrame().Release()
		// Stop reading from a client that does not read its responses.
		_ = s.viewer.Queue.WaitReserve(context.Background())
		if !more {
			// The socket may now be idle for hours. A new goroutine waits on a small stack.
			s.Serve()
			return
		}
	}
}

// readMessage claims memory for a long message, which Handle then holds.
func (s *Socket) readMessage(message io.Reader) ([]byte, error) {
	claim := s.viewer.InputClaim()
	pace := memory.Pace{Timeout: s.server.BodyTimeout, Expire: s.closeAsTooSlow}
	data, err := claim.ReadAll(context.Background(), message, -1, s.maxFrameBytes+1, &pace)
	if err != nil || len(data) >= memory.Unclaimed {
		s.frame = new(claim)
	}
	if err == nil && len(data) > s.maxFrameBytes {
		err = websocket.ErrMessageTooBig
	}
	return data, err
}

func (s *Socket) closeAsTooSlow() {
	s.CloseWith(connections.ReadTimedOut, "a long frame stalled or trickled for longer than the body timeout")
}

// KeepFrame is for a Handle that goes on using its frame after it returns. It takes over the claim on the
// frame's memory, which may be nil.
func (s *Socket) KeepFrame() *memory.Claim {
	claim := s.frame
	s.frame = nil
	return claim
}

// closeAfter closes the socket with the code that a failed read calls for.
func (s *Socket) closeAfter(err error) {
	refusal, noMemory := errors.AsType[*problem.Error](err)
	switch {
	case noMemory:
		s.CloseWith(connections.NoMemory, s.server.Errors.Record(refusal).Message)
	case errors.Is(err, websocket.ErrMessageTooBig):
		s.CloseWith(connections.FrameTooLarge, "")
	case errors.Is(err, wsconn.ErrNotUTF8):
		s.CloseWith(connections.NotUTF8, err.Error())
	case wsconn.BrokeProtocol(err):
		s.CloseWith(connections.BadFraming, "")
	default:
		s.CloseWith(connections.PeerLeft, "")
	}
}

func (s *Socket) setReadLimit(bytes int) {
	s.maxFrameBytes = bytes
	s.ws.SetReadLimit(bytes)
}

func (s *Socket) pong(frame []byte) {
	s.viewer.Queue.Control(frame)
	_ = s.viewer.Queue.WaitReserve(context.Background())
}

// WriteFrames implements outbound.Sink.
func (s *Socket) WriteFrames(frames [][]byte) error {
	if err := s.ws.WriteFrames(frames); err != nil {
		s.CloseWith(connections.PeerLeft, "")
		return err
	}
	count, size := 0, 0
	for _, data := range frames {
		if !wsconn.IsControl(data) {
			count, size = count+1, size+len(data)
		}
	}
	s.viewer.CountSent(count, size)
	return nil
}

// checkLiveness runs at the deadline for authenticating, and from then on sends heartbeats and
// pings. It closes a socket whose peer shows no sign of life for the write timeout.
func (s *Socket) checkLiveness() {
	if s.Token() == nil {
		// If a token has come and is waiting for the store, it must not be reported as missing.
		if !s.authStarted.Load() {
			s.CloseWith(connections.Unauthorized, "no auth frame came in time")
		}
		return
	}
	timeout := s.server.Connections.WriteTimeout
	next := min(s.viewer.SendHeartbeat(), timeout/4)
	switch silent := s.ws.Await(time.Now()); {
	case silent == 0:
		s.viewer.Queue.Control(wsconn.Ping)
	case silent >= timeout:
		s.CloseWith(connections.WriteTimedOut, "no pong and no progress within the write timeout")
	default:
		next = min(next, timeout-silent)
	}
	s.checkAgainIn(next)
}

func (s *Socket) checkAgainIn(wait time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closing {
		s.timer.Reset(wait)
	}
}

func (s *Socket) isClosing() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closing
}

// Warn implements connections.Conn.
func (s *Socket) Warn(reason string, generation int64, deadline time.Time) {
	s.viewer.Warn(reason, generation, deadline)
}

// Disconnect implements connections.Conn.
func (s *Socket) Disconnect(cause *problem.Error) {
	s.CloseWith(connections.Unauthorized, cause.Message)
}

// Shutdown implements connections.Conn.
func (s *Socket) Shutdown() { s.CloseWith(connections.Restarting, connections.ErrRestarting.Message) }

// Abort implements connections.Conn.
func (s *Socket) Abort() { s.ws.EndBy(time.Now()) }

// Viewer implements connections.Conn.
func (s *Socket) Viewer() *connections.Viewer { return &s.viewer }

// CloseWith starts to close the socket. Only the first reason counts. Requests in progress get
// their responses, and what is queued is written if the peer takes it within the grace.
func (s *Socket) CloseWith(reason connections.CloseReason, message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing {
		return
	}
	s.closing = true
	s.timer.Stop()
	token := s.token
	go func() {
		s.viewer.Subscriptions.Close()
		if token != nil {
			token.Release()
		}
		s.ws.EndBy(time.Now().Add(connections.CloseGrace))
		s.protocol.Close()
		s.viewer.Queue.Close()
		s.ws.Close(reason.Code, message)
		s.server.Connections.Remove(s, reason)
	}()
}
