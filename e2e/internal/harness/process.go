// Package harness builds the lastword binary, runs it, and breaks its links, for
// the end-to-end tests.
package harness

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience bounds every wait. Only a failing test comes near it.
const Patience = 60 * time.Second

// Binary is the path of the program under test, once Main has built it.
var Binary string

// Main is a package's TestMain: it builds the binary with the flags, and runs the tests.
func Main(m *testing.M, buildFlags ...string) int {
	folder, err := os.MkdirTemp("", "lastword-e2e-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(folder)
	Binary = filepath.Join(folder, "lastword")
	args := slices.Concat([]string{"build", "-o", Binary}, buildFlags, []string{"github.com/lastword-gateway/lastword/cmd/lastword"})
	if output, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "go build: %v\n%s", err, output)
		return 1
	}
	return m.Run()
}

// Eventually fails the test unless a condition comes to hold.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", Patience, what)
		}
	}
}

// Output is a buffer that can be read while a process writes to it.
type Output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}

// Len is the number of bytes so far.
func (o *Output) Len() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Len()
}

// Process is one run of a program. It is killed when the test ends, and a data
// race or a crash in it fails the test.
type Process struct {
	Cmd            *exec.Cmd
	Stdin          io.WriteCloser
	Stdout, Stderr Output
	exited         chan struct{}
}

// Start runs the binary with env alone, so that the developer's own settings and
// data folder are out of its reach.
func Start(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	return StartProgram(t, Binary, env, args...)
}

// StartProgram is Start for any program.
func StartProgram(t testing.TB, program string, env []string, args ...string) *Process {
	t.Helper()
	p := &Process{Cmd: exec.Command(program, args...), exited: make(chan struct{})}
	p.Cmd.Dir = t.TempDir()
	p.Cmd.Env = append([]string{"HOME=" + p.Cmd.Dir, "GORACE=atexit_sleep_ms=0"}, env...)
	p.Cmd.Stdout, p.Cmd.Stderr = &p.Stdout, &p.Stderr
	var err error
	if p.Stdin, err = p.Cmd.StdinPipe(); err == nil {
		err = p.Cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.Cmd.Wait() // Cmd.ProcessState has the status.
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		log := p.Stderr.String()
		for _, sign := range []string{"DATA RACE", "fatal error", "panic"} {
			if at := strings.Index(log, sign); at >= 0 {
				t.Errorf("the process reported: %.4000s", log[at:])
				break
			}
		}
		if t.Failed() {
			t.Logf("stderr of %s %s:\n%.8000s", filepath.Base(program), strings.Join(args, " "), log)
		}
	})
	return p
}

// Signal does nothing to a process that has exited.
func (p *Process) Signal(signal os.Signal) { _ = p.Cmd.Process.Signal(signal) }

// Kill is kill -9.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.exited
}

// HasExited does not wait.
func (p *Process) HasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// ExpectMentions fails the test unless a message holds each of the texts.
func ExpectMentions(t testing.TB, message string, mentions ...string) {
	t.Helper()
	for _, mention := range mentions {
		if !strings.Contains(message, mention) {
			t.Errorf("%q is missing from: %.2000s", mention, message)
		}
	}
}
