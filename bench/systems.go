package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	apiKey = "bench-api-key-bench-api-key-bench"
	secret = "bench-secret-bench-secret-bench-s"
)

// program is a server that is measured.
type program interface {
	// present is false if its binary was not given or found.
	present() bool
	start(ctx context.Context, in setting) (*process, error)
}

// system adapts the workloads of events and sockets to one gateway's protocol.
type system interface {
	// request encodes one publish.
	request(items []item) (path string, body []byte)
	socketPath() string
	// hello is the frames that authenticate and subscribe, after position if given.
	hello(token, session, position string) [][]byte
	// position finds the frame that confirms a subscription, and where it stands.
	position(frame []byte) (position string, found bool)
}

// item is some events of one session.
type item struct {
	session string
	events  [][]byte
}

func mintToken(subject int) string {
	token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{
		"sub": fmt.Sprint("user", subject), "exp": time.Now().Add(time.Hour).Unix(), "sessions": []string{"*"}, "gen": 0,
	}).SignedString([]byte(secret)) // HS256 with a key cannot fail.
	return token
}

// lastword runs with its defaults.
type lastword struct {
	binary string
	// Its store is Redis, unless one of these is set.
	embedded, postgres bool
	// route is the URL of an AI SDK route to put behind it, if any.
	route string
	// noWindow commits every delta at once.
	noWindow bool
	// settings are environment variables, which override the others.
	settings []string
}

func (l lastword) present() bool { return l.binary != "" }

func (l lastword) start(ctx context.Context, in setting) (*process, error) {
	return startProcess(ctx, func(port string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, l.binary, "serve", "--listen", "127.0.0.1:"+port, "--data-dir", in.dir)
		cmd.Env = []string{"LASTWORD_API_KEYS=" + apiKey, "LASTWORD_JWT_SECRETS=" + secret}
		if l.postgres {
			cmd.Env = append(cmd.Env, "LASTWORD_STORE="+in.postgres.URL)
		} else if !l.embedded {
			cmd.Env = append(cmd.Env, "LASTWORD_STORE=redis://"+in.redis.addr)
		}
		if l.route != "" {
			cmd.Env = append(cmd.Env, "LASTWORD_AGENT_URL="+l.route, "LASTWORD_AGENT_FORMAT=ai-sdk", "LASTWORD_MAX_COMMANDS_PER_SECOND=100000")
		}
		if l.noWindow {
			cmd.Env = append(cmd.Env, "LASTWORD_DELTA_WINDOW=0")
		}
		cmd.Env = append(cmd.Env, l.settings...)
		return cmd
	})
}

func (lastword) request(items []item) (string, []byte) {
	if len(items) == 1 {
		return "/v1/sessions/" + items[0].session + "/events", appendArray(nil, items[0].events)
	}
	body := []byte{'['}
	for _, it := range items {
		body = append(append(append(body, `{"session":"`...), it.session...), `","events":`...)
		body = append(appendArray(body, it.events), "},"...)
	}
	return "/v1/events", append(body[:len(body)-1], ']')
}

func appendArray(dst []byte, elements [][]byte) []byte {
	return append(append(append(dst, '['), bytes.Join(elements, []byte(","))...), ']')
}

func (lastword) socketPath() string { return "/v1/ws" }

func (lastword) hello(token, session, position string) [][]byte {
	return [][]byte{
		fmt.Appendf(nil, `{"type":"auth","token":%q}`, token),
		fmt.Appendf(nil, `{"type":"subscribe","session":%q,"cursor":%q}`, session, position),
	}
}

var syncedFrame = regexp.MustCompile(`^\{"type":"synced".*"cursor":"([^"]+)"`)

func (lastword) position(frame []byte) (string, bool) {
	if match := syncedFrame.FindSubmatch(frame); match != nil {
		return string(match[1]), true
	}
	return "", false
}

// centrifugo runs on the Redis engine with history and recovery, and with the buffer
// settings under which it needs the least memory.
type centrifugo struct{ binary string }

func (c centrifugo) present() bool { return c.binary != "" }

func (c centrifugo) start(ctx context.Context, in setting) (*process, error) {
	config := filepath.Join(in.dir, "config.json")
	if err := os.WriteFile(config, fmt.Appendf(nil, `{
		"engine": {"type": "redis", "redis": {"address": %q}},
		"http_api": {"key": %q},
		"client": {"token": {"hmac_secret_key": %q}},
		"channel": {"without_namespace": {"allow_subscribe_for_client": true, "history_size": 1000, "history_ttl": "600s", "force_recovery": true}},
		"websocket": {"read_buffer_size": 512, "use_write_buffer_pool": true},
		"usage_stats": {"disabled": true},
		"log": {"level": "error"}
	}`, in.redis.addr, apiKey, secret), 0o600); err != nil {
		return nil, err
	}
	return startProcess(ctx, func(port string) *exec.Cmd {
		return exec.CommandContext(ctx, c.binary, "--config", config, "--http_server.address", "127.0.0.1", "--http_server.port", port)
	})
}

func (centrifugo) request(items []item) (string, []byte) {
	publish := func(dst []byte, session string, data []byte) []byte {
		return append(append(append(append(append(dst, `{"channel":"`...), session...), `","data":`...), data...), '}')
	}
	if len(items) == 1 && len(items[0].events) == 1 {
		return "/api/publish", publish(nil, items[0].session, items[0].events[0])
	}
	// "parallel" reorders a channel's events, so it is on only for distinct channels.
	body := fmt.Appendf(nil, `{"parallel":%t,"commands":[`, len(items[0].events) == 1)
	for _, it := range items {
		for _, data := range it.events {
			body = append(publish(append(body, `{"publish":`...), it.session, data), "},"...)
		}
	}
	return "/api/batch", append(body[:len(body)-1], "]}"...)
}

func (centrifugo) socketPath() string { return "/connection/websocket" }

func (centrifugo) hello(token, session, position string) [][]byte {
	if position != "" {
		position = `,"recover":true,` + position
	}
	return [][]byte{fmt.Appendf(nil, `{"id":1,"connect":{"token":%q}}`+"\n"+`{"id":2,"subscribe":{"channel":%q%s}}`, token, session, position)}
}

var subscribeReply = regexp.MustCompile(`"subscribe":\{.*?("epoch":"[^"]+"(?:,"offset":\d+)?)`)

func (centrifugo) position(frame []byte) (string, bool) {
	if match := subscribeReply.FindSubmatch(frame); match != nil {
		return string(match[1]), true
	}
	return "", false
}
