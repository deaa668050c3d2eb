// Package rawjson validates JSON and slices it into members and elements without
// decoding them, so that every value keeps its bytes.
package rawjson

import (
	"bytes"
	"fmt"
	"math"
	"unicode/utf8"
)

// Limit bounds how deep JSON nests, and how many members or elements it is sliced into.
type Limit struct{ depth, parts int }

// Untrusted returns the limit for a client's JSON, with the given maximum depth.
func Untrusted(depth int) Limit { return Limit{depth: depth, parts: maxParts} }

var (
	// Nested is for a part of a client's JSON. Its depth was checked with the whole, but
	// its own members or elements are yet to be counted.
	Nested = Untrusted(anyDepth)
	// Trusted is for JSON that has passed its limits before, such as what is stored.
	Trusted = Limit{depth: anyDepth, parts: math.MaxInt}
)

// anyDepth is in effect no limit, but is low enough that recursion cannot overflow the
// stack.
const anyDepth = 1 << 20

// maxParts bounds the members or elements that untrusted JSON is split into, since each
// can take ten times more memory than input. Values nested inside them are only
// validated, and do not count.
const maxParts = 250_000

// SyntaxError says where and why input is not acceptable JSON.
type SyntaxError struct {
	Offset int
	Reason string
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("%s at byte %d", e.Reason, e.Offset+1) }

// AppendMembers validates data as one JSON object in UTF-8, within the
// limit, and appends its members to dst. They alias data. With an error
// come the members that precede it.
func AppendMembers(dst Object, data []byte, limit Limit) (Object, error) {
	s := scanner{data: data, limit: limit}
	if !s.opens('{', "object") {
		return dst, s.err
	}
	if dst == nil {
		dst = roomForMembers(data)
	}
	if !s.object(&dst) || !s.ends() {
		return dst, s.err
	}
	return dst, nil
}

// roomForMembers guesses from an object's first commas how many members it has, so that a small one takes one allocation.
func roomForMembers(data []byte) Object {
	const sampleBytes, most = 256, 8
	if !bytes.ContainsRune(data, ':') {
		return nil
	}
	return make(Object, 0, min(most, 1+bytes.Count(data[:min(len(data), sampleBytes)], []byte(","))))
}

// Elements is AppendMembers for an array.
func Elements(data []byte, limit Limit) ([][]byte, error) {
	var elements [][]byte
	s := scanner{data: data, limit: limit}
	if !s.opens('[', "array") || !s.array(&elements) || !s.ends() {
		return nil, s.err
	}
	return elements, nil
}

// scanner is a recursive-descent validator. Its methods report success, and
// leave the cause of a failure in err.
type scanner struct {
	data  []byte
	at    int
	depth int
	limit Limit
	err   *SyntaxError
}

func (s *scanner) fail(reason string) bool {
	s.err = &SyntaxError{Offset: s.at, Reason: reason}
	return false
}

func (s *scanner) expected(what string) bool {
	if s.at >= len(s.data) {
		return s.fail("malformed JSON: expected " + what + " but the input ends")
	}
	found, size := utf8.DecodeRune(s.data[s.at:])
	if found == utf8.RuneError && size == 1 {
		return s.fail("invalid UTF-8")
	}
	return s.fail(fmt.Sprintf("malformed JSON: expected %s but found %q", what, found))
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.data); s.at++ {
		if c := s.data[s.at]; c > ' ' || (c != ' ' && c != '\n' && c != '\r' && c != '\t') {
			return c
		}
	}
	return 0
}

func (s *scanner) opens(bracket byte, kind string) bool {
	return s.peek() == bracket || s.expected("a JSON "+kind)
}

func (s *scanner) ends() bool {
	s.peek()
	return s.at == len(s.data) || s.expected("the end of the input")
}

func (s *scanner) value() bool {
	switch c := s.peek(); {
	case c == '"':
		_, ok := s.text()
		return ok
	case c == '{':
		return s.object(nil)
	case c == '[':
		return s.array(nil)
	case c == '-' || isDigit(c):
		return s.number()
	default:
		return s.word("true") || s.word("false") || s.word("null") || s.expected("a value")
	}
}

func (s *scanner) word(word string) bool {
	end := s.at + len(word)
	if end > len(s.data) || string(s.data[s.at:end]) != word {
		return false
	}
	s.at = end
	return true
}

