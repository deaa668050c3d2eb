package redisstore

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/lastword-gateway/lastword/internal/store"
)

const (
	// Two senders keep Redis busy while a reply is parsed; more make batches smaller.
	sendersPerPipeline = 2
	maxCallsPerBatch   = 512
)

// pipeline sends the script calls of many sessions in one round trip. A call waits
// only for a free sender, never for company.
type pipeline struct {
	calls  chan *call
	closed <-chan struct{}
}

type call struct {
	script  *script
	args    []any
	listing listing

	abandoned <-chan struct{}
	command   *redis.Cmd
	done      chan struct{}
}

func (s *Store) startPipeline(ctx context.Context) *pipeline {
	p := &pipeline{calls: make(chan *call, maxCallsPerBatch), closed: ctx.Done()}
	for range sendersPerPipeline {
		s.workers.Go(func() {
			for batch := p.nextBatch(); batch != nil; batch = p.nextBatch() {
				s.send(ctx, batch)
			}
		})
	}
	return p
}

func (p *pipeline) do(ctx context.Context, c *call) (any, error) {
	c.abandoned, c.done = ctx.Done(), make(chan struct{})
	for queue := p.calls; ; queue = nil {
		select {
		case queue <- c:
		case <-c.done:
			return c.command.Result()
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-p.closed:
			return nil, redis.ErrClosed
		}
	}
}

// nextBatch returns nil once the store is closed.
func (p *pipeline) nextBatch() []*call {
	var batch []*call
	select {
	case first := <-p.calls:
		batch = append(batch, first)
	case <-p.closed:
		return nil
	}
	for len(batch) < maxCallsPerBatch {
		select {
		case next := <-p.calls:
			batch = append(batch, next)
		default:
			return batch
		}
	}
	return batch
}

func (s *Store) send(ctx context.Context, batch []*call) {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	batch = slices.DeleteFunc(batch, (*call).isAbandoned)
	pipe := s.client.Pipeline()
	s.queueListings(ctx, pipe, batch)
	for _, c := range batch {
		c.command = pipe.Do(ctx, c.args...)
	}
	s.exec(ctx, pipe, batch)

	// A restarted or newly promoted Redis has no scripts, and a pipeline has no
	// fallback of its own. EVAL both runs and loads one.
	var again []*call
	for _, c := range batch {
		if redis.HasErrorPrefix(c.command.Err(), "NOSCRIPT") {
			c.command = pipe.Do(ctx, append([]any{"eval", c.script.source}, c.args[2:]...)...)
			again = append(again, c)
		}
	}
	s.exec(ctx, pipe, again)
	for _, c := range batch {
		close(c.done)
	}
}

// exec leaves each call with its result or its error.
func (s *Store) exec(ctx context.Context, pipe redis.Pipeliner, calls []*call) {
	_, err := pipe.Exec(ctx)
	for _, c := range calls {
		if c.command.Val() == nil && c.command.Err() == nil {
			c.command.SetErr(err)
		}
	}
}

func (c *call) isAbandoned() bool {
	select {
	case <-c.abandoned:
		return true
	default:
		return false
	}
}
