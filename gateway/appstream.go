package gateway

import (
	"context"
	"net/http"
	"slices"

	"github.com/lastword-gateway/lastword/internal/chat"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/outbound"
)

const (
	// positionHeader asks for "id:" lines with "start", and resumes after one with its value.
	positionHeader = "Lastword-Position"
	// turnHeader names the turn that a stream ends with. On an error it marks the route's own.
	turnHeader = "Lastword-Turn"
)

var keepAliveComment = []byte(": keep-alive\n\n")

// answerStream is one answer over server-sent events, as a framework's client reads
// them. It implements chat.Audience.
type answerStream struct {
	queue     *outbound.Queue
	positions bool
}

func (s answerStream) Chunk(ctx context.Context, chunk []byte) error {
	return s.queue.Put(ctx, slices.Concat([]byte("data: "), chunk, []byte("\n\n")))
}

func (s answerStream) Reached(ctx context.Context, at chat.Position) error {
	return s.mark(ctx, at.String())
}

func (s answerStream) mark(ctx context.Context, position string) error {
	if !s.positions {
		return nil
	}
	return s.queue.Put(ctx, []byte("id: "+position+"\n\n"))
}

// streamAnswer follows an answer to its end, and then sends the trailer if there is one.
func (g *Gateway) streamAnswer(c *call, at chat.Position, renderer chat.Renderer, trailer string) error {
	s := newEventStream(c)
	s.conn.foreign, s.conn.heartbeat = true, keepAliveComment
	release, err := g.beginStream(c, s)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(c.Context())
	out := answerStream{queue: s.conn.queue, positions: c.Header.Get(positionHeader) != ""}
	followed := make(chan error, 1)
	go func() {
		err := g.chatLog().Follow(ctx, c.session, at, renderer, out)
		if err == nil && trailer != "" {
			err = out.Chunk(ctx, []byte(trailer))
		}
		if err == nil {
			err = out.mark(ctx, "end")
		}
		if err == nil {
			// The peer has the write timeout, not the closing grace, for what is queued.
			s.conn.queue.Close()
		}
		s.end(streamEnded, nil)
		followed <- err
	}()
	end := s.run(c)
	stop()
	s.finish()
	err = <-followed
	release(end.reason)
	if err != nil {
		if problem.Is(err, problem.Internal) && end.reason == streamEnded {
			_ = g.account(err) // Too late to tell the client, but not the operator.
		}
		// To these clients a stream that ends properly is a whole answer. Only a cut
		// connection makes them resume.
		panic(http.ErrAbortHandler)
	}
	return nil
}

// resumePosition reads the position that a request goes on from, if it has one.
func (c *call) resumePosition() (at chat.Position, has bool, err error) {
	text := c.Header.Get(positionHeader)
	if text == "" || text == "start" {
		return at, false, nil
	}
	if at, has = chat.ParsePosition(text); !has {
		err = problem.New(problem.BadRequest, `%s must be "start", or an id from the stream`, positionHeader)
	}
	return at, has, err
}

// askOverHTTP reads a framework's request and starts or joins its turn. If the route
// refused it, that has been relayed.
func (g *Gateway) askOverHTTP(c *call, parse chat.Parser) (*chat.Request, asked, error) {
	body, err := g.readBody(c)
	if err != nil {
		return nil, asked{}, err
	}
	request, err := parse(body, g.limits)
	if err != nil {
		return nil, asked{}, err
	}
	a, err := g.ask(c.Context(), c.identity, request, c.Header)
	if err != nil {
		return nil, a, err
	}
	c.session = a.session
	header := c.w.Header()
	if a.reply.TurnID != "" {
		header.Set(turnHeader, a.reply.TurnID)
	}
	if a.route != nil && g.cfg.forwards("Cookie") {
		// A login that slides is renewed by the route's answers.
		header["Set-Cookie"] = a.route.Header["Set-Cookie"]
	}
	if a.refused() {
		for _, name := range []string{"Content-Type", "Retry-After", "Www-Authenticate"} {
			header[name] = a.route.Header[name]
		}
		header.Set("Content-Security-Policy", "sandbox")
		header.Set("X-Content-Type-Options", "nosniff")
		c.w.WriteHeader(a.route.Status)
		_, _ = c.w.Write(a.route.Body) // A caller that has left needs no answer.
	}
	return request, a, nil
}
