package redisstore

import (
	"context"

	"github.com/lastword-gateway/lastword/internal/store"
)

// Nodes of format 1 know neither sharded pub/sub nor the times that wait on the shards. So a node
// follows a Cluster's format number, and does without those two while it admits such nodes.

// classicFormat is the format of those nodes. They stamp a new store with it before they serve.
const classicFormat = "1"

// readFormat changes nothing if the shard that has the number does not answer.
func (s *Store) readFormat(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout/4)
	defer cancel()
	if values, err := s.Values(ctx, []string{store.FormatValue}); err == nil {
		s.admitOldNodes(string(values[0]) == classicFormat)
	}
}

// formatListener passes on the changes of shared values, and has a change of the format noticed at once.
type formatListener struct {
	store.Listener
	changed signal
}

func (f formatListener) Notify(name []byte) {
	if string(name) == store.FormatValue {
		f.changed.raise()
	}
	f.Listener.Notify(name)
}

func (f formatListener) Resync() {
	f.changed.raise()
	f.Listener.Resync()
}
