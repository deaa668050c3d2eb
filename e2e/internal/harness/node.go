package harness

import (
	"cmp"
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
	"time"

	"github.com/lastword-gateway/lastword/internal/testkit/ports"
)

// The test credentials.
const (
	APIKey    = "e2e-api-key-0123456789-0123456789-0123456789"
	JWTSecret = "e2e-jwt-secret-0123456789-0123456789-0123456789"
)

// Credentials are the settings that give a gateway the test credentials.
var Credentials = []string{"LASTWORD_API_KEYS=" + APIKey, "LASTWORD_JWT_SECRETS=" + JWTSecret}

var listening = regexp.MustCompile(`msg=listening address=(\S+) `)

// Node is a running `lastword serve`.
type Node struct {
	*Process
	Address string
	// Patience, if set, bounds a Call in place of the package's.
	Patience time.Duration
	t        testing.TB
}

// At is a gateway that is reached at an address, such as that of a proxy.
func At(t testing.TB, address string) *Node { return &Node{Address: address, t: t} }

// ReserveAddress returns a loopback address that stays free until a program listens there, and while it restarts.
func ReserveAddress() string { return "127.0.0.1:" + ports.Reserve() }

// StartNode starts a gateway with the test credentials on a free port, on the
// embedded store unless env names another.
func StartNode(t testing.TB, env ...string) *Node {
	t.Helper()
	return Serve(t, ReserveAddress(), slices.Concat(Credentials, []string{"LASTWORD_DATA_DIR=" + t.TempDir()}, env))
}

// Serve starts a gateway with no settings but env, and waits until it listens.
func Serve(t testing.TB, address string, env []string) *Node {
	t.Helper()
	n := Launch(t, address, env)
	if n.Address == "" {
		t.Fatal("the gateway did not start")
	}
	return n
}

// Launch is Serve for a gateway that may refuse to start, and then has no Address.
func Launch(t testing.TB, address string, env []string) *Node {
	t.Helper()
	return LaunchProgram(t, Binary, address, env)
}

// LaunchProgram is Launch for another build of the gateway.
func LaunchProgram(t testing.TB, program, address string, env []string) *Node {
	t.Helper()
	n := &Node{Process: StartProgram(t, program, env, "serve", "--listen", address), t: t}
	Eventually(t, "the gateway to listen", func() bool {
		if match := listening.FindStringSubmatch(n.Stderr.String()); match != nil {
			n.Address = match[1]
		}
		return n.Address != "" || n.HasExited()
	})
	return n
}

// Answer is a whole HTTP response.
type Answer struct {
	Status int
	Header http.Header
	Body   string
	t      testing.TB
}

// Call makes a request with the API key, unless headers ("Name: value") bring
// another Authorization.
func (n *Node) Call(method, path, body string, headers ...string) Answer {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), cmp.Or(n.Patience, Patience))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://"+n.Address+path, strings.NewReader(body))
	if err != nil {
		n.t.Fatal(err)
	}
	// A kept connection would not survive a restart, and would count as a goroutine.
	request.Close = true
	request.Header.Set("Authorization", "Bearer "+APIKey)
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
	return Answer{t: n.t, Status: response.StatusCode, Header: response.Header, Body: string(content)}
}

// Get is Call with no body.
func (n *Node) Get(path string, headers ...string) Answer {
	n.t.Helper()
	return n.Call(http.MethodGet, path, "", headers...)
}

// Post publishes a body to a session.
func (n *Node) Post(session, body string, headers ...string) Answer {
	n.t.Helper()
	return n.Call(http.MethodPost, "/v1/sessions/"+session+"/events", body, headers...)
}

// Mint gets a token with the default scope.
func (n *Node) Mint(subject, session string) string {
	n.t.Helper()
	var minted struct{ Token string }
	n.Call(http.MethodPost, "/v1/tokens", fmt.Sprintf(`{"sub":%q,"sessions":[%q]}`, subject, session)).Decode(&minted)
	return minted.Token
}

// Metric sums a metric over its labels.
func (n *Node) Metric(name string) (sum float64) {
	n.t.Helper()
	samples := regexp.MustCompile(`(?m)^`+name+`(?:\{.*\})? (\S+)$`).FindAllStringSubmatch(n.Get("/metrics").Body, -1)
	if samples == nil {
		n.t.Fatalf("/metrics has no %s", name)
	}
	for _, sample := range samples {
		value, _ := strconv.ParseFloat(sample[1], 64)
		sum += value
	}
	return sum
}

// Expect checks the status, and what the body names.
func (a Answer) Expect(status int, mentions ...string) Answer {
	a.t.Helper()
	if a.Status != status {
		a.t.Fatalf("status %d, want %d: %.500s", a.Status, status, a.Body)
	}
	ExpectMentions(a.t, a.Body, mentions...)
	return a
}

// Decode reads the JSON of a 200.
func (a Answer) Decode(into any) {
	a.t.Helper()
	if err := json.Unmarshal([]byte(a.Expect(http.StatusOK).Body), into); err != nil {
		a.t.Fatal(err)
	}
}

// Noise is seeded ASCII text that neither repeats nor compresses well.
func Noise(size int) string {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 ."
	random := rand.New(rand.NewPCG(1, uint64(size)))
	text := make([]byte, size)
	for i := range text {
		text[i] = letters[random.IntN(len(letters))]
	}
	return string(text)
}
