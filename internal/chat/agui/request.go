package agui

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/lastword-gateway/lastword/internal/chat"
	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/chatrequest"
	"github.com/lastword-gateway/lastword/internal/session/conversation"
)

// maxStartBytes bounds the copy of a run's input that is kept for those who join it.
const maxStartBytes = 4 << 20

// Parse reads a RunAgentInput.
func Parse(body []byte, limits event.Limits) (*chat.Request, error) {
	fields, err := rawjson.AppendMembers(nil, body, rawjson.Untrusted(limits.MaxDepth))
	if err != nil {
		return nil, problem.New(problem.BadRequest, "%v", err)
	}
	if !event.IsID(fields.Get("runId")) || !rawjson.IsArray(chat.Or(fields.Get("messages"), "[]")) {
		return nil, problem.New(problem.BadRequest, `the body needs a "runId" and a list of "messages", as HttpAgent sends them`)
	}
	if resume := fields.Get("resume"); rawjson.IsArray(resume) {
		if _, err := conversation.SplitMessages(resume); err != nil {
			return nil, problem.New(problem.LimitExceeded, `"resume" must be a short list of objects`)
		}
	}
	request, err := chat.NewRequest(Dialect, body, fields, fields.Get("messages"), "threadId", "runId", "messages", "resume")
	if err != nil {
		return nil, err
	}
	messages := chat.Objects(fields.Get("messages"))
	if err := request.FindUserMessage(request.Messages(), limits); err != nil {
		return nil, err
	}
	request.Name, request.Translator = fields.Text("runId"), newTranslator(messages)
	withMessages := request.WithMessages
	request.WithMessages = func(given [][]byte) []byte {
		// A client never sends its activity messages.
		given = slices.DeleteFunc(given, func(m []byte) bool { return rawjson.Members(m).Text("role") == activityRole })
		request.Translator.(*translator).noteSent(chat.Objects(rawjson.Array(given)))
		return withMessages(given)
	}
	if start := startOf(fields).Bytes(); len(start) <= maxStartBytes {
		request.Start = start
	}
	if readResume(request, fields.Get("resume")); len(request.Decisions) > session.MaxOpenApprovals {
		return nil, problem.New(problem.LimitExceeded, `"resume" answers at most %d interrupts`, session.MaxOpenApprovals)
	}
	// A new run id after the end asks for a new run, whatever its messages.
	request.Digest, request.Repeatable = chat.Digest(append(shapeOf(messages), []byte(request.RequestID), fields.Get("resume"))...), true
	return request, readResults(request, messages, limits)
}

func readResume(request *chat.Request, resume []byte) {
	for _, entry := range chat.Objects(resume) {
		if event.IsCallID(entry.Get("interruptId")) {
			denied := string(rawjson.Members(entry.Get("payload")).Get("approved")) == "false"
			request.Decisions = append(request.Decisions, chatrequest.Decision{
				ApprovalID: entry.Text("interruptId"), Approved: entry.Text("status") == "resolved" && !denied, Detail: chat.FromClient,
			})
			request.Resumes, request.Correctable = append(request.Resumes, entry.Text("interruptId")), true
		}
	}
}

// shapeOf describes how a run's messages end. Each tab makes up its own ids for tool messages, so it takes
// their calls' ids instead.
func shapeOf(messages []rawjson.Object) (shape [][]byte) {
	for _, message := range slices.Backward(messages) {
		if message.Text("role") != toolRole || !event.IsCallID(message.Get("toolCallId")) {
			return append(shape, []byte(message.Text("id")), message.Get("content"))
		}
		shape = append(shape, message.Get("toolCallId"))
	}
	return shape
}

// readResults takes the results in the last answer. A client may put one anywhere after its call, and may
// add the user's next message before it runs the agent again.
func readResults(request *chat.Request, messages []rawjson.Object, limits event.Limits) error {
	inAnswer := false
	for _, message := range slices.Backward(messages) {
		role, call := message.Text("role"), message.Get("toolCallId")
		if role == conversation.User && inAnswer {
			break
		}
		if inAnswer = role != conversation.User; role != toolRole || !event.IsCallID(call) {
			continue
		}
		result := chat.Object(string(event.ToolCompleted), rawjson.Field("call_id", call),
			event.Value("success", message.Get("error") == nil), rawjson.Field("output", message.Get("content")))
		if err := request.AddResult(result, limits); err != nil {
			return err
		}
	}
	slices.Reverse(request.Results)
	return nil
}

func textOf(message rawjson.Object) string {
	if content := message.Get("content"); rawjson.IsArray(content) {
		return chat.TextOf(content)
	}
	return message.Text("content")
}

// startOf is what a client had when it began a run.
func startOf(input rawjson.Object) rawjson.Object {
	return chat.Object("start",
		rawjson.Field("runId", input.Get("runId")), rawjson.Field("state", input.Get("state")),
		rawjson.Field("messages", chat.Or(input.Get("messages"), "[]")))
}

// Rewind returns the events that take a joining client back to the start of a run.
// record is the chatrequest.StartRecord, and joiner the client's own messages, if any.
func Rewind(answer session.Answer, record, joiner []byte) (events []rawjson.Object) {
	start, held := rawjson.Members(record), chat.Objects(joiner)
	asked := slices.IndexFunc(held, func(m rawjson.Object) bool { return m.Text("id") == answer.RequestID })
	messages := chat.Objects(start.Get("messages"))
	if answer.Name == "" || start.Text("runId") != answer.Name {
		// Only the latest run's input is kept. The joiner's own is the next best.
		if start, messages = nil, slices.Clone(held); asked >= 0 {
			messages = messages[:asked+1]
		}
	}
	isReasoning := func(m rawjson.Object) bool { return m.Text("role") == "reasoning" }
	if at := slices.IndexFunc(held[asked+1:], isReasoning); at >= 0 && !slices.ContainsFunc(messages, isReasoning) {
		// The client keeps its reasoning unless the snapshot has some, and would then add
		// the replayed text to it.
		messages = append(messages, held[asked+1+at].With("content", []byte(`""`)))
	}
	events = append(events, chat.Object("MESSAGES_SNAPSHOT", oneLine("messages", chat.Array(messages))))
	if state := start.Get("state"); state != nil {
		events = append(events, chat.Object("STATE_SNAPSHOT", oneLine("snapshot", state)))
	}
	return events
}

// inputState returns the event that gives a follower the state that a run began with, if that is kept.
// Its metadata tells it from the run's own events.
func inputState(answer session.Answer, record []byte) rawjson.Object {
	start := rawjson.Members(record)
	if answer.Name == "" || start.Text("runId") != answer.Name || start.Get("state") == nil {
		return nil
	}
	return chat.Object("STATE_SNAPSHOT", oneLine("snapshot", start.Get("state")), event.Value("metadata", map[string]string{"lastword": "input"}))
}

// oneLine makes a field of part of a request, which may have been pretty-printed.
func oneLine(name string, value []byte) rawjson.Member {
	var compact bytes.Buffer
	_ = json.Compact(&compact, value) // The scanner has accepted it.
	return rawjson.Field(name, compact.Bytes())
}
