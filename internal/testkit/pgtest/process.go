package pgtest

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/internal/testkit/need"
)

// nobody is the user that servers run as when the test runs as root, which they refuse.
const nobody = 65534

// folder holds a server's files. It is not a t.TempDir, which only the test's user may enter,
// and which would not last for a shared server.
type folder struct {
	path string
	// guard is the input of a shell that waits for its end. That comes when the folder is removed
	// or the test's process dies, however it dies. The shell then stops the server, and removes the files.
	guard   io.Closer
	guarded *exec.Cmd
}

const guardScript = `trap '' INT TERM HUP; read -r _
for file in "$1"/data/postmaster.pid "$1"/pgbouncer.pid; do
  read -r pid <"$file" && kill -QUIT "$pid" && kill -CONT "$pid" && for _ in 1 2 3 4 5 6 7 8 9 10; do kill -0 "$pid" && sleep 0.2; done
done
rm -rf "$1"`

func newFolder() (*folder, error) {
	path, err := os.MkdirTemp("", "lastword-postgres-")
	if err != nil {
		return nil, err
	}
	f := &folder{path: path, guarded: exec.CommandContext(context.Background(), "sh", "-c", guardScript, "sh", path)}
	if f.guard, err = f.guarded.StdinPipe(); err != nil {
		return nil, err
	}
	if err := f.guarded.Start(); err != nil {
		return nil, err
	}
	return f, f.own(path)
}

// own gives a file to the server's user.
func (f *folder) own(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(path, nobody, nobody)
}

func (f *folder) remove() {
	_ = f.guard.Close()
	_ = f.guarded.Wait()
}

// command prepares a program to run in the folder, as the server's user.
func (f *folder) command(program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(context.Background(), program, args...)
	command.Dir = f.path
	dropRoot(command)
	return command
}

func (f *folder) run(program string, args ...string) error {
	if output, err := f.command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, output)
	}
	return nil
}

// start runs a server with its output in the folder's log, and waits until it answers at a URL.
func (f *folder) start(server *exec.Cmd, url string) error {
	log, err := os.OpenFile(filepath.Join(f.path, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	server.Stdout, server.Stderr = log, log
	if err := server.Start(); err != nil {
		return err
	}
	for deadline := time.Now().Add(time.Minute); !answers(url); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("%s did not start:\n%s", server.Path, f.log())
		}
	}
	return nil
}

func (f *folder) log() string {
	text, _ := os.ReadFile(filepath.Join(f.path, "log")) // There is none before the first start.
	return string(text)
}

// end signals a process, if there is one, and waits for it.
func end(p *exec.Cmd, signal os.Signal) {
	if p != nil && p.Process != nil {
		_ = p.Process.Signal(signal)
		_ = p.Wait()
	}
}

// installed returns the path of initdb, or "". Debian keeps PostgreSQL's programs off PATH.
func installed() string {
	if path, err := exec.LookPath("initdb"); err == nil {
		return path
	}
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // The pattern is valid.
	return slices.Max(append(found, ""))
}

func needInitdb(t testing.TB) string {
	t.Helper()
	if path := installed(); path != "" {
		return path
	}
	return need.Program(t, "initdb")
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
