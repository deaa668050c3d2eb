// Package pgtest runs real PostgreSQL servers, and PgBouncer, for a test. No process or file
// outlives the test's own process.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lastword-gateway/lastword/internal/testkit/ports"
)

// Server is a PostgreSQL on loopback. The superuser postgres needs no password, and other roles need theirs.
type Server struct {
	Addr string
	// URL names the database postgres, as the superuser.
	URL string

	// t is nil for the shared server, and after Launch.
	t        testing.TB
	bin      string
	folder   *folder
	settings []string
	process  *exec.Cmd
}

// cheap are the settings of every server, unless a test gives others. Without fsync, data
// still outlives Kill.
var cheap = []string{
	"listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "shared_buffers=32MB", "max_connections=300",
	"dynamic_shared_memory_type=mmap", "wal_keep_size=256MB", "wal_retrieve_retry_interval=100ms", "password_encryption=scram-sha-256",
}

const accessRules = `host all postgres 127.0.0.1/32 trust
host replication postgres 127.0.0.1/32 trust
host all all 127.0.0.1/32 scram-sha-256
`

// Start runs a server until the test ends. A setting is written as "fsync=on".
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	s, err := create(t, needInitdb(t), settings)
	check(t, err)
	return s
}

var shared struct {
	once     sync.Once
	server   *Server
	err      error
	prefixes atomic.Int64
}

// Shared returns the one server of this process, which a test must not stop or reconfigure.
// Tests keep apart by NewPrefix.
func Shared(t testing.TB) *Server {
	t.Helper()
	initdb := needInitdb(t)
	shared.once.Do(func() {
		shared.server, shared.err = create(nil, initdb, []string{"autovacuum=off", "full_page_writes=off"})
	})
	check(t, shared.err)
	return shared.server
}

// NewPrefix returns a key prefix, and so a schema, that no other test of this process has.
func NewPrefix() string { return fmt.Sprint("test", shared.prefixes.Add(1)) }

// Launch is Start for a program that is not a test, and that calls Remove.
func Launch(settings ...string) (*Server, error) {
	initdb := installed()
	if initdb == "" {
		return nil, errors.New("PostgreSQL's initdb is not on PATH")
	}
	return create(nil, initdb, settings)
}

// Remove ends the server and deletes its files.
func (s *Server) Remove() {
	s.Kill()
	s.folder.remove()
}

// PID is that of the server's first process, which starts the rest.
func (s *Server) PID() int { return s.process.Process.Pid }

func create(t testing.TB, initdb string, settings []string) (*Server, error) {
	initdb, err := filepath.EvalSymlinks(initdb) // The other programs are beside the real one.
	if err != nil {
		return nil, err
	}
	s, err := newServer(t, filepath.Dir(initdb), settings)
	if err != nil {
		return nil, err
	}
	if err := s.folder.run(initdb, "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"); err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(s.DataDir(), "pg_hba.conf"), []byte(accessRules), 0o600); err != nil {
		return nil, err
	}
	return s, s.start()
}

func newServer(t testing.TB, bin string, settings []string) (*Server, error) {
	folder, err := newFolder()
	if err != nil {
		return nil, err
	}
	addr := "127.0.0.1:" + ports.Reserve()
	s := &Server{Addr: addr, URL: URL(addr), t: t, bin: bin, folder: folder, settings: settings}
	if t != nil {
		t.Cleanup(s.Remove)
	}
	return s, nil
}

// URL names the database postgres at one or more addresses, as the superuser.
func URL(addrs ...string) string {
	return "postgres://postgres@" + strings.Join(addrs, ",") + "/postgres?sslmode=disable"
}

func (s *Server) start() error {
	_, port, _ := strings.Cut(s.Addr, ":")
	args := []string{"-D", "data", "-p", port}
	for _, setting := range slices.Concat(cheap, s.settings) {
		args = append(args, "-c", setting)
	}
	s.process = s.folder.command(s.Program("postgres"), args...)
	return s.folder.start(s.process, s.URL)
}

func answers(url string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	conn, err := pgx.Connect(ctx, url)
	return err == nil && conn.Close(ctx) == nil
}

// DataDir is the folder of the server's files.
func (s *Server) DataDir() string { return filepath.Join(s.folder.path, "data") }

// Program returns the path of another of PostgreSQL's programs, such as psql.
func (s *Server) Program(name string) string { return filepath.Join(s.bin, name) }

// Run runs such a program as the test's own user.
func (s *Server) Run(t testing.TB, name string, args ...string) {
	t.Helper()
	if output, err := exec.CommandContext(t.Context(), s.Program(name), args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", name, err, output)
	}
}

// NewDatabase returns the URL of a new, empty database.
func (s *Server) NewDatabase(t testing.TB) string {
	t.Helper()
	name := NewPrefix()
	s.Exec(t, "create database "+name+" template template0")
	return strings.Replace(s.URL, "/postgres?", "/"+name+"?", 1)
}

