package gateway

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/lastword-gateway/lastword/internal/problem"
)

func (*Gateway) health(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, []byte(`{"status":"ok"}`))
}

func (g *Gateway) readiness(w http.ResponseWriter, r *http.Request) {
	const patience = 2 * time.Second
	if g.roster.isDraining() {
		g.refuse(w, r, errRestarting)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	if err := g.store.Ready(ctx); err != nil {
		g.refuse(w, r, &problem.Error{
			Code: problem.Unavailable, Message: "the store or its notifications do not work; the gateway's log has the cause", Cause: err,
		})
		return
	}
	g.health(w, r)
}

// describeNode serves the console's view of this node.
func (g *Gateway) describeNode(c *call) error {
	const listed = 200
	connections := g.roster.connections()
	reports := make([]connectionReport, len(connections))
	for i, conn := range connections {
		reports[i] = conn.report()
	}
	slices.SortFunc(reports, func(a, b connectionReport) int {
		return cmp.Or(cmp.Compare(b.QueuedBytes, a.QueuedBytes), cmp.Compare(b.ConnectedAt, a.ConnectedAt), cmp.Compare(b.ID, a.ID))
	})
	storeKind := "redis"
	if g.cfg.Store == "" {
		storeKind = "embedded"
	}
	return c.answer(map[string]any{
		"version": g.cfg.Version, "store": storeKind, "now": time.Now().UnixMilli(), "started_at": g.startedAt.UnixMilli(),
		"totals": g.metrics.Totals(), "socket_count": len(reports), "sockets": reports[:min(len(reports), listed)],
	})
}
