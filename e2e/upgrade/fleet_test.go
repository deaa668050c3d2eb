package upgrade

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/e2e/internal/harness"
)

// fleet is a load balancer over a node of the release and one of this build. It is strict: the
// old node may fail only for a session that may have moved on, or while it stops. A 503, which a
// busy machine can cause, is tried again as a client would, since every request is safe to repeat.
type fleet struct {
	t          *testing.T
	old, fresh *harness.Node
	client     http.Client
	// retiring is set before the old node is told to stop.
	retiring atomic.Bool
	// changed has the sessions in which the new node has been asked to change a conversation.
	changed sync.Map
	// moved has those in which it has taken a chat request.
	moved sync.Map
	// asked has those in which either node has. A node that stops leaves its waiting messages to the other.
	asked sync.Map
	// These count requests. shared are those that the old node took after the new one had served their session.
	byOld, byFresh, shared, refused atomic.Int64
	served                          sync.Map
}

// request is one call about a session.
type request struct {
	session, method, path string
	body                  any
	headers               map[string]string
	// converses says that it may add a message or start a turn.
	converses bool
	// chats says that it is a framework's chat request.
	chats bool
}

// do returns the body of a 200, which the caller closes. It is nil if the test has failed or ctx is done.
func (f *fleet) do(ctx context.Context, random *rand.Rand, r request) io.ReadCloser {
	if r.converses {
		f.asked.Store(r.session, true)
	}
	// Mostly the old node, or few sessions would stay in the old format for long.
	if random.IntN(4) > 0 {
		_, shared := f.served.Load(r.session)
		body, status, err := f.call(ctx, f.old, r)
		_, changed := f.changed.Load(r.session)
		_, asked := f.asked.Load(r.session)
		switch {
		case err == nil:
			if f.byOld.Add(1); shared {
				f.shared.Add(1)
			}
			return body
		case status == http.StatusInternalServerError && (changed || asked && f.retiring.Load()):
			f.refused.Add(1)
		case status == http.StatusServiceUnavailable:
		case isTurnInProgress(status, err):
			// The release does not wait for a stopped turn to end.
		case ctx.Err() == nil && (!f.retiring.Load() || status != 0):
			f.t.Errorf("the old node: %v", err)
			return nil
		}
	}
	if r.converses {
		f.changed.Store(r.session, true)
	}
	_, moved := f.moved.Load(r.session)
	body, status, err := f.call(ctx, f.fresh, r)
	// A session in format 1 has no queue, so a chat request is refused until the stopped turn has ended.
	for !moved && r.chats && isTurnInProgress(status, err) && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
		body, status, err = f.call(ctx, f.fresh, r)
	}
	for again := 0; again < 2 && status == http.StatusServiceUnavailable; again++ {
		f.t.Logf("trying again: %v", err)
		body, status, err = f.call(ctx, f.fresh, r)
	}
	if err != nil && ctx.Err() == nil {
		f.t.Errorf("the new node: %v", err)
	}
	if err == nil && r.chats {
		f.moved.Store(r.session, true)
	}
	f.byFresh.Add(1)
	f.served.Store(r.session, true)
	return body
}

func isTurnInProgress(status int, err error) bool {
	return status == http.StatusConflict && strings.Contains(err.Error(), "turn_in_progress")
}

func (f *fleet) call(ctx context.Context, node *harness.Node, r request) (body io.ReadCloser, status int, err error) {
	var content io.Reader
	if r.body != nil {
		content = strings.NewReader(encode(r.body))
	}
	call, err := http.NewRequestWithContext(ctx, r.method, "http://"+node.Address+r.path, content)
	if err != nil {
		return nil, 0, err
	}
	call.Header.Set("Authorization", "Bearer "+harness.APIKey)
	for name, value := range r.headers {
		call.Header.Set(name, value)
	}
	response, err := f.client.Do(call)
	if err != nil {
		return nil, 0, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, response.StatusCode, nil
	}
	defer response.Body.Close()
	refusal, _ := io.ReadAll(response.Body)
	return nil, response.StatusCode, fmt.Errorf("%s %s for %s: %s %s", r.method, r.path, r.session, response.Status, refusal)
}

// post makes a request whose response does not matter beyond its status.
func (f *fleet) post(ctx context.Context, random *rand.Rand, r request) {
	r.method = http.MethodPost
	if body := f.do(ctx, random, r); body != nil {
		_, _ = io.Copy(io.Discard, body)
		_ = body.Close()
	}
}

// viewer follows a session's log by its cursor, and changes nodes every so often.
type viewer struct {
	mu     sync.Mutex
	events []event
}

func (v *viewer) follow(ctx context.Context, f *fleet, random *rand.Rand, session string) {
	for cursor := ""; ctx.Err() == nil && !f.t.Failed(); {
		stay, leave := context.WithTimeout(ctx, time.Duration(100+random.IntN(400))*time.Millisecond)
		body := f.do(stay, random, request{
			session: session, method: http.MethodGet, path: "/v1/sessions/" + session + "/events",
			headers: map[string]string{"Accept": "text/event-stream", "Last-Event-ID": cursor},
		})
		if body != nil {
			cursor = v.read(f.t, body, cursor)
			_ = body.Close()
		}
		leave()
	}
}

// read takes frames until the stream ends, and returns the last cursor.
func (v *viewer) read(t *testing.T, body io.Reader, cursor string) string {
	for lines := bufio.NewReader(body); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return cursor
		}
		data, isData := strings.CutPrefix(line, "data: ")
		if !isData {
			continue
		}
		var frame struct {
			Type, Cursor string
			Reset        bool
			Events       []event
		}
		if err := json.Unmarshal([]byte(data), &frame); err != nil || frame.Reset || frame.Type == "gap" {
			t.Errorf("a viewer got %s", data)
		}
		v.mu.Lock()
		v.events = append(v.events, frame.Events...)
		v.mu.Unlock()
		if frame.Cursor != "" {
			cursor = frame.Cursor
		}
	}
}

// await waits until the viewer has seen what holds asks for.
func (v *viewer) await(ctx context.Context, holds func([]event) bool) {
	for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		if holds(v.seen()) {
			return
		}
	}
}

func (v *viewer) seen() []event {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.events
}
