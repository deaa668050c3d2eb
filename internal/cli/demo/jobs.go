package demo

import (
	"time"

	"github.com/lastword-gateway/lastword/internal/waits"
)

// startJob does nothing if the session has had that job.
func (d *Demo) startJob(r *run, id string) error {
	if _, known := r.snapshot().Jobs[id]; known {
		return nil
	}
	started := job{Status: "running", Due: time.Now().Add(jobTime)}
	if err := r.change(func(saved *record) { saved.Jobs[id] = started }); err != nil {
		return err
	}
	d.finishWhenDue(r, id, started)
	return nil
}

// finishWhenDue reports a running job's outcome with the API key, since its turn may be over by then.
func (d *Demo) finishWhenDue(r *run, id string, j job) {
	if j.Status != "running" {
		return
	}
	d.inBackground(r.session, func() error {
		if err := waits.Sleep(d.ctx, time.Until(j.Due)); err != nil {
			return err
		}
		j.Status = "completed"
		outcome := object{"job": id, "status": j.Status, "rows": 48210}
		if _, err := d.gateway.Publish(d.ctx, r.session, object{"type": "background.updated", "outcomes": []object{outcome}}); err != nil {
			return err
		}
		return r.change(func(saved *record) { saved.Jobs[id] = j })
	})
}
