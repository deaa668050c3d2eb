package ports

import (
	"context"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
)

func TestAReservedPortIsFreeAndNewWhileProgramsStart(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var starters sync.WaitGroup
	defer starters.Wait()
	defer stop()
	for range 4 {
		starters.Go(func() {
			for ctx.Err() == nil {
				_ = exec.CommandContext(ctx, os.Args[0], "-test.list", "none").Run()
			}
		})
	}
	given := map[string]bool{}
	for range 800 {
		port := Reserve()
		if given[port] {
			t.Fatalf("port %s was given twice", port)
		}
		given[port] = true
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:"+port)
		if err != nil {
			t.Fatal(err)
		}
		_ = listener.Close()
	}
}

func TestAPortOnWhichAServerListensIsNotFree(t *testing.T) {
	port := Reserve()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:"+port)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if number, _ := strconv.Atoi(port); canBind(number) {
		t.Errorf("port %s counts as free", port)
	}
}
