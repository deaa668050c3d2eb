package gateway

import (
	"github.com/go-chi/chi/v5"

	"github.com/lastword-gateway/lastword/auth"
)

func (g *Gateway) appRoutes(r chi.Router) {
	r.Delete("/v1/sessions", g.forAdmin(g.deleteByPrefix))
	r.Get("/v1/sessions/{session}/turns/{turn}/events", g.forSession(auth.Read, g.getTurnEvents))
}

const turnHeader = "Lastword-Turn"
