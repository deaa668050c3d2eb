//go:build linux || darwin

package controller

import (
	"context"
	"fmt"
	"os"

	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session/workfolder"
	"github.com/lastword-gateway/lastword/internal/supervisor/disk"
	"github.com/lastword-gateway/lastword/internal/supervisor/runapi"
	"github.com/lastword-gateway/lastword/internal/waits"
)

const saveFailed = "folder_save_failed"

// savedCopy reads the work folder's last save. Files is nil if there has been none.
func (c *controller) savedCopy(ctx context.Context) (workfolder.Copy, error) {
	saved, err := c.api.Folder(ctx)
	if runapi.Refused(err, problem.NotFound) {
		return saved, nil
	}
	if err == nil {
		if err = saved.Manifest.Check(c.api.ID, saved.Manifest.TurnID, c.Agent); err != nil {
			err = fmt.Errorf("the session's saved work folder is not this run's: %w; give its --agent, or use another session", err)
		}
	}
	return saved, err
}

func (c *controller) checkManifest(ctx context.Context) error {
	if c.WorkFolder == "" {
		return nil
	}
	if _, err := disk.CanRestoreInto(c.WorkFolder); err != nil {
		return fmt.Errorf("--work-folder: %w", err)
	}
	_, err := c.savedCopy(ctx)
	return err
}

// openFolder restores an empty folder, and starts the periodic saves.
func (t *term) openFolder(ctx context.Context) error {
	if t.WorkFolder == "" {
		return nil
	}
	saved, err := t.savedCopy(ctx)
	if err != nil {
		return err
	}
	restorable, err := disk.CanRestoreInto(t.WorkFolder)
	if err != nil {
		return err
	}
	// Never restore under a live runner. If its folder is empty, it deleted the files itself.
	if restorable && len(saved.Files) > 0 && !t.folderReady && (t.link == nil || t.draining) {
		if err := disk.Restore(ctx, t.WorkFolder, saved.Files, t.api.Piece, disk.NoteProgress("restoring", t.Note)); err != nil {
			return fmt.Errorf("restore the work folder: %w", err)
		}
		t.Note("restored %s", saved.Files.Summary())
	}
	if !t.folderReady {
		if err := os.MkdirAll(t.WorkFolder, 0o777); err != nil {
			return err
		}
	}
	t.folderReady = true
	t.saver = &disk.Saver{
		Dir: t.WorkFolder, Ignore: t.Ignore, Last: saved.Files,
		Send: func(ctx context.Context, stage workfolder.Stage) error {
			return t.api.Save(ctx, t.lease.Fence(), stage)
		},
		Skipped: func(name, why string) {
			t.warnOnce("skipped "+name, "%q is not saved: %s", name, why)
		},
	}
	go func() {
		for waits.Sleep(ctx, t.SaveEvery) == nil {
			t.saveBestEffort(ctx, false)
		}
	}()
	return nil
}

// save saves the work folder, and prints a failure as well as returning it. The caller
// holds t.saving.
func (t *term) save(ctx context.Context, final bool) error {
	t.saver.Progress = disk.NoteProgress("saving", t.Note)
	err := t.saver.Save(ctx, final)
	if err != nil && ctx.Err() == nil && !needsNewTerm(err) {
		t.Note("the work folder could not be saved: %v", err)
	}
	return err
}

// saveBestEffort saves the work folder, if there is one. A failure does not affect the
// turn.
func (t *term) saveBestEffort(ctx context.Context, final bool) {
	if t.saver != nil {
		t.saving.Lock()
		defer t.saving.Unlock()
		_ = t.save(ctx, final) // save has printed the error.
	}
}
