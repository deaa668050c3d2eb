package limits

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/lastword-gateway/lastword/e2e/internal/harness"
)

// The defaults.
const (
	maxEventBytes = 32 * mib
	maxBodyBytes  = 64 * mib
	maxFrameBytes = 4 * mib
	maxDepth      = 128
)

func result(size int) string {
	return padded(`{"type":"tool.completed","call_id":"c","name":"read","success":true,`, "}", size)
}

func TestTheLargestEventAndBody(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		n, largest := startCapped(t, 768*mib, store), result(maxEventBytes)
		n.store(largest)
		var page frame
		n.Get("/v1/sessions/chat/events").Decode(&page)
		if whole := n.Get(page.Events[0].Ref).Expect(http.StatusOK).Body; !strings.Contains(whole, largest[len(largest)-maxEventBytes/2:len(largest)-1]) {
			t.Errorf("the ref gives %d bytes that are not the event", len(whole))
		}
		n.Post("chat", largest[:len(largest)-2]+`x"}`).Expect(http.StatusRequestEntityTooLarge, "too_large", "MAX_EVENT_BYTES")

		n.store("[" + largest + "," + result(maxBodyBytes-maxEventBytes-len("[,]")) + "]")
		n.request(publishLine, withKey, fmt.Sprint("Content-Length: ", maxBodyBytes+1)).expect(http.StatusRequestEntityTooLarge, "MAX_BODY_BYTES")
		if head := n.head(); head != 3 {
			t.Errorf("the head is %d, want 3", head)
		}
	})
}

func TestInputWithoutEndIsCutOff(t *testing.T) {
	n := startCapped(t, 640*mib)
	n.pour(repeated("[", hello+",")).expect(http.StatusRequestEntityTooLarge, "MAX_BODY_BYTES")
	n.pour(repeated(hello+"\n"+`{"type":"x","text":"`, "a"), ndjson).expect(http.StatusRequestEntityTooLarge, "line 2", `"accepted":1`)
	n.open(publishLine + "\r\nX-Pad: " + strings.Repeat("a", mib+8*kib)).expect(http.StatusRequestHeaderFieldsTooLarge)
	n.expectService()
}

// A body within its limit may still hold millions of parts, each of which would cost
// many times its bytes.
func TestABodyOfTinyPartsCostsNoMoreThanALargeOne(t *testing.T) {
	fill := func(start, part, end string, size int) string {
		return start + strings.Repeat(part, (size-len(start)-len(end))/len(part)) + end
	}
	const events = "/v1/sessions/chat/events"
	for name, c := range map[string]struct {
		path, start, part, end string
		size                   int
	}{
		"events":         {events, "[", `{"type":"x"},`, `{"type":"x"}]`, maxBodyBytes},
		"numbers":        {events, "[", "1,", "1]", maxBodyBytes},
		"members":        {events, `{"type":"x"`, `,"a":1`, "}", maxEventBytes},
		"outcomes":       {events, `{"type":"background.updated","outcomes":[`, `{"job":"j"},`, `{"job":"j"}]}`, maxEventBytes},
		"items":          {"/v1/events", "[", "1,", "1]", maxBodyBytes},
		"events of item": {"/v1/events", `[{"session":"chat","events":[`, `{"type":"x"},`, `{"type":"x"}]}]`, maxBodyBytes},
		"wide events":    {events, "[", `{"type":"x"` + strings.Repeat(`,"a":1`, 100) + "},", `{"type":"x"}]`, maxBodyBytes},
		"full items":     {"/v1/events", "[", `{"session":"chat","events":[{"type":"x"` + strings.Repeat(`,"a":1`, 2000) + "}]},", "{}]", maxBodyBytes},
		"a command":      {"/v1/sessions/chat/commands", `{"type":"send"`, `,"a":1`, "}", maxBodyBytes},
	} {
		t.Run(name, func(t *testing.T) {
			n := startCapped(t, 512*mib)
			answer := n.Call(http.MethodPost, c.path, fill(c.start, c.part, c.end, c.size))
			if t.Logf("%d %.200s", answer.Status, answer.Body); answer.Status >= http.StatusInternalServerError {
				t.Error("it is neither taken nor refused")
			}
			n.expectService()
		})
	}
}

func TestDepthAndNames(t *testing.T) {
	n := startCapped(t, 256*mib)
	nested := func(depth int) string {
		return `{"type":"x","data":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	n.Post("chat", nested(maxDepth)).Expect(http.StatusOK)
	n.Post("chat", nested(maxDepth+1)).Expect(http.StatusBadRequest, "depth limit")
	n.Post("chat", nested(maxEventBytes/4)).Expect(http.StatusBadRequest, "depth limit")
	s := n.connect(harness.APIKey)
	s.send(`{"type":"publish","session":"chat","events":[%s]}`, nested(maxDepth))
	s.await("ok")
	s.send(`{"type":"publish","session":"chat","events":[%s]}`, nested(maxFrameBytes/4))
	s.expectError("bad_frame", "depth limit")

	for limit, try := range map[int]func(name string) harness.Answer{
		200: func(name string) harness.Answer { return n.Post(name, hello) },
		512: func(name string) harness.Answer {
			return n.Post("chat", `{"type":"turn.started","turn_id":"`+name+`"}`)
		},
		1024: func(name string) harness.Answer { return n.Post("chat", hello, "Idempotency-Key: "+name) },
	} {
		try(strings.Repeat("a", limit)).Expect(http.StatusOK)
		try(strings.Repeat("a", limit+1)).Expect(http.StatusBadRequest, fmt.Sprint(limit))
	}
}

func TestTheLargestFrame(t *testing.T) {
	n := startCapped(t, 128*mib)
	const start, end = `{"type":"publish","session":"chat","events":[{"type":"x",`, "}]}"
	s := n.connect(harness.APIKey)
	s.send("%s", padded(start, end, maxFrameBytes))
	s.await("ok")
	s.send("%s", padded(start, end, maxFrameBytes+1))
	s.expectClose(websocket.StatusMessageTooBig)

	stranger := n.dial()
	stranger.send("%s", padded(`{"type":"auth",`, "}", 64*kib+1))
	stranger.expectClose(websocket.StatusMessageTooBig)
	if head := n.head(); head != 1 {
		t.Errorf("the head is %d, want 1", head)
	}
}
