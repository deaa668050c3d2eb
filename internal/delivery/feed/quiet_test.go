package feed_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/internal/session/writer"
	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/testkit/deliverytest"
	"github.com/lastword-gateway/lastword/internal/testkit/writertest"
)

const idleViewers = 300

// amongIdleViewers runs a test once each of many sessions has a viewer, and has long been quiet.
func amongIdleViewers(t *testing.T, test func(f *fixture, readers []*reader)) {
	deliverytest.Fake(t, func(t *testing.T) {
		f := newFixture(t, ample)
		readers := make([]*reader, idleViewers)
		for i := range readers {
			readers[i] = f.live(false, strconv.Itoa(i))
		}
		time.Sleep(time.Minute)
		test(f, readers)
	})
}

func TestIdleSubscriptionsCostFewReads(t *testing.T) {
	amongIdleViewers(t, func(f *fixture, _ []*reader) {
		const rounds = 36
		before := f.Reads.Load()
		for range rounds {
			f.Publish("unwatched", deliverytest.Event("note", "x"))
			time.Sleep(10 * time.Second)
		}
		if reads := f.Reads.Load() - before; reads > idleViewers*rounds/15 {
			t.Errorf("%d reads", reads)
		}
	})
}

func TestLostLastNotificationsAreFoundInOneRound(t *testing.T) {
	// These are within the directory's first page, past it, and too many to be worth listing.
	for _, lost := range []int{1, 60, idleViewers} {
		amongIdleViewers(t, func(f *fixture, readers []*reader) {
			f.Copies.Store(0)
			for i := range lost {
				f.Publish(strconv.Itoa(i), deliverytest.Event("note", "x"))
			}
			time.Sleep(10 * time.Second)
			settle()
			for _, r := range readers[:lost] {
				r.want("1-1")
			}
		})
	}
}

func TestLostLastNotificationsAreFoundWhileOtherSessionsAreUnavailable(t *testing.T) {
	amongIdleViewers(t, func(f *fixture, readers []*reader) {
		f.Copies.Store(0)
		for i := range readers {
			f.Publish(strconv.Itoa(i), deliverytest.Event("note", "x"))
		}
		f.AfterRead(func(query store.Query) error {
			if strings.HasSuffix(query.Session, "0") {
				return errors.New("its shard is down")
			}
			return nil
		})
		time.Sleep(10 * time.Second)
		settle()
		for i, r := range readers {
			if i%10 != 0 {
				r.want("1-1")
			}
		}
	})
}

func TestAnEraseWhoseNotificationIsLostIsFoundInOneSweep(t *testing.T) {
	amongIdleViewers(t, func(f *fixture, readers []*reader) {
		f.Publish("0", deliverytest.Event("note", "x"))
		time.Sleep(time.Minute)
		f.Copies.Store(0)
		f.Erase("0", false)
		time.Sleep(3 * time.Minute)
		settle()
		readers[0].want("1-1 reset synced")
	})
}

func TestAnExpiryIsFoundInOneRound(t *testing.T) {
	amongIdleViewers(t, func(f *fixture, readers []*reader) {
		const count, lifetime = 20, 95 * time.Second
		rules := writertest.Rules(nil)
		rules.Expires = func(_ string, now time.Time) time.Time { return now.Add(lifetime) }
		w := writer.New(f.Store.Store, rules, writer.Options{})
		defer w.Close()
		for i := range count {
			if err := w.Do(strconv.Itoa(i), 0, f.Publication(deliverytest.Event("note", "x"))); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(lifetime + 10*time.Second)
		settle()
		for _, r := range readers[:count] {
			r.want("1-1 reset synced")
		}
	})
}
