package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/lastword-gateway/lastword/e2e/internal/harness"
	"github.com/lastword-gateway/lastword/internal/testkit/redistest"
)

const apiKey, jwtSecret = harness.APIKey, harness.JWTSecret

var credentials, noise = harness.Credentials, harness.Noise

// node is a running `lastword serve`.
type node struct {
	*process
	env     []string
	address string
}

// startNode starts a gateway with the test credentials, on the embedded store
// unless env names another.
func startNode(t *testing.T, env ...string) *node {
	t.Helper()
	return startBareNode(t, slices.Concat(credentials, []string{"LASTWORD_DATA_DIR=" + t.TempDir()}, env)...)
}

// startBareNode starts a gateway with no settings but env and a free port.
func startBareNode(t *testing.T, env ...string) *node {
	t.Helper()
	n := &node{process: &process{t: t}, env: env, address: harness.ReserveAddress()}
	n.restart()
	return n
}

// onEachStore runs test once for each store, with the setting that selects it.
func onEachStore(t *testing.T, test func(t *testing.T, store string)) {
	t.Helper()
	t.Parallel()
	t.Run("embedded", func(t *testing.T) { test(t, "LASTWORD_STORE=") })
	t.Run("redis", func(t *testing.T) { test(t, "LASTWORD_STORE="+redistest.Start(t).URL) })
}

// restart starts a node that has exited again, with the same address and data.
func (n *node) restart() {
	n.t.Helper()
	started := harness.Serve(n.t, n.address, n.env)
	n.process, n.address = adopt(n.t, started.Process), started.Address
}

func (n *node) api() *harness.Node { return harness.At(n.t, n.address) }

// clientEnv points a client command at the node.
func (n *node) clientEnv() []string {
	return []string{"LASTWORD_URL=http://" + n.address, "LASTWORD_API_KEY=" + apiKey}
}

type answer struct {
	harness.Answer
	t      *testing.T
	status int
	header http.Header
	body   string
}

func (n *node) call(method, path, body string, headers ...string) answer {
	n.t.Helper()
	a := n.api().Call(method, path, body, headers...)
	return answer{Answer: a, t: n.t, status: a.Status, header: a.Header, body: a.Body}
}

func (n *node) get(path string, headers ...string) answer {
	n.t.Helper()
	return n.call(http.MethodGet, path, "", headers...)
}

func (n *node) post(session, body string, headers ...string) answer {
	n.t.Helper()
	return n.call(http.MethodPost, "/v1/sessions/"+session+"/events", body, headers...)
}

// publish stores events in one commit.
func (n *node) publish(session string, events ...string) {
	n.t.Helper()
	n.post(session, "["+strings.Join(events, ",")+"]").expect(http.StatusOK)
}

func (n *node) mint(subject, session string) string { return n.api().Mint(subject, session) }

// history reads the first page of a session's events, unmerged.
func (n *node) history(session string) []event {
	n.t.Helper()
	var page struct{ Events []event }
	n.get("/v1/sessions/" + session + "/events").decode(&page)
	return page.Events
}

func (n *node) metric(name string) float64 { return n.api().Metric(name) }

func (a answer) expect(status int, mentions ...string) answer {
	a.t.Helper()
	a.Expect(status, mentions...)
	return a
}

func (a answer) decode(into any) {
	a.t.Helper()
	a.Decode(into)
}

const (
	turnStarted   = `{"type":"turn.started","turn_id":"t1"}`
	turnCompleted = `{"type":"turn.completed","turn_id":"t1"}`
	ndjson        = "Content-Type: application/x-ndjson"
)

// delta is an assistant.delta of text, which must be ASCII.
func delta(text string) string { return fmt.Sprintf(`{"type":"assistant.delta","text":%q}`, text) }
