package demo

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastword-gateway/lastword/client"
)

const (
	wordInterval = 70 * time.Millisecond

	// A flood must outgrow the buffers of the kernel and the browser before it
	// reaches the gateway's budget. Two stay within the default retention.
	floodEventBytes = 64 << 10
	floodEvents     = 256
	maxFloods       = 2
)

type object = map[string]any

// record is the agent's own account of a run, against which the page checks its
// transcript. It does not pass through the gateway.
type record struct {
	Done bool `json:"done"`
	// Seq is the session's head when the run was done.
	Seq      int64    `json:"seq"`
	Messages []string `json:"messages"`
	// Jobs holds the final status of each job.
	Jobs map[string]string `json:"jobs"`
}

// run is one playing of the script.
type run struct {
	gateway *client.Client
	session string
	floods  atomic.Int32

	mu     sync.Mutex
	record record
}

func newRun(gateway *client.Client, session string) *run {
	return &run{gateway: gateway, session: session, record: record{Jobs: map[string]string{}}}
}

func (r *run) note(change func(*record)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.record)
}

func (r *run) snapshot() (copied record) {
	r.note(func(current *record) {
		copied = record{current.Done, current.Seq, slices.Clone(current.Messages), maps.Clone(current.Jobs)}
	})
	return copied
}

func (r *run) play(ctx context.Context) error {
	publisher, err := r.gateway.NewPublisher(ctx, r.session, client.PublisherOptions{})
	if err != nil {
		return err
	}
	actor := &agent{run: r, publisher: publisher}
	repairExport(actor)
	receipt, err := publisher.Close()
	if err = cmp.Or(actor.err, err); err == nil {
		r.note(func(current *record) { current.Done, current.Seq = true, receipt.Seq })
	}
	return err
}

// flood adds a tool call that reports far more progress than a stalled viewer's
// budget holds. It returns how many bytes that was: none, after maxFloods.
func (r *run) flood(ctx context.Context) (int, error) {
	count := r.floods.Add(1)
	if count > maxFloods {
		return 0, nil
	}
	publisher, err := r.gateway.NewPublisher(ctx, r.session, client.PublisherOptions{})
	if err != nil {
		return 0, err
	}
	actor := &agent{run: r, publisher: publisher}
	const logLine = "export: one more line of debug\n"
	lines := strings.Repeat(logLine, floodEventBytes/len(logLine))
	call := actor.begin(fmt.Sprint("flood-", count), "dump_debug_log", object{"level": "trace"})
	for range floodEvents {
		call.emit("tool.progress", object{"lines": lines})
	}
	call.complete(object{"bytes": floodEvents * len(lines)})
	_, err = publisher.Close()
	return floodEvents * len(lines), cmp.Or(actor.err, err)
}

// agent has the verbs of a script. After the first failure they do nothing.
type agent struct {
	run       *run
	publisher *client.Publisher
	messages  int
	err       error
}

func (a *agent) emit(eventType string, fields object) {
	if a.err == nil {
		fields["type"] = eventType
		a.err = a.publisher.Send(fields)
	}
}

func (a *agent) wait(d time.Duration) {
	select {
	case <-time.After(d):
	case <-a.publisher.Done():
	}
}

// say streams text a word at a time. Its completion does not repeat the text, so
// a viewer has it right only if every delta arrived once and in order.
func (a *agent) say(text string) {
	a.messages++
	id := fmt.Sprint("message-", a.messages)
	for word := range strings.SplitAfterSeq(text, " ") {
		a.emit("assistant.delta", object{"id": id, "text": word})
		a.wait(wordInterval)
	}
	a.emit("assistant.completed", object{"id": id})
	a.run.note(func(current *record) { current.Messages = append(current.Messages, text) })
}

func (a *agent) finishJob(job, status string, outcome object) {
	outcome["job"], outcome["status"] = job, status
	a.emit("background.updated", object{"outcomes": []object{outcome}})
	a.run.note(func(current *record) { current.Jobs[job] = status })
}

type toolCall struct {
	agent    *agent
	id, name string
}

func (a *agent) begin(id, name string, input object) toolCall {
	call := toolCall{a, id, name}
	call.emit("tool.started", object{"input": input})
	return call
}

func (c toolCall) emit(eventType string, fields object) {
	fields["call_id"], fields["name"] = c.id, c.name
	c.agent.emit(eventType, fields)
}

// complete ends the call, which leaves the named jobs running.
func (c toolCall) complete(output object, jobs ...string) {
	for _, job := range jobs {
		c.agent.emit("job.changed", object{"call_id": c.id, "change": object{"job": job, "status": "running"}})
	}
	c.emit("tool.completed", object{"success": true, "output": output})
}
