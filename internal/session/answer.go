package session

// Answer locates the assistant's answer to a chat request in the log. One answer may take
// several turns: an approval or a client's tool ends a turn, and the client's response starts
// the next. Package chatrequest has the rules. The type is here because the latest Answer is
// part of the state.
type Answer struct {
	// TurnID is empty for a native agent, which opens the turn itself.
	TurnID string `json:"turn_id,omitempty"`
	// Start is the seq just before the answer's latest turn, and From the seq just before
	// its first.
	Start uint64 `json:"start"`
	From  uint64 `json:"from"`
	AnswerInfo
	// Head is the conversation's head just after the request: the answer's version, if it had begun.
	// It is empty if the request's page lacked messages.
	Head string `json:"head,omitempty"`

	// These are copied from the chat request.
	RequestID string `json:"request_id,omitempty"`
	Previous  string `json:"previous,omitempty"`
	Name      string `json:"name,omitempty"`
	Digest    string `json:"digest,omitempty"`
	// MessageDigest is that of the user's message, and shows whether it has been edited.
	MessageDigest string `json:"said,omitempty"`
}

// RequestRecord is what a repeat of a chat request finds.
type RequestRecord struct {
	Answer
	// Withdrawn is true if the request left the queue, and so has no answer.
	Withdrawn bool `json:"withdrawn,omitempty"`
	// Joined names the record of an equal request that was waiting in the queue. That one stands for this one.
	Joined string `json:"joined,omitempty"`
}

// AnswerInfo is what a route's stream has said about its answer.
type AnswerInfo struct {
	MessageID string `json:"message_id,omitempty"`
	// OpenCalls are the tool calls that have no result yet, so the client may bring one.
	OpenCalls []string `json:"open_calls,omitempty"`
}

// Answer returns the Answer of the latest chat request, or zero.
func (s *Session) Answer() Answer { return s.state.Answer }

// SetAnswer replaces the Answer of the latest chat request.
func (tx *Tx) SetAnswer(answer Answer) { tx.edit().Answer = answer }
