// Package ports finds ports for the servers that tests and benchmarks start.
package ports

import (
	"context"
	"math/rand/v2"
	"net"
	"strconv"
)

// A Range lies below the ports that the kernel gives to outgoing connections, one of which could
// otherwise take a server's port before its start or during a restart.
type Range struct{ from, to int }

// Each kind of server has its own range, for the same reason.
var (
	Other      = Range{10_000, 12_000}
	PostgreSQL = Range{12_000, 20_000}
	Redis      = Range{20_000, 32_000}
)

// Free returns a port of the range on which nothing listens at 127.0.0.1.
func (r Range) Free() string {
	for {
		port := strconv.Itoa(r.from + rand.IntN(r.to-r.from))
		if listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:"+port); err == nil {
			_ = listener.Close()
			return port
		}
	}
}
