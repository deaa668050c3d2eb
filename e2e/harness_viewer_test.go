package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

type event struct {
	Type, Text, Ref string
	Seq             int64
	FirstSeq        int64 `json:"first_seq"`
	FullBytes       int   `json:"full_bytes"`
	Omitted         []string
	Reason, Code    string
	TS              int64
	DiscardFrom     int64  `json:"discard_from"`
	ApprovalID      string `json:"approval_id"`
	Jobs, Outcomes  []job
}

type job struct {
	Job, Status string
	Pending     bool
}

type frame struct {
	Type, Cursor, Code, Message string
	Reset                       bool
	From, To                    int64
	Events                      []event
	State                       struct {
		PendingJobs []job `json:"pending_jobs"`
	}
}

// viewer is a raw WebSocket with one subscription. It reads only when asked to,
// so one that is left alone stalls. It fails the test on any event that is out
// of order, repeated, or skipped without a gap.
type viewer struct {
	t      *testing.T
	socket *websocket.Conn

	seq    int64
	cursor string
	frames []frame
	events []event
}

// dial opens a socket and sends nothing.
func (n *node) dial() *viewer {
	n.t.Helper()
	v := &viewer{t: n.t}
	v.dial(n)
	return v
}

// watch subscribes with the API key, and reads the replay.
func (n *node) watch(session string) *viewer {
	n.t.Helper()
	v := n.dial()
	v.subscribe(apiKey, session)
	return v
}

func (v *viewer) dial(n *node) {
	v.t.Helper()
	socket, _, err := websocket.Dial(v.t.Context(), "ws://"+n.address+"/v1/ws", nil) //nolint:bodyclose // Dial closes it.
	if err != nil {
		v.t.Fatal(err)
	}
	socket.SetReadLimit(1 << 20)
	v.socket = socket
	v.t.Cleanup(func() { socket.CloseNow() })
}

// subscribe authenticates, subscribes from the viewer's cursor, and reads the replay.
func (v *viewer) subscribe(token, session string) (synced frame) {
	v.t.Helper()
	v.send(map[string]string{"type": "auth", "token": token})
	v.readFrame("ready")
	request := map[string]string{"type": "subscribe", "session": session}
	if v.cursor != "" {
		request["cursor"] = v.cursor
	}
	v.send(request)
	return v.readFrame("synced")
}

func (v *viewer) leave() { v.socket.CloseNow() }

func (v *viewer) send(message any) {
	v.t.Helper()
	if err := wsjson.Write(v.t.Context(), v.socket, message); err != nil {
		v.t.Fatal(err)
	}
}

func (v *viewer) next(ctx context.Context) (f frame, err error) {
	v.t.Helper()
	_, data, err := v.socket.Read(ctx)
	if err != nil {
		return f, err
	}
	if err := json.Unmarshal(data, &f); err != nil {
		v.t.Fatalf("frame %.200q: %v", data, err)
	}
	if f.Reset {
		v.seq, v.cursor, v.events = 0, "", nil
	}
	if f.Type == "gap" {
		v.advance(f.From, f.To)
	}
	for _, e := range f.Events {
		v.advance(cmp.Or(e.FirstSeq, e.Seq), e.Seq)
	}
	v.cursor = cmp.Or(f.Cursor, v.cursor)
	v.frames, v.events = append(v.frames, f), append(v.events, f.Events...)
	return f, nil
}

func (v *viewer) advance(first, last int64) {
	v.t.Helper()
	if first != v.seq+1 || last < first {
		v.t.Fatalf("got seq %d to %d after seq %d", first, last, v.seq)
	}
	v.seq = last
}

func (v *viewer) readUntil(what string, found func(frame) bool) frame {
	v.t.Helper()
	ctx, cancel := context.WithTimeout(v.t.Context(), patience)
	defer cancel()
	for {
		f, err := v.next(ctx)
		switch {
		case err != nil:
			v.t.Fatalf("waiting for %s at seq %d: %v", what, v.seq, err)
		case found(f):
			return f
		case f.Type == "error":
			v.t.Fatalf("waiting for %s: %s: %s", what, f.Code, f.Message)
		}
	}
}

func (v *viewer) readFrame(kind string) frame {
	v.t.Helper()
	return v.readUntil(kind, func(f frame) bool { return f.Type == kind })
}

func (v *viewer) readEvent(kind string) {
	v.t.Helper()
	v.readUntil(kind, func(f frame) bool { return len(ofType(f.Events, kind)) > 0 })
}

func (v *viewer) readToSeq(seq int64) {
	v.t.Helper()
	v.readUntil("more events", func(frame) bool { return v.seq >= seq })
}

// expectClose reads to the end of the socket, and checks its close code.
func (v *viewer) expectClose(code websocket.StatusCode) {
	v.t.Helper()
	ctx, cancel := context.WithTimeout(v.t.Context(), patience)
	defer cancel()
	var err error
	for err == nil {
		_, err = v.next(ctx)
	}
	if websocket.CloseStatus(err) != code {
		v.t.Fatalf("the socket ended with %v, want close code %d", err, code)
	}
}

// count says how many frames of a type have been read.
func (v *viewer) count(kind string) (n int) {
	for _, f := range v.frames {
		if f.Type == kind {
			n++
		}
	}
	return n
}

func ofType(events []event, kind string) []event {
	return slices.DeleteFunc(slices.Clone(events), func(e event) bool { return e.Type != kind })
}

func textOf(events []event) string {
	var text strings.Builder
	for _, e := range ofType(events, "assistant.delta") {
		text.WriteString(e.Text)
	}
	return text.String()
}
