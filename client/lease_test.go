package client_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/client"
)

func (f *fixture) acquire(options client.LeaseOptions) *client.Lease {
	return must(f.Acquire(f.t.Context(), "chat", options))
}

func (f *fixture) holder(options client.LeaseOptions) *client.Holder {
	f.t.Helper()
	_, err := f.Acquire(f.t.Context(), "chat", options)
	refusal, ok := errors.AsType[*client.Error](err)
	if !ok || refusal.Holder == nil {
		f.t.Fatalf("got %v, want a refusal with a holder", err)
	}
	return refusal.Holder
}

func TestALeaseKeepsOthersOutUntilReleased(t *testing.T) {
	f := newFixture(t)
	lease := f.acquire(client.LeaseOptions{Owner: "a", TTL: time.Hour})
	holder := f.holder(client.LeaseOptions{Owner: "a"})
	if holder.Reason != "lease_active" || holder.Fence != lease.Fence() || !strings.HasPrefix(holder.Owner, "a#") ||
		holder.Controller != nil || time.Until(holder.ExpiresAt) < time.Minute {
		t.Errorf("holder %+v", holder)
	}
	_, err := f.Publish(t.Context(), "chat", delta("stranger"))
	expectRefusal(t, err, "fenced", "fence")
	must(lease.Publish(t.Context(), delta("mine")))

	if err := errors.Join(lease.Release(t.Context()), lease.Release(t.Context())); err != nil || lease.Context().Err() == nil {
		t.Errorf("releasing gave %v, and the context %v", err, lease.Context().Err())
	}
	f.acquire(client.LeaseOptions{})
	if text, _ := f.replay(); text != "mine" {
		t.Errorf("text %q", text)
	}
}

func TestALeaseIsRenewedThroughAnOutageUntilFenced(t *testing.T) {
	f := newFixture(t)
	first := f.acquire(client.LeaseOptions{TTL: 100 * time.Millisecond, Controller: map[string]int{"pid": 7}})
	f.lose.Store(2)
	// Every request takes one off, so this is three renewals after the lost ones.
	for f.lose.Load() > -3 && first.Context().Err() == nil {
		time.Sleep(time.Millisecond)
	}
	holder := f.holder(client.LeaseOptions{})
	if string(holder.Controller) != `{"pid":7}` || first.Context().Err() != nil {
		t.Fatalf("holder %+v, cause %v", holder, context.Cause(first.Context()))
	}

	second := f.acquire(client.LeaseOptions{Evidence: &client.Evidence{Fence: holder.Fence, Reason: "controller_process_dead"}, TTL: time.Hour})
	<-first.Context().Done()
	expectRefusal(t, context.Cause(first.Context()), "fenced", "stop writing")
	if err := first.Release(t.Context()); err != nil {
		t.Error(err)
	}

	f.acquire(client.LeaseOptions{Force: true})
	_, err := second.Publish(t.Context(), delta("late"))
	expectRefusal(t, err, "fenced", "stop writing")
	expectRefusal(t, context.Cause(second.Context()), "fenced", "stop writing")
}

func TestAGrantWhoseAnswerWasLostIsTakenUp(t *testing.T) {
	f := newFixture(t)
	f.lose.Store(1)
	must(f.acquire(client.LeaseOptions{Controller: map[string]int{"pid": 7}}).Publish(t.Context(), delta("a")))
}

func TestASuccessorResumesAKeyWhereItStopped(t *testing.T) {
	f := newFixture(t)
	words := []string{"a", "b", "c", "d", "e"}
	for _, run := range []struct{ taken, from, to int64 }{{0, 0, 2}, {2, 2, 3}, {3, 1, 5}} {
		lease := f.acquire(client.LeaseOptions{Force: true, Continues: true})
		if taken := must(f.Taken(t.Context(), "chat", "spool")); taken != run.taken {
			t.Fatalf("taken %d, want %d", taken, run.taken)
		}
		publisher := must(f.NewPublisher(t.Context(), "chat", client.PublisherOptions{Key: "spool", Offset: run.from, Fence: lease.Fence()}))
		for _, word := range words[run.from:run.to] {
			_ = publisher.Send(delta(word))
		}
		must(publisher.Close())
	}
	if text, _ := f.replay(); text != "abcde" {
		t.Errorf("text %q", text)
	}
}
