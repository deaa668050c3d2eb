package auth

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A subject's rotation is stored under its name, which is all that earlier releases read and write, or
// under a digest of it. Both are always read and merged, so neither can hide the other.
const (
	rotationPrefix = "generation:"
	hiddenPrefix   = "rotation:"
	rotationFormat = 1
)

type storedRotation struct {
	// Format is set at the top, and Device, which is a digest, in each of Devices.
	Format int    `json:"format,omitempty"`
	Device string `json:"sid,omitempty"`
	cutoff
	At      int64            `json:"at"`
	Earlier []cutoff         `json:"earlier,omitempty"`
	Devices []storedRotation `json:"devices,omitempty"`
	// Exact is the rotation of a subject with devices. The fields above then retire all its tokens from
	// before any logout, for the earlier releases that know no devices.
	Exact *storedRotation `json:"exact,omitempty"`
}

// record is what the store has of one subject.
type record struct {
	named, hidden []byte
	rotation      Rotation
}

func hash(name string) string {
	sum := sha256.Sum256([]byte(name))
	return base64.RawURLEncoding.EncodeToString(sum[:15])
}

// RotatedSubject maps the name of a Store value back to the subject whose
// rotation it holds. For any other name, a HiddenName too, ok is false.
func RotatedSubject(name string) (subject string, ok bool) {
	return strings.CutPrefix(name, rotationPrefix)
}

// HiddenName is the name of the Store value that holds a subject's rotation without naming it.
func HiddenName(subject string) string { return hiddenPrefix + hash(subject) }

// Hide moves a subject's rotation to its HiddenName, where earlier releases do not look.
func (a *Authority) Hide(ctx context.Context, subject string) error {
	for {
		found, err := a.record(ctx, subject)
		if err != nil || found.named == nil {
			return err
		}
		copied, err := a.store.Swap(ctx, HiddenName(subject), found.hidden, found.rotation.encode())
		if err == nil && copied {
			_, err = a.store.Swap(ctx, rotationPrefix+subject, found.named, nil)
		}
		if err != nil {
			return err
		}
	}
}

// Rotations reads the latest rotation of each subject, in one store call.
func (a *Authority) Rotations(ctx context.Context, subjects []string) (rotations []Rotation, err error) {
	records, err := a.records(ctx, subjects)
	rotations = slices.Grow(rotations, len(records))
	for _, found := range records {
		rotations = append(rotations, found.rotation)
	}
	return rotations, err
}

func (a *Authority) record(ctx context.Context, subject string) (record, error) {
	records, err := a.records(ctx, []string{subject})
	if err != nil {
		return record{}, err
	}
	return records[0], nil
}

func (a *Authority) records(ctx context.Context, subjects []string) ([]record, error) {
	if len(subjects) == 0 {
		return nil, nil
	}
	names := make([]string, 0, 2*len(subjects))
	for _, subject := range subjects {
		names = append(names, rotationPrefix+subject, HiddenName(subject))
	}
	values, err := a.store.Values(ctx, names)
	if err != nil {
		return nil, err
	}
	records := make([]record, len(subjects))
	for i, subject := range subjects {
		found := record{named: values[2*i], hidden: values[2*i+1]}
		named, namedOK := decodeRotation(found.named)
		hidden, hiddenOK := decodeRotation(found.hidden)
		if !namedOK || !hiddenOK {
			return nil, fmt.Errorf("the stored generation of subject %q is damaged, or from a newer version", subject)
		}
		found.rotation = hidden.merged(named)
		records[i] = found
	}
	return records, nil
}

func decodeRotation(value []byte) (r Rotation, ok bool) {
	if value == nil {
		return r, true
	}
	var stored storedRotation
	if err := json.Unmarshal(value, &stored); err != nil || stored.Format != rotationFormat {
		return r, false
	}
	if stored.Exact != nil {
		return stored.Exact.rotation(), true
	}
	return stored.rotation(), true
}

func (r Rotation) encode() []byte {
	stored := r.withoutDevices().stored()
	if stored.Format = rotationFormat; len(r.devices) > 0 {
		stored.Exact = new(r.stored())
	}
	value, _ := json.Marshal(stored) // It has only numbers and digests.
	return value
}

func (s storedRotation) rotation() Rotation {
	r := Rotation{Generation: s.Generation, at: time.UnixMilli(s.At), graceEnds: time.UnixMilli(s.GraceEnds), earlier: s.Earlier}
	for _, d := range s.Devices {
		r.devices = append(r.devices, deviceRotation{d.Device, d.rotation()})
	}
	return r
}

func (r Rotation) stored() storedRotation {
	var s storedRotation
	if r.Generation != 0 {
		s = storedRotation{cutoff: r.cutoff(), At: r.at.UnixMilli(), Earlier: r.earlier}
	}
	for _, d := range r.devices {
		device := d.stored()
		device.Device = d.device
		s.Devices = append(s.Devices, device)
	}
	return s
}
