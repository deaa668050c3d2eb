// Command bench drives Lastword and Centrifugo with the same load on the same Redis,
// prints a table and draws a chart. It also compares live answers with nginx and resumable-stream,
// what conversations cost with the first release, PostgreSQL with Redis, and a Cluster of 3 shards with one of 6.
//
// It runs on Linux, and only over loopback.
//
//	go run ./bench -centrifugo ~/go/bin/centrifugo
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/lastword-gateway/lastword/internal/testkit/pgtest"
)

type options struct {
	ours, release lastword
	peer, delayed centrifugo
	only, chart   string
	hold          string
	runs, tokens  int
	shards        bool
	// limit ends a run that has lost events, and so would wait for ever.
	limit time.Duration
}

func main() {
	var o options
	flag.StringVar(&o.peer.binary, "centrifugo", "", "the Centrifugo binary; without it only Lastword is measured")
	flag.StringVar(&o.delayed.binary, "centrifugo-delayed", "", "a Centrifugo built with a write delay, as in docs/performance.md")
	flag.StringVar(&o.ours.binary, "lastword", "", "the Lastword binary; without it this checkout is built")
	flag.StringVar(&o.release.binary, "release", "", "the binary of the first release, to compare the cost of conversations, or of shards, with")
	flag.IntVar(&o.runs, "runs", 5, "runs of each workload on each system")
	flag.IntVar(&o.tokens, "tokens", 1_800_000, "how many tokens to store before the size of PostgreSQL's tables is measured")
	flag.DurationVar(&o.limit, "limit", 10*time.Minute, "the longest that one run may take")
	flag.StringVar(&o.only, "only", "", "a regular expression for the names of the workloads to run")
	flag.StringVar(&o.chart, "chart", "", "a file for the chart, in SVG")
	flag.BoolVar(&o.shards, "shards", false, "measure the work of each server of a Cluster, and nothing else")
	flag.StringVar(&o.hold, "hold", "", "for the benchmark's own use: hold some of 100,000 sockets")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	if o.hold != "" {
		return hold(ctx, o.hold)
	}
	wanted, err := regexp.Compile(o.only)
	if err != nil || o.runs < 1 {
		return errors.New("-only takes a regular expression, and -runs a number from 1")
	}
	dir, err := os.MkdirTemp("", "lastword-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if o.ours.binary == "" {
		o.ours.binary = filepath.Join(dir, "lastword")
		build := exec.CommandContext(ctx, "go", "build", "-o", o.ours.binary, "github.com/lastword-gateway/lastword/cmd/lastword")
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("building lastword: %w\n%s", err, output)
		}
	}
	if o.shards {
		return compareShards(ctx, os.Stdout, o, dir)
	}
	redis, err := startRedis(ctx, dir)
	if err != nil {
		return err
	}
	defer redis.stop()

	text, err := loadProse(ctx)
	if err != nil {
		return err
	}
	route := httptest.NewServer(text)
	defer route.Close()

	withRoute := o.ours
	withRoute.route = route.URL
	plain, resumable := findProxies(ctx, route.URL)

	var rows []row
	for _, c := range slices.Concat(liveCosts(withRoute, plain, resumable), comparisons(o.ours, o.peer, o.delayed), conversationCosts(o.ours, o.release, route.URL), postgresCosts(o.ours, o.tokens)) {
		if !wanted.MatchString(c.name) || !c.subject.present() {
			continue
		}
		r := row{comparison: c}
		// Interleaved, so that a slow spell of the machine hits both sides.
		for i := range o.runs {
			for side, contender := range []contender{c.subject, c.reference} {
				if !contender.present() {
					continue
				}
				result, err := measure(ctx, setting{redis: redis, prose: text, dir: dir}, contender, o.limit)
				if ctx.Err() != nil {
					return ctx.Err()
				}
				fmt.Fprintf(os.Stderr, "%s, %s, run %d: %s\n", c.name, contender.label, i+1, describe(result, err))
				r.sides[side].add(result, err)
			}
		}
		rows = append(rows, r)
	}
	printTable(os.Stdout, rows)
	if o.chart == "" {
		return nil
	}
	return os.WriteFile(o.chart, drawChart(rows), 0o644)
}

// measure runs one workload on a new process and an empty store.
func measure(ctx context.Context, in setting, c contender, limit time.Duration) (result, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := in.redis.client.FlushAll(ctx).Err(); err != nil {
		return result{}, err
	}
	dir, err := os.MkdirTemp(in.dir, "run")
	if err != nil {
		return result{}, err
	}
	defer os.RemoveAll(dir)
	in.dir = dir
	if l, ours := c.system.(lastword); ours && l.postgres {
		if in.postgres, err = pgtest.Launch(postgresSettings...); err != nil {
			return result{}, err
		}
		defer in.postgres.Remove()
	}
	server, err := c.system.start(ctx, in)
	if err != nil {
		return result{}, err
	}
	defer server.stop()
	t := newTrial(ctx, c.system, server, in)
	defer t.end()
	measured := c.workload(t)
	return measured, context.Cause(t.ctx)
}
