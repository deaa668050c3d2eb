package e2e

import (
	"bufio"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lastword-gateway/lastword/e2e/internal/harness"
	"github.com/lastword-gateway/lastword/internal/testkit/need"
)

// edge is a real reverse proxy that runs its file from configs/, with only addresses
// and paths changed. It is called like a node.
type edge struct {
	*node
	folder string
}

type edgeOptions struct {
	tls bool
	// edits are pairs of a text in the shipped file and its replacement.
	edits []string
	// nginxDefaults stand where nginx's own defaults do, outside the shipped file.
	nginxDefaults string
}

var edgeKinds = []string{"nginx", "caddy", "traefik"}

func onEachEdge(t *testing.T, test func(t *testing.T, kind string)) {
	t.Helper()
	t.Parallel()
	for _, kind := range edgeKinds {
		t.Run(kind, func(t *testing.T) { test(t, kind) })
	}
}

// startEdge returns once the proxy passes requests to both nodes, which may be the same.
func startEdge(t *testing.T, kind string, first, second *node, options edgeOptions) *edge {
	t.Helper()
	e := &edge{node: &node{process: &process{t: t}, address: harness.ReserveAddress()}, folder: t.TempDir()}
	e.writeCertificate()
	ours := []string{"/etc/lastword/", e.folder + "/", "127.0.0.1:8080", first.address, "127.0.0.1:8081", second.address}
	var args []string
	switch kind {
	case "nginx":
		args = e.prepareNginx(ours, options)
	case "caddy":
		args = e.prepareCaddy(ours, options)
	case "traefik":
		args = e.prepareTraefik(ours, options)
	}
	e.process = startProgram(t, need.Program(t, kind), nil, args...)
	client := &http.Client{Transport: e.transport(), Timeout: patience}
	defer client.CloseIdleConnections()
	scheme := map[bool]string{false: "http://", true: "https://"}[options.tls]
	eventually(t, kind+" to pass a request on", func() bool {
		if e.hasExited() {
			t.Fatalf("%s did not start", kind)
		}
		response, err := client.Get(scheme + e.address + "/healthz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return e
}

func (e *edge) prepareNginx(ours []string, options edgeOptions) []string {
	listen := []string{"443 ssl http2", e.address}
	if options.tls {
		listen = []string{"443 ssl", e.address + " ssl"}
	}
	site := e.adapt("nginx.conf", options.edits, ours, listen, []string{"/var/log/nginx/", e.folder + "/"})
	main := fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; events {}
		http { client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
		access_log off; %s include %s; }`, options.nginxDefaults, site)
	return []string{"-p", e.folder, "-e", "stderr", "-c", e.writeFile("main.conf", main)}
}

func (e *edge) prepareCaddy(ours []string, options edgeOptions) []string {
	site := "http://" + e.address + " {"
	if options.tls {
		site = fmt.Sprintf("https://%s {\ntls %s %s", e.address, e.path("tls.crt"), e.path("tls.key"))
	}
	return []string{"run", "--adapter", "caddyfile", "--config", e.adapt("Caddyfile", options.edits, ours[2:], []string{
		"{$SITE_ADDRESS:lastword.example.com} {", site,
		// HTTP/3 would want the UDP port that reserves the address.
		"\n{\n", "\n{\nadmin off\nauto_https off\nocsp_stapling off\ndefault_bind 127.0.0.1\nservers {\nprotocols h1 h2\n}\n",
	})}
}

func (e *edge) prepareTraefik(ours []string, options edgeOptions) []string {
	routes := []string{"lastword.example.com", "127.0.0.1"}
	if !options.tls {
		routes = append(routes, "tls: {}", "")
	}
	e.adapt("traefik/lastword.yaml", ours, routes)
	return []string{"--configfile", e.adapt("traefik/traefik.yaml", options.edits, []string{":443", e.address, "filename: /etc/traefik/", "filename: " + e.folder + "/"})}
}

// adapt copies a shipped file into the edge's folder, with pairs of texts replaced.
func (e *edge) adapt(name string, edits ...[]string) (path string) {
	e.t.Helper()
	shipped, err := os.ReadFile(inRepository(e.t, "configs", name))
	if err != nil {
		e.t.Fatal(err)
	}
	var pairs []string
	for _, list := range edits {
		pairs = append(pairs, list...)
	}
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(string(shipped), pairs[i]) {
			e.t.Fatalf("configs/%s has no %q", name, pairs[i])
		}
	}
	return e.writeFile(filepath.Base(name), strings.NewReplacer(pairs...).Replace(string(shipped)))
}

func (e *edge) path(name string) string { return filepath.Join(e.folder, name) }

func (e *edge) writeFile(name, content string) (path string) {
	e.t.Helper()
	if err := os.WriteFile(e.path(name), []byte(content), 0o600); err != nil {
		e.t.Fatal(err)
	}
	return e.path(name)
}

// certified holds the certificate for 127.0.0.1 that comes with httptest, and a client that trusts it.
func certified() *httptest.Server {
	server := httptest.NewTLSServer(nil)
	server.Close()
	return server
}

func (e *edge) transport() http.RoundTripper { return certified().Client().Transport }

func (e *edge) writeCertificate() {
	e.t.Helper()
	pair := certified().TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		e.t.Fatal(err)
	}
	e.writeFile("tls.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})))
	e.writeFile("tls.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

// logs is all that the proxy has logged, wherever it does.
func (e *edge) logs() string {
	text := e.stdout.String() + e.stderr.String()
	files, _ := filepath.Glob(e.path("*.log"))
	for _, file := range files {
		content, _ := os.ReadFile(file)
		text += string(content)
	}
	return text
}

// under is the same gateway, called with a path prefix.
func (n *node) under(prefix string) *node {
	return &node{process: n.process, address: n.address + prefix}
}

func inRepository(t *testing.T, path ...string) string {
	t.Helper()
	root, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(root, filepath.Join(path...))
}

// eventSource is a subscription as a browser's EventSource makes it, with the token in its URL.
type eventSource struct {
	t     *testing.T
	lines *bufio.Scanner
}

func (n *node) eventSource(session, token string) *eventSource {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), patience+*realSilence)
	n.t.Cleanup(cancel)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.address+"/v1/sessions/"+session+"/events?token="+token, nil)
	if err != nil {
		n.t.Fatal(err)
	}
	request.Header.Set("Accept", "text/event-stream")
	response, err := http.DefaultClient.Do(request) //nolint:bodyclose // The end of ctx closes it.
	if err != nil || response.StatusCode != http.StatusOK {
		n.t.Fatalf("SSE: %v, %v", response, err)
	}
	s := &eventSource{t: n.t, lines: bufio.NewScanner(response.Body)}
	s.lines.Buffer(nil, 1<<20)
	s.readText(`"type":"synced"`)
	return s
}

// skipTo reports false if the stream ends before a line that holds text.
func (s *eventSource) skipTo(text string) bool {
	for s.lines.Scan() {
		if strings.Contains(s.lines.Text(), text) {
			return true
		}
	}
	return false
}

func (s *eventSource) readText(text string) {
	s.t.Helper()
	if !s.skipTo(text) {
		s.t.Fatalf("the event stream ended before %s: %v", text, s.lines.Err())
	}
}

// streamedPublish is one NDJSON request that stays open.
type streamedPublish struct {
	t        *testing.T
	body     *io.PipeWriter
	accepted chan int
}

func (n *node) streamTo(session string) *streamedPublish {
	n.t.Helper()
	reader, writer := io.Pipe()
	n.t.Cleanup(func() { writer.Close() })
	request, err := http.NewRequestWithContext(n.t.Context(), http.MethodPost, "http://"+n.address+"/v1/sessions/"+session+"/events", reader)
	if err != nil {
		n.t.Fatal(err)
	}
	request.Header = http.Header{"Authorization": {"Bearer " + apiKey}, "Content-Type": {"application/x-ndjson"}}
	s := &streamedPublish{t: n.t, body: writer, accepted: make(chan int, 1)}
	go func() {
		var receipt struct{ Accepted int }
		if response, err := http.DefaultClient.Do(request); err == nil {
			_ = json.NewDecoder(response.Body).Decode(&receipt) // A proxy's error page accepts nothing.
			response.Body.Close()
		}
		s.accepted <- receipt.Accepted
	}()
	return s
}

func (s *streamedPublish) send(event string) {
	s.t.Helper()
	if _, err := fmt.Fprintln(s.body, event); err != nil {
		s.t.Fatalf("the streamed publish broke: %v", err)
	}
}

func (s *streamedPublish) end(accepted int) {
	s.t.Helper()
	s.body.Close()
	if got := <-s.accepted; got != accepted {
		s.t.Errorf("the streamed publish had %d events accepted, want %d", got, accepted)
	}
}
