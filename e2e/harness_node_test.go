package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lastword-gateway/lastword/internal/redistest"
)

const (
	apiKey    = "e2e-api-key-0123456789-0123456789-0123456789"
	jwtSecret = "e2e-jwt-secret-0123456789-0123456789-0123456789"
)

var (
	credentials = []string{"LASTWORD_API_KEYS=" + apiKey, "LASTWORD_JWT_SECRETS=" + jwtSecret}
	listening   = regexp.MustCompile(`msg=listening address=(\S+) `)
)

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
	n := &node{process: &process{t: t}, env: env, address: "127.0.0.1:0"}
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
	n.process = start(n.t, n.env, "serve", "--listen", n.address)
	eventually(n.t, "the gateway to listen", func() bool {
		if match := listening.FindStringSubmatch(n.stderr.String()); match != nil {
			n.address = match[1]
			return true
		}
		if n.hasExited() {
			n.t.Fatal("the gateway did not start")
		}
		return false
	})
}

// clientEnv points a client command at the node.
func (n *node) clientEnv() []string {
	return []string{"LASTWORD_URL=http://" + n.address, "LASTWORD_API_KEY=" + apiKey}
}

type answer struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

// call makes a request with the API key, unless headers ("Name: value") bring
// another Authorization.
func (n *node) call(method, path, body string, headers ...string) answer {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://"+n.address+path, strings.NewReader(body))
	if err != nil {
		n.t.Fatal(err)
	}
	// A kept connection would not survive a restart, and would count as a goroutine.
	request.Close = true
	request.Header.Set("Authorization", "Bearer "+apiKey)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		n.t.Fatal(err)
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		n.t.Fatalf("%s %s: %v", method, path, err)
	}
	return answer{t: n.t, status: response.StatusCode, header: response.Header, body: string(content)}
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

// mint gets a token with the default scope.
func (n *node) mint(subject, session string) string {
	n.t.Helper()
	var minted struct{ Token string }
	n.call(http.MethodPost, "/v1/tokens", fmt.Sprintf(`{"sub":%q,"sessions":[%q]}`, subject, session)).decode(&minted)
	return minted.Token
}

// history reads the first page of a session's events, unmerged.
func (n *node) history(session string) []event {
	n.t.Helper()
	var page struct{ Events []event }
	n.get("/v1/sessions/" + session + "/events").decode(&page)
	return page.Events
}

// metric sums a metric over its labels.
func (n *node) metric(name string) (sum float64) {
	n.t.Helper()
	samples := regexp.MustCompile(`(?m)^`+name+`(?:\{.*\})? (\S+)$`).FindAllStringSubmatch(n.get("/metrics").body, -1)
	if samples == nil {
		n.t.Fatalf("/metrics has no %s", name)
	}
	for _, sample := range samples {
		value, _ := strconv.ParseFloat(sample[1], 64)
		sum += value
	}
	return sum
}

func (a answer) expect(status int, mentions ...string) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Fatalf("status %d, want %d: %.500s", a.status, status, a.body)
	}
	expectMentions(a.t, a.body, mentions...)
	return a
}

func (a answer) decode(into any) {
	a.t.Helper()
	if err := json.Unmarshal([]byte(a.expect(http.StatusOK).body), into); err != nil {
		a.t.Fatal(err)
	}
}

const (
	turnStarted   = `{"type":"turn.started","turn_id":"t1"}`
	turnCompleted = `{"type":"turn.completed","turn_id":"t1"}`
	ndjson        = "Content-Type: application/x-ndjson"
)

// delta is an assistant.delta of text, which must be ASCII.
func delta(text string) string { return fmt.Sprintf(`{"type":"assistant.delta","text":%q}`, text) }

// noise is seeded ASCII text that neither repeats nor compresses well.
func noise(size int) string {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 ."
	random := rand.New(rand.NewPCG(1, uint64(size)))
	text := make([]byte, size)
	for i := range text {
		text[i] = letters[random.IntN(len(letters))]
	}
	return string(text)
}
