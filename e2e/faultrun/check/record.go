// Package check holds the record of a fault run to the protocol's promises.
// It imports only the standard library, so it shares no mistake with the gateway,
// and it reads only what a user could have seen: frames, acknowledgements and the
// final log. Times are Unix milliseconds on the one clock of the machine.
package check

import "encoding/json"

// Record is all that a run wrote down.
type Record struct {
	// RetainBytes is the allowance of events that are not owed. That of owed
	// events must be too large to reach.
	RetainBytes int
	Failovers   []Failover
	Faults      []Fault
	Sessions    []*Session
	Erases      []Erase
	Chats       []*Chat
	Neighbour   Neighbour
	// Outages are the times from a fault of a node or of the store until it was mended.
	Outages []Span
}

// Span is a stretch of time, both ends included.
type Span struct{ From, To int64 }

func (s Span) overlaps(other Span) bool { return s.From <= other.To && other.From <= s.To }

// Failover is the only time at which commits may be lost. It runs from a moment up
// to which the replicas had everything, to the old primary's demotion.
type Failover struct {
	Span
	// Safe is how many replicas must have a write for it to survive. After a crash
	// that is one. An old primary that lives on can still be confirmed by a replica
	// that was not promoted, so then it is all of them.
	Safe int
}

// Fault is one injected fault. Session is empty if it was aimed at no single one.
type Fault struct {
	Kind, Session string
	At            int64
}

// Session is one session's part of the record.
type Session struct {
	ID      string
	Acks    []Ack
	Viewers []Viewer
	// Log, Head and Pending are the history and the state once all is quiet.
	Log     []json.RawMessage
	Head    int
	Pending []string
}

// Ack is a 200 that a producer got, and what it thereby knows to be stored.
type Ack struct {
	// Span runs from the request to its answer.
	Span Span
	// Awaited is how many replicas the node that answered awaits.
	Awaited int
	Seq     int
	// Through is the producer's latest stamp, and vouches for its earlier ones.
	Through Stamp
	// Started and Completed are turns, Message is a request id, and Finals are
	// jobs whose final outcome was sent.
	Started, Completed, Message string
	Finals                      []string
}

// Viewer is what one viewer was sent about one session, over all its connections.
// It always resumed from the last cursor that it had been given.
type Viewer struct {
	Name   string
	Frames []Frame
	// Closes are the codes with which its sockets were closed.
	Closes []int
}

// Frame is a server frame as it arrived.
type Frame struct {
	// Span runs from the dial of its connection to its arrival: the gateway made
	// it at some time within.
	Span Span
	Data json.RawMessage
}
