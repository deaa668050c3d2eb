package gateway_test

import (
	"bytes"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/gateway"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/store/stores"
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

	a.Stop()
	withStore(t, a.Config.DataDir, a.Config.Store, false, func(st store.Store) {
		commit := &store.Commit{Session: "half-imported", Active: time.Now()}
		session.PreparePlaceholder(commit, "dead")
		_, err := st.Commit(t.Context(), commit)
		mustSucceed(t, err)
	})
	a.restartWith()
}

func checkImports(_ *testing.T, a *archive) {
	a.State("imported").Want(`{"seq":2}`)
	a.Get("/v1/sessions/half-imported").Refused(http.StatusNotFound, "not_found")
	if !a.exported {
		importInto(a.Caller, a.Notes["export"]).OK().Want(`{"imported":0,"unchanged":1}`)
		offer(a.Caller, "half-imported", ping).Refused(http.StatusServiceUnavailable, "unavailable").Mentions("being imported")
		a.Delete("/v1/sessions/half-imported").Refused(http.StatusNotFound, "not_found") // It is erased all the same.
	}
	a.Publish("half-imported", ping)
}
