package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const maxValueRunes = 120

// object is a JSON object whose members may be of any type, as those of a
// producer's own events are.
type object map[string]json.RawMessage

// parseObject gives nil for anything but an object.
func parseObject(raw json.RawMessage) (o object) {
	_ = json.Unmarshal(raw, &o)
	return o
}

// text gives a member that is a string, or else "".
func (o object) text(name string) (value string) {
	_ = json.Unmarshal(o[name], &value)
	return value
}

// describe sums an event up in one line: its type, then its members by name.
func describe(e object) string {
	parts := []string{"[" + e.text("type") + "]"}
	for _, name := range slices.Sorted(maps.Keys(e)) {
		switch name {
		case "type", "seq", "first_seq", "ts":
		case "ref":
			parts = append(parts, name+"="+string(e[name]))
		default:
			parts = append(parts, name+"="+shorten(string(e[name])))
		}
	}
	return strings.Join(parts, " ")
}

func shorten(value string) string {
	if short := fmt.Sprintf("%.*s", maxValueRunes, value); short != value {
		return short + "…"
	}
	return value
}
