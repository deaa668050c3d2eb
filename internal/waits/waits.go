// Package waits has the two ways of waiting that background loops share.
package waits

import (
	"context"
	"time"
)

// Sleep waits for d. If ctx ends first, it returns the cause at once.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Wake wakes the goroutine that receives from wake, and never blocks. Give the channel a buffer of one:
// calls that come while the goroutine is busy then wake it once more.
func Wake(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
