package writer

import (
	"testing"

	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/store"
)

func TestErasingAnInterruptedImportSucceedsOnce(t *testing.T) {
	withWriter(t, func(t *testing.T, f *fixture) {
		commit := &store.Commit{Session: "s"}
		session.PreparePlaceholder(commit, "dead")
		if _, err := f.store.Commit(t.Context(), commit); err != nil {
			t.Fatal(err)
		}
		if first, second := f.Erase("s", false), f.Erase("s", false); first != nil || !problem.Is(second, problem.NotFound) {
			t.Errorf("the first erase gave %v, and the second %v", first, second)
		}
		f.do(note("new"))
		f.wantTexts("new")
	})
}
