package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/lastword-gateway/lastword/e2e/internal/manual"
)

func TestDocsBackendsInGo(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "backend")
	source := edited(t, manual.Source(t, "e2e/testdata/backend.go.tmpl"),
		"// DISPATCH", snippet(t, "docs/backends.md", "DispatchHandler"),
		"// WORKER", snippet(t, "docs/backends.md", "Acquire"))
	if err := os.WriteFile(program+".go", []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	if output, err := exec.Command("go", "build", "-race", "-o", program, program+".go").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}

	agent := startProgram(t, program, nil, "answer", webhookSecret)
	eventually(t, "the agent to listen", func() bool { return exampleListening.MatchString(agent.stderr.String()) })
	port := exampleListening.FindStringSubmatch(agent.stderr.String())[1]
	n := startNode(t, "LASTWORD_AGENT_URL=http://127.0.0.1:"+port, "LASTWORD_WEBHOOK_SECRETS="+webhookSecret)
	n.say("asked", "hi")
	n.await("asked", "turn.completed")
	expectSameText(t, textOf(n.history("asked")), "You said hi")

	startProgram(t, program, n.clientEnv(), "work").expectExit(0)
	n.expectStory("chat", "assistant.delta(Done.)")
	// Without a fence, this shows that the worker has released its lease.
	n.post("chat", delta("next")).expect(http.StatusOK)
}
