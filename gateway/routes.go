package gateway

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/lastword-gateway/lastword/auth"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/sessionid"
)

func (g *Gateway) routes() http.Handler {
	r := chi.NewRouter()
	r.Use(g.seeThroughProxies, g.cors(), g.admit)
	r.NotFound(g.noRoute(problem.NotFound))
	r.MethodNotAllowed(g.noRoute(problem.MethodNotAllowed))

	r.Get("/healthz", g.health)
	r.Get("/readyz", g.readiness)
	r.Get("/metrics", g.metrics.Handler.ServeHTTP)
	r.Get("/v1/ws", g.upgrade)

	r.Get("/v1/me", g.forCaller(g.describeCaller))
	r.Get("/v1/node", g.forAdmin(g.describeNode))
	r.Post("/v1/tokens", g.forCaller(g.mintToken))
	r.Get("/v1/webhook-secret", g.forCaller(g.showWebhookSecret))
	r.Post("/v1/subjects/{subject}/rotate", g.forAdmin(g.rotate))

	r.Post("/v1/events", g.forCaller(g.publishToMany))
	r.Get("/v1/sessions", g.forCaller(g.listSessions))
	r.Get("/v1/sessions/{session}", g.forSession(auth.Read, g.getState))
	r.Delete("/v1/sessions/{session}", g.forSession(auth.Admin, g.deleteSession))
	r.Post("/v1/sessions/{session}/events", g.forSession(auth.Publish, g.publish))
	r.Get("/v1/sessions/{session}/events", g.forSession(auth.Read, g.getEvents))
	r.Get("/v1/sessions/{session}/jobs/{job}", g.forSession(auth.Read, g.getJob))
	r.Get("/v1/sessions/{session}/bodies/{body}", g.forSession(auth.Read, g.getBody))
	r.Post("/v1/sessions/{session}/commands", g.forSession(auth.Send, g.postCommand))
	g.agentRoutes(r)
	g.appRoutes(r)
	return r
}

// call is an authenticated request.
type call struct {
	w http.ResponseWriter
	*http.Request
	identity *auth.Identity
	// session is set on the routes of one session, which the caller may use.
	session string
}

// handler answers a call, or returns the refusal to answer it with.
type handler func(c *call) error

func (g *Gateway) noRoute(code problem.Code) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		g.refuse(w, r, problem.New(code, "there is no route %.20s %.300s; docs/protocol.md lists them", r.Method, r.URL.Path))
	}
}

func (g *Gateway) forCaller(handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		credential, err := credentialOf(r)
		c := &call{w: w, Request: r}
		if err == nil {
			c.identity, err = g.authority.Authenticate(r.Context(), credential)
		}
		if err == nil {
			err = handle(c)
		}
		if err != nil {
			g.refuse(w, r, err)
		}
	}
}

func (g *Gateway) forAdmin(handle handler) http.HandlerFunc {
	return g.forCaller(func(c *call) error {
		if err := c.identity.Allow(auth.Admin, "*"); err != nil {
			return err
		}
		return handle(c)
	})
}

func (g *Gateway) forSession(scope auth.Scope, handle handler) http.HandlerFunc {
	return g.forCaller(func(c *call) error {
		// Copied, so that whatever keeps the id does not keep the request line.
		c.session = strings.Clone(c.param("session"))
		if err := sessionid.Check(c.session); err != nil {
			return err
		}
		if err := c.identity.Allow(scope, c.session); err != nil {
			return err
		}
		return handle(c)
	})
}

func credentialOf(r *http.Request) (string, error) {
	// Authorization may be the app's own login, which is passed on to its route.
	if token := strings.TrimSpace(r.Header.Get("Lastword-Token")); token != "" {
		return strings.TrimPrefix(token, "Bearer "), nil
	}
	scheme, credential, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(credential), nil
	}
	// EventSource cannot set a header.
	if wantsEventStream(r) && r.URL.Query().Has("token") {
		return r.URL.Query().Get("token"), nil
	}
	return "", problem.New(problem.Unauthorized, "send an API key or a token in the header Authorization: Bearer …")
}

func wantsEventStream(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/event-stream")
}

// param returns a path parameter, which chi leaves escaped when the path has a raw form.
func (c *call) param(name string) string {
	value := chi.URLParam(c.Request, name)
	if c.URL.RawPath != "" {
		value, _ = url.PathUnescape(value) // net/http has accepted the escapes.
	}
	return value
}
