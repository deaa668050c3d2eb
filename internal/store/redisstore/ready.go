package redisstore

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
)

// primaryScript does nothing. It declares that it may write, so a replica refuses it.
const primaryScript = "#!lua flags=allow-oom\nreturn 1"

// clockReading is how far a primary's clock is ahead of ours, give or take a round trip.
type clockReading struct {
	shard
	ahead, roundTrip time.Duration
}

// readClock measures the offset of Redis's clock, on the first shard that answers as a primary. It
// returns all that do, and with them the error of any other.
func (s *Store) readClock(ctx context.Context) ([]clockReading, error) {
	readings, err := askEachShard(ctx, s, func(ctx context.Context, one shard) (clockReading, error) {
		pipe := one.server.Pipeline()
		pipe.Eval(ctx, primaryScript, []string{one.key})
		theirs, sent := pipe.Time(ctx), time.Now()
		_, err := pipe.Exec(ctx)
		roundTrip := time.Since(sent)
		return clockReading{one, theirs.Val().Sub(sent.Add(roundTrip / 2)), roundTrip}, err
	})
	// Changes that are within the measurement's error are ignored, so that Now does not jitter.
	if len(readings) > 0 && (readings[0].ahead-time.Duration(s.clockAhead.Load())).Abs() > readings[0].roundTrip+time.Millisecond {
		s.clockAhead.Store(int64(readings[0].ahead))
	}
	return readings, err
}

// Now implements store.Sessions.
func (s *Store) Now() time.Time { return time.Now().Add(time.Duration(s.clockAhead.Load())) }

// Ready implements store.Store. A Cluster that serves some of its shards is ready, since no other
// node would do better. Each of those must have the awaited replicas.
func (s *Store) Ready(ctx context.Context) error {
	primaries, err := s.readClock(ctx)
	switch {
	case len(primaries) == 0:
		return err
	case !s.isLinked():
		return errors.New("the notification link to Redis is down")
	case s.awaitReplicas == 0:
		return nil
	}
	var confirming errgroup.Group
	for _, primary := range primaries {
		confirming.Go(func() error {
			_, err := s.doOn(ctx, primary.server, &operation{key: primary.key, args: []any{"ping"}, writes: true})
			return err
		})
	}
	return confirming.Wait()
}
