package check

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// Chat is the record of a session in which the devices of one user talk to a dispatched agent.
// It is short enough for its log to be retained whole.
type Chat struct {
	ID string
	// Framework is true if its agent is an AI SDK route, and false if it is native.
	Framework bool
	Requests  []Request
	Calls     []*Call
	// Pages are the responses to GET …/messages, each with the whole branch.
	Pages []Frame
	// Followed are the conversation frames of a device that stayed until it had caught up with
	// the last of Pages.
	Followed []Frame
	// Streams are the bodies of GET …/stream, as far as each one came.
	Streams  []string
	Readings []Reading

	// The rest was read from Collected on, when all faults had healed and the chat was quiet.
	// Final has each node's page, and Export is that of /v1/export/chats.
	Collected int64
	Final     []json.RawMessage
	Log       []json.RawMessage
	Export    json.RawMessage
}

// Action is what a request asks for.
type Action string

// The actions. Interrupt is a Send that goes first.
const (
	Send         Action = "send"
	Interrupt    Action = "interrupt"
	Edit         Action = "edit"
	Regenerate   Action = "regenerate"
	Withdraw     Action = "withdraw"
	Select       Action = "select"
	Stop         Action = "stop"
	EraseMessage Action = "erase"
)

// Request is something that a device asked for, and repeated until it had a response.
type Request struct {
	// Key is its request id.
	Key    string
	Action Action
	// Target is the version to select, or else a message's id. For a regenerate it is the id of
	// the user's message.
	Target string
	// Text is what a send or an edit says, or what the message to erase was seen to say.
	Text string
	// Began is when the device asked for the page that it acted on.
	Began int64
	// Tries is more than one if a try was given up, which may then be committed at any time.
	Tries int

	// The rest is of the try that got the response. Span and Awaited are as in an Ack.
	Span    Span
	Awaited int
	Taken   bool
	Queued  bool
	Seq     int
	// After is where the answer to a chat request starts. Equal requests that share an answer have the same.
	After int
	// Head is the version that a select made the head.
	Head string
}

func (r Request) sends() bool { return r.Action == Send || r.Action == Interrupt }

func (r Request) asksForAnswer() bool {
	return r.sends() || r.Action == Edit || r.Action == Regenerate
}

// Call is a dispatch that the backend got, and its answer.
type Call struct {
	// Name is in every word of Text, which is the whole answer that it set out to give.
	Name, Text string
	// Request is the Key of what it answers. Only a native agent is told the Turn.
	Request, Turn string
	Given         []json.RawMessage
	// Span runs from its arrival to the last thing that it did.
	Span Span
	// Finished is true if it wrote all of a response, or was told that its pushes had ended the turn.
	Finished bool

	Pushed bool
	Pushes []Push
	// LeaseMs is the shortest lease that any of its pushes asked for.
	LeaseMs int64
}

// Push is a 200 that a worker got.
type Push struct {
	Span    Span
	Awaited int
	// Bytes is how much of the answer's text had then been taken.
	Bytes int
	Ended bool
}

// Reading is what a response of the log or of an export had in it.
type Reading struct {
	Route string
	Span  Span
	Names []string
}

// Tag marks a text as that of a user's message, by its id, or as that of a call, by its name.
// A name is a letter and a number.
func Tag(name string) string { return "~" + name + "~" }

var tagged = regexp.MustCompile(`~([a-z]\d+)~`)

// Names returns whose texts are in data, each name once.
func Names(data string) (names []string) {
	for _, match := range tagged.FindAllStringSubmatch(data, -1) {
		if !slices.Contains(names, match[1]) {
			names = append(names, strings.Clone(match[1])) // A copy, so that data can be freed.
		}
	}
	return names
}

// nameOf returns the first name in a text, or "".
func nameOf(text string) string {
	if match := tagged.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}
