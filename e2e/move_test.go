//go:build unix

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/e2e/internal/harness"
	"github.com/lastword-gateway/lastword/internal/testkit/pgtest"
	"github.com/lastword-gateway/lastword/internal/testkit/redistest"
)

// storeSetting is the setting for what `lastword move` calls a store.
func storeSetting(place string) string {
	if strings.Contains(place, "://") {
		return "LASTWORD_STORE=" + place
	}
	return "LASTWORD_DATA_DIR=" + place
}

func (n *node) export() string {
	n.t.Helper()
	return run(n.t, n.clientEnv(), "", "export", "*").expectExit(0, "exported").stdout.String()
}

// stateOfFolder has the name, time and digest of each file.
func stateOfFolder(t *testing.T, folder string) (state string) {
	t.Helper()
	err := filepath.Walk(folder, func(path string, info fs.FileInfo, err error) error {
		content, _ := os.ReadFile(path) // A folder has none.
		if err == nil {
			state += fmt.Sprintf("%s %v %x\n", path, info.ModTime(), sha256.Sum256(content))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return state
}

func TestEverythingStillWorksAtEachStopOfAMove(t *testing.T) {
	t.Parallel()
	places := []string{t.TempDir(), redistest.Start(t).URL, pgtest.Start(t).URL, t.TempDir()}
	settings := filepath.Join(t.TempDir(), "lastword.yaml")
	if err := os.WriteFile(settings, []byte(`quotas: {"*:": {sessions: 100}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	quota := "LASTWORD_CONFIG=" + settings
	n := startNode(t, storeSetting(places[0]), quota)
	n.publish("a:chat", `{"type":"user.message","request_id":"r","text":"hi"}`, `{"type":"turn.started","turn_id":"t"}`, delta(noise(40_000)))
	old := n.watch("a:chat")
	old.leave()
	n.publish("a:chat", delta("later"), `{"type":"turn.completed","turn_id":"t"}`)
	n.post("keyed", delta("once"), "Idempotency-Key: k").expect(http.StatusOK)
	n.publish("a:job", pendingJob(time.Hour))
	n.call(http.MethodDelete, "/v1/sessions/a:sealed?seal=true", "").expect(http.StatusOK)
	retired := n.mint("ann", "a:*")
	n.call(http.MethodPost, "/v1/subjects/ann/rotate", "").expect(http.StatusOK)
	current, secret := n.mint("ann", "a:*"), n.get("/v1/webhook-secret").body

	for i, to := range places[1:] {
		export, listing, usage := n.export(), n.get("/v1/sessions?prefix=a:").body, n.get("/v1/usage?prefix=a:").body
		run(t, nil, "", "move", "--from", places[i], "--to", to).expectExit(1, "gateway", "stop")
		n.publish("timer", pendingJob(2*time.Second))
		n.kill()
		files := stateOfFolder(t, places[0])
		eventually(t, "the source to see its node gone", func() bool { return run(t, nil, "", "move", "--from", places[i], "--to", to).wait() == 0 })
		expectSameText(t, stateOfFolder(t, places[0]), files)

		n = startNode(t, storeSetting(to), quota)
		if lost := n.await("timer", "background.updated"); lost.Outcomes[0].Status != "lost" {
			t.Errorf("the job ended as %+v", lost)
		}
		n.call(http.MethodDelete, "/v1/sessions/timer", "").expect(http.StatusOK)
		expectSameText(t, n.export(), export)
		expectSameText(t, n.get("/v1/sessions?prefix=a:").body, listing)
		expectSameText(t, n.get("/v1/webhook-secret").body, secret)
		eventually(t, "the usage to be as before", func() bool { return n.get("/v1/usage?prefix=a:").body == usage })

		resumed := &viewer{t: t, seq: old.seq, cursor: old.cursor}
		resumed.dial(n)
		resumed.subscribe(current, "a:chat")
		expectSameText(t, textOf(resumed.events), "later")
		n.post("keyed", delta("once"), "Idempotency-Key: k").expect(http.StatusOK, `"duplicates":1`)
		n.get("/v1/me", "Authorization: Bearer "+retired).expect(http.StatusUnauthorized, "token_stale")
		n.post("a:sealed", delta("x")).expect(http.StatusGone)
	}
}

func TestAMoveSurvivesItsKills(t *testing.T) {
	t.Parallel()
	redis, postgres := redistest.Start(t), pgtest.Start(t)
	places := []string{t.TempDir(), redis.URL, postgres.URL, t.TempDir()}
	n := startNode(t, storeSetting(places[0]))
	var items []string
	for i := range 300 {
		items = append(items, fmt.Sprintf(`{"session":"a:%d","events":[%s]}`, i, delta(fmt.Sprint(i))))
	}
	n.call(http.MethodPost, "/v1/events", "["+strings.Join(items, ",")+"]").expect(http.StatusOK)
	n.publish("a:3:large", fmt.Sprintf(`{"type":"blob","data":%q}`, noise(3<<20)))
	export := n.export()
	n.kill()
	files := stateOfFolder(t, places[0])

	// Each try gets longer than the last, so the kills fall on every stage until one finishes.
	for i, to := range places[1:] {
		for allowed, done := 40*time.Millisecond, false; !done; allowed *= 2 {
			p := start(t, nil, "move", "--from", places[i], "--to", to)
			for began := time.Now(); !p.hasExited() && time.Since(began) < min(allowed, patience); {
				time.Sleep(time.Millisecond)
			}
			p.kill()
			if done = p.wait() == 0; p.wait() > 0 || allowed > patience {
				t.Fatalf("the move failed: %s", p.stderr)
			}
		}
	}
	expectSameText(t, stateOfFolder(t, places[0]), files)
	expectSameText(t, startNode(t, storeSetting(places[3])).export(), export)
}

func TestAMoveNamesWhatStopsIt(t *testing.T) {
	t.Parallel()
	source, redis := t.TempDir(), redistest.Start(t)
	n := startNode(t, storeSetting(source))
	n.publish("s", delta("x"))
	n.kill()
	missing := filepath.Join(t.TempDir(), "missing")
	run(t, nil, "", "move").expectExit(2, "--from")
	run(t, nil, "", "move", "--from", source, "--to", source+"/").expectExit(1, "the same store")
	run(t, nil, "", "move", "--from", source, "--to", "localhost:6379").expectExit(1, "--to must be a URL")
	run(t, nil, "", "move", "--from", missing, "--to", redis.URL).expectExit(1, "the source", missing)
	run(t, nil, "", "move", "--from", redis.URL, "--to", missing).expectExit(1, "the source is "+redis.URL, "the source has no sessions")
	run(t, nil, "", "move", "--from", source, "--to", "").expectExit(2, "--to is empty")
	run(t, nil, "", "move", "--from", source, "--to=~/new").expectExit(1, "did not expand")
	run(t, nil, "", "move", "--from", source, "--to", "postgress://host/db").expectExit(1, "--to must be a folder, or start with")
	if _, err := os.Stat(missing); err == nil {
		t.Error("a move that could not begin made a folder")
	}
	down := run(t, nil, "", "move", "--from", source, "--to", "redis://:hunter2@"+harness.ReserveAddress()).expectExit(1, "the destination")
	if strings.Contains(down.stderr.String(), "hunter2") {
		t.Errorf("the password is in: %s", down.stderr)
	}

	redis.Client().ConfigSet(t.Context(), "maxmemory", "1")
	run(t, nil, "", "move", "--from", source, "--to", redis.URL).expectExit(1, "is full", "repeat the move")
	redis.Client().ConfigSet(t.Context(), "maxmemory", "0")
	early := harness.Launch(t, "127.0.0.1:0", append([]string{storeSetting(redis.URL)}, credentials...))
	expectMentions(t, early.Stderr.String(), "a move into this store is unfinished")
	run(t, nil, "", "move", "--from", source, "--to", redis.URL).expectExit(0, "the source is "+source, "the destination is "+redis.URL, "moved 1 session")

	redis.Client().Do(t.Context(), "acl", "setuser", "mover", "on", ">hunter2", "~*", "&*", "+@all")
	named := run(t, nil, "", "move", "--from", source, "--to", strings.Replace(redis.URL, "://", "://mover:hunter2@", 1)).expectExit(0, "the destination is "+redis.URL)
	if strings.Contains(named.stderr.String(), "hunter2") {
		t.Errorf("the password is in: %s", named.stderr)
	}
}

func TestAFailedExportLeavesNoFile(t *testing.T) {
	t.Parallel()
	redis, folder := redistest.Start(t), t.TempDir()
	n := startNode(t, storeSetting(redis.URL))
	n.publish("a", fmt.Sprintf(`{"type":"blob","data":%q}`, noise(200_000)))
	n.publish("b", fmt.Sprintf(`{"type":"blob","data":%q}`, noise(400_000)))
	file := filepath.Join(folder, "backup.jsonl")
	run(t, n.clientEnv(), "", "export", "*", "-o", file).expectExit(0, "exported 2 sessions")
	before, _ := os.ReadFile(file)

	run(t, n.clientEnv(), "", "export", "typo:*", "-o", file).expectExit(1, "no session matches typo:*")
	run(t, n.clientEnv(), "", "export", "typo:*", "--chats", "-o", file).expectExit(1, "no session matches typo:*")
	run(t, n.clientEnv(), "", "export", "*", "--chats").expectExit(0, "exported 2 sessions")
	run(t, n.clientEnv(), "", "import", file, "--only", "").expectExit(2, "--only is empty")
	run(t, nil, "", "import", file, "--check", "--only", "typo:*").expectExit(2, "the whole file")

	// The second session needs a temporary file, which this node cannot make.
	broken := startNode(t, storeSetting(redis.URL), "LASTWORD_DATA_DIR="+filepath.Join(file, "folder"))
	run(t, broken.clientEnv(), "", "export", "*", "-o", file).expectExit(1, "temporary file")
	cut := run(t, broken.clientEnv(), "", "export", "*").expectExit(1).stdout.String()
	run(t, nil, cut, "import", "--check").expectExit(1, "cut short", "temporary file")
	after, _ := os.ReadFile(file)
	expectSameText(t, string(after), string(before))
	if left, _ := os.ReadDir(folder); len(left) != 1 {
		t.Errorf("the folder has %v", left)
	}
}
