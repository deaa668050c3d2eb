//go:build unix

package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/e2e/internal/harness"
)

// toolSetting matches what a shell keeps of the developer's environment: enough for Go and
// Python, and no credential.
var toolSetting = regexp.MustCompile(`^(HOME|TMPDIR|CC|XDG_(CACHE|CONFIG)_HOME|GO[A-Z0-9]+|CGO_\w+|PYENV_\w+)=`)

// reader is someone who pastes the manual's commands into shells. Their gateway has a
// free port in place of 8080, a data folder of its own, and the test credentials.
type reader struct {
	t *testing.T
	// folder is where each shell starts, and bin the start of its PATH.
	folder, bin string
	address     string
	env         []string
}

func newReader(t *testing.T, env ...string) *reader {
	t.Helper()
	r := &reader{t: t, folder: t.TempDir(), bin: t.TempDir(), address: harness.ReserveAddress()}
	path := []string{r.bin, filepath.Dir(harness.Binary), os.Getenv("PATH"), inRepository(t, ".tools", "checkers", "bin")}
	r.env = slices.Concat(
		slices.DeleteFunc(os.Environ(), func(setting string) bool { return !toolSetting.MatchString(setting) }),
		credentials,
		[]string{
			"PATH=" + strings.Join(path, ":"), "GOBIN=" + r.bin,
			"GORACE=atexit_sleep_ms=0", "LASTWORD_LISTEN=" + r.address, "LASTWORD_DATA_DIR=" + t.TempDir(),
		}, env)
	return r
}

// readerAt is a reader whose gateway is already running.
func readerAt(n *node) *reader {
	n.t.Helper()
	return newReader(n.t, n.clientEnv()...)
}

// shell is one terminal. When the test ends, all that runs in it gets SIGTERM.
type shell struct {
	stdout, stderr harness.Output
	// ended is closed, and err set, once nothing runs in it.
	ended chan struct{}
	err   error
}

// open runs commands in a new shell, which stops at the first that fails.
func (r *reader) open(commands string) *shell {
	r.t.Helper()
	s := &shell{ended: make(chan struct{})}
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", commands)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = r.folder, r.env, &s.stdout, &s.stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		r.t.Fatal(err)
	}
	go func() {
		s.err = cmd.Wait() // It also waits for background jobs, which hold the output open.
		close(s.ended)
	}()
	r.t.Cleanup(func() {
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			if !s.hasEnded() {
				_ = syscall.Kill(-cmd.Process.Pid, signal) // The group may have just ended.
			}
			select {
			case <-s.ended:
			case <-time.After(patience):
				r.t.Errorf("%v did not end:\n%s", signal, commands)
			}
		}
		if r.t.Failed() {
			r.t.Logf("stderr of %s:\n%.8000s", commands, s.stderr.String())
		}
	})
	return s
}

func (s *shell) hasEnded() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

// run returns the output of commands that must succeed. It has no time limit, since
// they may compile.
func (r *reader) run(commands string) string {
	r.t.Helper()
	s := r.open(commands)
	if <-s.ended; s.err != nil {
		r.t.Fatalf("%s: %v\n%s", commands, s.err, s.stdout.String())
	}
	return s.stdout.String()
}

// await waits until a shell has printed a text.
func (r *reader) await(s *shell, text string) {
	r.t.Helper()
	eventually(r.t, "the output "+text[:min(len(text), 80)], func() bool {
		ended := s.hasEnded()
		printed := strings.Contains(s.stdout.String(), text) || strings.Contains(s.stderr.String(), text)
		if ended && !printed {
			r.t.Fatalf("the shell ended (%v) without printing %.80q", s.err, text)
		}
		return printed
	})
}

// serve is open for commands that start a gateway, which it returns once that is ready.
func (r *reader) serve(commands string) (*node, *shell) {
	r.t.Helper()
	s := r.open(commands)
	r.await(s, "msg=listening")
	n := &node{process: &process{t: r.t}, address: r.address}
	n.get("/readyz").expect(http.StatusOK)
	return n, s
}

// write makes a file, and the folders above it. A relative path is in the reader's folder.
func (r *reader) write(path, content string) {
	r.t.Helper()
	if !filepath.IsAbs(path) {
		path = filepath.Join(r.folder, path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		r.t.Fatal(err)
	}
	// A shell writes it: a child that this process forks meanwhile would keep it open, and
	// running it would then fail as "text file busy".
	write := exec.Command("sh", "-c", `cat >"$0" && chmod +x "$0"`, path)
	write.Stdin = strings.NewReader(content)
	if output, err := write.CombinedOutput(); err != nil {
		r.t.Fatalf("%v: %s", err, output)
	}
}

// standIn puts a script on PATH in the place of a program.
func (r *reader) standIn(program, script string) {
	r.t.Helper()
	r.write(filepath.Join(r.bin, program), "#!/bin/sh\n"+script)
}
