package transfer

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/lastword-gateway/lastword/auth"
	"github.com/lastword-gateway/lastword/internal/session/retention"
	"github.com/lastword-gateway/lastword/internal/store"
)

// The shared values that are not rotations.
const (
	// FormatValue has the format of the oldest build that may use the store.
	FormatValue = store.FormatValue
	// WebhookSecretValue signs the calls to backends, unless the settings have a secret for that.
	WebhookSecretValue = "webhook-secret"
)

// travels reports whether a shared value belongs to the data, and not to the store that has it.
func travels(name string) bool {
	return name == WebhookSecretValue || name == retention.RememberedValue || auth.IsRotation(name)
}

func checkValue(name string, value []byte) (err error) {
	const maxBytes = 16 << 20
	switch {
	case !travels(name) || len(value) == 0 || len(name) > 2000 || len(value) > maxBytes:
		return fmt.Errorf("%.100q is not a value that a gateway stores", name)
	case name == retention.RememberedValue:
		_, err = retention.Merge(nil, value)
	case name != WebhookSecretValue:
		_, err = auth.MergeRotations(nil, value)
	}
	return err
}

// eachValue gives visit the values that travel, in the order of their names.
func eachValue(ctx context.Context, st store.Store, visit func(name string, value []byte) error) error {
	var names []string
	for page, more := "", true; more; more = page != "" {
		found, err := store.Bounded(ctx, func(ctx context.Context) (found []string, err error) {
			found, page, err = st.ValueNames(ctx, page)
			return found, err
		})
		if err != nil {
			return err
		}
		names = append(names, slices.DeleteFunc(found, func(name string) bool { return !travels(name) })...)
	}
	slices.Sort(names)
	for batch := range slices.Chunk(slices.Compact(names), 500) {
		values, err := store.Bounded(ctx, func(ctx context.Context) ([][]byte, error) { return st.Values(ctx, batch) })
		for i := 0; i < len(values) && err == nil; i++ {
			if values[i] != nil {
				err = visit(batch[i], values[i])
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func readValue(ctx context.Context, st store.Store, name string) ([]byte, error) {
	values, err := store.Bounded(ctx, func(ctx context.Context) ([][]byte, error) { return st.Values(ctx, []string{name}) })
	if err != nil {
		return nil, err
	}
	return values[0], nil
}

// updateValue sets a value to what next makes of it, and reports whether that changed it.
func updateValue(ctx context.Context, st store.Store, name string, next func(stored []byte) ([]byte, error)) (changed bool, err error) {
	for !changed {
		stored, err := readValue(ctx, st, name)
		if err != nil {
			return false, err
		}
		value, err := next(stored)
		if err != nil || bytes.Equal(value, stored) {
			return false, err
		}
		if changed, err = store.Bounded(ctx, func(ctx context.Context) (bool, error) { return st.Swap(ctx, name, stored, value) }); err != nil {
			return false, err
		}
	}
	return true, nil
}

// What became of a webhook secret that differs from the store's.
const (
	SecretRestored = "restored"
	SecretKept     = "kept"
)

// placeValue merges a rotation, so that no retired token comes back. The webhook secret and the
// lifetimes would change the store for its own sessions, so only an empty one takes them.
func (d *destination) placeValue(ctx context.Context, name string, value []byte) (changed bool, err error) {
	return updateValue(ctx, d.store, name, func(stored []byte) ([]byte, error) {
		switch {
		case name == retention.RememberedValue && !d.wasEmpty:
			return stored, nil
		case name == retention.RememberedValue:
			return retention.Merge(stored, value)
		case name != WebhookSecretValue:
			return auth.MergeRotations(stored, value)
		case bytes.Equal(stored, value):
		case stored != nil && !d.wasEmpty:
			d.secret = SecretKept
			return stored, nil
		default:
			d.secret = SecretRestored
		}
		return value, nil
	})
}
