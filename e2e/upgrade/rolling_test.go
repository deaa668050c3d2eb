package upgrade

import (
	"bufio"
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/lastword-gateway/lastword/e2e/internal/harness"
	"github.com/lastword-gateway/lastword/internal/testkit/redistest"
)

var rollingSessions = flag.Int("sessions", 150, "how many sessions the rolling upgrade has")

const (
	sessionsAtOnce = 15
	turnsEach      = 6
	// storyPatience is for all of a story, which has dozens of requests.
	storyPatience = 5 * harness.Patience
)

var endings = []string{"turn.completed", "turn.failed", "turn.cancelled"}

// story is one session's use, through both nodes.
type story struct {
	*fleet
	session string
	random  *rand.Rand
	viewer  viewer
	// want is the conversation that the nodes acknowledged. If it is nil, there must be none.
	want []string
	// published is what the story itself put in the log.
	published []event
}

var plots = []struct {
	prefix string
	play   func(*story, context.Context)
}{
	{"ai-sdk", func(s *story, ctx context.Context) { s.chat(ctx, aiSDK) }},
	{"ag-ui", func(s *story, ctx context.Context) { s.chat(ctx, agUI) }},
	{"native", (*story).sendAtOnce},
	{"producer", (*story).produce},
	{"plain", (*story).tick},
}

func TestOldAndNewNodesShareARedisUnderLoad(t *testing.T) {
	t.Parallel()
	shareUnderLoad(t, redistest.Start(t).URL, *rollingSessions)
}

func TestOldAndNewNodesShareAClusterUnderLoad(t *testing.T) {
	t.Parallel()
	shareUnderLoad(t, redistest.StartCluster(t).URL, *rollingSessions/3)
}

// The old node is stopped when four fifths of the sessions have begun, with the load still on.
func shareUnderLoad(t *testing.T, store string, sessions int) {
	a := startApp(t)
	settings := slices.Concat(a.settings, []string{"LASTWORD_STORE=" + store, "LASTWORD_SHUTDOWN_TIMEOUT=1m"})
	// With no delay, a node that stops can fail a turn whose commit was under way.
	settings = append(settings, "LASTWORD_DRAIN_DELAY=4s")
	f := &fleet{t: t, old: startRelease(t, settings...), fresh: harness.StartNode(t, settings...)}
	f.client.Transport = &http.Transport{MaxIdleConnsPerHost: 4 * sessionsAtOnce}
	defer f.client.CloseIdleConnections()

	var stories []*story
	var playing sync.WaitGroup
	defer playing.Wait()
	places := make(chan struct{}, sessionsAtOnce)
	for i := 0; i < sessions && !t.Failed(); i++ {
		if places <- struct{}{}; i == sessions*4/5 {
			f.retiring.Store(true)
			f.old.Signal(syscall.SIGTERM)
		}
		plot := plots[i%len(plots)]
		s := &story{fleet: f, session: fmt.Sprint(plot.prefix, ":", i), random: rand.New(rand.NewPCG(1, uint64(i)))}
		stories = append(stories, s)
		playing.Go(func() {
			s.run(plot.play)
			<-places
		})
	}
	if playing.Wait(); t.Failed() {
		return
	}
	harness.Eventually(t, "the old node to exit", f.old.HasExited)
	for _, s := range stories {
		s.check(a)
	}
	t.Logf("the new node took %d requests and the old one %d, of which %d after the new one; the old one refused %d",
		f.byFresh.Load(), f.byOld.Load(), f.shared.Load(), f.refused.Load())
	if f.shared.Load() == 0 || f.refused.Load() == 0 {
		t.Error("the nodes did not both share sessions and part with them")
	}
}

// run plays a plot while a viewer watches, until that viewer has seen every turn end.
func (s *story) run(play func(*story, context.Context)) {
	ctx, cancel := context.WithTimeout(s.t.Context(), storyPatience)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	random := s.fork()
	watching.Go(func() { s.viewer.follow(ctx, s.fleet, random, s.session) })
	play(s, ctx)
	s.viewer.await(ctx, func(seen []event) bool {
		return s.t.Failed() || len(ofType(seen, endings...)) >= turnsEach || len(ofType(seen, "done")) > 0
	})
	if ctx.Err() != nil {
		s.t.Errorf("%s did not finish; its viewer saw %+v", s.session, s.viewer.seen())
	}
}

func (s *story) fork() *rand.Rand { return rand.New(rand.NewPCG(s.random.Uint64(), 0)) }

// chat is a stock client that sends its whole history, and stops some answers.
func (s *story) chat(ctx context.Context, f framework) {
	var messages []message
	for turn := range turnsEach {
		id, stops := fmt.Sprint("q", turn), s.random.IntN(4) == 0
		question := f.message(id, "user", id)
		if stops {
			question = f.message(id, "user", id+untilStopped)
		}
		ask := request{session: s.session, method: http.MethodPost, path: f.path, body: f.request(s.session, append(messages, question)), converses: true, chats: true}
		until := `"finish"|RUN_FINISHED`
		if stops {
			until = `"Well"`
		}
		// A stream that a stopping node cuts is asked for again.
		for !s.streamsUntil(ctx, ask, strings.Split(until, "|")) {
			if ctx.Err() != nil || s.t.Failed() {
				return
			}
		}
		if stops {
			s.post(ctx, s.random, request{session: s.session, path: f.path + "/" + s.session + "/stop"})
		}
		messages = append(messages, question, f.answered(question))
	}
	s.want = transcript(messages)
}

