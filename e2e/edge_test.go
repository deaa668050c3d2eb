package e2e

import (
	"context"
	"flag"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"
)

var realSilence = flag.Duration("silence", 0, "stay silent this long behind each proxy, with no timeout scaled down")

var handshake = []string{"Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA=="}

// failedRequest matches a 502 or a 503 in the access log of each proxy.
var failedRequest = regexp.MustCompile(`(" |"status":|"DownstreamStatus":)50[23]`)

// expectEveryKindOfTraffic sends a streamed publish and a large event to both kinds of viewer.
func expectEveryKindOfTraffic(t *testing.T, via *node, session string) {
	t.Helper()
	token := via.mint("ann", session)
	socket, stream, upload := via.watch(session), via.eventSource(session, token), via.streamTo(session)
	// Each word must arrive while the request that brought it is open.
	for i, word := range []string{"first ", "second"} {
		upload.send(delta(word))
		socket.readToSeq(int64(i + 1))
		stream.readText(word)
	}
	upload.end(2)
	expectSameText(t, textOf(socket.events), "first second")

	result := strings.Repeat(noise(100_000), 30)
	via.publish(session, `{"type":"tool.completed","call_id":"c1","name":"read","success":true,"output":"`+result+`"}`)
	socket.readEvent("tool.completed")
	stream.readText(`"ref"`)
	var whole struct{ Output string }
	via.get(socket.events[2].Ref, "Authorization: Bearer "+token).decode(&whole)
	expectSameText(t, whole.Output, result)

	via.get("/").expect(http.StatusOK, "console.js")
	via.get("/console/console.js").expect(http.StatusOK)
}

func TestEachProxyCarriesEveryKindOfTraffic(t *testing.T) {
	onEachEdge(t, func(t *testing.T, kind string) {
		first, second := startPair(t, "LASTWORD_PATH_PREFIX=/realtime", "LASTWORD_ALLOWED_ORIGINS=https://app.example.com")
		e := startEdge(t, kind, first, second, edgeOptions{})
		expectEveryKindOfTraffic(t, e.node, "plain")
		expectEveryKindOfTraffic(t, e.under("/realtime"), "prefixed")

		e.get("/metrics").expect(http.StatusNotFound)
		e.get("/realtime/metrics").expect(http.StatusNotFound)
		e.get("/v1/ws", append(handshake, "Origin: https://other.example.com")...).expect(http.StatusForbidden, "LASTWORD_ALLOWED_ORIGINS")

		secure := startEdge(t, kind, first, second, edgeOptions{tls: true})
		env := []string{"LASTWORD_API_KEY=" + apiKey, "SSL_CERT_FILE=" + secure.path("tls.crt")}
		exam := run(t, env, "", "doctor", "--url", "https://"+secure.address, "--origin", "https://app.example.com", "--timeout", patience.String())
		if report := exam.stdout.String(); exam.wait() != 0 || strings.Contains(report, "warn") || !strings.Contains(report, "stored and read back") {
			t.Errorf("over TLS, the doctor reports:\n%s", report)
		}
	})
}

func TestAProxyMayStripThePrefix(t *testing.T) {
	t.Parallel()
	n := startNode(t, "LASTWORD_PATH_PREFIX=/realtime")
	e := startEdge(t, "nginx", n, n, edgeOptions{edits: []string{
		"location / {", "location = /healthz { proxy_pass http://lastword; }\nlocation /realtime/ {",
		"proxy_pass http://lastword;", "proxy_pass http://lastword/;",
	}})
	e.get("/v1/me").expect(http.StatusNotFound)
	expectEveryKindOfTraffic(t, e.under("/realtime"), "chat")
}

func TestNoProxyLogsAToken(t *testing.T) {
	onEachEdge(t, func(t *testing.T, kind string) {
		n := startNode(t)
		e := startEdge(t, kind, n, n, edgeOptions{edits: map[string][]string{"caddy": {"lb_try_duration 5s", ""}}[kind]})
		token := n.mint("ann", "chat")
		ask := func() int {
			return e.get("/v1/sessions/other/events?token="+token, "Accept: text/event-stream", "Authorization: ", "Lastword-Token: "+token).status
		}
		refused := ask()
		n.kill()
		if failed := ask(); refused != http.StatusForbidden || failed < http.StatusBadGateway {
			t.Fatalf("the answers were %d and %d", refused, failed)
		}
		eventually(t, "both requests to be logged", func() bool { return failedRequest.MatchString(e.logs()) })
		if logs := e.logs(); strings.Contains(logs, token) || strings.Contains(logs, apiKey) {
			t.Errorf("a credential is in the log:\n%s", logs)
		}
	})
}

// scaledDown stands for nginx's defaults, which are 60s each. Caddy and Traefik have no idle timeout.
const (
	scaledTimeout = 3 * time.Second
	scaledDown    = "proxy_read_timeout 3s; proxy_send_timeout 3s; send_timeout 3s; client_body_timeout 3s;"
)

func TestConnectionsOutlastASilencePastTheProxysTimeout(t *testing.T) {
	t.Parallel()
	silence, heartbeat, options := scaledTimeout*3/2, "LASTWORD_HEARTBEAT=100ms", edgeOptions{nginxDefaults: scaledDown}
	if *realSilence > 0 {
		silence, heartbeat, options = *realSilence, "LASTWORD_HEARTBEAT=", edgeOptions{}
	}
	n := startNode(t, heartbeat, "LASTWORD_WRITE_TIMEOUT=1h")
	var afterwards []func()
	for _, kind := range edgeKinds {
		e := startEdge(t, kind, n, n, options)
		socket, stream, upload := e.watch(kind), e.eventSource(kind, apiKey), e.streamTo(kind)
		upload.send(delta("before "))
		socket.readToSeq(1)
		afterwards = append(afterwards, func() {
			upload.send(delta("after"))
			socket.readToSeq(2)
			stream.readText("after")
			upload.end(2)
		})
	}
	time.Sleep(silence)
	for _, check := range afterwards {
		check()
	}
}

func TestWithoutHeartbeatsNginxDropsQuietViewers(t *testing.T) {
	t.Parallel()
	n := startNode(t, "LASTWORD_HEARTBEAT=1h", "LASTWORD_WRITE_TIMEOUT=4h")
	e := startEdge(t, "nginx", n, n, edgeOptions{nginxDefaults: scaledDown})
	socket, stream := e.watch("chat"), e.eventSource("chat", apiKey)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if _, err := socket.next(ctx); err == nil || stream.skipTo("data:") || ctx.Err() != nil {
		t.Error("nginx kept them, so the test of silence shows nothing")
	}
}

func TestTheDoctorNamesWhatABareNginxBreaks(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	e := startEdge(t, "nginx", n, n, edgeOptions{edits: []string{
		"client_max_body_size 0;", "", "proxy_set_header Upgrade $http_upgrade;", "", "proxy_request_buffering off;", "",
	}})
	exam := run(t, e.clientEnv(), "", "doctor").expectExit(1, "some checks failed")
	expectMentions(t, exam.stdout.String(), "FAIL  WebSocket", "Upgrade, Connection", "ok    SSE", "client_max_body_size 0",
		snippet(t, "docs/operations.md", "FAIL"))
}
