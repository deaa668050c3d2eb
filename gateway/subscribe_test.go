package gateway_test

import (
	"testing"

	gt "github.com/lastword-gateway/lastword/internal/gatewaytest"
)

func TestReplayThenLive(t *testing.T) {
	gt.EachStore(t, func(_ *testing.T, n *gt.Node) {
		n.Publish("s", `{"type":"turn.started","turn_id":"t"}`, gt.Delta("a"), gt.Delta("b"))
		v := n.Peer().Connect()
		v.Send(`{"type":"subscribe","session":"s","id":7}`)
		v.Expect(`{"type":"subscribed","id":7,"session":"s","head":3,"status":"running","reset":false}`)
		v.Expect(`{"type":"events","session":"s","events":[{"type":"turn.started","seq":1},{"text":"ab","first_seq":2,"seq":3}]}`)
		v.Expect(`{"type":"synced","session":"s","seq":3,"state":%s}`, n.State("s"))
		n.Publish("s", gt.Delta("c"))
		v.Expect(`{"type":"events","events":[{"text":"c","seq":4,"first_seq":null,"ts":null}]}`)
	})
}
