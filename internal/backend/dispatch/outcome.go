package dispatch

import (
	"context"
	"errors"
	"net/url"

	"github.com/lastword-gateway/lastword/internal/backend/answer"
	"github.com/lastword-gateway/lastword/internal/session"
)

// superseded is the outcome of a call whose attempt was ended by something else.
const superseded session.Outcome = "superseded"

// callEnd is how a call ended. It is also an error, so that it can be the cause with which
// the call's context is cancelled, and so reach whatever was blocked.
type callEnd = answer.Fault

var turnHasEnded = endWith(superseded, "the turn has ended")

func failed(end callEnd) bool { return end.Cause != "" && end.Outcome != superseded }

// endWith makes a callEnd. Its cause is shown to the user.
func endWith(outcome session.Outcome, format string, args ...any) callEnd {
	return answer.Faultf(outcome, format, args...)
}

// refusedWith is endWith for a response that did not take the request.
func refusedWith(response *RouteResponse, outcome session.Outcome, format string) callEnd {
	end := endWith(outcome, format, describeStatus(response.Status))
	end.Status, end.Body = response.Status, response.Body
	return end
}

// endedByPanic is the end of a call that met a bug in the gateway.
var endedByPanic = endWith(session.GatewayFailed, "the gateway had an internal error, and its log has the cause")

// connectionFailed is the end of a call whose request or read failed. If the call was
// cancelled, the reason for that wins. err may name addresses, so it goes to the log and not
// to the user.
func (c *call) connectionFailed(ctx context.Context, err error, outcome session.Outcome, cause string) callEnd {
	reason := context.Cause(ctx)
	if end, ok := errors.AsType[callEnd](reason); ok {
		return end
	}
	if end, ok := errors.AsType[callEnd](err); ok {
		return end
	}
	if errors.Is(reason, errNodeStopped) {
		return endWith(session.Broken, "%v", reason)
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // The URL may hold a secret.
	}
	c.networkFault = describeNetworkFault(err)
	c.warn("the connection to the agent failed", "session", c.spec.Session, "cause", err)
	return endWith(outcome, "%s", cause)
}
