package gateway_test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/gateway"
	"github.com/lastword-gateway/lastword/internal/eventlog"
	gt "github.com/lastword-gateway/lastword/internal/gatewaytest"
	"github.com/lastword-gateway/lastword/internal/redistest"
	"github.com/lastword-gateway/lastword/internal/store/boltstore"
)

// Each archive in testdata/formats is a store as some release left it, with what that
// release answered. Every later build must open all of them, so none is ever changed.
var writeFormat = flag.Bool("write-format", false, "add the archives of a new stored format")

// remembered is what a release told its users, which must stay true.
type remembered struct {
	Answers              map[string]json.RawMessage
	Cursor, StaleToken   string
	CurrentToken, BigRef string
	Fence                int
}

const century = 100 * 365 * 24 * time.Hour

func archival(c *gateway.Config) {
	c.SessionTTL, c.TokenTTL, c.RetainBytes, c.InlineBytes = century, century, 32<<10, 2<<10
}

func TestEveryStoredFormatOpensWhole(t *testing.T) {
	for format := 1; format <= eventlog.Format; format++ {
		for _, kind := range []string{"embedded", "redis"} {
			archive := fmt.Sprintf("testdata/formats/%d-%s.zip", format, kind)
			t.Run(filepath.Base(archive), func(t *testing.T) {
				if _, err := os.Stat(archive); err != nil && *writeFormat {
					writeArchive(t, archive, kind)
				}
				dir := t.TempDir()
				files, err := zip.OpenReader(archive)
				mustSucceed(t, err)
				defer files.Close()
				mustSucceed(t, os.CopyFS(dir, files))
				var was remembered
				data, err := fs.ReadFile(files, "remembered.json")
				mustSucceed(t, err)
				mustSucceed(t, json.Unmarshal(data, &was))
				n, _ := nodeOnFolder(t, dir, kind)
				checkRemembered(t, n, was)
			})
		}
	}
}

func mustSucceed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func nodeOnFolder(t *testing.T, dir, kind string) (*gt.Node, *redistest.Server) {
	if kind == "embedded" {
		return gt.Embedded(t, archival, func(c *gateway.Config) { c.DataDir = dir }), nil
	}
	server := redistest.Start(t, "--dir", dir, "--appendonly", "no")
	return gt.Embedded(t, archival, func(c *gateway.Config) { c.Store = server.URL }), server
}

const keyedStart = `{"type":"user.message","text":"é \ud83d","n":1234567890123456789}`

func fillArchive(n *gt.Node) remembered {
	was := remembered{Answers: map[string]json.RawMessage{}, StaleToken: n.Token("ada", "", "s")}
	n.Post("/v1/subjects/ada/rotate", "").OK()
	was.CurrentToken = n.Token("ada", "", "s")

	v := n.Watch("s")
	n.With("Idempotency-Key", "k").Publish("s", keyedStart, turnBegins, jobLaunched, jobIsDone, gt.Delta("trimmed"))
	was.Cursor = v.Next().At("cursor").Text()
	v.Close()
	for i := range 100 {
		n.Publish("s", gt.Delta(strings.Repeat(strconv.Itoa(i), 300)))
	}
	n.Publish("s", turnIsDone, fmt.Sprintf(`{"type":"tool.completed","call_id":"big","output":%q}`, strings.Repeat("x", 5000)))
	was.BigRef = lastEvent(n).At("ref").Text()

	var agent gt.Caller
	agent, was.Fence = holding(n, `{"owner":"a","controller":{"host":"h","pid":7,"started_at":1}}`)
	agent.Delete(leasePath).OK()
	n.Publish("s", `{"type":"turn.started","turn_id":"open"}`, asksApproval,
		`{"type":"tool.completed","call_id":"c2","jobs":[{"job":"pending","status":"running"}]}`,
		`{"type":"job.changed","call_id":"c3","change":{"job":"held","status":"running"}}`,
		`{"type":"background.updated","outcomes":[{"job":"held","status":"failed"}]}`)
	userSends(n, "waiting")
	n.Publish("sealed", turnBegins)
	n.Delete("/v1/sessions/sealed?seal=true").OK()

	for _, path := range []string{
		"/v1/sessions", "/v1/sessions/s", "/v1/sessions/s/events", "/v1/sessions/s/jobs/j", "/v1/sessions/s/jobs/pending",
		"/v1/sessions/s/turns/t", was.BigRef, "/v1/webhook-secret",
	} {
		was.Answers[path] = n.Get(path).OK().Raw
	}
	return was
}