func (s *scanner) enter() bool {
	if s.depth++; s.depth > s.limit.depth {
		return s.fail("JSON nested past the depth limit")
	}
	s.at++
	return true
}

func (s *scanner) hasRoom(parts int, what string) bool {
	return parts < s.limit.parts || s.fail(fmt.Sprintf("over the limit of %d %s", s.limit.parts, what))
}

// withRoom doubles a full list. append grows a long one by a quarter, which allocates it five times over.
func withRoom[List ~[]Part, Part any](list List) List {
	if len(list) < cap(list) {
		return list
	}
	return append(make(List, 0, max(1, 2*len(list))), list...)
}

func (s *scanner) leaves(bracket byte) bool {
	if s.peek() != bracket {
		return false
	}
	s.at++
	s.depth--
	return true
}

func (s *scanner) passes(separator byte, what string) bool {
	if s.peek() != separator {
		return s.expected(what)
	}
	s.at++
	return true
}

func (s *scanner) object(members *Object) bool {
	if !s.enter() {
		return false
	}
	for first := true; !s.leaves('}'); first = false {
		if !first && !s.passes(',', "',' or '}'") {
			return false
		}
		if s.peek() != '"' {
			return s.expected("a name in double quotes")
		}
		keyAt := s.at
		escaped, ok := s.text()
		key := s.data[keyAt:s.at]
		if !ok || !s.passes(':', "':'") {
			return false
		}
		s.peek()
		valueAt := s.at
		if !s.value() {
			return false
		}
		if members != nil {
			if !s.hasRoom(len(*members), "members in one object") {
				return false
			}
			*members = append(withRoom(*members), Member{key: key, escaped: escaped, Value: s.data[valueAt:s.at]})
		}
	}
	return true
}

func (s *scanner) array(elements *[][]byte) bool {
	if !s.enter() {
		return false
	}
	for first := true; !s.leaves(']'); first = false {
		if !first && !s.passes(',', "',' or ']'") {
			return false
		}
		s.peek()
		valueAt := s.at
		if !s.value() {
			return false
		}
		if elements != nil {
			if !s.hasRoom(len(*elements), "elements in one array") {
				return false
			}
			*elements = append(withRoom(*elements), s.data[valueAt:s.at])
		}
	}
	return true
}

// plain marks the bytes that stand for themselves inside a string.
var plain = func() (table [256]bool) {
	for c := ' '; c < utf8.RuneSelf; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

func (s *scanner) text() (escaped, ok bool) {
	data := s.data
	for s.at++; ; {
		at := s.at
		for at < len(data) && plain[data[at]] {
			at++
		}
		s.at = at
		switch {
		case at == len(data):
			return false, s.expected("a closing quote")
		case data[at] == '"':
			s.at++
			return escaped, true
		case data[at] == '\\':
			if escaped = true; !s.escape() {
				return false, false
			}
		case data[at] < ' ':
			return false, s.fail("malformed JSON: a string holds an unescaped line break or control character")
		default:
			r, size := utf8.DecodeRune(data[at:])
			if r == utf8.RuneError && size == 1 {
				return false, s.fail("invalid UTF-8")
			}
			s.at += size
		}
	}
}

func (s *scanner) escape() bool {
	s.at++
	if s.take(`"\/bfnrt`) {
		return true
	}
	if !s.take("u") {
		return s.expected("an escape after the backslash")
	}
	for range 4 {
		if !s.take("0123456789abcdefABCDEF") {
			return s.expected("a hexadecimal digit")
		}
	}
	return true
}

func (s *scanner) number() bool {
	s.take("-")
	if !s.take("0") && !s.digits() {
		return false
	}
	if s.take(".") && !s.digits() {
		return false
	}
	if s.take("eE") {
		s.take("+-")
		return s.digits()
	}
	return true
}

// take consumes the next byte if it is one of choices.
func (s *scanner) take(choices string) bool {
	if s.at == len(s.data) {
		return false
	}
	for i := range len(choices) {
		if s.data[s.at] == choices[i] {
			s.at++
			return true
		}
	}
	return false
}

func (s *scanner) digits() bool {
	start := s.at
	for s.at < len(s.data) && isDigit(s.data[s.at]) {
		s.at++
	}
	return s.at > start || s.expected("a digit")
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
