package gateway_test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lastword-gateway/lastword/gateway"
	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/eventlog"
	"github.com/lastword-gateway/lastword/internal/store"
	"github.com/lastword-gateway/lastword/internal/store/boltstore"
	"github.com/lastword-gateway/lastword/internal/testkit/fakeclock"
	gt "github.com/lastword-gateway/lastword/internal/testkit/gatewaytest"
	"github.com/lastword-gateway/lastword/internal/testkit/pgtest"
	"github.com/lastword-gateway/lastword/internal/testkit/redistest"
)

// Each archive in testdata/formats is a store, or an export, as some release left it, with what that
// release answered. Every later build must open all of them, so none is changed once
// its format is released. This writes those of a new format:
//
//	go test ./gateway -run EveryStoredFormat -write-format
var writeFormat = flag.Bool("write-format", false, "write the archives that are missing, and those of an unreleased format")

// releasedFormat is the newest format that a release has stored.
const releasedFormat = 2

// postgresDump has the schema as well as the rows, so opening it also tests the migrations. Until
// a format is released, a change of the schema needs a new archive.
const postgresDump = "dump.sql"

// exportFile is the data of the kind "export": what `lastword export '*'` wrote.
const exportFile = "export.jsonl"

// century makes each wait that would log an event outlast the archive's use.
const century = 100 * 365 * 24 * time.Hour

// remembered is what a release told its users, which must stay true.
type remembered struct {
	// Answers and Listings are by the path of a GET.
	Answers              map[string]json.RawMessage
	Listings             map[string]json.RawMessage
	Cursor, StaleToken   string
	CurrentToken, BigRef string
	Fence                int
	QueueFence           int64
	// TurnTokens are by session.
	TurnTokens map[string]string
	// Notes are whatever else a scene's check needs from its fill.
	Notes map[string]string
}

// archive is a gateway on a store that is being filled, or that an archive held.
type archive struct {
	*gt.Node
	remembered
	backends *archiveBackends
	// usual are the settings that a scene starts with.
	usual gateway.Config
	// unusual is true while the node has others.
	unusual bool
	// exported is true if the data has been through an export, which leaves some things out.
	exported bool
	// stopBy is the first deadline that the archive is to hold.
	stopBy time.Time
}

// serveArchive puts the data in a folder, if it has any, on a server of its kind. The embedded store has no URL.
func serveArchive(t *testing.T, dir, kind string) (url string, redis *redistest.Server) {
	switch kind {
	case "redis":
		redis = redistest.Start(t, "--dir", dir, "--appendonly", "no")
		url = redis.URL
	case "postgres":
		url = pgtest.Shared(t).NewDatabase(t)
		if _, err := os.Stat(filepath.Join(dir, postgresDump)); err == nil {
			pgtest.Shared(t).Run(t, "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file", filepath.Join(dir, postgresDump), url)
		}
	}
	return url, redis
}

// openArchive starts a node, with the usual settings and the options.
func openArchive(t *testing.T, dir, url string, backends *archiveBackends, options ...gt.Option) *archive {
	a := &archive{backends: backends, unusual: len(options) > 0}
	a.Node = gt.Embedded(t, append([]gt.Option{backends.serve, withLittleForAdmins, func(c *gateway.Config) {
		c.SessionTTL, c.TokenTTL, c.LeaseTTL, c.RecoveryWindow, c.CancelTimeout, c.HealWait = century, century, century, century, century, century
		c.RetainBytes, c.InlineBytes, c.RetryWaits = 32<<10, 2<<10, slices.Repeat([]time.Duration{time.Millisecond}, archivedRetries)
		c.Quotas = map[string]gateway.Quota{"acme:": {Sessions: 2, OpenTurns: 1, MessagesPerMinute: 100}}
		c.DataDir, c.Store, c.AgentForwardHeaders = dir, url, []string{pinningHeader}
		c.AgentHeaderTimeout = soon // An owed call that a restart has cut off waits so long for its next try.
		a.usual = *c
	}}, options...)...)
	return a
}

// restartWith starts the node again, with the usual settings and the options.
func (a *archive) restartWith(options ...gt.Option) {
	a.Restart(append([]gt.Option{func(c *gateway.Config) { *c = a.usual }}, options...)...)
	a.unusual = len(options) > 0
}

func (a *archive) restoreSettings() {
	if a.unusual {
		a.restartWith()
	}
}

func (a *archive) remember(paths ...string) {
	for _, path := range paths {
		a.Answers[path] = a.Get(path).OK().Raw
	}
}

// listing leaves out the sessions of fillOverdue, which change as soon as a node runs.
func (a *archive) listing(path string) json.RawMessage {
	var entries []json.RawMessage
	for _, entry := range a.Get(path).OK().Want(`{"next":null}`).At("sessions").List() {
		if !strings.Contains(entry.At("session").Text(), overdue) {
			entries = append(entries, entry.Raw)
		}
	}
	return rawjson.Encode(entries)
}

func TestEveryStoredFormatOpensWhole(t *testing.T) {
	gt.WarmUp(t)
	for format := 1; format <= eventlog.Format; format++ {
		for _, kind := range []string{"embedded", "redis", "postgres", "export"} {
			if format == 1 && (kind == "postgres" || kind == "export") {
				continue // That release had neither.
			}
			path := fmt.Sprintf("testdata/formats/%d-%s.zip", format, kind)
			t.Run(filepath.Base(path), func(t *testing.T) {
				t.Parallel()
				if _, err := os.Stat(path); *writeFormat && (err != nil || format > releasedFormat) {
					writeArchive(t, path, kind)
				}
				checkArchive(t, path, kind, format)
			})
		}
	}
}

