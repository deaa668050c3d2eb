//go:build unix

package faultrun

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/e2e/internal/harness"
)

// The gateway's settings are scaled down, so that seconds hold what would take
// minutes: leases lapse, viewers are paused, and retention leaves gaps.
const (
	leaseTTL       = 1500 * time.Millisecond
	recoveryWindow = 1500 * time.Millisecond
	heartbeat      = 500 * time.Millisecond
	budget         = 16 << 10
	inlineBytes    = 4 << 10
	retainBytes    = 256 << 10
)

// node is a place for a gateway, with proxies of its own to every server of the store.
type node struct {
	t   *testing.T
	env []string
	// awaits is how many replicas must have a write before this node acknowledges it.
	awaits int
	links  []*harness.Proxy
	// running is nil while the node is dead, since its port may then be anyone's.
	running atomic.Pointer[harness.Node]
	// struck is held through a kill or a stop, which two lanes may aim at one node.
	struck sync.Mutex
}

func startNodes(t *testing.T, s store, agentURL string) []*node {
	settings := filepath.Join(t.TempDir(), "lastword.yaml")
	agents := fmt.Sprintf(`agents: {"*:native-": {url: "%[1]s/chat"}, "*:sdk-": {url: "%[1]s/chat", format: ai-sdk}}`, agentURL)
	if err := os.WriteFile(settings, []byte(agents), 0o600); err != nil {
		t.Fatal(err)
	}
	nodes := s.places()
	for _, n := range nodes {
		n.t, n.env = t, append(n.env, harness.Credentials...)
		for name, value := range map[string]any{
			"AGENT_URL": agentURL + "/turn", "LEASE_TTL": leaseTTL, "RECOVERY_WINDOW": recoveryWindow, "HEARTBEAT": heartbeat,
			"BUDGET": fmt.Sprint(budget, "B"), "INLINE_BYTES": fmt.Sprint(inlineBytes, "B"), "RETAIN_BYTES": fmt.Sprint(retainBytes, "B"),
			"RETRY_WAITS": "200ms,400ms,800ms", "CANCEL_TIMEOUT": "500ms", "CONFIG": settings,
		} {
			n.env = append(n.env, fmt.Sprint("LASTWORD_", name, "=", value))
		}
		n.start()
	}
	return nodes
}

// start tries again as a supervisor would, since a node does not start without its store.
func (n *node) start() {
	harness.Eventually(n.t, "a node to start", func() bool {
		started := harness.Launch(n.t, "127.0.0.1:0", n.env)
		if started.Address == "" {
			time.Sleep(300 * time.Millisecond)
			return false
		}
		n.running.Store(started)
		return true
	})
}

var errNodeDown = errors.New("the node is down")

func (n *node) address() (string, error) {
	if running := n.running.Load(); running != nil {
		return running.Address, nil
	}
	return "", errNodeDown
}
