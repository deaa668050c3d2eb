//go:build linux || darwin

package fleet

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/session/procid"
	"github.com/lastword-gateway/lastword/internal/session/run"
	"github.com/lastword-gateway/lastword/internal/sessionid"
	"github.com/lastword-gateway/lastword/internal/supervisor/controller"
	"github.com/lastword-gateway/lastword/internal/supervisor/keeper"
	"github.com/lastword-gateway/lastword/internal/supervisor/process"
	"github.com/lastword-gateway/lastword/internal/waits"
)

// ownDir holds the root's id, its lock, and a record for each folder. No session's folder starts with a dot.
const ownDir = ".lastword"

// folder is the record of a session's folder. It is stored before the folder is made, and removed after it.
type folder struct {
	Session string `json:"session"`
	// Since is that of the session's Home.
	Since int64 `json:"since"`
	// Running is true while the folder may have a runner. Spool is that of a runner that may have left one.
	Running bool      `json:"running,omitempty"`
	Spool   run.Place `json:"spool,omitzero"`
}

var notAlphanumeric = regexp.MustCompile(`[^a-z0-9]+`)

// Name makes a short, portable file name from any text. The start is for people, and the digest keeps
// apart texts that differ only in case, in punctuation or past that start.
func Name(text, salt string) string {
	words := strings.Trim(notAlphanumeric.ReplaceAllString(strings.ToLower(text), "-"), "-")
	digest := sha256.Sum256([]byte(text + " " + salt))
	return strings.TrimPrefix(fmt.Sprintf("%.40s-%x", words, digest[:10]), "-")
}

// name differs for a later session with the same id, which so never gets an earlier one's files.
func (f folder) name() string { return Name(f.Session, fmt.Sprint(f.Since)) }

// root is the folder that holds the sessions' folders. One process has it at a time.
type root struct {
	path, id string
	lock     *os.File

	mu sync.Mutex
	// folders are by session, and then by Since.
	folders map[string]map[int64]folder
}

func openRoot(ctx context.Context, path string, handover bool, note func(string, ...any)) (*root, error) {
	r := &root{path: path, folders: map[string]map[int64]folder{}}
	err := os.MkdirAll(r.own("folders"), 0o700)
	if err == nil {
		r.lock, err = os.OpenFile(r.own("lock"), os.O_RDWR|os.O_CREATE, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("--root: %w", err)
	}
	if err = r.takeLock(ctx, handover); err == nil {
		err = errors.Join(r.loadID(), r.loadFolders(note))
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *root) close() { r.lock.Close() }

func (r *root) own(names ...string) string {
	return filepath.Join(r.path, ownDir, filepath.Join(names...))
}

func (r *root) pathOf(f folder) string { return filepath.Join(r.path, f.name()) }

// takeLock waits a little even without handover, since a process that was just killed may still have the lock.
func (r *root) takeLock(ctx context.Context, handover bool) error {
	wait := 2 * time.Second
	var holder procid.Identity
	data, _ := os.ReadFile(r.lock.Name()) // It is empty in a new root.
	if json.Unmarshal(data, &holder) == nil && handover && process.Observe(holder).Exact() {
		_ = syscall.Kill(holder.PID, controller.HandoverSignal) // If that fails, so does the wait.
		wait = controller.HandoverTimeout
	}
	for deadline := time.Now().Add(wait); ; {
		switch err := syscall.Flock(int(r.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); {
		case err == nil:
			return os.WriteFile(r.lock.Name(), rawjson.Encode(process.Identify(os.Getpid())), 0o600)
		case !errors.Is(err, syscall.EWOULDBLOCK):
			return fmt.Errorf("lock %s: %w", r.lock.Name(), err)
		case time.Now().After(deadline) || waits.Sleep(ctx, keeper.ExitPoll) != nil:
			return fmt.Errorf("another `lastword run` (PID %d on %q) has the root %s; stop it, or replace it with --handover", holder.PID, holder.Host, r.path)
		}
	}
}

func (r *root) loadID() error {
	data, err := os.ReadFile(r.own("id"))
	if r.id = strings.TrimSpace(string(data)); r.id != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	r.id = rand.Text()
	return r.write(r.own("id"), []byte(r.id+"\n"))
}

func (r *root) loadFolders(note func(string, ...any)) error {
	entries, err := os.ReadDir(r.own("folders"))
	for _, entry := range entries {
		var f folder
		data, err := os.ReadFile(r.own("folders", entry.Name()))
		if errors.Join(err, json.Unmarshal(data, &f), sessionid.Check(f.Session)) != nil || f.name() != entry.Name() {
			note("%s is not the record of a folder, and is passed over", r.own("folders", entry.Name()))
			continue
		}
		r.remember(f)
	}
	return err
}

// write replaces a file whole, and durably. It needs mu, once other goroutines have the root.
func (r *root) write(path string, data []byte) error {
	draft, err := os.OpenFile(r.own("draft"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_SYNC, 0o600)
	if err != nil {
		return err
	}
	_, err = draft.Write(data)
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

func (r *root) remember(f folder) {
	if r.folders[f.Session] == nil {
		r.folders[f.Session] = map[int64]folder{}
	}
	r.folders[f.Session][f.Since] = f
}

// save stores a record. One that says that a runner has gone holds for this process even if it cannot be written.
func (r *root) save(f folder) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.write(r.own("folders", f.name()), rawjson.Encode(f))
	if err == nil || !f.Running {
		r.remember(f)
	}
	return err
}

// list returns the folders of the sessions under a prefix.
func (r *root) list(prefix string) (folders []folder) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, own := range r.folders {
		if strings.HasPrefix(id, prefix) {
			folders = slices.AppendSeq(folders, maps.Values(own))
		}
	}
	return folders
}

// running returns the session's folder that may have a runner.
func (r *root) running(id string) (folder, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range r.folders[id] {
		if f.Running {
			return f, true
		}
	}
	return folder{}, false
}

// remove deletes a folder, and then its record. It follows no link.
func (r *root) remove(f folder) error {
	// Tools such as Go's leave folders that are read-only. What stays so makes RemoveAll fail.
	_ = filepath.WalkDir(r.pathOf(f), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	if err := os.RemoveAll(r.pathOf(f)); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.folders[f.Session][f.Since] != f {
		return nil // A controller that has not heard of the erase has used it again, so it is removed again later.
	}
	if delete(r.folders[f.Session], f.Since); len(r.folders[f.Session]) == 0 {
		delete(r.folders, f.Session)
	}
	return os.RemoveAll(r.own("folders", f.name()))
}
