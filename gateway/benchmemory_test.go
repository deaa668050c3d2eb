package gateway_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	gt "github.com/lastword-gateway/lastword/internal/gatewaytest"
)

// BenchmarkIdleSockets measures what the built binary's resident memory grows by for
// each socket that has a token and a subscription, and has been idle for a heartbeat.
// It takes about 25 s for each case; run it with -benchtime 1x.
func BenchmarkIdleSockets(b *testing.B) {
	const sockets = 10_000
	binary := filepath.Join(b.TempDir(), "lastword")
	if output, err := exec.CommandContext(b.Context(), "go", "build", "-o", binary, "../cmd/lastword").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	for _, sessions := range []int{1, sockets} {
		b.Run(fmt.Sprint("sessions=", sessions), func(b *testing.B) {
			s := serveBinary(b, binary)
			before := s.residentBytes()
			for i := range sockets {
				session := fmt.Sprint("acme:", i%sessions)
				socket := s.subscribe(signed(b, gt.Secret, jwt.MapClaims{
					"sub": fmt.Sprint("user-", i), "sessions": []string{session}, "exp": time.Now().Add(time.Hour).Unix(),
				}), session)
				defer socket.CloseNow()
				go func() {
					for err := error(nil); err == nil; {
						_, _, err = socket.Read(context.Background())
					}
				}()
			}
			time.Sleep(20 * time.Second)
			if open := s.metric(`lastword_connections{transport="websocket"}`); open != sockets {
				b.Fatalf("only %v sockets are open", open)
			}
			b.ReportMetric((s.residentBytes()-before)/sockets, "RSS-B/socket")
			b.ReportMetric(s.metric("go_memstats_stack_inuse_bytes")/sockets, "stack-B/socket")
			b.ReportMetric(s.metric("go_memstats_next_gc_bytes")/sockets, "heap-goal-B/socket")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func serveBinary(b *testing.B, binary string) served {
	listener, err := new(net.ListenConfig).Listen(b.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	address := listener.Addr().String()
	_ = listener.Close()
	process := exec.CommandContext(b.Context(), binary, "serve")
	process.Env = append(os.Environ(), "LASTWORD_LISTEN="+address, "LASTWORD_DATA_DIR="+b.TempDir(), "LASTWORD_JWT_SECRETS="+gt.Secret)
	if err := process.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = process.Wait() })
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		conn, err := new(net.Dialer).DialContext(b.Context(), "tcp", address)
		if err == nil {
			_ = conn.Close()
			return served{b, "http://" + address, &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
		}
		if time.Now().After(deadline) {
			b.Fatal(err)
		}
	}
}

func (s served) residentBytes() float64 { return s.metric("process_resident_memory_bytes") }

func (s served) metric(series string) float64 {
	request, _ := http.NewRequestWithContext(s.b.Context(), http.MethodGet, s.url+"/metrics", nil)
	response, err := s.client.Do(request)
	if err != nil {
		s.b.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	found := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(series) + ` (.+)$`).FindSubmatch(text)
	if found == nil {
		s.b.Fatalf("/metrics has no %s", series)
	}
	value, _ := strconv.ParseFloat(string(found[1]), 64)
	return value
}
