package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// The work of each server of a Cluster, for the same commits with 3 shards and with 6.

const (
	shardedSessions, commitsEach = 1200, 40
	commitsPerSecond             = 2000
	shardsIdleTime               = 10 * time.Second
)

// clustered is Lastword on a Cluster.
type clustered struct {
	label string
	lastword
	// upgrading starts it on a store that still admits nodes of format 1.
	upgrading bool
}

// shardRun has each server's work for one commit, and the commands a second of an idle node on all.
type shardRun struct {
	each []work
	idle float64
}

func compareShards(ctx context.Context, out io.Writer, o options, dir string) error {
	fmt.Fprint(out, "| build | shards | commands on each server | CPU of each, in µs | bus bytes from each | idle: commands a second, in all |\n| --- | --- | --- | --- | --- | --- |\n")
	for _, c := range []clustered{{"the release", o.release, false}, {"this one, in format 1", o.ours, true}, {"this one", o.ours, false}} {
		for _, shards := range []int{3, 6} {
			var runs []shardRun
			for i := 0; i < o.runs && c.present(); i++ {
				run, err := c.measure(ctx, dir, shards, o.limit)
				if err != nil {
					return fmt.Errorf("%s on %d shards: %w", c.label, shards, err)
				}
				fmt.Fprintf(os.Stderr, "%s, %d shards, run %d: %.1f\n", c.label, shards, i+1, run)
				runs = append(runs, run)
			}
			if runs != nil {
				fmt.Fprintf(out, "| %s | %d | %s |\n", c.label, shards, shardCells(runs))
			}
		}
	}
	return nil
}

// shardCells has the medians of the runs.
func shardCells(runs []shardRun) string {
	medianOf := func(value func(shardRun) float64) float64 {
		values := make([]float64, len(runs))
		for i, run := range runs {
			values[i] = value(run)
		}
		return median(values)
	}
	var cells []string
	for kind, format := range []string{"%.1f", "%.0f", "%.0f"} {
		var figures []string
		for server := range runs[0].each {
			figures = append(figures, fmt.Sprintf(format, medianOf(func(r shardRun) float64 { return r.each[server][kind] })))
		}
		cells = append(cells, strings.Join(figures, ", "))
	}
	return strings.Join(append(cells, figure(medianOf(func(r shardRun) float64 { return r.idle }))), " | ")
}

func (c clustered) measure(ctx context.Context, dir string, shards int, limit time.Duration) (run shardRun, err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if dir, err = os.MkdirTemp(dir, "cluster"); err != nil {
		return run, err
	}
	servers, err := startCluster(ctx, dir, shards)
	defer servers.stop()
	if err != nil {
		return run, err
	}
	if c.settings = []string{"LASTWORD_STORE=redis+cluster://" + servers[0].addr}; c.upgrading {
		client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{servers[0].addr}})
		defer client.Close()
		if err := client.HSet(ctx, "lastword:{/values}", "format", 1).Err(); err != nil {
			return run, err
		}
	}
	in := setting{redis: servers[0], dir: dir}
	node, err := c.start(ctx, in)
	if err != nil {
		return run, err
	}
	defer node.stop()
	t := newTrial(ctx, c.lastword, node, in)
	defer t.end()

	for _, w := range t.workDuring(servers, shardsIdleTime.Seconds(), func() { time.Sleep(shardsIdleTime) }) {
		run.idle += w[0]
	}
	sources := newSources(shardedSessions)
	viewers := t.watch(sources, 1)
	run.each = t.workDuring(servers, shardedSessions*commitsEach, func() {
		playTurns(t, sources)
		t.awaitAll(viewers)
	})
	return run, context.Cause(t.ctx)
}

// workDuring returns each server's work for one of so many things.
func (t *trial) workDuring(servers cluster, count float64, do func()) []work {
	before, err := servers.workOfEach(t.ctx)
	t.check(err)
	do()
	after, err := servers.workOfEach(t.ctx)
	if !t.check(err) {
		return nil
	}
	for i := range after {
		for kind := range after[i] {
			after[i][kind] = (after[i][kind] - before[i][kind]) / count
		}
	}
	return after
}

// playTurns gives each session one turn, at a steady pace and with a request for each event. A turn's
// start and end change the session's status. A lease follows, which sets a deadline.
func playTurns(t *trial, sources []*source) {
	const interval = producers * time.Second / commitsPerSecond
	groups, start := slices.Collect(slices.Chunk(sources, len(sources)/producers)), time.Now()
	parallel(len(groups), func(i int) {
		p, due := t.newProducer(), start.Add(time.Duration(i)*interval/producers)
		for step := range commitsEach {
			for _, s := range groups[i] {
				due = due.Add(interval)
				time.Sleep(time.Until(due))
				switch step {
				case 0:
					p.publish(item{s.name, [][]byte{[]byte(`{"type":"turn.started","turn_id":"t"}`)}})
				case commitsEach - 1:
					p.request("POST /v1/sessions/"+s.name+"/lease", []byte(`{"owner":"next"}`))
				case commitsEach - 2:
					p.publish(item{s.name, [][]byte{[]byte(`{"type":"turn.completed","turn_id":"t"}`)}})
				default:
					p.publish(s.next(1, due))
				}
			}
		}
	})
}
