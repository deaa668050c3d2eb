package rawjson

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
)

// Member is one name and value of an object, both as they were written.
type Member struct {
	key     []byte
	escaped bool
	Value   []byte
}

// Field makes a member. name must need no escaping.
func Field(name string, value []byte) Member {
	return Member{key: []byte(`"` + name + `"`), Value: value}
}

// Key returns the name as a JSON string.
func (m Member) Key() []byte { return m.key }

// Name returns the decoded name, which the caller must not change.
func (m Member) Name() []byte {
	if m.escaped {
		return Unquote(m.key)
	}
	return m.key[1 : len(m.key)-1]
}

// Is reports whether the member has the given name, however that was escaped.
func (m Member) Is(name string) bool { return string(m.Name()) == name }

// Size is the number of bytes that the member takes in its object.
func (m Member) Size() int { return len(m.key) + len(m.Value) + len(":,") }

// AppendTo appends "name":value to dst.
func (m Member) AppendTo(dst []byte) []byte {
	return append(append(append(dst, m.key...), ':'), m.Value...)
}

// Object is a JSON object's members in order. Its methods never change it.
type Object []Member

// Members splits an object that is known to be valid. It returns nil for any other value.
func Members(data []byte) Object {
	members, err := AppendMembers(nil, data, Trusted)
	if err != nil {
		return nil
	}
	return members
}

// Get returns the named member's value, or nil when it is absent or null. Of
// repeated names the last counts, as it does in a browser.
func (o Object) Get(name string) []byte {
	for i := len(o) - 1; i >= 0; i-- {
		// Most members differ in length, which is known without reading their names.
		if m := &o[i]; (m.escaped || len(m.key) == len(name)+len(`""`)) && m.Is(name) {
			if m.Value[0] == 'n' {
				return nil
			}
			return m.Value
		}
	}
	return nil
}

// Text returns the named string, or "" when the member is anything else.
func (o Object) Text(name string) string { return string(o.unquoted(name)) }

// unquoted is apart from Text so that Text is inlined. A caller that only compares the string then allocates nothing.
func (o Object) unquoted(name string) []byte {
	if value := o.Get(name); IsString(value) {
		return Unquote(value)
	}
	return nil
}

// True reports whether the named member is true.
func (o Object) True(name string) bool { return string(o.Get(name)) == "true" }

// Count returns the named member as a whole number of zero or more. ok is false
// when it is present and something else; an absent member is 0.
func (o Object) Count(name string) (count int64, ok bool) {
	value := o.Get(name)
	if value == nil {
		return 0, true
	}
	// Parsed as a float, since some encoders write 1500 as 1500.0 or 1.5e3.
	number, err := strconv.ParseFloat(string(value), 64)
	if err != nil || number < 0 || number >= 1<<53 || number != float64(int64(number)) {
		return 0, false
	}
	return int64(number), true
}

// Without returns a copy of o with no member of that name.
func (o Object) Without(name string) Object {
	return slices.DeleteFunc(slices.Clone(o), func(m Member) bool { return m.Is(name) })
}

// With returns o with the named member set to value, in its old place if it had one.
func (o Object) With(name string, value []byte) Object {
	at := slices.IndexFunc(o, func(m Member) bool { return m.Is(name) })
	if at < 0 {
		at = len(o)
	}
	return slices.Insert(o.Without(name), at, Field(name, value))
}

// Size is the length of Bytes, for an object with members.
func (o Object) Size() int {
	size := 1
	for _, m := range o {
		size += m.Size()
	}
	return size
}

// AppendTo appends the object's JSON to dst, with any more members at its end.
func (o Object) AppendTo(dst []byte, more ...Member) []byte {
	dst = append(dst, '{')
	for _, members := range [...]Object{o, more} {
		for _, m := range members {
			dst = append(m.AppendTo(dst), ',')
		}
	}
	return append(bytes.TrimSuffix(dst, []byte(",")), '}')
}

// Bytes returns the object's JSON.
func (o Object) Bytes() []byte { return o.AppendTo(make([]byte, 0, o.Size())) }

// IsString reports whether a scanned value is a string.
func IsString(value []byte) bool { return len(value) > 0 && value[0] == '"' }

// IsObject reports whether a scanned value is an object.
func IsObject(value []byte) bool { return len(value) > 0 && value[0] == '{' }

// IsArray reports whether a scanned value is an array.
func IsArray(value []byte) bool { return len(value) > 0 && value[0] == '[' }

// IsBool reports whether a scanned value is true or false.
func IsBool(value []byte) bool { return len(value) > 0 && (value[0] == 't' || value[0] == 'f') }

// Unquote decodes a scanned string. The result may alias value.
func Unquote(value []byte) []byte {
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1]
	}
	var text string
	_ = json.Unmarshal(value, &text) // The scanner has accepted it.
	return []byte(text)
}

// Encode is json.Marshal for values that cannot fail to encode.
func Encode(value any) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}

// Array joins scanned values into a JSON array.
func Array(elements [][]byte) []byte {
	return slices.Concat([]byte("["), bytes.Join(elements, []byte(",")), []byte("]"))
}

// CountValues counts the members and elements of some JSON at every depth, but for the first of each.
func CountValues(data []byte) (count int) {
	for {
		quote := bytes.IndexByte(data, '"')
		if quote < 0 {
			return count + bytes.Count(data, []byte(","))
		}
		count += bytes.Count(data[:quote], []byte(","))
		data = data[EndOfString(data, quote):]
	}
}

// EndOfString returns the offset just after the string that opens at start, or the length of data if
// the string has no end.
func EndOfString(data []byte, start int) int {
	for at := start + 1; ; at++ {
		quote := bytes.IndexByte(data[at:], '"')
		if quote < 0 {
			return len(data)
		}
		at += quote
		if backslashes := at - len(bytes.TrimRight(data[:at], `\`)); backslashes%2 == 0 {
			return at + 1
		}
	}
}
