//go:build unix

package e2e

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lastword-gateway/lastword/e2e/internal/harness"
	"github.com/lastword-gateway/lastword/internal/testkit/need"
	"github.com/lastword-gateway/lastword/internal/testkit/redistest"
)

// newcomer has a checkout, no settings and no credentials.
func newcomer(t *testing.T) *reader {
	t.Helper()
	r := newReader(t, "LASTWORD_API_KEYS=", "LASTWORD_JWT_SECRETS=")
	r.folder = inRepository(t)
	return r
}

func TestDocsAFirstSessionAndTheDemo(t *testing.T) {
	t.Parallel()
	r := newcomer(t)
	steps := linesOf(snippet(t, "docs/cli.md", "go install"))
	if len(steps) != 4 {
		t.Fatalf("want the commands to install, serve, follow and publish, got %q", steps)
	}
	r.run(steps[0])
	expectMentions(t, r.run("command -v lastword"), r.bin)
	r.serve(steps[1])
	follower := r.open(steps[2])
	r.run(steps[3])
	producer, _, _ := strings.Cut(steps[3], "|")
	r.await(follower, r.run(producer))

	// These come last, so that the wait for "go run" does not include compiling.
	for _, command := range []string{snippet(t, "README.md", "--demo"), snippet(t, "docs/console.md", "--demo")} {
		r := newcomer(t)
		_, demo := r.serve(command)
		r.await(demo, "http://"+r.address+"/console/")
		r.await(demo, "lastword tail demo:")
		r.await(r.open(regexp.MustCompile(`lastword tail \S+`).FindString(demo.stdout.String())), "turn.started")
	}
}

// web/e2e/manual.test.ts runs the guide's blocks.
func TestDocsTheReadmeQuotesTheAdoptionGuide(t *testing.T) {
	t.Parallel()
	expectSameText(t, snippet(t, "README.md", "useChat("), snippet(t, "docs/adopting.md", "useChat("))
}

func TestDocsPublishAndTail(t *testing.T) {
	t.Parallel()
	need.OnPath(t, "jq")
	const result = `{"type":"tool.completed","call_id":"c1","name":"weather"}`
	n := startNode(t)
	r := readerAt(n)
	r.standIn("make", "echo compiling; echo a warning >&2")
	r.write("events.jsonl", delta("Let me look.")+"\n"+result+"\n")
	r.run(snippet(t, "docs/cli.md", "make 2>&1"))
	n.expectStory("chat", "assistant.delta(Let me look.) tool.completed")

	// jq holds its output back until its input ends, unless that goes to a terminal.
	tails := r.open(edited(t, snippet(t, "docs/cli.md", "--until-end"), "jq", "jq --unbuffered"))
	r.await(tails, `"name": "weather"`)
	expectSameText(t, r.run("cat build.log"), "compiling\na warning\n")
	if printed := tails.stdout.String(); strings.Contains(printed, "assistant.delta") {
		t.Errorf("the filter let a delta through: %s", printed)
	}
}

func TestDocsTokenAndRotate(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	printed := linesOf(readerAt(n).run(snippet(t, "docs/cli.md", "lastword token")))
	n.get("/v1/me", "Authorization: Bearer "+printed[0]).expect(http.StatusUnauthorized, "token_stale")
	n.post("chat", delta("hi"), "Authorization: Bearer "+printed[1]).expect(http.StatusOK)
}

func TestDocsCompact(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	n := startNode(t, "LASTWORD_DATA_DIR="+folder)
	fileHasText := func() bool {
		data, err := os.ReadFile(filepath.Join(folder, "lastword.db"))
		if err != nil {
			t.Fatal(err)
		}
		return strings.Contains(string(data), "private")
	}
	n.publish("acme:ada:1", delta(strings.Repeat("private ", 1500)))
	n.call(http.MethodDelete, "/v1/sessions?prefix=acme:ada:", "").expect(http.StatusOK)
	before := fileHasText()
	expectMentions(t, readerAt(n).run(snippet(t, "docs/erasing.md", "lastword compact")), "compacted from")
	if after := fileHasText(); !before || after {
		t.Errorf("the file has the text: %v before, and %v after", before, after)
	}
}

