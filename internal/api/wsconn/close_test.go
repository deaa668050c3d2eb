package wsconn

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/coder/websocket"
)

// readToEnd reads as a socket does, and returns the error that stops it.
func readToEnd(conn *Conn) (err error) {
	for err == nil {
		conn.AwaitFrame()
		_, err = conn.Read(io.ReadAll)
	}
	return err
}

func TestAnIdleSocketEndsInEveryWay(t *testing.T) {
	const code = 4000
	endings := map[string]func(t *testing.T, conn *Conn, client *websocket.Conn, clientEnd <-chan error){
		"the gateway closes": func(t *testing.T, conn *Conn, _ *websocket.Conn, clientEnd <-chan error) {
			conn.Close(code, "")
			if err := <-clientEnd; websocket.CloseStatus(err) != code {
				t.Errorf("the client got %v", err)
			}
		},
		"the client closes": func(t *testing.T, _ *Conn, client *websocket.Conn, _ <-chan error) {
			if err := client.Close(code, ""); err != nil {
				t.Error(err)
			}
		},
		"the client vanishes": func(_ *testing.T, _ *Conn, client *websocket.Conn, _ <-chan error) { _ = client.CloseNow() },
		"a deadline passes":   func(_ *testing.T, conn *Conn, _ *websocket.Conn, _ <-chan error) { conn.EndBy(time.Now()) },
	}
	for _, start := range []func(http.Handler) *httptest.Server{httptest.NewServer, httptest.NewTLSServer} {
		accepted := make(chan *Conn, 1)
		server := start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { accepted <- Accept(w, r, func([]byte) {}) }))
		t.Cleanup(server.Close)
		for name, end := range endings {
			// The pongs race with the ending.
			for pings := range 8 {
				client, _, err := websocket.Dial(t.Context(), server.URL, &websocket.DialOptions{HTTPClient: server.Client()}) //nolint:bodyclose // The library closes it.
				if err != nil {
					t.Fatal(err)
				}
				conn, ownEnd, clientEnd := <-accepted, make(chan error, 1), make(chan error, 1)
				go func() { ownEnd <- readToEnd(conn) }()
				go func() {
					_, _, err := client.Read(t.Context())
					clientEnd <- err
				}()
				for range pings {
					_ = conn.WriteFrames([][]byte{Ping})
				}
				end(t, conn, client, clientEnd)
				if err := <-ownEnd; BrokeProtocol(err) {
					t.Errorf("%s, at %s: %v counts as bad framing", name, server.URL, err)
				}
				_ = client.CloseNow()
				conn.Close(code, "")
			}
		}
	}
}
