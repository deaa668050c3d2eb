package redisstore

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/waits"
)

const (
	// Two senders keep Redis busy while a reply is parsed; more make batches smaller.
	sendersPerPipeline = 2
	maxBatchOperations = 512
	slotMoveWait       = 20 * time.Millisecond
)

// operation is one Redis command, queued for a pipeline.
type operation struct {
	// key routes it in a Cluster, where all its keys are of one slot.
	key  string
	args []any
	// script is set when args are an EVALSHA.
	script *script
	// writes is true if the command succeeds only once the awaited replicas have it.
	writes bool
	// erases is true if it also awaits the other connected replicas.
	erases bool
	// activity has the entries for recordActivity.
	activity []redis.Z
	// staysInShard is true if those wait on the server until they are collected.
	staysInShard bool

	abandoned <-chan struct{}
	command   *redis.Cmd
	done      chan struct{}
}

// pipeline sends the operations of many sessions to one server in one round trip. An
// operation waits only for a free sender, never for a batch to fill. Reads and writes
// have separate pipelines, so that a wave of replays does not delay commits. So do erases,
// which wait for more replicas.
type pipeline struct {
	server         *redis.Client
	writes, erases bool
}

// do runs an operation and waits for its result.
func (s *Store) do(ctx context.Context, c *operation) (result any, err error) {
	err = s.throughSlotMoves(ctx, func() error {
		server, err := s.serverOf(ctx, c.key)
		if err == nil {
			result, err = s.doOn(ctx, server, c)
		}
		return err
	})
	return result, err
}

// serverOf returns the primary that has a key. Commands are routed here and not by the
// library, since WAIT covers only its own connection.
func (s *Store) serverOf(ctx context.Context, key string) (*redis.Client, error) {
	if s.cluster != nil {
		return s.cluster.MasterForKey(ctx, key)
	}
	server, _ := s.client.(*redis.Client)
	return server, nil
}

// throughSlotMoves repeats a call while a Cluster refuses it because a slot is moving. A
// session's keys may then be on two servers, and neither runs its scripts.
func (s *Store) throughSlotMoves(ctx context.Context, call func() error) error {
	for {
		err := call()
		if err == nil || s.cluster == nil {
			return err
		}
		s.cluster.ReloadState(ctx)
		if !isSlotMove(err) {
			return err
		}
		if waits.Sleep(ctx, slotMoveWait) != nil {
			return err
		}
	}
}

func isSlotMove(err error) bool {
	return err != nil && slices.ContainsFunc([]string{"MOVED", "ASK", "TRYAGAIN"}, func(reply string) bool { return redis.HasErrorPrefix(err, reply) })
}

func (s *Store) doOn(ctx context.Context, server *redis.Client, c *operation) (any, error) {
	c.abandoned, c.done = ctx.Done(), make(chan struct{})
	for queue := s.queueOf(pipeline{server, c.writes, c.erases}); ; queue = nil {
		select {
		case queue <- c:
		case <-c.done:
			return c.command.Result()
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-s.running.Done():
			return nil, redis.ErrClosed
		}
	}
}

// queueOf starts a pipeline at its first use.
func (s *Store) queueOf(p pipeline) chan *operation {
	s.mu.Lock()
	defer s.mu.Unlock()
	queue := s.queues[p]
	if queue != nil || s.running.Err() != nil {
		return queue
	}
	queue = make(chan *operation, maxBatchOperations)
	s.queues[p] = queue
	for range sendersPerPipeline {
		s.workers.Go(func() {
			for batch := s.nextBatch(queue); batch != nil; batch = s.nextBatch(queue) {
				batch = slices.DeleteFunc(batch, (*operation).isAbandoned)
				s.send(p, batch)
				for _, c := range batch {
					close(c.done)
				}
			}
		})
	}
	return queue
}

// nextBatch returns nil once the store is closed.
func (s *Store) nextBatch(queue chan *operation) []*operation {
	var batch []*operation
	select {
	case first := <-queue:
		batch = append(make([]*operation, 0, 1+len(queue)), first)
	case <-s.running.Done():
		return nil
	}
	for len(batch) < maxBatchOperations {
		select {
		case next := <-queue:
			batch = append(batch, next)
		default:
			return batch
		}
	}
	return batch
}

func (s *Store) send(p pipeline, batch []*operation) {
	ctx, cancel := context.WithTimeout(s.running, store.Timeout)
	defer cancel()
	pipe, replicas := p.server.Pipeline(), s.replicasToAwait(ctx, p)
	finishActivity := s.recordActivity(ctx, p.server, pipe, batch)
	for _, c := range batch {
		c.command = pipe.Do(ctx, c.request()...)
	}
	s.exec(ctx, pipe, batch, replicas)
	finishActivity()

	// A restarted or newly promoted Redis has no scripts, and a pipeline has no
	// fallback of its own. EVAL both runs and loads one.
	var again []*operation
	for _, c := range batch {
		if err := c.command.Err(); err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") {
			c.command = pipe.Do(ctx, append([]any{"eval", c.script.source}, c.args[2:]...)...)
			again = append(again, c)
		}
	}
	s.exec(ctx, pipe, again, replicas)
}

// exec runs the pipeline, and leaves each operation with its result or its error.
func (s *Store) exec(ctx context.Context, pipe redis.Pipeliner, operations []*operation, replicas int) {
	if len(operations) == 0 {
		return
	}
	confirmed := queueWait(ctx, pipe, operations[0].key, replicas)
	_, failure := pipe.Exec(ctx)
	unreplicated := confirmed()
	for _, c := range operations {
		switch {
		case c.command.Err() != nil:
			s.noteIfFull(c.command.Err())
		case c.command.Val() == nil:
			c.command.SetErr(failure)
		default:
			c.command.SetErr(unreplicated)
		}
	}
}

func (c *operation) isAbandoned() bool {
	select {
	case <-c.abandoned:
		return true
	default:
		return false
	}
}

// script is a Lua script that is called through a pipeline.
type script struct {
	source string
	hash   any
	writes bool
}

func newScript(source string, writes bool) *script {
	return &script{source: source, hash: redis.NewScript(source).Hash(), writes: writes}
}

// on returns an operation that runs the script on keys. Add its arguments by calling
// with.
func (s *script) on(keys ...string) *operation {
	const usualArguments = 16
	args := append(make([]any, 0, len(keys)+usualArguments), "evalsha", s.hash, len(keys))
	c := &operation{args: args, script: s, writes: s.writes}
	for _, key := range keys {
		c.key, c.args = key, append(c.args, key)
	}
	return c
}

func (c *operation) with(args ...any) *operation {
	c.args = append(c.args, args...)
	return c
}
