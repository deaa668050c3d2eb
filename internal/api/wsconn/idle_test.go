package wsconn

import (
	"bufio"
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
)

// piped is a ResponseWriter whose connection has already brought some bytes.
type piped struct {
	http.ResponseWriter
	conn  net.Conn
	early []byte
}

func (p piped) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	reader := bufio.NewReader(bytes.NewReader(p.early))
	_, err := reader.Peek(len(p.early))
	return p.conn, bufio.NewReadWriter(reader, nil), err
}

// clientFrame masks with zeros, so that a payload can look like a frame.
func clientFrame(header byte, payload string) []byte {
	return append([]byte{header, 0x80 | byte(len(payload)), 0, 0, 0, 0}, payload...)
}

func randomFrames(random *rand.Rand) (stream []byte, messages []string, pings int) {
	const text, fragment, final, binary = 0x81, 0x01, 0x80, 0x82
	emptyPong := clientFrame(pongHeader, "")
	for range 40 {
		switch random.IntN(7) {
		case 0:
			stream = append(stream, clientFrame(pongHeader, "payload")...)
		case 1:
			stream, pings = append(stream, clientFrame(pingHeader, "")...), pings+1
		case 2:
			stream, messages = append(stream, clientFrame(text, "")...), append(messages, "")
		case 3:
			stream, messages = append(stream, clientFrame(binary, string(emptyPong))...), append(messages, string(emptyPong))
		case 4:
			stream, messages = slices.Concat(stream, clientFrame(fragment, "a"), emptyPong, clientFrame(final, "b")), append(messages, "ab")
		default:
			stream = append(stream, emptyPong...)
		}
	}
	return stream, messages, pings
}

func TestWaitingOutsideTheLibraryLosesNothingWhereverTheBytesAreCut(t *testing.T) {
	request := httptest.NewRequest(http.MethodGet, "/", nil)
	request.Header = http.Header{
		"Connection": {"Upgrade"}, "Upgrade": {"websocket"}, "Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {"AAAAAAAAAAAAAAAAAAAAAA=="},
	}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		stream, want, wantPings := randomFrames(random)
		early := random.IntN(2) * random.IntN(30)
		server, client := net.Pipe()
		pings := 0
		conn := Accept(piped{httptest.NewRecorder(), server, stream[:early]}, request, func([]byte) { pings++ })
		go func() {
			defer client.Close()
			for rest := stream[early:]; len(rest) > 0; {
				size := min(len(rest), []int{emptyPongBytes, 1 + random.IntN(20), 200}[random.IntN(3)])
				_, _ = client.Write(rest[:size])
				rest = rest[size:]
			}
		}()
		var got []string
		for read := -1; read < len(got); {
			read = len(got)
			conn.AwaitFrame()
			_, _ = conn.Read(func(message io.Reader) ([]byte, error) {
				data, err := io.ReadAll(message)
				got = append(got, string(data))
				return data, err
			})
		}
		if !slices.Equal(got, want) || pings != wantPings {
			t.Fatalf("seed %d: got %q and %d pings, want %q and %d", seed, got, pings, want, wantPings)
		}
	}
}
