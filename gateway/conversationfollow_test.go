package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastword-gateway/lastword/gateway"
	gt "github.com/lastword-gateway/lastword/internal/testkit/gatewaytest"
)

// deltasIn joins the text of the AI SDK's chunks in the frames.
func deltasIn(frames []gt.Frame) string {
	var text strings.Builder
	for _, frame := range frames {
		for _, chunk := range frame.At("chunks").List() {
			if chunk.Type() == "text-delta" {
				text.WriteString(chunk.At("delta").Text())
			}
		}
	}
	return text.String()
}

// mirror keeps a chat's last page from conversation frames, as a client must.
type mirror struct {
	t      *testing.T
	viewer *gt.Viewer
	frame  gt.JSON
	// texts are those of the last frame's entries, by version and revision.
	texts map[string]string
	reads string
}

func follow(t *testing.T, c gt.Caller, limit int) *mirror {
	m := &mirror{t: t, viewer: c.Connect()}
	m.viewer.Send(`{"type":"follow","id":"f","format":"ai-sdk","chat":"s","limit":%d}`, limit)
	return m.until(`{}`)
}

// until takes frames up to the first that matches.
func (m *mirror) until(pattern string, args ...any) *mirror {
	m.t.Helper()
	for _, frame := range m.viewer.Until(pattern, args...) {
		m.frame = frame.Want(`{"type":"conversation","id":"f"}`)
		texts, told := map[string]string{}, []string{}
		for _, entry := range frame.At("messages").List() {
			key := entry.At("version").String() + entry.At("revision").String()
			text, known := m.texts[key]
			if known != (entry.At("message").Raw == nil) {
				m.t.Fatalf("the last frame had this entry: %t, and now it is %s", known, entry)
			}
			texts[key] = text + said(entry.At("message"))
			told = append(told, texts[key])
		}
		m.texts, m.reads = texts, strings.Join(told, " ")
	}
	return m
}

func (m *mirror) shows(want string) {
	m.t.Helper()
	wantSame(m.t, "the followed conversation", m.reads, want)
}

func TestAFollowerGetsThePageAfterEachChange(t *testing.T) {
	eachAgent(t, func(t *testing.T, n *gt.Node, agent *nativeAgent) {
		m := follow(t, n.Peer().As(n.Token("ada", "read", "s")), 4)
		m.frame.Want(`{"session":"s","messages":[],"head":null}`)
		sendWhen(n.Caller, "one", "").OK()
		turn := agent.begins("one").says("O")
		m.until(`{"messages":[{"id":"one"},{"status":"running"}]}`).shows("one ")
		sendWhen(n.Caller, "two", "").OK()
		m.until(`{"queue":[{"id":"two","message":%s}]}`, asked("two")).shows("one ")
		follow(t, n.Caller, 4).frame.At("messages.1").Mentions(`"message":null`)
		n.Delete(nativeChat + "/queue/two").OK()
		m.until(`{"seq":%d}`, headOf(n)).frame.Want(`{"queue":[]}`)
		turn.says("NE").ends("completed")
		m.until(`{"turn":{"status":"completed"}}`).shows("one ONE")
		first := m.frame.At("head")

		post(n.Caller, regenerate(n, 1))
		agent.begins("one").says("AGAIN").ends("completed")
		agent.chats("three", "four")
		m.until(`{"seq":%d}`, headOf(n)).shows("three THREE four FOUR")
		selectVersion(n.Caller, first).OK()
		m.until(`{"head":%s,"next":null}`, first).shows("one ONE")
		n.Do(http.MethodPatch, nativeChat, `{"title":"Tea"}`).OK()
		m.until(`{"title":"Tea"}`).shows("one ONE")
		n.Delete(nativeChat + "/messages/one").OK()
		m.until(`{"messages":[{}]}`).shows("ONE")
		n.Delete(nativeChat).OK()
		m.until(`{"messages":[],"head":null,"title":null}`)

		// The versions of a session that is begun again are not those of the erased one.
		n.Publish("s", exchange("m1", "new", gt.Delta("NEW"))...)
		m.until(`{"turn":{"status":"completed"}}`).shows("new NEW")
	})
}

func TestAFollowerKeepsNoMessageThatAFailoverLost(t *testing.T) {
	gt.EachServer(t, func(t *testing.T, n *gt.Node) {
		sendWhen(n.Caller, "kept", "").OK()
		failOver, v := lagReplica(t, n), n.Peer().Connect()
		sendWhen(n.Caller, "lost", "").OK()
		v.Send(`{"type":"follow","id":"f","format":"ai-sdk","chat":"s"}`)
		v.Expect(`{"messages":[{"id":"kept"},{"id":"lost"}]}`)

		// The new message gets the lost one's version and revision.
		failOver()
		sendWhen(n.Caller, "new", "").OK()
		n.Do("PATCH", nativeChat, `{"title":"end"}`).OK()
		frames := v.Until(`{"title":"end"}`)
		frames[len(frames)-1].Want(`{"messages":[{"id":"kept"},{"id":"new"}]}`)
	})
}

