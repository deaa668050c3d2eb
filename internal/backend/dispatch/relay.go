package dispatch

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/lastword-gateway/lastword/internal/backend/answer"
	"github.com/lastword-gateway/lastword/internal/backend/push"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/chatrequest"
	"github.com/lastword-gateway/lastword/internal/waits"
)

const (
	maxRefusalBytes = 256 << 10
	firstRedialWait = 250 * time.Millisecond
	maxRedialWait   = 4 * time.Second
)

// relay passes a viewer's request to the app's route. It tries again only when no connection
// could be opened, since no other failure proves that the route did not run.
func (c *call) relay(ctx context.Context, cancel context.CancelCauseFunc) callEnd {
	if saved := c.relayed.Translator.Save(); saved != nil {
		err := c.write(ctx, len(saved), func(tx *session.Tx) error {
			push.Prepare(tx, c.spec, saved)
			return nil
		})
		if err != nil {
			return c.connectionFailed(ctx, err, session.Unreachable, "the request could not be stored")
		}
	}
	giveUp := time.Now().Add(c.HeaderTimeout)
	for wait := firstRedialWait; ; wait = min(2*wait, maxRedialWait) {
		response, err := c.send(ctx, cancel, session.Broken)
		if err == nil {
			defer response.Body.Close()
			return c.handleRouteResponse(ctx, cancel, response)
		}
		if cause, ok := errors.AsType[*net.OpError](err); !ok || cause.Op != "dial" {
			return c.connectionFailed(ctx, err, session.Broken, "the connection to the agent broke")
		}
		if time.Now().Add(wait).After(giveUp) {
			return c.connectionFailed(ctx, err, session.Unreachable, "the agent could not be reached")
		}
		if waits.Sleep(ctx, wait) != nil {
			return c.connectionFailed(ctx, err, session.Unreachable, "the agent could not be reached")
		}
	}
}

func (c *call) handleRouteResponse(ctx context.Context, cancel context.CancelCauseFunc, response *http.Response) callEnd {
	relayed := &RouteResponse{Status: response.StatusCode, Header: response.Header}
	switch {
	case relayed.Status == http.StatusOK:
		c.releaseViewer(relayed)
		// The rest holds the request's messages, which are no longer needed.
		*c.relayed = chatrequest.Relay{Translator: c.relayed.Translator}
		c.relayed.Translator.Begin(c.spec.TurnID, c.spec.Answer)
		return c.record(ctx, cancel, response, &answer.Decoder{Route: c.relayed.Translator})
	case relayed.Status == http.StatusAccepted:
		// To the viewer, a pushed answer is like any other.
		c.releaseViewer(&RouteResponse{Status: http.StatusOK, Header: response.Header})
		return c.accepted(response)
	case relayed.Status/100 == 3:
		return refusedWith(relayed, session.Rejected, "the agent answered %s, and redirects are not followed")
	case relayed.Status < http.StatusBadRequest:
		return refusedWith(relayed, session.RouteFailed, "the agent answered %s, with no stream")
	}
	relayed.Body, c.refusal = c.readRefusal(cancel, response), relayed
	if relayed.Status < http.StatusInternalServerError {
		return refusedWith(relayed, session.Rejected, "the agent answered %s")
	}
	return refusedWith(relayed, session.RouteFailed, "the agent answered %s")
}

func (c *call) readRefusal(cancel context.CancelCauseFunc, response *http.Response) []byte {
	slow := time.AfterFunc(c.HeaderTimeout, func() { cancel(nil) })
	defer slow.Stop()
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes)) // If the read fails, the status is enough.
	return body
}
