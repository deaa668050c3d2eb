package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/waits"
)

// largeEventBytes is over the 1 MB that nginx allows by default.
const largeEventBytes = 2 << 20

// probe makes an event that no agent or webhook acts on, and returns a unique string in
// it to search for.
func probe(padding int) (event, mark string) {
	mark = rand.Text()
	return fmt.Sprintf(`{"type":"doctor.probe","id":%q,"padding":%q}`, mark, strings.Repeat("x", padding)), mark
}

func (c *checker) eventsPath() string { return "/v1/sessions/" + c.session + "/events" }

func (c *checker) publish(ctx context.Context, padding int) (mark string, err error) {
	event, mark := probe(padding)
	_, err = c.fetch(ctx, http.MethodPost, c.eventsPath(), event)
	return mark, err
}

func (c *checker) checkDelivery(ctx context.Context) {
	if _, err := c.publish(ctx, 0); err != nil {
		c.fail("publish", err, "see the logs of the gateway and of its proxy")
		return
	}
	c.ok("publish", "an event is stored")
	defer c.deleteSession(context.WithoutCancel(ctx))
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()

	socket, stream := c.checkSocket(ctx), c.checkEventStream(ctx)
	var upload io.Writer
	if socket != nil {
		upload = c.checkUpload(ctx, socket)
	} else if stream != nil {
		upload = c.checkUpload(ctx, stream)
	}
	c.checkLargeEvent(ctx)
	if c.Silence > 0 {
		c.checkSilence(ctx, socket, stream, upload)
	}
}

func (c *checker) deleteSession(ctx context.Context) {
	if _, err := c.fetch(ctx, http.MethodDelete, "/v1/sessions/"+c.session, ""); err != nil {
		c.warn("clean-up", fmt.Sprintf("the session %s remains until it expires: %v", c.session, err), "let DELETE requests through the proxy")
	}
}

// receivesLive waits for the end of a viewer's replay, then publishes an event and waits
// for the viewer to get it.
func (c *checker) receivesLive(ctx context.Context, v *viewer) error {
	if err := c.await(ctx, v, `"type":"synced"`); err != nil {
		return err
	}
	return c.receives(ctx, v)
}

func (c *checker) receives(ctx context.Context, v *viewer) error {
	mark, err := c.publish(ctx, 0)
	if err != nil {
		return err
	}
	return c.await(ctx, v, mark)
}

// checkSocket returns nil if the socket does not work.
func (c *checker) checkSocket(ctx context.Context) *viewer {
	const check = "WebSocket"
	v, err := c.watchSocket(ctx)
	if refusalOf(err).Code == problem.Forbidden {
		c.fail(check, errors.New("the gateway does not recognise its own origin, so its console cannot connect"),
			"pass on the Host header with its port (nginx: proxy_set_header Host $http_host)")
		return nil
	}
	if err != nil {
		c.fail(check, err, "use HTTP/1.1 to the gateway, and pass on the Upgrade, Connection and Host headers, as configs/nginx.conf does")
		return nil
	}
	if err := c.receivesLive(ctx, v); err != nil {
		c.fail(check, err, "give every node the same LASTWORD_STORE, LASTWORD_KEY_PREFIX and LASTWORD_API_KEYS")
		return nil
	}
	c.ok(check, "a viewer gets a live event")
	return v
}

// checkEventStream returns nil if the stream does not work.
func (c *checker) checkEventStream(ctx context.Context) *viewer {
	const check = "SSE"
	v := c.watchEventStream(ctx)
	if err := c.receivesLive(ctx, v); err != nil {
		c.fail(check, err, "turn off response buffering and compression in the proxy (nginx: proxy_buffering off)")
		return nil
	}
	c.ok(check, "a viewer gets a live event")
	return v
}

// checkUpload returns nil if a streamed publish does not work.
func (c *checker) checkUpload(ctx context.Context, v *viewer) io.Writer {
	const check = "streamed publish"
	upload := c.startUpload(ctx)
	if err := c.receivesLine(ctx, v, upload); err != nil {
		c.fail(check, err, "turn off request buffering in the proxy (nginx: proxy_request_buffering off, with proxy_http_version 1.1)")
		return nil
	}
	c.ok(check, "a line is delivered before its request ends")
	return upload
}

func (c *checker) receivesLine(ctx context.Context, v *viewer, upload io.Writer) error {
	event, mark := probe(0)
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go func() {
		if _, err := io.WriteString(upload, event+"\n"); err != nil {
			fail(err)
		}
	}()
	return c.await(ctx, v, mark)
}

func (c *checker) checkLargeEvent(ctx context.Context) {
	const check = "large event"
	mark, err := c.publish(ctx, largeEventBytes)
	if refusalOf(err).Code == problem.TooLarge {
		c.ok(check, "only the gateway's own limit refuses an event of %d MiB", largeEventBytes>>20)
		return
	}
	if err != nil {
		c.fail(check, err, "lift the proxy's limit on request bodies (nginx: client_max_body_size 0)")
		return
	}
	if err := c.readWhole(ctx, mark); err != nil {
		c.fail(check, err, "route all of /v1/ to the gateway")
		return
	}
	c.ok(check, "%d MiB is stored and read back", largeEventBytes>>20)
}

// readWhole finds the large event in the history, where it may be a stub.
func (c *checker) readWhole(ctx context.Context, mark string) error {
	type event struct{ ID, Ref, Padding string }
	var page struct{ Events []event }
	if err := c.getJSON(ctx, c.eventsPath(), &page); err != nil {
		return err
	}
	for _, found := range page.Events {
		if found.ID == mark && found.Ref != "" {
			if err := c.getJSON(ctx, found.Ref, &found); err != nil {
				return err
			}
		}
		if len(found.Padding) == largeEventBytes {
			return nil
		}
	}
	return errors.New("the event did not come back whole")
}

// checkSilence skips each link that is nil.
func (c *checker) checkSilence(ctx context.Context, socket, stream *viewer, upload io.Writer) {
	const check = "silence"
	if waits.Sleep(ctx, c.Silence) != nil {
		return
	}
	var survivor *viewer
	for i, v := range []*viewer{socket, stream} {
		name := [...]string{"the WebSocket", "SSE"}[i]
		if v == nil {
			continue
		}
		if err := c.receives(ctx, v); err != nil {
			c.fail(check, fmt.Errorf("%s: %w", name, err), "lower LASTWORD_HEARTBEAT, or raise the proxy's idle timeout (nginx: proxy_read_timeout)")
			continue
		}
		survivor = v
		c.ok(check, "%s outlasts %v", name, c.Silence)
	}
	if upload == nil || survivor == nil {
		return
	}
	if err := c.receivesLine(ctx, survivor, upload); err != nil {
		c.fail(check, fmt.Errorf("a streamed publish: %w", err), "raise the proxy's time limit for request bodies (nginx: client_body_timeout; Traefik: readTimeout)")
		return
	}
	c.ok(check, "a streamed publish outlasts %v", c.Silence)
}
