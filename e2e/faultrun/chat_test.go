//go:build unix

package faultrun

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastword-gateway/lastword/e2e/faultrun/check"
	"github.com/lastword-gateway/lastword/e2e/internal/harness"
)

const devicesPerUser = 3

// chat is a session in which the devices of one user talk to an agent. Another device only looks on.
type chat struct {
	run       *run
	id        string
	framework bool
	// reader is a token that can only read.
	reader string
	// answers counts the calls of its agent.
	answers atomic.Uint64
	// followedTo is the position of the latest conversation frame. It and record are guarded by run.mu.
	followedTo string
	record     *check.Chat
}

// page has the fields of GET …/messages that a device acts on.
type page struct {
	Seq      int
	Head     string
	Messages []pageEntry
	Queue    []struct{ ID string }
	Turn     *turnState

	response
}

type pageEntry struct {
	ID, Role, Version, Status string
	Versions                  []string
	Revision                  int
	Message                   json.RawMessage
}

// position is more than the seq, which a history that a failover has lost may have reached too.
func (p page) position() string {
	position := fmt.Sprint(p.Seq, p.Queue)
	for _, e := range p.Messages {
		position += fmt.Sprint(" ", e.ID, e.Version, e.Status, e.Revision)
	}
	return position
}

func (p page) idle() bool { return !p.Turn.isOpen() && len(p.Queue) == 0 }

func (r *run) newName(letter string) string { return fmt.Sprint(letter, r.names.Add(1)) }

// holdChats has a user hold one chat after another, until the run winds down.
func (r *run) holdChats(ctx context.Context, user int, framework bool) {
	subject, agent := fmt.Sprint("user", user), "native"
	if framework {
		agent = "sdk"
	}
	mint := func(scope, device string) string {
		return r.mint(ctx, fmt.Sprintf(`{"sub":%[1]q,"sessions":["%[1]s:*"],"scope":%q,"sid":%q,"ttl_ms":86400000}`, subject, scope, device))
	}
	reader, erasing, sending := mint("read", "onlooker"), mint("delete", "eraser"), make([]string, devicesPerUser)
	for i := range sending {
		sending[i] = mint("read send", fmt.Sprint("device", i))
	}
	for n := uint64(0); !r.windingDown.Load() && ctx.Err() == nil; n++ {
		c := &chat{run: r, id: fmt.Sprintf("%s:%s-%d", subject, agent, n), framework: framework, reader: reader}
		c.record = &check.Chat{ID: c.id, Framework: framework}
		c.note(func() { r.record.Chats = append(r.record.Chats, c.record) })
		r.chats.Store(c.id, c)
		var devices []*device
		for i, token := range sending {
			random := rand.New(rand.NewPCG(r.seed, n<<16|uint64(user<<8|len(agent)<<4|i)))
			devices = append(devices, &device{chat: c, Rand: random, token: token, erasing: erasing})
		}
		c.hold(ctx, devices)
	}
}

func (c *chat) hold(ctx context.Context, devices []*device) {
	looking, leave := context.WithCancel(ctx)
	var onlooker, playing sync.WaitGroup
	onlooker.Go(func() { c.follow(looking) })
	onlooker.Go(func() { c.readStreams(looking) })
	for _, d := range devices {
		playing.Go(func() { d.play(ctx) })
	}
	playing.Wait()
	// An onlooker that never catches up is left to the checker.
	for deadline := time.Now().Add(harness.Patience); sleep(ctx, 100*time.Millisecond) && time.Now().Before(deadline); {
		if c.leaveAt(c.awaitIdle(ctx, c.reader), leave) {
			break
		}
	}
	leave()
	onlooker.Wait()
}

// leaveAt ends the following if it has got to a page, before any later frame is recorded.
func (c *chat) leaveAt(p page, leave func()) (left bool) {
	c.note(func() {
		if left = c.followedTo == p.position(); left {
			leave()
		}
	})
	return left
}

func (c *chat) note(change func()) {
	c.run.mu.Lock()
	defer c.run.mu.Unlock()
	change()
}

func (c *chat) path(rest string) string { return "/v1/ai-sdk/chat/" + c.id + rest }

func (c *chat) caller(token string) *caller {
	return &caller{t: c.run.t, nodes: c.run.nodes, token: token}
}