func checkRemembered(t *testing.T, n *gt.Node, was remembered) {
	for path, answer := range was.Answers {
		n.Get(path).OK().Want("%s", answer)
	}
	n.Get("/v1/sessions/sealed").Refused(http.StatusGone, "gone")
	n.As(was.StaleToken).Get("/v1/sessions/s").Refused(http.StatusUnauthorized, "token_stale")
	v := n.As(was.CurrentToken).Connect()
	v.Subscribe("s", was.Cursor)
	v.Expect(`{"type":"subscribed","reset":false}`)
	v.Expect(`{"type":"gap","from":6}`)
	v.Until(`{"type":"synced"}`)

	n.With("Idempotency-Key", "k").Publish("s", keyedStart).Want(`{"duplicates":1}`)
	n.Publish("s", turnBegins, jobIsDone).Want(`{"dropped":2}`)
	n.Post(commandsPath, `{"type":"send","request_id":"r-waiting","text":"waiting"}`).OK().Want(`{"duplicate":true}`)
	n.Publish("s", `{"type":"tool.completed","call_id":"c3"}`)
	v.Expect(`{"events":[{"jobs":[{"job":"held","status":"failed","pending":false}]}]}`)
	n.Post(commandsPath, approveBody("r", true)).OK()
	if _, fence := holding(n, plainLease); fence <= was.Fence {
		t.Errorf("fence %d follows %d", fence, was.Fence)
	}
}

func writeArchive(t *testing.T, archive, kind string) {
	dir := t.TempDir()
	n, redis := nodeOnFolder(t, dir, kind)
	data, err := json.Marshal(fillArchive(n))
	mustSucceed(t, err)
	n.Stop()
	if redis != nil {
		mustSucceed(t, redis.Client().Save(t.Context()).Err())
	}
	mustSucceed(t, os.WriteFile(filepath.Join(dir, "remembered.json"), data, 0o600))
	var packed bytes.Buffer
	files := zip.NewWriter(&packed)
	mustSucceed(t, files.AddFS(os.DirFS(dir)))
	mustSucceed(t, files.Close())
	mustSucceed(t, os.MkdirAll(filepath.Dir(archive), 0o755))
	mustSucceed(t, os.WriteFile(archive, packed.Bytes(), 0o644))
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	current, newer := strconv.Itoa(eventlog.Format), strconv.Itoa(eventlog.Format+1)
	wantRefusal := func(t *testing.T, cfg gateway.Config, contents func() string) {
		before := contents()
		if _, err := gateway.New(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "has format "+newer) {
			t.Fatalf("opening gives %v", err)
		}
		if contents() != before {
			t.Fatal("the store was changed")
		}
	}
	t.Run("embedded", func(t *testing.T) {
		n := gt.Embedded(t)
		n.Publish("s", turnBegins)
		n.Stop()
		st, err := boltstore.Open(n.Config.DataDir, time.Hour)
		mustSucceed(t, err)
		_, err = st.Swap(t.Context(), "format", []byte(current), []byte(newer))
		mustSucceed(t, err)
		mustSucceed(t, st.Close())
		wantRefusal(t, n.Config, func() string {
			data, _ := os.ReadFile(filepath.Join(n.Config.DataDir, "lastword.db"))
			return string(data)
		})
	})
	t.Run("redis", func(t *testing.T) {
		n := gt.OnRedis(t)
		n.Publish("s", turnBegins)
		n.Stop()
		redis := n.Redis.Client()
		redis.HSet(t.Context(), "lastword:{/values}", "format", newer)
		// Long expired, so any upkeep would remove it.
		redis.Do(t.Context(), "zadd", "lastword:{/directory}:time", 1, "old")
		wantRefusal(t, n.Config, func() string {
			return redis.InfoMap(t.Context(), "persistence").Item("Persistence", "rdb_changes_since_last_save")
		})
	})
}
