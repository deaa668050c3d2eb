package chats

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/lastword-gateway/lastword/auth"
	"github.com/lastword-gateway/lastword/internal/api/connections"
	"github.com/lastword-gateway/lastword/internal/api/endpoint"
	"github.com/lastword-gateway/lastword/internal/api/sse"
	"github.com/lastword-gateway/lastword/internal/backend/dispatch"
	"github.com/lastword-gateway/lastword/internal/chat"
	"github.com/lastword-gateway/lastword/internal/memory"
	"github.com/lastword-gateway/lastword/internal/panics"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/outbound"
)

// positionHeader makes a stream resumable. "start" asks for "id:" lines, and one of those
// ids resumes the stream from there.
const positionHeader = "Lastword-Position"

// frameworkSSE keeps a stream alive with comments, which every SSE client ignores.
var frameworkSSE = connections.Dialect{Heartbeat: []byte(": keep-alive\n\n")}

// post answers a chat request over HTTP.
func (f *framework) post(r *endpoint.Request) error {
	if err := r.Identity.Need(auth.Read | auth.Send); err != nil {
		return err
	}
	body, err := r.ReadBody()
	if err != nil {
		return err
	}
	async := strings.Contains(strings.ToLower(r.Header.Get("Prefer")), "respond-async")
	reader := f.newReader(r.Identity)
	defer reader.leave()
	s, err := f.submit(r.Context(), submission{
		identity: r.Identity, body: body, header: r.Header, query: r.URL.Query(), claim: memory.ClaimOf(r.Context()), async: async, reader: reader, span: r.Span,
	})
	if err != nil {
		return err
	}
	header := r.W.Header()
	if s.Answer.TurnID != "" {
		header.Set(endpoint.TurnHeader, s.Answer.TurnID)
	}
	if s.response != nil {
		f.Forward.PassBack(header, s.response.Header)
	}
	if s.refused() {
		passOnRefusal(r.W, s.response)
		return nil
	}
	if s.Answer.Head != "" && s.Started {
		header.Set(endpoint.HeadHeader, s.Answer.Head)
	}
	if async {
		return r.RespondAccepted(receiptOf(s))
	}
	answer, err := f.format.Answer(r.Context(), f.Log, s.accepted())
	if err != nil {
		return err
	}
	return f.stream(r, s.session, answer)
}

// receipt is the response to a request whose answer is read over the socket.
type receipt struct {
	TurnID    string `json:"turn_id,omitempty"`
	After     uint64 `json:"after"`
	RequestID string `json:"request_id"`
	Seq       uint64 `json:"seq"`
	Queued    bool   `json:"queued"`
	Started   bool   `json:"started"`
}

func receiptOf(s submitted) receipt {
	r := receipt{TurnID: s.Answer.TurnID, After: s.Answer.Start, RequestID: cmp.Or(s.Answer.RequestID, s.requestID), Seq: s.Seq, Queued: s.Queued, Started: s.Started}
	if s.Queued {
		r.After = s.Seq
	}
	return r
}

func passOnRefusal(w http.ResponseWriter, refusal *dispatch.RouteResponse) {
	header := w.Header()
	for _, name := range []string{"Content-Type", "Retry-After", "Www-Authenticate"} {
		header[name] = refusal.Header[name]
	}
	// The app wrote the body, so no browser may run it on the gateway's origin.
	header.Set("Content-Security-Policy", "sandbox")
	header.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(refusal.Status)
	_, _ = w.Write(refusal.Body) // A caller that has left needs no response.
}

// resume sends a client the answer that it lacks, or 204 if there is none.
func (f *framework) resume(r *endpoint.Request) error {
	resume := chat.Resume{Session: r.Session, ChatID: r.Param("chat"), AfterMessage: r.URL.Query().Get("after_message")}
	if text := r.Header.Get(positionHeader); text != "" && text != "start" {
		at, ok := chat.ParsePosition(text)
		if !ok {
			return problem.New(problem.BadRequest, `%s must be "start", or an id from the stream`, positionHeader)
		}
		resume.At = &at
	}
	if f.format.ResumeHasBody {
		fields, err := r.ReadFieldsWithin(r.LargeBody())
		if err != nil {
			return err
		}
		resume.Messages = fields.Raw("messages")
	}
	answer, found, err := f.format.Resume(r.Context(), f.Log, resume)
	if err != nil {
		return err
	}
	if !found {
		r.W.Header().Set("Cache-Control", "no-store")
		r.W.WriteHeader(http.StatusNoContent)
		return nil
	}
	if resume.At == nil {
		r.W.Header().Set(endpoint.TurnHeader, answer.TurnID)
	}
	defer f.Connections.Presence.Attend(r.Identity, r.Session).Close()
	return f.stream(r, r.Session, answer)
}

// stream sends an answer as server-sent events, to its end.
func (f *framework) stream(r *endpoint.Request, sessionID string, answer chat.Stream) error {
	maps.Copy(r.W.Header(), f.format.StreamHeader)
	stream, err := sse.Open(f.Connections, r, frameworkSSE)
	if err != nil {
		return err
	}
	defer stream.Viewer().Page.Reads(sessionID).Close()
	claim := stream.Viewer().Claim()
	ctx, stop := context.WithCancel(memory.WithClaim(r.Context(), &claim))
	out := sseAudience{queue: stream.Viewer().Queue, positions: r.Header.Get(positionHeader) != ""}
	followed := make(chan error, 1)
	go func() {
		defer stream.End()
		followed <- f.Guard.Run(panics.Delivery, sessionID, func() error {
			if _, err := f.Log.Follow(ctx, sessionID, answer, out); err != nil {
				return err
			}
			return out.finish(ctx, f.format.Trailer)
		})
	}()
	ending := stream.Wait(r.Context())
	stop()
	stream.Close()
	if err := <-followed; err != nil {
		if problem.Is(err, problem.Internal) && ending.Reason == connections.StreamEnded {
			_ = f.Errors.Record(err) // It is too late to tell the client, but the operator should know.
		}
		// These clients take a stream that ends cleanly for a whole answer. Only a cut
		// connection makes them resume.
		endpoint.Abort()
	}
	return nil
}

// sseAudience writes an answer as server-sent events. It implements chat.Audience.
type sseAudience struct {
	queue     *outbound.Queue
	positions bool
}

func (a sseAudience) Chunk(ctx context.Context, chunk []byte) error {
	return a.queue.Put(ctx, slices.Concat([]byte("data: "), chunk, []byte("\n\n")))
}

func (a sseAudience) Reached(ctx context.Context, at chat.Position) error {
	if !a.positions {
		return nil
	}
	return a.writeID(ctx, at.String())
}

func (a sseAudience) writeID(ctx context.Context, id string) error {
	return a.queue.Put(ctx, []byte("id: "+id+"\n\n"))
}

// finish ends a whole answer, and waits until it is written. Waiting here gives a slow peer
// the full write timeout, where closing the stream would give it only a short grace.
func (a sseAudience) finish(ctx context.Context, trailer string) error {
	if trailer != "" {
		if err := a.Chunk(ctx, []byte(trailer)); err != nil {
			return err
		}
	}
	if a.positions {
		if err := a.writeID(ctx, "end"); err != nil {
			return err
		}
	}
	a.queue.Close()
	return nil
}
