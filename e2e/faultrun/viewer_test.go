//go:build unix

package faultrun

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/lastword-gateway/lastword/e2e/faultrun/check"
)

// viewer is a browser tab. It reconnects to any node for ever, resumes from its
// cursors, and writes down every frame. It judges nothing.
type viewer struct {
	run     *run
	name    string
	sse     bool
	watches []*watch
	// link is nil unless it has been sent a frame, and still works.
	link atomic.Pointer[link]
	// awayUntil puts off the next connection.
	awayUntil atomic.Int64
	token     string
}

// watch is a viewer's record of one session.
type watch struct {
	viewer  *viewer
	session *session

	mu     sync.Mutex
	record check.Viewer
	cursor string
	// replaying is true from a subscription or a gap to its synced.
	replaying bool
}

func (r *run) newViewer(name string, sse bool, sessions ...*session) *viewer {
	v := &viewer{run: r, name: name, sse: sse}
	for _, s := range sessions {
		w := &watch{viewer: v, session: s, record: check.Viewer{Name: name}, replaying: true}
		v.watches, s.watches = append(v.watches, w), append(s.watches, w)
	}
	return v
}

func (v *viewer) watchAll(ctx context.Context) {
	for dialled := int64(0); sleep(ctx, max(time.Until(time.UnixMilli(v.awayUntil.Load())), rand.N(200*time.Millisecond))); {
		address, err := v.run.anyNode().address()
		if err != nil || (v.token == "" && !v.mint(ctx)) {
			continue
		}
		// The time of the dial names the connection in the record.
		dialled = max(now(), dialled+1)
		c := &connection{viewer: v, dialled: dialled}
		if v.sse {
			c.readStream(ctx, address)
		} else {
			c.readSocket(ctx, address)
		}
		v.link.Store(nil)
	}
}

func (v *viewer) mint(ctx context.Context) bool {
	v.token = v.run.mint(ctx, fmt.Sprintf(`{"sub":%q,"sessions":["*"]}`, v.name))
	return v.token != ""
}

// connection is one of a viewer's connections.
type connection struct {
	*viewer
	dialled int64
	own     atomic.Pointer[link]
}

func (c *connection) client() *http.Client {
	return &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			l, err := dialLink(ctx, address, func(closeIt func()) { context.AfterFunc(c.run.t.Context(), closeIt) })
			c.own.Store(l)
			return l, err
		},
	}}
}

func (c *connection) readSocket(ctx context.Context, address string) {
	socket, err := c.dial(ctx, address)
	if err != nil {
		return
	}
	defer socket.CloseNow()
	// A write that fails shows at the next read.
	send := func(frame map[string]string) { _ = wsjson.Write(ctx, socket, frame) }
	send(map[string]string{"type": "auth", "token": c.token})
	for _, w := range c.watches {
		send(map[string]string{"type": "subscribe", "session": w.session.id, "cursor": w.position()})
	}
	for {
		_, data, err := socket.Read(ctx)
		if err != nil {
			c.noteClose(websocket.CloseStatus(err))
			return
		}
		switch c.take(data) {
		case "token.stale":
			c.mint(ctx)
			send(map[string]string{"type": "auth", "token": c.token})
		case "error":
			return
		}
	}
}

func (c *connection) noteClose(code websocket.StatusCode) {
	const unauthorized = 4401
	if code == unauthorized {
		c.token = ""
	}
	for _, w := range c.watches {
		w.mu.Lock()
		w.record.Closes = append(w.record.Closes, int(code))
		w.mu.Unlock()
	}
}

func (c *connection) readStream(ctx context.Context, address string) {
	w := c.watches[0]
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+w.session.path("/events"), nil)
	request.Header = http.Header{"Accept": {"text/event-stream"}, "Authorization": {"Bearer " + c.token}, "Last-Event-Id": {w.position()}}
	response, err := c.client().Do(request)
	if err != nil {
		return
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusUnauthorized {
		c.token = ""
	}
	for lines := bufio.NewReader(response.Body); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		if data, ok := bytes.CutPrefix(line, []byte("data:")); ok && c.take(data) == "token.stale" {
			c.token = ""
			return
		}
	}
}

// take records a frame, and returns its type.
func (c *connection) take(data []byte) string {
	var f struct {
		Type, Session, Cursor, Code string
		Reset                       bool
	}
	if err := json.Unmarshal(data, &f); err != nil {
		c.run.t.Errorf("%s was sent %.200q: %v", c.name, data, err)
	}
	if f.Type == "error" && f.Code != "token_stale" {
		c.run.t.Errorf("%s was sent %s", c.name, data)
	}
	at := slices.IndexFunc(c.watches, func(w *watch) bool { return w.session.id == f.Session })
	if at < 0 {
		return f.Type
	}
	c.link.Store(c.own.Load())
	w := c.watches[at]
	w.mu.Lock()
	defer w.mu.Unlock()
	w.record.Frames = append(w.record.Frames, check.Frame{Span: check.Span{From: c.dialled, To: now()}, Data: data})
	if f.Cursor != "" || f.Reset {
		w.cursor = f.Cursor
	}
	w.replaying = f.Type == "subscribed" || f.Type == "gap" || (w.replaying && f.Type != "synced")
	switch {
	case f.Reset:
		c.run.resets.Add(1)
	case f.Type == "gap":
		c.run.gaps.Add(1)
	}
	return f.Type
}

func (w *watch) position() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.cursor
}

// snapshot returns the record so far, and where it rests: at a cursor and a seq, or
// at seq 0 during a replay.
func (w *watch) snapshot() (record check.Viewer, cursor string, seq int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var last struct {
		Seq    int
		Events []struct{ Seq int }
	}
	if w.replaying || json.Unmarshal(w.record.Frames[len(w.record.Frames)-1].Data, &last) != nil {
		return w.record, "", 0
	}
	if len(last.Events) > 0 {
		last.Seq = last.Events[len(last.Events)-1].Seq
	}
	return w.record, w.cursor, last.Seq
}
