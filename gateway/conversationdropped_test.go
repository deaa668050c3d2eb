package gateway_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lastword-gateway/lastword/gateway"
	gt "github.com/lastword-gateway/lastword/internal/testkit/gatewaytest"
)

// dropOldest has a producer add exchanges until the conversation no longer has a word.
func dropOldest(n *gt.Node, word string) {
	for i := 0; strings.Contains(lastPage(n).String(), word); i++ {
		n.Publish("s", exchange(fmt.Sprint("p", i), "more", gt.Delta(prose("a", 20<<10)))...)
	}
}

func TestErasingADroppedAnswerTakesItsClientsResults(t *testing.T) {
	const all, little = 8 << 20, 16 << 10
	for name, c := range map[string]struct {
		retain             int
		between, snapshots bool
	}{
		"the log has the call":         {retain: all},
		"retention has taken the call": {retain: little},
		"another turn came between":    {retain: all, between: true},
		"a snapshot repeats them":      {retain: all, snapshots: true},
	} {
		t.Run(name, func(t *testing.T) {
			gt.Fake(t, func(t *testing.T, n *gt.Node) {
				route, held := withPuppet(t, n), ""
				// Each run calls the client, whose result goes with the next message.
				for i, result := range []string{prose("a SECRET", 3<<10), "KEPT", ""} {
					held += fmt.Sprintf(`{"id":"m%d","role":"user","content":"go"}`, i)
					run := route.takesAt("/v1/ag-ui", n.Caller, fmt.Sprintf(`{"threadId":"s","runId":"r%d","messages":[%s]}`, i, held))
					if run.chunks(`{"type":"RUN_STARTED","threadId":"s","runId":"r"}`); c.snapshots {
						run.chunks(`{"type":"MESSAGES_SNAPSHOT","messages":[` + held + `]}`)
					}
					run.chunks(fmt.Sprintf(`{"type":"TOOL_CALL_CHUNK","toolCallId":"c%d","toolCallName":"locate","parentMessageId":"a%[1]d","delta":"{}"}`, i),
						`{"type":"RUN_FINISHED","threadId":"s","runId":"r"}`).ends()
					settles(n, "completed")
					held += fmt.Sprintf(`,{"id":"a%d","role":"assistant","toolCalls":[{"id":"c%[1]d","type":"function","function":{"name":"locate","arguments":"{}"}}]},`+
						`{"id":"t%[1]d","role":"tool","toolCallId":"c%[1]d","content":%q},`, i, result)
					if c.between && i == 0 {
						n.Publish("s", `{"type":"turn.started","turn_id":"t"}`, `{"type":"turn.completed","turn_id":"t"}`)
					}
				}
				dropOldest(n, "KEPT")
				if has := strings.Contains(n.Events("s").String(), "tool.started"); has != (c.retain == all) {
					t.Fatalf("whether the log has the call: %v", has)
				}
				erase(t, n, "a0", "SECRET")
				n.Events("s").Mentions("KEPT")
			}, func(cfg *gateway.Config) {
				cfg.AgentFormat, cfg.MaxConversationBytes, cfg.InlineBytes, cfg.RetainBytes = "ag-ui", 64<<10, 2<<10, c.retain
			})
		})
	}
}
