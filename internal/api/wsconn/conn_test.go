package wsconn

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/coder/websocket"
)

func TestTheLibrarysClientReadsFramesOfEverySizeAndNoneAfterTheClose(t *testing.T) {
	var frames [][]byte
	for _, size := range []int{1, 125, 126, 127, gatherBytes - 4, gatherBytes, 65535, 65536, 300_000} {
		frames = append(frames, []byte(strings.Repeat("x", size)))
	}
	late := make(chan error, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn := Accept(w, r, func([]byte) {})
		if err := conn.WriteFrames(frames); err != nil {
			t.Error(err)
		}
		_, _ = conn.Read(io.ReadAll) // It answers the client's close.
		late <- conn.WriteFrames(frames[:1])
	}))
	defer server.Close()
	client, _, err := websocket.Dial(t.Context(), server.URL, nil) //nolint:bodyclose // The library closes it.
	if err != nil {
		t.Fatal(err)
	}
	client.SetReadLimit(-1)
	for _, want := range frames {
		if kind, got, err := client.Read(t.Context()); err != nil || kind != websocket.MessageText || string(got) != string(want) {
			t.Fatalf("a frame of %d bytes came as %v of %d, with %v", len(want), kind, len(got), err)
		}
	}
	if err := client.Close(websocket.StatusNormalClosure, ""); err != nil {
		t.Error(err)
	}
	if err := <-late; !errors.Is(err, net.ErrClosed) {
		t.Errorf("a frame after the close gave %v", err)
	}
}
