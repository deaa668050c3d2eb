package pgtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/lastword-gateway/lastword/internal/testkit/need"
	"github.com/lastword-gateway/lastword/internal/testkit/ports"
)

const poolerSettings = `[databases]
* = host=127.0.0.1 port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
pidfile = pgbouncer.pid
auth_type = trust
auth_file = users
pool_mode = transaction
default_pool_size = 4
max_client_conn = 300
; Each transaction gets another connection, so that nothing can depend on the last.
server_round_robin = 1
log_connections = 0
log_disconnections = 0
`

// Pooler runs PgBouncer in transaction mode in front of the server until the test ends, and returns its URL.
func (s *Server) Pooler(t testing.TB) string {
	t.Helper()
	program := need.Program(t, "pgbouncer")
	folder, err := newFolder()
	check(t, err)
	t.Cleanup(folder.remove)
	_, serverPort, _ := strings.Cut(s.Addr, ":")
	port := ports.Reserve()
	check(t, os.WriteFile(filepath.Join(folder.path, "users"), []byte(`"postgres" ""`+"\n"), 0o644))
	check(t, os.WriteFile(filepath.Join(folder.path, "pgbouncer.ini"), fmt.Appendf(nil, poolerSettings, serverPort, port), 0o644))
	// It drops root itself, so it may be in a folder that only root can enter.
	process := exec.CommandContext(context.Background(), program, "pgbouncer.ini")
	if process.Dir = folder.path; os.Geteuid() == 0 {
		process.Args = append(process.Args, "--user", "nobody")
	}
	url := URL("127.0.0.1:" + port)
	t.Cleanup(func() { end(process, syscall.SIGTERM) })
	check(t, folder.start(process, url))
	return url
}