func (s *story) streamsUntil(ctx context.Context, r request, marks []string) bool {
	body := s.do(ctx, s.random, r)
	if body == nil {
		return false
	}
	defer body.Close()
	for lines := bufio.NewScanner(body); lines.Scan(); {
		if slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(lines.Text(), mark) }) {
			return true
		}
	}
	if !s.retiring.Load() {
		s.t.Errorf("an answer in %s broke off", s.session)
	}
	return false
}

// sendAtOnce has three devices send to a dispatched agent, so the nodes race and messages wait.
func (s *story) sendAtOnce(ctx context.Context) {
	const devices = 3
	var sending sync.WaitGroup
	for device := range devices {
		random := s.fork()
		sending.Go(func() {
			for turn := range turnsEach / devices {
				send := event{Type: "send", RequestID: fmt.Sprint("q", device, turn), Text: fmt.Sprint("q", device, turn)}
				s.post(ctx, random, request{session: s.session, path: "/v1/sessions/" + s.session + "/commands", body: send, converses: true})
			}
		})
	}
	sending.Wait()
	// The race decides the order. check makes sure that each message had one turn.
	s.viewer.await(ctx, func(seen []event) bool { return s.t.Failed() || len(ofType(seen, endings...)) >= turnsEach })
	for _, started := range ofType(s.viewer.seen(), "turn.started") {
		s.want = append(s.want, "user: "+started.RequestID, "assistant: "+strings.Join(answerTo(started.RequestID), ""))
	}
}

// produce publishes its own turns, each event through either node. Each turn waits for a deadline,
// which both nodes try to fire.
func (s *story) produce(ctx context.Context) {
	for turn := range turnsEach {
		id := fmt.Sprint("q", turn)
		events := exchange(id, id, answerTo(id)...)
		s.publish(ctx, events[:3]...)
		s.publish(ctx, event{Type: "approval.requested", ApprovalID: id, ExpiresInMS: 1})
		s.viewer.await(ctx, func(seen []event) bool { return s.t.Failed() || len(ofType(seen, "approval.resolved")) > turn })
		s.publish(ctx, events[3:]...)
		s.want = append(s.want, "user: "+id, "assistant: "+strings.Join(answerTo(id), ""))
	}
}

// tick has no conversation, so the old node must serve it to the end. It fills the tail several times.
func (s *story) tick(ctx context.Context) {
	for i := range 30 {
		s.publish(ctx, event{Type: "tick", Text: harness.Noise(2000 + i)})
	}
	s.publish(ctx, event{Type: "done"})
}

func (s *story) publish(ctx context.Context, events ...event) {
	for _, e := range events {
		s.post(ctx, s.random, request{
			session: s.session, path: "/v1/sessions/" + s.session + "/events", body: e,
			headers:   map[string]string{"Idempotency-Key": "k", "Lastword-Offset": fmt.Sprint(len(s.published))},
			converses: e.Type == "user.message" || e.Type == "turn.started",
		})
		s.published = append(s.published, e)
	}
}

// check compares what is stored with what was acknowledged, seen and given to the app.
func (s *story) check(a *app) {
	expect := func(what string, got, want []string) {
		if differs := difference(got, want); differs != "" {
			s.t.Errorf("%s of %s: %s", what, s.session, differs)
		}
	}
	log := readLog(s.fresh, s.session)
	expect("the conversation", conversation(s.fresh, s.session), s.want)
	expect("the view", outline(s.viewer.seen()), outline(log))
	if last := log[len(log)-1].Seq; last != len(log) {
		s.t.Errorf("%s has %d events, up to seq %d", s.session, len(log), last)
	}
	for _, ending := range ofType(log, endings...) {
		harness.Eventually(s.t, "the webhook for a turn of "+s.session, func() bool { return a.heardOf(s.session, ending.TurnID) })
	}
	if s.published != nil {
		stored := slices.DeleteFunc(log, func(e event) bool { return e.Type == "approval.resolved" })
		expect("the log", describe(stored), describe(s.published))
		return
	}

	calls := a.calls(s.session)
	if asked := slices.Compact(slices.Sorted(slices.Values(textOf(log, "user.message")))); len(asked) != turnsEach ||
		len(ofType(log, "user.message")) != turnsEach || len(calls) != turnsEach || len(s.want) != 2*turnsEach {
		s.t.Errorf("%s called its agent %d times, and has the log %+v", s.session, len(calls), log)
		return
	}
	for turn, given := range calls {
		if given != nil { // The release gives a native agent no messages.
			expect(fmt.Sprint("call ", turn), given, s.want[:2*turn+1])
		}
	}
}

func describe(events []event) (lines []string) {
	for _, e := range events {
		lines = append(lines, e.Type+" "+e.TurnID+e.ApprovalID+" "+e.Text)
	}
	return lines
}

// outline describes events, with their places, in a way that merging deltas does not change.
func outline(events []event) (lines []string) {
	var merged []event
	for _, e := range events {
		e.FirstSeq = cmp.Or(e.FirstSeq, e.Seq)
		if last := len(merged) - 1; last >= 0 && e.Type == "assistant.delta" && merged[last].Type == e.Type && merged[last].Seq+1 == e.FirstSeq {
			merged[last].Seq, merged[last].Text = e.Seq, merged[last].Text+e.Text
		} else {
			merged = append(merged, e)
		}
	}
	for i, line := range describe(merged) {
		lines = append(lines, fmt.Sprint(merged[i].FirstSeq, " to ", merged[i].Seq, " ", line))
	}
	return lines
}
