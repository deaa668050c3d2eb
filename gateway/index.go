package gateway

import (
	"context"
	"time"

	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/waits"
)

// keepIndex keeps the index of listings up to date until ctx ends.
func keepIndex(ctx context.Context, directory store.Directory) {
	const pause = 2 * time.Second
	for {
		// What fails is left for the next round. Requests and /readyz report an outage.
		_ = directory.Reindex(ctx, session.DirectoryLabelOf)
		if waits.Sleep(ctx, pause) != nil {
			return
		}
	}
}