// Its next page is read for a change from before the failover, and so before it has heard of the reset.
func TestASlowFollowerIsShownNoMessageThatAFailoverLost(t *testing.T) {
	gt.EachServer(t, func(t *testing.T, n *gt.Node) {
		sendWhen(n.Caller, "kept", "").OK()
		failOver, peer := lagReplica(t, n), n.Peer()
		v := peer.Connect()
		v.Send(`{"type":"follow","id":"f","format":"ai-sdk","chat":"s"}`)
		v.Expect(`{"messages":[{"id":"kept"}]}`)
		v.Stall()
		n.Publish("s", fmt.Sprintf(`{"type":"user.message","request_id":"lost","text":%q}`, strings.Repeat("x", 8*n.Config.Budget)))
		peer.Eventually("the socket is full", func() bool { return peer.Get("/v1/node").OK().At("sockets.0.queued_bytes").Int() > 0 })
		witness := peer.Connect()
		witness.Send(`{"type":"follow","id":"f","format":"ai-sdk","chat":"s","limit":1}`)
		n.Do("PATCH", nativeChat, `{"title":"lost"}`).OK()
		witness.Until(`{"title":"lost"}`)

		failOver()
		sendWhen(n.Caller, "new", "").OK()
		n.Do("PATCH", nativeChat, `{"title":"end"}`).OK()
		v.Resume()
		frames := v.Until(`{"title":"end"}`)
		frames[len(frames)-1].Want(`{"messages":[{"id":"kept"},{"id":"new"}]}`)
	}, smallBudget)
}

// The commit's notification is lost with it, so the follower's subscription never gets past the failover's point.
func TestAFollowerLosesAMessageThatOnlyItsPageHadSeen(t *testing.T) {
	gt.EachServer(t, func(t *testing.T, n *gt.Node) {
		n.Publish("s", fmt.Sprintf(`{"type":"user.message","request_id":"kept","text":%q}`, strings.Repeat("x", 8*n.Config.Budget)))
		toStart := lagReplica(t, n)
		n.Do("PATCH", nativeChat, `{"title":"replicated"}`).OK()
		toReplicated := lagReplica(t, n)
		sendWhen(n.Caller, "lost", "").OK()
		toLost := lagReplica(t, n)

		toStart()
		peer := n.Peer()
		v := peer.Connect()
		v.Stall()
		v.Send(`{"type":"follow","id":"f","format":"ai-sdk","chat":"s"}`)
		peer.Eventually("the socket is full", func() bool { return peer.Get("/v1/node").OK().At("sockets.0.queued_bytes").Int() > 0 })
		witness := follow(t, peer.Caller, 1).viewer
		toReplicated()
		n.CutNotifications()
		witness.Until(`{"title":"replicated"}`)
		toLost()
		v.Resume()
		v.Until(`{"messages":[{"id":"kept"},{"id":"lost"}]}`)

		toReplicated()
		n.CutNotifications()
		v.Expect(`{"title":"replicated","messages":[{"id":"kept"}]}`)
	}, smallBudget)
}

func TestAFollowerIsSentEachMessageOnceWhicheverNodeWrites(t *testing.T) {
	gt.EachServer(t, func(_ *testing.T, n *gt.Node) {
		peer, v := n.Peer(), n.Connect()
		sendWhen(n.Caller, "one", "").OK()
		v.Send(`{"type":"follow","id":"f","format":"ai-sdk","chat":"s"}`)
		v.Expect(`{"messages":[{"id":"one","message":{"id":"one"}}]}`)
		sendWhen(peer.Caller, "two", "").OK()
		v.Expect(`{"messages":[{"id":"one","message":null},{"id":"two","message":{"id":"two"}}]}`)
	})
}

func TestDeltasAndUnfollowedChatsBringNoFrames(t *testing.T) {
	gt.Fake(t, func(t *testing.T, n *gt.Node) {
		n.Publish("s", turnBegins)
		v := follow(t, n.Caller, 50).viewer
		n.Publish("s", gt.Delta("a"), gt.Delta("b"))
		v.Quiet(time.Second)
		v.Send(`{"type":"answer","id":"a","format":"ag-ui","chat":"s","after":0}`)
		v.Expect(`{"type":"chunks","id":"a"}`).Mentions("RUN_STARTED")
		v.Send(`{"type":"unfollow","id":"f"}`)
		v.Send(`{"type":"unfollow","id":"a"}`)
		v.Send(`{"type":"unsubscribe","session":"none","id":"probe"}`)
		v.Until(`{"id":"probe"}`)
		n.Publish("s", gt.Delta("c"), turnIsDone)
		v.Quiet(time.Second)
	})
}

func TestASlowFollowerGetsOnlyTheLatestPage(t *testing.T) {
	gt.Fake(t, func(t *testing.T, n *gt.Node) {
		m := follow(t, n.Caller, 2)
		m.viewer.Stall()
		for i := range 200 {
			n.Publish("s", exchange(fmt.Sprint("m", i), prose("q", 2000), gt.Delta(fmt.Sprint("a", i)))...)
			synctest.Wait()
		}
		if queued := n.Get("/v1/node").OK().At("sockets.0.queued_bytes").Int(); queued > 2*n.Config.Budget {
			t.Fatalf("%d bytes are queued", queued)
		}
		m.viewer.Resume()
		frames := 1
		for ; m.until(`{}`).frame.At("seq").Int() < headOf(n); frames++ {
			continue
		}
		if m.shows(prose("q", 2000) + " a199"); frames > 100 {
			t.Fatalf("%d frames came", frames)
		}
	}, smallBudget)
}

