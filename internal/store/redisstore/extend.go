package redisstore

import (
	"context"
	_ "embed"
	"encoding/binary"
	"math"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lastword-gateway/lastword/internal/store"
)

// Most commits hold a few deltas, and only append to the tail and notify viewers. Such a
// commit is called an extension. Many extensions share one call of extend.lua, which
// saves Redis the cost of a script call for each. If the script declines one, as when the
// version does not match, it is sent to commit.lua with the same version id.
//
// extend.lua does not check for evicted keys, and touches keys in many slots. So it is
// used only on a Redis that is known not to evict, and is not sharded.

const (
	maxWaitingExtensions = 16 << 10
	maxExtensionBytes    = 1 << 20
)

var (
	//go:embed extend.lua
	extendSource string
	extendScript = newScript(extendSource, true)
)

type extension struct {
	commit   *store.Commit
	version  store.Version
	deadline time.Time
	done     store.Done
	timeout  *time.Timer
	// claimed is set by whichever of the timeout and the sender gets to call done.
	claimed atomic.Bool
}

func newExtension(commit *store.Commit, version store.Version, deadline time.Time, done store.Done) *extension {
	e := &extension{commit: commit, version: version, deadline: deadline, done: done}
	e.timeout = time.AfterFunc(time.Until(deadline), func() {
		if !e.claimed.Swap(true) {
			done("", context.DeadlineExceeded)
		}
	})
	return e
}

// StartCommit implements store.Sessions.
func (s *Store) StartCommit(commit *store.Commit, deadline time.Time, done store.Done) {
	if !s.mayExtend.Load() || !s.onlyExtends(commit) {
		store.CommitAsync(s.Commit, commit, deadline, done)
		return
	}
	e := newExtension(commit, s.versions.Next(), deadline, done)
	select {
	case s.extensions <- e:
	default:
		if e.claim() {
			s.commitInFull(e)
		}
	}
}

func (s *Store) onlyExtends(c *store.Commit) bool {
	return s.versions.Made(c.Prev) && !c.ReserveRetry && !c.Erases() && c.State == nil &&
		len(c.Tail.Append) > 0 && !c.Tail.Clear && !c.Keys.Clear &&
		c.Trim == [store.Lanes]uint64{} && len(c.Blocks[0])+len(c.Blocks[1])+len(c.Records) == 0 &&
		len(c.Replace[0])+len(c.Replace[1]) == 0 &&
		len(c.Notifications) == 1 && c.Due.IsZero() && len(c.Fired) == 0
}

func (e *extension) claim() bool {
	e.timeout.Stop()
	return !e.claimed.Swap(true)
}

func (s *Store) commitInFull(e *extension) {
	store.CommitAsync(func(ctx context.Context, commit *store.Commit) (store.Version, error) {
		return s.commitAs(ctx, commit, e.version)
	}, e.commit, e.deadline, e.done)
}

// sendExtensions runs until the store is closed.
func (s *Store) sendExtensions(p pipeline) {
	var batch []*extension
	var packed []byte
	for {
		select {
		case e := <-s.extensions:
			// Yield once, so that runnable goroutines can add to the batch without a timed wait.
			runtime.Gosched()
			for batch, packed = batch[:0], packed[:0]; e != nil; e = s.nextExtension(len(batch), len(packed)) {
				if !e.claimed.Load() {
					batch, packed = append(batch, e), s.pack(packed, e)
				}
			}
			if len(batch) > 0 {
				s.extend(p, batch, packed)
			}
			clear(batch)
		case <-s.running.Done():
			return
		}
	}
}

// nextExtension returns nil if none waits, or the batch is full.
func (s *Store) nextExtension(count, bytes int) *extension {
	if count < maxBatchOperations && bytes < maxExtensionBytes {
		select {
		case e := <-s.extensions:
			return e
		default:
		}
	}
	return nil
}

func (s *Store) pack(dst []byte, e *extension) []byte {
	c, notification := e.commit, e.commit.Notifications[0]
	var name [128]byte
	dst = appendSized(appendSized(dst, c.Prev), e.version)
	dst = appendSized(appendSized(dst, c.Head), c.HotState)
	dst = appendSized(appendSized(dst, c.Tail.Append), c.Keys.Append)
	dst = appendSized(appendSized(dst, append(append(name[:0], s.keys.channelStem...), notification.Topic...)), notification.Payload)
	expiry := s.expiryOf(c)
	return appendNumber(appendSized(dst, strconv.AppendInt(name[:0], expiry.ttl, 10)), expiry.renewBefore)
}

// appendNumber appends a number as Lua holds it.
func appendNumber(dst []byte, n int64) []byte {
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(float64(n)))
}

func appendSized[T ~string | ~[]byte](dst []byte, value T) []byte {
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(value))), value...)
}

func (s *Store) extend(p pipeline, batch []*extension, packed []byte) {
	var name [128]byte
	keys := make([]string, 0, keysKey*len(batch)+1)
	for _, e := range batch {
		for place := metaKey; place <= keysKey; place++ {
			keys = append(keys, string(s.keys.appendKey(name[:0], e.commit.Session, place)))
		}
	}
	c := extendScript.on(append(keys, s.keys.unsettled())...).with(packed)
	c.activity = make([]redis.Z, 0, len(batch))
	for _, e := range batch {
		c.activity = appendActivity(c.activity, e.commit)
	}
	s.send(p, []*operation{c})

	left, err := c.command.Int64Slice()
	for i, e := range batch {
		declined := len(left) > 0 && left[0] == int64(i)
		if declined {
			left = left[1:]
		}
		switch {
		case !e.claim():
		case err != nil:
			e.done("", err)
		case declined:
			s.commitInFull(e)
		default:
			e.done(e.version, nil)
		}
	}
}
