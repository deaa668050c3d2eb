package upgrade

import (
	"net/http"
	"slices"
	"testing"

	"github.com/lastword-gateway/lastword/e2e/internal/harness"
	"github.com/lastword-gateway/lastword/internal/testkit/redistest"
)

// These are the facts that the upgrade steps in docs/operations.md rest on.

func TestAnOldNodeServesASessionUntilItMovesOnAndThenLeavesItAlone(t *testing.T) {
	t.Parallel()
	store := "LASTWORD_STORE=" + redistest.Start(t).URL
	old, fresh := startRelease(t, store), harness.StartNode(t, store)
	const session, path = "acme:s", "/v1/sessions/acme:s"

	// A turn that the old node began stays its own, whatever the new one reads or adds to it.
	first := exchange("one", "one", "a", "b", "c")
	old.Post(session, encode(first[:3])).Expect(http.StatusOK)
	fresh.Post(session, encode(first[3])).Expect(http.StatusOK)
	expectConversation(t, fresh, session, []string{"user: one", "assistant: ab"})
	fresh.Call(http.MethodPatch, path, `{"title":"Too soon"}`).Expect(http.StatusConflict, "turn_in_progress")
	old.Post(session, encode(first[4:])).Expect(http.StatusOK)

	// The old node has not noticed the move when it is next asked to write.
	fresh.Post(session, encode(exchange("two", "two", "d"))).Expect(http.StatusOK)
	log := readLog(fresh, session)
	for _, call := range [][3]string{
		{http.MethodPost, path + "/events", `{"type":"assistant.delta","text":"lost"}`},
		{http.MethodPost, path + "/commands", `{"type":"send","request_id":"r","text":"lost"}`},
		{http.MethodPost, path + "/lease", `{"owner":"old"}`},
		{http.MethodGet, path + "/events"},
		{http.MethodGet, "/v1/sessions"},
		{http.MethodDelete, path},
		{http.MethodDelete, "/v1/sessions?prefix=acme:"},
	} {
		old.Call(call[0], call[1], call[2]).Expect(http.StatusInternalServerError)
	}
	if after := readLog(fresh, session); !slices.Equal(after, log) {
		t.Errorf("the log was %+v, and is %+v", log, after)
	}
	expectConversation(t, fresh, session, []string{"user: one", "assistant: abc", "user: two", "assistant: d"})

	stop(t, old)
	startRelease(t, store).Post("another", encode(first)).Expect(http.StatusOK)
}

func TestAChatRequestIsRefusedUntilAStoppedTurnOfFormat1HasEnded(t *testing.T) {
	t.Parallel()
	store := "LASTWORD_STORE=" + redistest.Start(t).URL
	old, fresh := startRelease(t, store, "LASTWORD_CANCEL_TIMEOUT=1h"), harness.StartNode(t, store, "LASTWORD_CANCEL_TIMEOUT=1h")
	ask := func() harness.Answer {
		return fresh.Call(http.MethodPost, aiSDK.path, encode(aiSDK.request("s", []message{aiSDK.message("two", "user", "two")})))
	}
	first := exchange("one", "one", "a")
	old.Post("s", encode(first[:3])).Expect(http.StatusOK)
	fresh.Call(http.MethodPost, aiSDK.path+"/s/stop", "").Expect(http.StatusOK)
	log := readLog(old, "s")

	ask().Expect(http.StatusConflict, "turn_in_progress")
	if after := readLog(old, "s"); !slices.Equal(after, log) {
		t.Errorf("the log was %+v, and is %+v", log, after)
	}
	old.Post("s", encode(first[3:])).Expect(http.StatusOK)
}

func TestTheReleaseDoesNotStartOnAStoreThatThisBuildCreated(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, settings []string) {
		stop(t, harness.StartNode(t, settings...))
		old := harness.LaunchProgram(t, releaseBinary(t), "127.0.0.1:0", slices.Concat(harness.Credentials, settings))
		harness.ExpectMentions(t, old.Stderr.String(), "the store has format 2")
	})
}

func TestARotationHoldsOnOldAndNewNodesAndThenLosesItsName(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	store := "LASTWORD_STORE=" + redis.URL
	old, fresh := startRelease(t, store), harness.StartNode(t, store)
	expect := func(status int, token string, nodes ...*harness.Node) {
		t.Helper()
		for _, n := range nodes {
			n.Get("/v1/me", "Authorization: Bearer "+token).Expect(status)
		}
	}
	mint := func(device string) string {
		var minted struct{ Token string }
		fresh.Call(http.MethodPost, "/v1/tokens", `{"sub":"lovelace","sessions":["s"],"sid":"`+device+`"}`).Expect(http.StatusOK).Decode(&minted)
		return minted.Token
	}
	const rotate = "/v1/subjects/lovelace/rotate"
	var retired []string
	for _, step := range []struct {
		on   *harness.Node
		body string
	}{{old, ""}, {fresh, ""}, {fresh, `{"sid":"phone"}`}, {old, ""}, {fresh, `{"sid":"phone"}`}} {
		phone, laptop := mint("phone"), mint("laptop")
		expect(http.StatusOK, phone, old, fresh)
		expect(http.StatusOK, old.Mint("lovelace", "s"), old, fresh)
		step.on.Call(http.MethodPost, rotate, step.body).Expect(http.StatusOK)
		retired = append(retired, phone)
		for _, token := range retired {
			expect(http.StatusUnauthorized, token, old, fresh)
		}
		if step.body != "" {
			expect(http.StatusOK, laptop, fresh)
		}
	}

	stop(t, old)
	last := harness.StartNode(t, store, "LASTWORD_MIN_FORMAT=2")
	harness.Eventually(t, "the name is gone", func() bool { return len(redis.Mentions("lovelace")) == 0 })
	for _, token := range retired {
		expect(http.StatusUnauthorized, token, fresh, last)
	}
	// A node that lacks the setting follows the store.
	fresh.Call(http.MethodPost, rotate, "").Expect(http.StatusOK)
	if left := slices.Concat(redis.Mentions("lovelace"), redis.Mentions("phone")); len(left) > 0 {
		t.Errorf("%q have a name", left)
	}
	again := harness.LaunchProgram(t, releaseBinary(t), "127.0.0.1:0", slices.Concat(harness.Credentials, []string{store}))
	harness.ExpectMentions(t, again.Stderr.String(), "the store has format 2")
}