func TestAnAnswerIsReadOverTheSocketAndResumedOnAnyNode(t *testing.T) {
	eachAgent(t, func(t *testing.T, n *gt.Node, agent *nativeAgent) {
		const request = `{"type":"answer","id":%d,"format":"ai-sdk","chat":"s","after":%s,"request_id":%s%s}`
		agent.chats("zero")
		one := post(n.Caller, submit(asked("one"))).Want(`{"queued":false}`)
		turn := agent.begins("one").says("First ")
		two := post(n.With("Lastword-On-Busy", "queue"), submit(asked("two"))).Want(`{"queued":true}`)
		reader := n.Token("ada", "read", "s")
		v, queued := n.As(reader).Connect(), n.As(reader).Connect()
		queued.Send(request, 2, two.At("after"), two.At("request_id"), "")
		v.Send(request, 1, one.At("after"), one.At("request_id"), "")
		var frames []gt.Frame
		for deltasIn(frames) == "" {
			frames = append(frames, v.Expect(`{"type":"chunks","id":1}`))
		}
		frames[0].At("chunks.0").Want(`{"type":"start","messageId":%s}`, lastPage(n).At("messages.3.id"))
		v.Close()

		turn.says("half").ends("completed")
		v = n.Peer().As(reader).Connect()
		v.Send(request, 3, one.At("after"), one.At("request_id"), `,"position":`+frames[len(frames)-1].At("position").String())
		frames = append(frames, v.Until(`{"type":"ok","id":3}`)...)
		wantSame(t, "the answer", deltasIn(frames), "First half")
		if all := fmt.Sprint(frames); strings.Count(all, `"start"`) != 1 || strings.Count(all, `"finish"`) != 1 {
			t.Fatalf("the frames are %s", all)
		}

		agent.begins("two").says("TWO").ends("completed")
		frames = queued.Until(`{"type":"ok","id":2,"seq":%d}`, headOf(n))
		wantSame(t, "the queued request's answer", deltasIn(frames), "TWO")
	})
}

func TestTheReaderOfAWithdrawnRequestIsTold(t *testing.T) {
	eachAgent(t, func(_ *testing.T, n *gt.Node, agent *nativeAgent) {
		sendWhen(n.Caller, "one", "").OK()
		agent.begins("one")
		two := post(n.Caller, submit(asked("two")))
		v := n.Peer().Connect()
		v.Send(`{"type":"answer","id":1,"format":"ai-sdk","chat":"s","after":%s,"request_id":%s}`, two.At("after"), two.At("request_id"))
		n.Delete(aiSDKChat + "/queue/two").OK()
		v.Expect(`{"type":"chunks","id":1,"chunks":[{"type":"start"},{"type":"error"}]}`).Mentions("withdrawn")
		v.Expect(`{"type":"ok","id":1}`)
	}, queueing)
}

func TestFollowingIsRefusedByIdAndLeavesTheSocketOpen(t *testing.T) {
	gt.Fake(t, func(_ *testing.T, n *gt.Node) {
		n.Publish("s", turnBegins)
		v := n.As(n.Token("ada", "read", "s", "t", "u")).Connect()
		for fields, code := range map[string]string{
			`"follow","format":"ai-sdk","chat":"other"`:                       "forbidden",
			`"answer","format":"ai-sdk","chat":"other","after":0`:             "forbidden",
			`"follow","format":"unknown","chat":"s"`:                          "bad_",
			`"follow","format":"ai-sdk"`:                                      "bad_",
			`"follow","format":"ai-sdk","chat":"s","limit":-1`:                "bad_",
			`"answer","format":"ai-sdk","chat":"s","after":-1`:                "bad_",
			`"answer","format":"ai-sdk","chat":"s","after":0,"position":"?!"`: "bad_",
		} {
			v.Send(`{"id":7,"type":%s}`, fields)
			v.Expect(`{"type":"error","id":7}`).At("code").Mentions(code)
		}
		for i, want := range []string{`"type":"conversation"`, `"type":"conversation"`, `"code":"limit_exceeded"`} {
			v.Send(`{"type":"follow","id":%d,"format":"ag-ui","chat":%q}`, i, "stu"[i:i+1])
			v.Expect(`{"id":%d,%s}`, i, want)
		}

		// A new token ends what it does not cover.
		v.Send(`{"type":"auth","token":%q}`, n.Token("ada", "read", "t", "u"))
		v.Until(`{"type":"error","id":0,"code":"forbidden"}`)
		n.Publish("t", turnBegins)
		v.Until(`{"id":1,"turn":{"status":"running"}}`)
		n.Publish("s", turnIsDone)
		v.Quiet(time.Second)
	}, func(c *gateway.Config) { c.MaxSubscriptions = 2 })
}
