package gateway_test

import (
	"bytes"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/gateway"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/store/stores"
	gt "github.com/lastword-gateway/lastword/internal/testkit/gatewaytest"
	"github.com/lastword-gateway/lastword/internal/transfer"
)

// withStore opens an archive's store without a node, which would act on the deadlines.
func withStore(t *testing.T, dir, url string, readOnly bool, use func(store.Store)) {
	kind, err := stores.For(url)
	mustSucceed(t, err)
	st, err := kind.Open(t.Context(), store.Options{
		URL: url, DataDir: dir, KeyPrefix: gateway.DefaultConfig().KeyPrefix, TTL: century, ReadOnly: readOnly, Logger: slog.New(slog.DiscardHandler),
	})
	mustSucceed(t, err)
	defer st.Close()
	use(st)
}

// exportArchive writes a store's exportFile into a folder.
func exportArchive(t *testing.T, from store.Store, dir string) {
	var export bytes.Buffer
	mustSucceed(t, transfer.Export{Store: from, Selection: transfer.Everything, Values: true}.To(t.Context(), &export))
	mustSucceed(t, os.WriteFile(filepath.Join(dir, exportFile), export.Bytes(), 0o600))
}

// importArchive returns the folder of an embedded store that has imported the exportFile in dir.
func importArchive(t *testing.T, dir string) (imported string) {
	export, err := os.ReadFile(filepath.Join(dir, exportFile))
	mustSucceed(t, err)
	imported = t.TempDir()
	withStore(t, imported, "", false, func(to store.Store) {
		_, err = transfer.Import{Store: to, Selection: transfer.Everything}.From(t.Context(), bytes.NewReader(export))
		mustSucceed(t, err)
	})
	return imported
}

// fillImports leaves a session that has gone on since its import, and the first commit of an import whose node died.
func fillImports(t *testing.T, a *archive) {
	a.Publish("imported", ping)
	a.Notes["export"] = exportOf(a.Caller, "imported")
	a.Delete("/v1/sessions/imported").OK()
	importInto(a.Caller, a.Notes["export"]).OK()
	a.Publish("imported", ping)

	commit := &store.Commit{Session: "half-imported"}
	session.PreparePlaceholder(commit, "dead")
	a.commitsDirectly(t, commit)
	a.restartWith()
}

func checkImports(_ *testing.T, a *archive) {
	a.State("imported").Want(`{"seq":2}`)
	a.Get("/v1/sessions/half-imported").Refused(http.StatusNotFound, "not_found")
	if !a.exported {
		importInto(a.Caller, a.Notes["export"]).OK().Want(`{"imported":0,"unchanged":1}`)
		offer(a.Caller, "half-imported", ping).Refused(http.StatusServiceUnavailable, "unavailable").Mentions("being imported")
		a.Delete("/v1/sessions/half-imported").OK()
	}
	a.Publish("half-imported", ping)
}

const (
	halfMoved = "half-moved"
	// The answer is more than the conversation reads from a log of format 1 in one step.
	halfMovedDeltas, halfMovedDelta = 90, 100 << 10
)

func withRoomForLargeLogs(c *gateway.Config) { c.RetainBytes, c.InlineBytes = 64<<20, 1<<20 }

// fillHalfMoved leaves a session of format 1 whose conversation has read only part of its log. No build
// after the first begins a turn in that format, so the session starts as a copy of an archived one.
func fillHalfMoved(t *testing.T, a *archive) {
	var first store.Snapshot
	dir, _ := unpackArchive(t, "testdata/formats/1-embedded.zip")
	withStore(t, dir, "", true, func(st store.Store) {
		var err error
		first, err = st.Read(t.Context(), store.Query{Session: "cancelling", State: true, Tail: true})
		mustSucceed(t, err)
	})
	a.commitsDirectly(t, &store.Commit{Session: halfMoved, Head: first.Head, HotState: first.HotState, State: first.State, Tail: store.Journal{Append: first.Tail}})
	a.restartWith(withRoomForLargeLogs)
	for range halfMovedDeltas {
		a.Publish(halfMoved, gt.Delta(strings.Repeat("x", halfMovedDelta)))
	}
	a.Publish(halfMoved, turnIsDone)
	a.sends(halfMoved, "q", "queue")
}

func checkHalfMoved(t *testing.T, a *archive) {
	a.restartWith(withRoomForLargeLogs)
	a.sends(halfMoved, "more", "queue")
	last := a.Get("/v1/sessions/" + halfMoved + "/messages?limit=2").OK().Want(`{"messages":[{"id":"q"},{"id":"more"}]}`)
	answer := a.Get("/v1/sessions/" + halfMoved + "/messages?before=" + last.At("next").Text()).OK()
	if !bytes.Contains(answer.Raw, []byte(`"`+strings.Repeat("x", halfMovedDeltas*halfMovedDelta)+`"`)) {
		t.Errorf("the answer is not whole in a page of %d bytes", len(answer.Raw))
	}
}

// commitsDirectly stops the node, and stores what no request can.
func (a *archive) commitsDirectly(t *testing.T, commit *store.Commit) {
	a.Stop()
	withStore(t, a.Config.DataDir, a.Config.Store, false, func(st store.Store) {
		commit.Active = time.Now()
		_, err := st.Commit(t.Context(), commit)
		mustSucceed(t, err)
	})
}
