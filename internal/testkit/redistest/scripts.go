package redistest

import (
	"bufio"
	"context"
	"crypto/rand"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
)

// ScriptRun is one call of a Lua script, as the server saw it.
type ScriptRun struct {
	// Source is empty if the script was called by its hash.
	Source            string
	Declared, Touched []string
	// Words is the length of the call.
	Words int
}

// RecordScripts watches the server with MONITOR, and returns a function that stops and gives
// the scripts that ran. The server's own table of commands says which arguments are keys.
func (s *Server) RecordScripts() (stop func() []ScriptRun) {
	s.t.Helper()
	ctx, end := context.Background(), rand.Text()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr)
	s.must(err)
	s.t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, "MONITOR\r\n")
	s.must(err)
	in, recorded := bufio.NewReader(conn), make(chan []string, 1)
	_, err = in.ReadString('\n')
	s.must(err)
	go func() {
		var lines []string
		for {
			line, err := in.ReadString('\n')
			if err != nil || strings.Contains(line, end) {
				recorded <- lines
				return
			}
			lines = append(lines, line)
		}
	}()
	return func() (runs []ScriptRun) {
		s.must(s.client.Echo(ctx, end).Err())
		table, err := s.client.Command(ctx).Result()
		s.must(err)
		for _, line := range <-recorded {
			origin, quoted, _ := strings.Cut(line, "] ")
			args := unquoteAll(quoted)
			switch name := strings.ToLower(args[0]); {
			case strings.HasSuffix(origin, " lua"):
				run, command := &runs[len(runs)-1], table[name]
				if slices.Contains(command.Flags, "pubsub") {
					continue // A shard's channel is routed as a key is, but is none.
				}
				last := (int(command.LastKeyPos) + len(args)) % len(args) // It may count from the end.
				for at := int(command.FirstKeyPos); at > 0 && at <= last; at += int(command.StepCount) {
					run.Touched = append(run.Touched, args[at])
				}
			case strings.HasPrefix(name, "eval"):
				count, _ := strconv.Atoi(args[2])
				run := ScriptRun{Declared: args[3 : 3+count], Words: len(args)}
				if name == "eval" {
					run.Source = args[1]
				}
				runs = append(runs, run)
			}
		}
		return runs
	}
}

func unquoteAll(text string) (words []string) {
	for {
		quoted, err := strconv.QuotedPrefix(text)
		if err != nil {
			return words
		}
		word, _ := strconv.Unquote(quoted)
		words, text = append(words, word), strings.TrimPrefix(text[len(quoted):], " ")
	}
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
