package upgrade

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/lastword-gateway/lastword/e2e/internal/harness"
	"github.com/lastword-gateway/lastword/internal/testkit/redistest"
)

func TestWhatTheReleaseStoredInAClusterIsListedAndErasedOnceThatIsClosedToIt(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	store := "LASTWORD_STORE=" + cluster.URL
	var newestFirst string
	begin := func(node *harness.Node, name string) {
		for i := range 10 {
			id := fmt.Sprint("ada:", name, i)
			node.Post(id, `{"type":"tick"}`).Expect(http.StatusOK)
			newestFirst = strings.TrimSpace(id + " " + newestFirst)
		}
	}
	old := startRelease(t, store)
	begin(old, "old")
	fresh := harness.StartNode(t, store)
	begin(fresh, "beside")
	for _, node := range []*harness.Node{old, fresh} {
		awaitListings(t, node, map[string]string{"prefix=ada:": newestFirst})
	}

	stop(t, old)
	closing := harness.StartNode(t, store, "LASTWORD_MIN_FORMAT=2")
	begin(closing, "closing")
	begin(fresh, "after")
	for _, node := range []*harness.Node{fresh, closing, harness.StartNode(t, store)} {
		awaitListings(t, node, map[string]string{"prefix=ada:": newestFirst})
	}
	closing.Call(http.MethodDelete, "/v1/sessions?prefix=ada:", "").Expect(http.StatusOK)
	for _, server := range cluster.Servers {
		harness.Eventually(t, "nothing to name the erased sessions", func() bool { return len(server.Mentions("ada:")) == 0 })
	}
}
