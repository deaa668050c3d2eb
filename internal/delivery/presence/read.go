package presence

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lastword-gateway/lastword/auth"
	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/waits"
)

const (
	// returnGrace is how long a page that has left may take to come back, as after a reload.
	// It covers longestPause with time to spare.
	returnGrace = 3 * time.Second
	// arrivalGrace is how long another node usually takes, at most, to announce a page that has arrived.
	arrivalGrace = 2 * roundPause
	returnPoll   = 500 * time.Millisecond
	// maxListed bounds the viewers in a response.
	maxListed = 1000
)

// Viewer is a subject that has a session open. It is visible if any of its pages is.
type Viewer struct {
	Subject string `json:"subject"`
	Visible bool   `json:"visible"`
}

// Report is a session's presence as one caller may see it.
type Report struct {
	Count int `json:"count"`
	// Viewers is nil for a caller that may only count them. The visible ones come first.
	Viewers []Viewer `json:"viewers,omitzero"`
}

// seesSubjects is false for a token that can only read, such as that of a shared link.
func seesSubjects(caller *auth.Identity, session string) bool {
	return caller.May(auth.Send, session) || caller.May(auth.Publish, session) || caller.May(auth.Admin, session)
}

// Report returns who has a session open.
func (b *Board) Report(ctx context.Context, caller *auth.Identity, session string) (Report, error) {
	all, err := b.read(ctx, session)
	if !seesSubjects(caller, session) {
		return Report{Count: len(all.Viewers)}, err
	}
	return all.list(maxListed), err
}

// Watched reports whether a page has shown the session at any time since some event. If one did shortly
// before, it may only be reloading, so Watched waits for it until the grace is over. It also waits for other
// nodes to announce a page that came just before the event.
func (b *Board) Watched(ctx context.Context, session string, since time.Time) (bool, error) {
	for {
		all, err := b.read(ctx, session)
		if watched := all.isVisible() || all.VisibleAt >= since.UnixMilli(); watched || err != nil {
			return watched, err
		}
		now := b.store.Now()
		left := time.UnixMilli(all.VisibleAt).Add(returnGrace).Sub(now)
		if unannounced := since.Add(arrivalGrace).Sub(now); unannounced > max(left, 0) && b.hasPeers(ctx) {
			left = unannounced
		}
		if left <= 0 {
			return false, nil
		}
		if waits.Sleep(ctx, min(left, returnPoll)) != nil {
			return false, ctx.Err()
		}
	}
}

// hasPeers reports whether another node may have viewers.
func (b *Board) hasPeers(ctx context.Context) bool {
	alive, err := b.readAnnounced(ctx, nodesName)
	delete(alive, b.node)
	return len(alive) > 0 || err != nil
}

// LastOpen returns the latest time at which a page, visible or not, may have had the session open. It looks
// back a minute. After a start or an outage this node cannot know, so it then gives the time of that.
func (b *Board) LastOpen(ctx context.Context, session string) (lastOpen, checkedAt time.Time, err error) {
	checkedAt = b.store.Now()
	all, err := b.read(ctx, session)
	if len(all.Viewers) > 0 {
		return checkedAt, checkedAt, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return time.UnixMilli(max(all.OpenAt, b.steadySince)), checkedAt, err
}

func (b *Board) readAnnounced(ctx context.Context, name string) (map[string][]byte, error) {
	return store.Bounded(ctx, func(ctx context.Context) (map[string][]byte, error) { return b.store.Announced(ctx, name) })
}

// read adds up a session's rooms on all nodes.
func (b *Board) read(ctx context.Context, session string) (record, error) {
	others, err := b.readAnnounced(ctx, nameOf(session))
	delete(others, b.node)
	var alive map[string][]byte
	if len(others) > 0 {
		alive, err = b.readAnnounced(ctx, nodesName)
	}
	if err != nil {
		return record{}, err
	}
	all := record{Viewers: map[string]bool{}}
	b.mu.Lock()
	if r := b.rooms[session]; r != nil {
		all = r.record()
	}
	b.mu.Unlock()
	for node, sealed := range others {
		other, err := unseal(session, sealed)
		if err != nil {
			return record{}, err
		}
		if alive[node] == nil {
			other.Viewers = nil
		}
		all.add(other)
	}
	return all, nil
}

func (r record) isVisible() bool {
	return slices.Contains(slices.Collect(maps.Values(r.Viewers)), true)
}

func (r *record) add(other record) {
	r.VisibleAt, r.OpenAt = max(r.VisibleAt, other.VisibleAt), max(r.OpenAt, other.OpenAt)
	for subject, visible := range other.Viewers {
		r.Viewers[subject] = r.Viewers[subject] || visible
	}
}

func (r record) list(limit int) Report {
	viewers := make([]Viewer, 0, len(r.Viewers))
	for subject, visible := range r.Viewers {
		viewers = append(viewers, Viewer{subject, visible})
	}
	slices.SortFunc(viewers, func(a, b Viewer) int {
		switch {
		case a.Visible == b.Visible:
			return cmp.Compare(a.Subject, b.Subject)
		case a.Visible:
			return -1
		}
		return 1
	})
	return Report{Count: len(viewers), Viewers: viewers[:min(len(viewers), limit)]}
}
