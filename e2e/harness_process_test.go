package e2e

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience bounds every wait. Only a failing test comes near it.
const patience = 60 * time.Second

var binary string

func TestMain(m *testing.M) { os.Exit(buildAndRun(m)) }

func buildAndRun(m *testing.M) int {
	folder, err := os.MkdirTemp("", "lastword-e2e-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(folder)
	binary = filepath.Join(folder, "lastword")
	if output, err := exec.Command("go", "build", "-race", "-o", binary, "../cmd/lastword").CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "go build: %v\n%s", err, output)
		return 1
	}
	return m.Run()
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

// output is a buffer that can be read while a process writes to it.
type output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}

func (o *output) Len() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Len()
}

// process is one run of a program. It is killed when the test ends, and a data
// race or a panic in it fails the test.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr output
	exited         chan struct{}
}

// start runs the binary with env alone, so that the developer's own settings
// and data folder are out of its reach.
func start(t *testing.T, env []string, args ...string) *process {
	t.Helper()
	return startProgram(t, binary, env, args...)
}

// startProgram is start for any program.
func startProgram(t *testing.T, program string, env []string, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.Command(program, args...), exited: make(chan struct{})}
	p.cmd.Dir = t.TempDir()
	p.cmd.Env = append([]string{"HOME=" + p.cmd.Dir, "GORACE=atexit_sleep_ms=0"}, env...)
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	var err error
	if p.stdin, err = p.cmd.StdinPipe(); err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // wait reads the status.
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.kill()
		log := p.stderr.String()
		if strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			t.Error("the process reported a data race or a panic")
		}
		if t.Failed() {
			t.Logf("stderr of %s %s:\n%.8000s", filepath.Base(program), strings.Join(args, " "), log)
		}
	})
	return p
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

func (p *process) signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// kill is kill -9.
func (p *process) kill() {
	p.signal(os.Kill)
	<-p.exited
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) wait() (status int) {
	p.t.Helper()
	eventually(p.t, "the process to exit", p.hasExited)
	return p.cmd.ProcessState.ExitCode()
}

// expectExit waits for the process, and checks its status and what stderr names.
func (p *process) expectExit(status int, mentions ...string) *process {
	p.t.Helper()
	if got := p.wait(); got != status {
		p.t.Fatalf("%q exited with %d, want %d", p.cmd.Args[1:], got, status)
	}
	expectMentions(p.t, p.stderr.String(), mentions...)
	return p
}

func (p *process) awaitStderr(text string) {
	p.t.Helper()
	eventually(p.t, fmt.Sprintf("%q on stderr", text), func() bool { return strings.Contains(p.stderr.String(), text) })
}

func expectMentions(t *testing.T, message string, mentions ...string) {
	t.Helper()
	for _, mention := range mentions {
		if !strings.Contains(message, mention) {
			t.Errorf("%q is missing from: %.2000s", mention, message)
		}
	}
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