func unpackArchive(t *testing.T, path string) (dir string, told remembered) {
	dir = t.TempDir()
	files, err := zip.OpenReader(path)
	mustSucceed(t, err)
	defer files.Close()
	mustSucceed(t, os.CopyFS(dir, files))
	data, err := fs.ReadFile(files, "remembered.json")
	mustSucceed(t, err)
	mustSucceed(t, json.Unmarshal(data, &told))
	return dir, told
}

// checkArchive opens an archive, and also an embedded store that has imported it.
func checkArchive(t *testing.T, path, kind string, format int) {
	dir, told := unpackArchive(t, path)
	url, _ := serveArchive(t, dir, kind)
	if kind != "export" {
		withStore(t, dir, url, true, func(st store.Store) {
			exportArchive(t, st, dir)
			if format == eventlog.Format {
				wantEverythingHeld(t, st)
			}
		})
	}
	yearsLater(t, func(t *testing.T) { checkScenes(t, told, importArchive(t, dir), "", format, true) })
	if kind == "embedded" {
		yearsLater(t, func(t *testing.T) { checkScenes(t, told, dir, url, format, false) })
	} else if kind != "export" {
		checkScenes(t, told, dir, url, format, false)
	}
}

// yearsLater runs a test on a fake clock, which shows that an archive does not depend on the date.
func yearsLater(t *testing.T, test func(*testing.T)) {
	fakeclock.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) })
		time.Sleep(time.Until(time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)))
		test(t)
	})
}

func checkScenes(t *testing.T, told remembered, dir, url string, format int, exported bool) {
	var options []gt.Option
	if format > eventlog.FirstFormat {
		options = append(options, impatient, cancellingUnwatched) // For checkOverdue.
	}
	a := openArchive(t, dir, url, &archiveBackends{}, options...)
	a.remembered, a.exported = told, exported
	for path, answer := range a.Answers {
		a.Get(path).OK().Want("%s", answer)
	}
	for path, entries := range a.Listings {
		gt.JSONOf(t, a.listing(path)).Want("%s", entries)
	}
	for _, scene := range slices.Backward(archiveScenes) {
		if scene.since <= format {
			scene.check(t, a)
		}
		a.restoreSettings()
	}
}

func mustSucceed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeArchive(t *testing.T, path, kind string) {
	dir := t.TempDir()
	url, redis := serveArchive(t, dir, kind)
	a := openArchive(t, dir, url, &archiveBackends{deaf: true})
	a.remembered = remembered{Answers: map[string]json.RawMessage{}, Listings: map[string]json.RawMessage{}, Notes: map[string]string{}}
	for _, scene := range archiveScenes {
		a.restoreSettings()
		scene.fill(t, a)
	}
	a.remember("/v1/webhook-secret")
	for _, query := range []string{"", "&status=running", "&prefix=sdk:", "&prefix=agent:&status=running"} {
		path := "/v1/sessions?limit=100" + query
		a.Listings[path] = a.listing(path)
	}
	if a.Stop(); time.Now().After(a.stopBy) {
		t.Fatal("a deadline passed before the node stopped; write the archives on a quieter machine")
	}
	// The nodes' announcements name the machine, and lapse within minutes.
	switch kind {
	case "redis":
		mustSucceed(t, redis.Client().Del(t.Context(), "lastword:{/nodes}").Err())
		mustSucceed(t, redis.Client().Save(t.Context()).Err())
	case "postgres":
		pgtest.Shared(t).Run(t, "pg_dump", "--no-owner", "--exclude-table-data=*.announcements", "--file", filepath.Join(dir, postgresDump), url)
	case "export":
		dir = t.TempDir()
		withStore(t, a.Config.DataDir, url, true, func(st store.Store) { exportArchive(t, st, dir) })
	}
	mustSucceed(t, os.WriteFile(filepath.Join(dir, "remembered.json"), rawjson.Encode(a.remembered), 0o600))
	var packed bytes.Buffer
	files := zip.NewWriter(&packed)
	mustSucceed(t, files.AddFS(os.DirFS(dir)))
	mustSucceed(t, files.Close())
	mustSucceed(t, os.MkdirAll(filepath.Dir(path), 0o755))
	mustSucceed(t, os.WriteFile(path, packed.Bytes(), 0o644))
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
	t.Run("postgres", func(t *testing.T) {
		n := gt.OnPostgres(t)
		n.Publish("s", turnBegins)
		n.Stop()
		n.Postgres.Exec(t, fmt.Sprintf("update %s.shared_values set value = '%s' where name = 'format'", n.Config.KeyPrefix, newer),
			fmt.Sprintf("update %s.sessions set expires = '2000-01-01', sweep_at = '2000-01-01'", n.Config.KeyPrefix))
		wantRefusal(t, n.Config, func() string {
			const sql = "select array(select r::text from %[1]s.sessions r union all select r::text from %[1]s.shared_values r)::text"
			return pgtest.Value[string](t, n.Postgres, fmt.Sprintf(sql, n.Config.KeyPrefix))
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
