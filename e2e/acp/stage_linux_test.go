package acp

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/lastword-gateway/lastword/e2e/internal/harness"
	"github.com/lastword-gateway/lastword/internal/session/run"
	"github.com/lastword-gateway/lastword/internal/supervisor/keeper"
	"github.com/lastword-gateway/lastword/internal/supervisor/process"
	"github.com/lastword-gateway/lastword/internal/testkit/need"
)

const route = "/v1/sessions/s"

// tap notes the agent's PID, and keeps a copy of its input.
const tap = `echo $$ >>"$STAGE/pids"; cd "$STAGE/work"; exec "$@" < <(tee -a "$STAGE/sent")`

func testdata(name string) string {
	path, _ := filepath.Abs(filepath.Join("testdata", name))
	return path
}

func packagePath(name string) string { return testdata("node_modules/" + name) }

// stage is a gateway, the session "s", and a folder by which a test directs and watches an agent.
type stage struct {
	t          *testing.T
	node       *harness.Node
	controller *harness.Process
	dir        string
	// env and command start the agent.
	env, command []string
	requests     int
}

func newStage(t *testing.T) *stage {
	t.Helper()
	need.OnPath(t, "bash", "tee")
	if _, err := os.Stat(packagePath("@agentclientprotocol/sdk")); err != nil {
		need.Missing(t, "e2e/acp/testdata/node_modules")
	}
	t.Parallel()
	s := &stage{t: t, dir: t.TempDir()}
	for _, folder := range []string{"work", "home"} {
		if err := os.Mkdir(s.path(folder), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	s.serve(harness.ReserveAddress())
	t.Cleanup(func() {
		s.killRunners()
		for _, line := range s.lines("sent") {
			if err := checkSchema(line); err != nil {
				t.Errorf("the agent was sent %.300s: %v", line, err)
			}
		}
		if t.Logf("messages checked against the schema: %d", len(s.lines("sent"))); t.Failed() {
			t.Logf("sent:\n%.6000s\nevents:\n%.12000s", strings.Join(s.lines("sent"), "\n"), s.read("events"))
		}
	})
	return s
}

func (s *stage) serve(address string) {
	s.node = harness.Serve(s.t, address, slices.Concat(harness.Credentials, []string{"LASTWORD_DATA_DIR=" + s.path("data")}))
}

// killRunners ends the keepers and the runners' groups, which outlive their controllers.
func (s *stage) killRunners() {
	holds, _ := filepath.Glob(s.path("hold-*"))
	for _, hold := range holds {
		_ = os.Remove(hold) // A real agent's tool has a group of its own, and waits for this.
	}
	births, _ := filepath.Glob(s.path("spool/*/birth.json"))
	for _, birth := range births {
		var started keeper.StartResult
		if data, _ := os.ReadFile(birth); json.Unmarshal(data, &started) != nil {
			continue
		}
		if process.GroupLives(started.Runner) {
			_ = syscall.Kill(-started.Runner.PID, syscall.SIGKILL)
		}
		s.await("the runner's group and its keeper to end", func() bool {
			return !process.GroupLives(started.Runner) && !process.Observe(started.Keeper).Exact()
		})
	}
}

// scripted chooses testdata/agent.mjs, with traits that it lists.
func (s *stage) scripted(traits string) *stage {
	s.env, s.command = []string{"TRAITS=" + traits}, []string{need.Node(s.t), testdata("agent.mjs")}
	return s
}

// run starts a controller of the chosen agent.
func (s *stage) run(flags ...string) *stage {
	return s.runWith(slices.Concat(flags, []string{"--acp", "--", "bash", "-c", tap, "tap"}, s.command)...)
}

func (s *stage) runWith(args ...string) *stage {
	env := append([]string{
		"LASTWORD_URL=http://" + s.node.Address, "LASTWORD_API_KEY=" + harness.APIKey,
		"STAGE=" + s.dir, "HOME=" + s.path("home"), "PATH=" + os.Getenv("PATH"),
	}, s.env...)
	s.controller = harness.Start(s.t, env, append([]string{"run", "s", "--spool-dir", s.path("spool"), "--work-folder", s.path("work")}, args...)...)
	return s
}

// restart stops the controller and its agent in an orderly way, and starts them again.
func (s *stage) restart(flags ...string) {
	s.controller.Signal(syscall.SIGTERM)
	s.await("the controller to exit", s.controller.HasExited)
	s.run(flags...)
}

func (s *stage) path(name string) string { return filepath.Join(s.dir, name) }

func (s *stage) write(name, content string) {
	s.t.Helper()
	if err := os.WriteFile(s.path(name), []byte(content), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

func (s *stage) remove(name string) {
	s.t.Helper()
	if err := os.RemoveAll(s.path(name)); err != nil {
		s.t.Fatal(err)
	}
}

func (s *stage) exists(name string) bool {
	_, err := os.Stat(s.path(name))
	return err == nil
}

func (s *stage) read(name string) string {
	data, _ := os.ReadFile(s.path(name))
	return string(data)
}

func (s *stage) lines(name string) []string {
	return strings.FieldsFunc(s.read(name), func(r rune) bool { return r == '\n' })
}

// sent returns the params of each message with a method that the agent was sent.
func (s *stage) sent(method string) (params []string) {
	for _, line := range s.lines("sent") {
		var m struct {
			Method string
			Params json.RawMessage
		}
		if json.Unmarshal([]byte(line), &m) == nil && m.Method == method {
			params = append(params, string(m.Params))
		}
	}
	return params
}

func (s *stage) await(what string, holds func() bool) {
	s.t.Helper()
	harness.Eventually(s.t, what, holds)
}

func (s *stage) awaitFile(name string) {
	s.t.Helper()
	s.await(name, func() bool { return s.exists(name) })
}

// kill is kill -9 for one of the stage's processes. It starts a controller or a gateway again.
func (s *stage) kill(victim string) {
	s.t.Helper()
	var view run.View
	s.await("a runner on record", func() bool {
		s.node.Get(route + "/run").Decode(&view)
		return view.Runner != nil
	})
	switch victim {
	case "controller":
		s.controller.Kill()
		s.run()
	case "gateway":
		s.node.Kill()
		s.serve(s.node.Address)
	default:
		pid, pids := view.Runner.Identity.PID, s.lines("pids")
		if victim == "agent" {
			pid, _ = strconv.Atoi(pids[len(pids)-1])
		}
		id := process.Identify(pid)
		if pid <= 0 || syscall.Kill(pid, syscall.SIGKILL) != nil {
			s.t.Fatalf("the %s, PID %d, could not be killed", victim, pid)
		}
		s.await("the "+victim+" to go", func() bool { return !process.Observe(id).Exact() })
	}
}

// give posts a command with a viewer's token.
func (s *stage) give(members string) harness.Answer {
	s.t.Helper()
	s.requests++
	return s.node.Call(http.MethodPost, route+"/commands", fmt.Sprintf(`{"request_id":"r%d",%s}`, s.requests, members),
		"Authorization: Bearer "+s.node.Mint("ada", "s"))
}

func (s *stage) send(text string, members ...string) {
	s.t.Helper()
	s.give(strings.Join(append(members, fmt.Sprintf(`"type":"send","text":%q`, text)), ",")).Expect(http.StatusOK)
}

// ask sends a message, waits for its turn to end as wanted, and returns the turn's events.
func (s *stage) ask(text, ending string, members ...string) events {
	s.t.Helper()
	n := len(s.events().endings()) + 1
	s.send(text, members...)
	return s.ends(n, ending)
}

// ends waits for the n-th ending, checks its type and reason, and returns the turn's events.
func (s *stage) ends(n int, want string) events {
	s.t.Helper()
	var all events
	s.await(fmt.Sprintf("turn %d to end", n), func() bool { all = s.events(); return len(all.endings()) >= n })
	last := all.endings()[n-1]
	equal(s.t, "the ending", strings.TrimSpace(strings.TrimPrefix(last.Type, "turn.")+" "+last.Reason), want)
	start := slices.IndexFunc(all, func(e event) bool { return e.Type == "turn.started" && e.TurnID == last.TurnID })
	return all[start:last.Seq]
}

// question waits for the n-th approval.
func (s *stage) question(n int) (asked event) {
	s.t.Helper()
	s.await(fmt.Sprintf("approval %d", n), func() bool { return len(s.events().of("approval.requested")) >= n })
	return s.events().of("approval.requested")[n-1]
}

func (s *stage) approve(asked event, choice string) harness.Answer {
	s.t.Helper()
	return s.give(fmt.Sprintf(`"type":"approve","approval_id":%q,%s`, asked.ApprovalID, choice))
}

// answers are the texts of the conversation's answers.
func (s *stage) answers() (texts []string) {
	var page struct {
		Messages []struct{ Message struct{ Role, Text string } }
	}
	s.node.Get(route + "/messages").Decode(&page)
	for _, entry := range page.Messages {
		if entry.Message.Role == "assistant" {
			texts = append(texts, entry.Message.Text)
		}
	}
	return texts
}

type event struct {
	Type, Text, Reason, Code, Mode string
	Seq                            int
	TurnID                         string `json:"turn_id"`
	CallID                         string `json:"call_id"`
	ApprovalID                     string `json:"approval_id"`
	Success, Repeats               bool
	Options                        []struct{ ID, Kind string }
	// JSON is the whole event.
	JSON string `json:"-"`
}

type events []event

func (s *stage) events() (all events) {
	var page struct{ Events []json.RawMessage }
	if answer := s.node.Get(route + "/events?limit=10000"); answer.Status != http.StatusNotFound {
		answer.Decode(&page)
	}
	var listing strings.Builder
	for _, raw := range page.Events {
		e := event{JSON: string(raw)}
		if err := json.Unmarshal(raw, &e); err != nil {
			s.t.Fatal(err)
		}
		all = append(all, e)
		fmt.Fprintf(&listing, "%.500s\n", raw)
	}
	s.write("events", listing.String())
	return all
}

func (all events) of(kinds ...string) events {
	return slices.DeleteFunc(slices.Clone(all), func(e event) bool { return !slices.Contains(kinds, e.Type) })
}

func (all events) endings() events { return all.of("turn.completed", "turn.failed", "turn.cancelled") }

func (all events) text() string {
	var text strings.Builder
	for _, e := range all.of("assistant.delta") {
		text.WriteString(e.Text)
	}
	return text.String()
}

// only checks that there is one event of a kind, and what it mentions.
func (all events) only(t *testing.T, kind string, mentions ...string) event {
	t.Helper()
	found := all.of(kind)
	if len(found) != 1 {
		t.Fatalf("got %d of %s, want one", len(found), kind)
	}
	harness.ExpectMentions(t, found[0].JSON, mentions...)
	return found[0]
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if got, want := fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want); got != want {
		t.Fatalf("%s: got %.2000s, want %.2000s", what, got, want)
	}
}
