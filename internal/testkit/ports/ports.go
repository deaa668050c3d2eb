// Package ports reserves ports for the servers that tests and benchmarks start.
package ports

import (
	"context"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"syscall"
)

// The range lies below the ports that the kernel hands out, one of which could otherwise take a
// server's port before its start or during a restart. It lies above those that fetch refuses, which end at 10080.
const first, count = 10_100, 21_900

// claims keeps the sockets from the garbage collector, which would close them.
var claims sync.Map

// Reserve returns a free TCP port of 127.0.0.1 that no other test is given until this process ends.
// The claim on it is a UDP socket of the same number. web/e2e/ports.ts and python/tests/harness.py,
// whose tests run at the same time, claim theirs in the same way.
func Reserve() string {
	for range count {
		number := first + rand.IntN(count)
		port := strconv.Itoa(number)
		claim, err := new(net.ListenConfig).ListenPacket(context.Background(), "udp", "127.0.0.1:"+port)
		if err != nil {
			continue
		}
		if claims.Store(port, claim); canBind(number) {
			return port
		}
	}
	panic("no port is free")
}

// canBind does not listen. A program that is being started holds a copy of each socket for a moment,
// and a copy that listened would keep the server from its port.
func canBind(port int) bool {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer func() { _ = syscall.Close(socket) }()
	syscall.CloseOnExec(socket)
	return syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) == nil &&
		syscall.Bind(socket, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) == nil
}
