//go:build unix

package faultrun

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/lastword-gateway/lastword/e2e/faultrun/check"
)

// deck is what each device does in a chat, in an order of its own, after its first message.
var deck = []check.Action{
	check.Send, check.Send, check.Interrupt, check.Withdraw, check.Stop,
	check.Edit, check.Regenerate, check.Select, check.EraseMessage,
}

// device is a page of a user's. It acts on what it last loaded, which the other devices may have
// changed since. It repeats a request until it has a response, and judges nothing.
type device struct {
	*chat
	*rand.Rand
	// token may read and send, and erasing may only delete.
	token, erasing string
}

func (d *device) play(ctx context.Context) {
	actions := slices.Clone(deck)
	d.Shuffle(len(actions), func(i, j int) { actions[i], actions[j] = actions[j], actions[i] })
	for _, action := range append([]check.Action{check.Send}, actions...) {
		// Another device often gets in first.
		for range 3 {
			if d.run.windingDown.Load() || !sleep(ctx, d.upTo(400*time.Millisecond)) || d.act(ctx, action) {
				break
			}
		}
	}
}

func (d *device) upTo(longest time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(longest)))
}

// act reports whether it got the action done.
func (d *device) act(ctx context.Context, action check.Action) bool {
	var p page
	if action == check.Edit || action == check.Regenerate || action == check.Select {
		p = d.awaitIdle(ctx, d.token)
	} else {
		p = d.look(ctx, d.token)
	}
	if d.IntN(4) == 0 {
		sleep(ctx, d.upTo(time.Second)) // The page goes stale.
	}
	r := check.Request{Key: d.run.newName("r"), Action: action, Began: p.span.From}
	switch action {
	case check.Send, check.Interrupt:
		return d.send(ctx, r, p)
	case check.Edit, check.Regenerate:
		return d.askAgain(ctx, r, p)
	case check.Withdraw:
		return d.withdraw(ctx, r, p)
	case check.Select:
		return d.selectVersion(ctx, r, p)
	case check.Stop:
		return d.stop(ctx, r, p)
	default:
		return d.erase(ctx, r, p)
	}
}

// request makes a request and records it. Any refusal but one of the codes fails the run.
func (d *device) request(ctx context.Context, r check.Request, method, path, body string, header http.Header, codes ...string) bool {
	by := d.caller(d.token)
	if r.Action == check.EraseMessage {
		by.token = d.erasing
	}
	got, ok := by.insist(ctx, method, path, body, header)
	var result struct {
		Seq, After int
		Head       string
		Queued     bool
	}
	if ok {
		by.decode(fmt.Sprint(r.Action, " ", r.Key, " in ", d.id), got, &result, codes...)
	}
	r.Tries, r.Span, r.Awaited, r.Taken = got.tries, got.span, got.awaited, got.succeeded()
	r.Seq, r.After, r.Head, r.Queued = result.Seq, result.After, result.Head, result.Queued
	d.note(func() { d.record.Requests = append(d.record.Requests, r) })
	return r.Taken
}

func (d *device) command(ctx context.Context, r check.Request, members string) bool {
	return d.request(ctx, r, http.MethodPost, "/v1/sessions/"+d.id+"/commands", fmt.Sprintf(`{"request_id":%q,%s}`, r.Key, members), nil, "not_found")
}

// pick returns the index of one of the entries that suit, or -1.
func (d *device) pick(p page, suits func(i int, e pageEntry) bool) int {
	for _, i := range d.Perm(len(p.Messages)) {
		if suits(i, p.Messages[i]) {
			return i
		}
	}
	return -1
}

// send sends a new message in one of three ways: as a native command, alone in a chat request, or
// after all that the page holds.
func (d *device) send(ctx context.Context, r check.Request, p page) bool {
	when := "queue"
	if r.Action == check.Interrupt {
		when = "interrupt"
	}
	r.Target, r.Text = r.Key, check.Tag(r.Key)
	header := http.Header{"Lastword-On-Busy": {when}}
	switch way := d.IntN(3); {
	case way == 0 && !d.framework:
		return d.command(ctx, r, fmt.Sprintf(`"type":"send","text":%q,"when":%q`, r.Text, when))
	case way == 1:
		header.Set("Lastword-History", "whole")
		return d.ask(ctx, r, nil, header, map[string]any{"trigger": "submit-message"})
	}
	return d.ask(ctx, r, p.Messages, madeFrom(p, header), map[string]any{"trigger": "submit-message"})
}