func (c *chat) load(ctx context.Context, by *caller) (p page) {
	if got, ok := by.insist(ctx, http.MethodGet, c.path("/messages?limit=1000"), "", nil); ok {
		by.decode("the page of "+c.id, got, &p)
		p.response = got
	}
	return p
}

// look loads the page through any node, and records it.
func (c *chat) look(ctx context.Context, token string) page {
	p := c.load(ctx, c.caller(token))
	if p.succeeded() {
		c.note(func() { c.record.Pages = append(c.record.Pages, p.frame()) })
	}
	return p
}

// awaitIdle returns a page with no open turn and no queue.
func (c *chat) awaitIdle(ctx context.Context, token string) page {
	for deadline := time.Now().Add(2 * harness.Patience); ; {
		p := c.look(ctx, token)
		if p.idle() || !sleep(ctx, 150*time.Millisecond+rand.N(200*time.Millisecond)) {
			return p
		}
		if time.Now().After(deadline) {
			c.run.t.Errorf("promise 5, session %s: nothing ends turn %+v, or answers %v", c.id, p.Turn, p.Queue)
			return p
		}
	}
}

// follow records the chat's conversation frames, over one socket after another.
func (c *chat) follow(ctx context.Context) {
	request := map[string]any{"type": "follow", "id": "f", "format": "ai-sdk", "chat": c.id, "limit": 1000}
	for sleep(ctx, rand.N(200*time.Millisecond)) {
		c.run.converse(ctx, c.reader, []map[string]any{request}, func(f check.Frame) bool {
			var frame struct {
				Type string
				page
			}
			if json.Unmarshal(f.Data, &frame) == nil && frame.Type == "conversation" {
				c.note(func() {
					if ctx.Err() == nil {
						c.record.Followed = append(c.record.Followed, f)
						c.followedTo = frame.position()
					}
				})
			}
			return frame.Type != "error"
		})
	}
}

// readStreams joins whichever answer is running, as a page does when it is loaded.
func (c *chat) readStreams(ctx context.Context) {
	for by := c.caller(c.reader); sleep(ctx, rand.N(time.Second)); {
		by.at = c.run.anyNode()
		if got, _ := by.try(ctx, 5*time.Second, http.MethodGet, c.path("/stream"), "", nil); got.status == http.StatusOK {
			c.note(func() { c.record.Streams = append(c.record.Streams, string(got.body)) })
		}
	}
}

// search records whose texts a route gives.
func (c *chat) search(ctx context.Context, token, route string) []byte {
	got, ok := c.caller(token).insist(ctx, http.MethodGet, route, "", nil)
	if ok && !got.succeeded() && got.status != http.StatusNotFound {
		c.run.t.Errorf("GET %s: %d %.500s", route, got.status, got.body)
	}
	reading := check.Reading{Route: route, Span: got.span, Names: check.Names(string(got.body))}
	c.note(func() { c.record.Readings = append(c.record.Readings, reading) })
	return got.body
}

func (c *chat) logRoute() string    { return "/v1/sessions/" + c.id + "/events?limit=10000" }
func (c *chat) exportRoute() string { return "/v1/export/chats?sessions=" + c.id }
func (c *chat) backupRoute() string { return "/v1/export?sessions=" + c.id }

// collect completes the record. A failover may have opened a turn again, and a request that was
// given up may still come through, so it reads until nothing changed meanwhile.
func (c *chat) collect(ctx context.Context) {
	for deadline, quiet := time.Now().Add(2*harness.Patience), false; !quiet && ctx.Err() == nil; {
		began, before := now(), c.load(ctx, c.caller(c.reader))
		late := time.Now().After(deadline)
		if !before.idle() && !late && sleep(ctx, 200*time.Millisecond) {
			continue
		}
		var log reply
		_ = json.Unmarshal(c.search(ctx, c.reader, c.logRoute()), &log) // The checker reports a log that falls short.
		export := c.search(ctx, c.reader, c.exportRoute())
		c.search(ctx, "", c.backupRoute())
		var final []json.RawMessage
		for _, n := range c.run.nodes {
			by := c.caller(c.reader)
			by.nodes = []*node{n}
			final = append(final, c.load(ctx, by).body)
		}
		quiet = late || c.load(ctx, c.caller(c.reader)).Seq == before.Seq
		c.note(func() {
			c.record.Collected, c.record.Log, c.record.Export, c.record.Final = began, log.Events, export, final
		})
	}
}
