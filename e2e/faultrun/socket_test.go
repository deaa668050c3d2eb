//go:build unix

package faultrun

import (
	"context"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/lastword-gateway/lastword/e2e/faultrun/check"
)

// converse opens a socket to any node, sends some requests, and passes on each frame until take
// returns false, or the socket breaks or falls silent.
func (r *run) converse(ctx context.Context, token string, requests []map[string]any, take func(check.Frame) bool) {
	address, err := r.anyNode().address()
	if err != nil {
		return
	}
	c := &connection{viewer: &viewer{run: r}, dialled: now()}
	socket, err := c.dial(ctx, address)
	if err != nil {
		return
	}
	defer socket.CloseNow()
	for _, request := range append([]map[string]any{{"type": "auth", "token": token}}, requests...) {
		_ = wsjson.Write(ctx, socket, request) // A write that fails shows at the next read.
	}
	for {
		_, data, err := socket.Read(ctx)
		if err != nil || !take(check.Frame{Span: check.Span{From: c.dialled, To: now()}, Data: data}) {
			return
		}
	}
}

func (c *connection) dial(ctx context.Context, address string) (*websocket.Conn, error) {
	socket, _, err := websocket.Dial(ctx, "ws://"+address+"/v1/ws", &websocket.DialOptions{HTTPClient: c.client()}) //nolint:bodyclose // Dial closes it.
	if err == nil {
		socket.SetReadLimit(1 << 20)
	}
	return socket, err
}