// askAgain edits one of the user's messages, or regenerates the answer to one.
func (d *device) askAgain(ctx context.Context, r check.Request, p page) bool {
	at := d.pick(p, func(i int, e pageEntry) bool {
		return e.Role == "user" && (r.Action == check.Edit || (i+1 < len(p.Messages) && p.Messages[i+1].Role == "assistant"))
	})
	if at < 0 {
		return false
	}
	r.Target = p.Messages[at].ID
	header := madeFrom(p, http.Header{})
	if r.Action == check.Regenerate {
		return d.ask(ctx, r, p.Messages[:at+1], header, map[string]any{"trigger": "regenerate-message", "messageId": p.Messages[at+1].ID})
	}
	r.Text = check.Tag(r.Target) + r.Key
	return d.ask(ctx, r, p.Messages[:at], header, map[string]any{"trigger": "submit-message", "messageId": r.Target})
}

func madeFrom(p page, header http.Header) http.Header {
	header.Set("Lastword-Head", cmp.Or(p.Head, "none"))
	header.Set("Lastword-Seq", strconv.Itoa(p.Seq))
	return header
}

// ask makes a chat request with some entries and then the request's own text, if it has any.
func (d *device) ask(ctx context.Context, r check.Request, entries []pageEntry, header http.Header, body map[string]any) bool {
	var messages []json.RawMessage
	for _, e := range entries {
		if string(e.Message) != "null" {
			messages = append(messages, e.Message)
		}
	}
	if r.Text != "" {
		messages = append(messages, fmt.Appendf(nil, `{"id":%q,"role":"user","parts":[{"type":"text","text":%q}]}`, r.Target, r.Text))
	}
	body["id"], body["messages"], body["request"] = d.id, messages, r.Key
	data, _ := json.Marshal(body)
	header.Set("Prefer", "respond-async")
	header.Set("Idempotency-Key", r.Key)
	return d.request(ctx, r, http.MethodPost, "/v1/ai-sdk/chat", string(data), header, "turn_in_progress", "withdrawn", "already_resolved")
}

// withdraw takes back a message that waits. If none does, it sends one for the next try.
func (d *device) withdraw(ctx context.Context, r check.Request, p page) bool {
	if len(p.Queue) == 0 {
		r.Action = check.Send
		d.send(ctx, r, p)
		return false
	}
	r.Target = p.Queue[d.IntN(len(p.Queue))].ID
	return d.request(ctx, r, http.MethodDelete, d.path("/queue/"+r.Target), "", nil, "not_found")
}

func (d *device) selectVersion(ctx context.Context, r check.Request, p page) bool {
	at := d.pick(p, func(_ int, e pageEntry) bool { return len(e.Versions) > 1 })
	if at < 0 {
		r.Action = check.Edit
		d.askAgain(ctx, r, p)
		return false
	}
	others := slices.DeleteFunc(p.Messages[at].Versions, func(v string) bool { return v == p.Messages[at].Version })
	r.Target = others[d.IntN(len(others))]
	return d.request(ctx, r, http.MethodPost, d.path("/versions/"+r.Target+"/select"), "", nil, "turn_in_progress", "not_found")
}

func (d *device) stop(ctx context.Context, r check.Request, p page) bool {
	switch {
	case !p.Turn.isOpen():
		return false
	case d.framework:
		return d.request(ctx, r, http.MethodPost, d.path("/stop"), "", nil, "not_found")
	}
	return d.command(ctx, r, `"type":"cancel"`)
}

// erase erases a message, and then looks for its text.
func (d *device) erase(ctx context.Context, r check.Request, p page) bool {
	at := d.pick(p, func(i int, e pageEntry) bool {
		return check.Names(string(e.Message)) != nil && (i < len(p.Messages)-1 || !p.Turn.isOpen())
	})
	if at < 0 {
		return false
	}
	r.Target, r.Text = p.Messages[at].ID, check.Tag(check.Names(string(p.Messages[at].Message))[0])
	if !d.request(ctx, r, http.MethodDelete, d.path("/messages/"+r.Target), "", nil, "turn_in_progress", "not_found") {
		return false
	}
	time.Sleep(time.Millisecond) // The record's times must show that the reading came afterwards.
	d.search(ctx, d.token, []string{d.logRoute(), d.exportRoute()}[d.IntN(2)])
	return true
}
