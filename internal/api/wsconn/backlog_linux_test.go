package wsconn

import (
	"io"
	"net"
	"testing"
	"time"
)

func TestReadingFromTheKernelsBacklogIsASignOfLife(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	peer, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer peer.Close()
	server, _ := listener.Accept()
	defer server.Close()

	// Finished writes are ignored here, which leaves the kernel as the only witness.
	c := &Conn{raw: &gatheringConn{readAheadConn: readAheadConn{Conn: server}, onProgress: func() {}}}
	c.raw.gather()
	go func() { _, _ = c.raw.Write(make([]byte, 64<<20)) }()
	until := func(what string, holds func() bool) {
		for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("gave up waiting until %s", what)
			}
		}
	}
	until("the stall shows", func() bool { return c.Await(time.Now()) > time.Second })
	until("reading shows", func() bool {
		_, _ = io.CopyN(io.Discard, peer, 4<<10)
		return c.Await(time.Now()) == 0
	})
}
