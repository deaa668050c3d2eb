package chat

import (
	"slices"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
)

// Codec turns chunks into events and back, with no loss. The members that the protocol
// has names for move into the event, and the rest of the chunk stays in one field of
// it. So native viewers understand the event, and deltas merge as native ones do.
type Codec struct {
	// Field holds the rest of the chunk.
	Field string
	// Other is the event type of a chunk that has no rule, or does not fit its rule.
	Other string
	// Rules are by the chunk's type.
	Rules map[string]Rule
}

// Rule says which event a chunk becomes.
type Rule struct {
	// Type is empty for Codec.Other.
	Type event.Type
	// Moves are pairs of a member of the chunk and its name in the event.
	Moves [][2]string
	// Hidden events are not shown by native clients.
	Hidden bool
}

func (r Rule) fits(chunk rawjson.Object) bool {
	return !slices.ContainsFunc(r.Moves, func(move [2]string) bool {
		switch value := chunk.Get(move[0]); move[1] {
		case "call_id", "approval_id":
			return !event.IsCallID(value)
		case "text", "name":
			return !rawjson.IsString(value)
		}
		return false
	})
}

// Event returns a chunk's event, with further fields.
func (c Codec) Event(chunk rawjson.Object, further ...rawjson.Member) rawjson.Object {
	rule := c.Rules[chunk.Text("type")]
	if !rule.fits(chunk) {
		rule, further = Rule{Hidden: true}, nil
	}
	if rule.Type == "" {
		rule.Type = event.Type(c.Other)
	}
	fields := Object(string(rule.Type), further...)
	if rule.Hidden {
		fields = append(fields, event.Value("hidden", true))
	}
	for _, move := range rule.Moves {
		if value := member(chunk, move[0]); value != nil {
			fields = append(fields, rawjson.Field(move[1], value))
		}
	}
	const usualRest = 4
	rest := make(rawjson.Object, 0, usualRest)
	for _, m := range chunk {
		if !slices.ContainsFunc(rule.Moves, func(move [2]string) bool { return m.Is(move[0]) }) {
			rest = append(rest, m)
		}
	}
	return append(fields, rawjson.Field(c.Field, rest.Bytes()))
}

// Chunk is the inverse of Event. It is nil for an event that was not made from a chunk.
func (c Codec) Chunk(e rawjson.Object) rawjson.Object {
	chunk := rawjson.Members(e.Get(c.Field))
	if chunk.Text("type") == "" {
		return nil
	}
	moves := c.Rules[chunk.Text("type")].Moves
	chunk = slices.Grow(chunk, len(moves))
	for _, move := range moves {
		value := member(e, move[1])
		if value == nil && e.Get("ref") != nil {
			// The stub left this field out, and the client may refuse a chunk without it.
			value = []byte(`""`)
		}
		if value != nil {
			chunk = append(chunk, rawjson.Field(move[0], value))
		}
	}
	return chunk
}

// Ending returns the event that ends a turn. chunk is the one that ended it, or nil.
func (c Codec) Ending(kind event.Type, turnID string, chunk rawjson.Object, further ...rawjson.Member) rawjson.Object {
	fields := Object(string(kind), append(further, event.Text("turn_id", turnID))...)
	if chunk == nil {
		return fields
	}
	return append(fields, rawjson.Field(c.Field, chunk.Bytes()))
}

// Failure is Ending for an error that came inside the route's stream.
func (c Codec) Failure(turnID string, chunk rawjson.Object, message string) rawjson.Object {
	return c.Ending(event.TurnFailed, turnID, chunk, event.Text("reason", "agent_error"), event.Value("error", map[string]string{"message": message}))
}

// member is Object.Get, except that null is a value.
func member(o rawjson.Object, name string) []byte {
	for _, m := range slices.Backward(o) {
		if m.Is(name) {
			return m.Value
		}
	}
	return nil
}