func TestDocsAPathPrefixBehindNginxSatisfiesTheDoctor(t *testing.T) {
	t.Parallel()
	n := startNode(t, "LASTWORD_PATH_PREFIX=/realtime", "LASTWORD_ALLOWED_ORIGINS=https://app.example.com")
	// The snippet takes the place of the shipped location's start, and leaves the rest of it.
	location := strings.TrimSuffix(snippet(t, "docs/deploy.md", "proxy_pass"), "}\n")
	e := startEdge(t, "nginx", n, n, edgeOptions{edits: []string{
		"location / {\n        proxy_pass http://lastword;", "location = /healthz { proxy_pass http://lastword; }\n" + location,
	}})
	e.get("/v1/me").expect(http.StatusNotFound)
	report := newReader(t).run(edited(t, snippet(t, "docs/operations.md", "lastword doctor"),
		"https://example.com", "http://"+e.address, "75s", "10ms --timeout "+patience.String()))
	expectMentions(t, report, "ok    WebSocket", "ok    streamed publish", "ok    silence", "https://app.example.com")
}

func TestDocsTheRedisUserHasAllThatItNeeds(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	var command []any
	for word := range strings.FieldsSeq(snippet(t, "docs/redis.md", "ACL SETUSER")) {
		command = append(command, word)
	}
	if err := redis.Client().Do(t.Context(), command...).Err(); err != nil {
		t.Fatal(err)
	}
	n := startNode(t, "LASTWORD_STORE=redis://gateway:password@"+redis.Addr)
	expectEveryKindOfTraffic(t, n, "chat")
	n.get("/v1/sessions").expect(http.StatusOK, `"chat"`)
	n.call(http.MethodDelete, "/v1/sessions/chat", "").expect(http.StatusOK)
}

// startAsItsReadmeSays runs an example's two terminals, with a free port in place of 8081.
func startAsItsReadmeSays(t *testing.T, gateway, agent string) *node {
	t.Helper()
	address := harness.ReserveAddress()
	_, port, _ := net.SplitHostPort(address)
	r := newReader(t, "PORT="+port)
	r.folder, r.env = inRepository(t), append(r.env, "LASTWORD_URL=http://"+r.address)
	n, _ := r.serve(edited(t, gateway, "127.0.0.1:8081", address))
	r.await(r.open(agent), "listening on")
	return n
}

func TestDocsTheGoExample(t *testing.T) {
	t.Parallel()
	newcomer(t).run("go build -o /dev/null ./examples/go-agent") // So that the wait for "go run" does not include compiling.
	n := startAsItsReadmeSays(t, snippet(t, "examples/go-agent/README.md", "lastword serve"), snippet(t, "examples/go-agent/README.md", "go run"))
	n.say("chat", "LICENSE")
	n.command("chat", "approve", `"approved":true,"approval_id":"`+n.await("chat", "approval.requested").ApprovalID+`"`)
	eventually(t, "the file to be read out", func() bool { return strings.Contains(textOf(n.history("chat")), "Apache License") })
}

func TestDocsThePythonExample(t *testing.T) {
	t.Parallel()
	need.OnPath(t, "python3")
	model := httptest.NewServer(&provider{calls: map[string]int{}})
	t.Cleanup(model.Close)
	agent := edited(t, snippet(t, "examples/python-agent/README.md", "python3"),
		"http://127.0.0.1:11434", model.URL, "llama3.2", "small OPENAI_API_KEY=provider-key")
	n := startAsItsReadmeSays(t, snippet(t, "examples/python-agent/README.md", "lastword serve"), agent)
	n.say("chat", "plain")
	n.await("chat", "turn.completed")
	expectSameText(t, textOf(n.history("chat")), "Grüße, world")
}
