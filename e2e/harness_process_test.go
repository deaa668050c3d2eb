package e2e

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/lastword-gateway/lastword/e2e/internal/harness"
)

const patience = harness.Patience

var (
	eventually     = harness.Eventually
	expectMentions = harness.ExpectMentions
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m, "-race")) }

// process adds to harness.Process what the tests of commands need.
type process struct {
	*harness.Process
	t              *testing.T
	stdin          io.WriteCloser
	stdout, stderr *harness.Output
}

func adopt(t *testing.T, p *harness.Process) *process {
	return &process{Process: p, t: t, stdin: p.Stdin, stdout: &p.Stdout, stderr: &p.Stderr}
}

func start(t *testing.T, env []string, args ...string) *process {
	t.Helper()
	return startProgram(t, harness.Binary, env, args...)
}

func startProgram(t *testing.T, program string, env []string, args ...string) *process {
	t.Helper()
	return adopt(t, harness.StartProgram(t, program, env, args...))
}

// run gives the binary its whole input, and waits for it to exit.
func run(t *testing.T, env []string, input string, args ...string) *process {
	t.Helper()
	p := start(t, env, args...)
	go func() {
		_, _ = io.WriteString(p.stdin, input) // It may exit without reading.
		p.stdin.Close()
	}()
	p.wait()
	return p
}

func (p *process) write(input string) {
	p.t.Helper()
	if _, err := io.WriteString(p.stdin, input); err != nil {
		p.t.Fatal(err)
	}
}

func (p *process) signal(signal os.Signal) { p.Signal(signal) }
func (p *process) kill()                   { p.Kill() }
func (p *process) hasExited() bool         { return p.HasExited() }

func (p *process) wait() (status int) {
	p.t.Helper()
	eventually(p.t, "the process to exit", p.hasExited)
	return p.Cmd.ProcessState.ExitCode()
}

// expectExit waits for the process, and checks its status and what stderr names.
func (p *process) expectExit(status int, mentions ...string) *process {
	p.t.Helper()
	if got := p.wait(); got != status {
		p.t.Fatalf("%q exited with %d, want %d", p.Cmd.Args[1:], got, status)
	}
	expectMentions(p.t, p.stderr.String(), mentions...)
	return p
}

func (p *process) awaitStderr(text string) {
	p.t.Helper()
	eventually(p.t, fmt.Sprintf("%q on stderr", text), func() bool { return strings.Contains(p.stderr.String(), text) })
}

// expectSameText compares long texts without printing them.
func expectSameText(t *testing.T, got, want string) {
	t.Helper()
	if got == want {
		return
	}
	at := 0
	for at < len(got) && at < len(want) && got[at] == want[at] {
		at++
	}
	t.Fatalf("got %d bytes, want %d; from byte %d, got %.60q, want %.60q", len(got), len(want), at, got[at:], want[at:])
}
