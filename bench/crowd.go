package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"
)

// crowd is more idle sockets than one process may have open. They are spread evenly over nodes that share
// a Redis, and each node's are held by a copy of this program.
type crowd struct {
	of             lastword
	nodes, sockets int
}

// memory is resident kilobytes for each socket. The CPU is for each socket and second.
func (c crowd) memory(t *trial) result {
	nodes := []*process{t.server}
	for len(nodes) < c.nodes {
		node, err := c.of.start(t.ctx, t.setting)
		if t.check(err); err != nil {
			return result{}
		}
		defer node.stop()
		nodes = append(nodes, node)
	}
	total := func() (kilobytes, cpuSeconds float64) {
		for _, node := range nodes {
			stat := statOf(node.pid())
			kilobytes, cpuSeconds = kilobytes+float64(stat.ResidentMemory())/1000, cpuSeconds+stat.CPUTime()
		}
		return kilobytes, cpuSeconds
	}
	empty, _ := total()
	var holders []*exec.Cmd
	for i, node := range nodes {
		holders = append(holders, startHolder(t, node.addr, i*c.sockets/c.nodes, (i+1)*c.sockets/c.nodes))
	}
	time.Sleep(idleTime)
	_, cpuBefore := total()
	socketSeconds := c.sockets * int(idleTime.Seconds())
	r := t.serverCPU(socketSeconds, func() { time.Sleep(idleTime) })
	full, cpuAfter := total()
	r.value, r.cpu[0] = (full-empty)/float64(c.sockets), (cpuAfter-cpuBefore)*1e6/float64(socketSeconds)

	// Each socket must still get its event.
	p := t.newProducer()
	for sources := range slices.Chunk(newSources(c.sockets), 100) {
		p.publish(nextOf(sources, 1, time.Now())...)
	}
	for _, holder := range holders {
		t.check(holder.Wait())
	}
	return r
}

const holdFormat = "%s %d %d"

// startHolder returns once the sessions from first to before end each have a socket.
func startHolder(t *trial, addr string, first, end int) *exec.Cmd {
	self, _ := os.Executable() // Without one, Start fails.
	holder := exec.CommandContext(t.ctx, self, "-hold", fmt.Sprintf(holdFormat, addr, first, end))
	holder.Stderr = os.Stderr
	output, err := holder.StdoutPipe()
	if t.check(err) && t.check(holder.Start()) && !bufio.NewScanner(output).Scan() {
		t.fail(errors.New("the sockets could not be opened"))
	}
	return holder
}

// hold is the program that startHolder runs. It prints a line when its sockets are open, and ends when each has had an event.
func hold(ctx context.Context, order string) error {
	var addr string
	var first, end int
	if _, err := fmt.Sscanf(order, holdFormat, &addr, &first, &end); err != nil {
		return fmt.Errorf("-hold: %w", err)
	}
	t := newTrial(ctx, lastword{}, &process{addr: addr}, setting{})
	defer t.end()
	sources := newSources(end)[first:]
	viewers := t.newViewers(sources, 1)
	for i, v := range viewers {
		v.token, v.source.made = mintToken(first+i), 1
	}
	t.follow(viewers)
	if t.check(nil) {
		fmt.Println("ready")
	}
	t.awaitAll(viewers)
	return context.Cause(t.ctx)
}