// Log is what the server has logged.
func (s *Server) Log() string { return s.folder.log() }

// Kill ends the server as a crash does, so that it recovers from its WAL when it starts again.
func (s *Server) Kill() {
	end(s.process, syscall.SIGQUIT)
	s.process = nil
}

// Restart kills the server if it runs, starts it on the same port and data, and waits until it answers.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	check(s.t, s.start())
}

// Replica starts a streaming replica. It reaches its primary at via, which is s.Addr or a proxy's address.
func (s *Server) Replica(via string) *Server {
	s.t.Helper()
	replica, err := newServer(s.t, s.bin, s.settings)
	check(s.t, err)
	check(s.t, replica.folder.run(s.Program("pg_basebackup"), "-D", "data", "-d", URL(via), "--write-recovery-conf", "--checkpoint=fast", "--no-sync"))
	check(s.t, replica.start())
	return replica
}

// AwaitReplay waits until a replica has all that its primary has written so far.
func (s *Server) AwaitReplay(primary *Server) {
	s.t.Helper()
	written := Value[string](s.t, primary, "select pg_current_wal_lsn()::text")
	for deadline := time.Now().Add(time.Minute); !Value[bool](s.t, s, "select pg_last_wal_replay_lsn() >= $1::text::pg_lsn", written); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("the replica did not catch up:\n%s", s.Log())
		}
	}
}

// Promote makes a replica a primary, and waits until it takes writes.
func (s *Server) Promote() {
	s.t.Helper()
	// Not pg_promote(), whose own snapshot can hold up the replay that it waits for.
	if err := s.folder.run(s.Program("pg_ctl"), "promote", "-D", "data", "--wait"); err != nil {
		s.t.Fatalf("the replica was not promoted: %v\n%s", err, s.Log())
	}
}

// Connect opens a connection as the superuser, until the test ends.
func (s *Server) Connect(t testing.TB) *pgx.Conn {
	t.Helper()
	conn := s.connect(t)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func (s *Server) connect(t testing.TB) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(context.Background(), s.URL)
	check(t, err)
	return conn
}

// Exec runs statements as the superuser, one after another.
func (s *Server) Exec(t testing.TB, statements ...string) {
	t.Helper()
	conn := s.connect(t)
	defer conn.Close(context.Background())
	for _, sql := range statements {
		_, err := conn.Exec(context.Background(), sql)
		check(t, err)
	}
}

// Value runs a query for one value, as the superuser.
func Value[T any](t testing.TB, s *Server, sql string, args ...any) (value T) {
	t.Helper()
	conn := s.connect(t)
	defer conn.Close(context.Background())
	check(t, conn.QueryRow(context.Background(), sql, args...).Scan(&value))
	return value
}

// Snapshot copies the rows of a schema. restore puts them back at once, as a failover to a replica
// that had got no further would.
func (s *Server) Snapshot(t testing.TB, schema string) (restore func()) {
	t.Helper()
	var save, put strings.Builder
	for _, table := range s.tables(t, schema) {
		name, copied := pgx.Identifier{schema, table}.Sanitize(), pgx.Identifier{"pg_temp", table}.Sanitize()
		fmt.Fprintf(&save, "create table %s as table %s;", copied, name)
		fmt.Fprintf(&put, "delete from %s; insert into %[1]s overriding system value table %s;", name, copied)
	}
	conn := s.Connect(t)
	run := func(sql string) {
		_, err := conn.Exec(context.Background(), sql)
		check(t, err)
	}
	run("begin isolation level repeatable read;" + save.String() + "commit")
	return func() {
		run("begin; lock " + pgx.Identifier{schema, "sessions"}.Sanitize() + " in exclusive mode;" + put.String() + "commit")
	}
}

func (s *Server) tables(t testing.TB, schema string) []string {
	t.Helper()
	return Value[[]string](t, s, "select array(select tablename::text from pg_tables where schemaname = $1)", schema)
}

// CutListeners ends the connections on which the nodes of a schema receive notifications.
func (s *Server) CutListeners(t testing.TB, schema string) {
	t.Helper()
	const sql = "select count(pg_terminate_backend(pid)) from pg_locks where locktype = 'advisory' and objid = $1::text::regclass"
	if Value[int](t, s, sql, pgx.Identifier{schema, "channel"}.Sanitize()) == 0 {
		t.Fatal("no node is listening")
	}
}

// Mentions returns the tables of a schema that have a text in any column of bytes.
func (s *Server) Mentions(t testing.TB, schema, text string) (tables []string) {
	t.Helper()
	for _, table := range s.tables(t, schema) {
		// A row prints its bytes in hex.
		sql := "select exists (select from " + pgx.Identifier{schema, table}.Sanitize() + " r where strpos(r::text, encode($1, 'hex')) > 0)"
		if Value[bool](t, s, sql, []byte(text)) {
			tables = append(tables, table)
		}
	}
	return tables
}
