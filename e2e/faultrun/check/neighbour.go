package check

import (
	"bytes"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// Neighbour is a tenant whose token has every scope, but only on its own prefix.
type Neighbour struct {
	// Prefix starts its subject too.
	Prefix   string
	Attempts []Attempt
	// Frames are all that its sockets were sent. They watched every prefix, in a request with the
	// id "watch". All their other requests named the sessions of others.
	Frames []Frame
}

// Attempt is a request of the neighbour's that got a response other than 503.
type Attempt struct {
	Kind string
	// Filtered is true of a listing, which may succeed with the neighbour's own sessions.
	Filtered bool
	// Span runs from its first try.
	Span   Span
	Status int
	Body   string
}

var sessionMember = regexp.MustCompile(`"session": ?"([^"]*)"`)

// foreign reports whether data has a chat's text, or describes another's session.
func (n Neighbour) foreign(data string) bool {
	others := func(match []string) bool { return !strings.HasPrefix(match[1], n.Prefix) }
	return Names(data) != nil || slices.ContainsFunc(sessionMember.FindAllStringSubmatch(data, -1), others)
}

func checkNeighbour(record *Record, report *Report) {
	n := record.Neighbour
	fail := report.blaming(n.Prefix, "the neighbour")
	for _, attempt := range n.Attempts {
		if attempt.Status != http.StatusForbidden && (!attempt.Filtered || attempt.Status != http.StatusOK) {
			fail(NeighboursAreSafe, "its try to %s was not refused: %d %.200s", attempt.Kind, attempt.Status, attempt.Body)
		}
		if n.foreign(attempt.Body) {
			fail(NeighboursAreSafe, "its try to %s was sent %.200s", attempt.Kind, attempt.Body)
		}
	}
	for _, f := range n.Frames {
		if !n.mayBeSent(f.Data) {
			fail(NeighboursAreSafe, "its socket was sent %.200s", f.Data)
		}
	}
	wrote := func(id string, log []json.RawMessage) {
		if n.Prefix != "" && slices.ContainsFunc(log, func(e json.RawMessage) bool { return bytes.Contains(e, []byte(n.Prefix)) }) {
			fail(NeighboursAreSafe, "it has written to session %s", id)
		}
	}
	for _, s := range record.Sessions {
		wrote(s.ID, s.Log)
	}
	for _, chat := range record.Chats {
		wrote(chat.ID, chat.Log)
	}
}

func (n Neighbour) mayBeSent(data json.RawMessage) bool {
	var f struct{ Type, ID string }
	if json.Unmarshal(data, &f) != nil {
		return false
	}
	switch f.Type {
	case "ready", "heartbeat", "token.stale", "session":
		return !n.foreign(string(data))
	case "ok":
		return f.ID == "watch"
	case "error": // It repeats the session that was asked for.
		return Names(string(data)) == nil
	}
	return false
}
