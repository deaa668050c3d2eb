// Package textchunks cuts text into chunks, and never inside a UTF-8 character.
package textchunks

import (
	"bufio"
	"io"
	"iter"
	"unicode/utf8"
)

const maxChunkBytes = 32 << 10

// NewScanner returns a scanner whose tokens are whatever input has arrived. An incomplete
// UTF-8 character at the end is kept for the next token.
func NewScanner(input io.Reader) *bufio.Scanner {
	chunks := bufio.NewScanner(input)
	chunks.Buffer(make([]byte, maxChunkBytes), maxChunkBytes)
	chunks.Split(wholeRunes)
	return chunks
}

// Of returns the chunks of a text that is whole already. They share its memory.
func Of(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := text; len(rest) > 0; {
			size, chunk, _ := wholeRunes(rest[:min(len(rest), maxChunkBytes)], len(rest) <= maxChunkBytes)
			if !yield(chunk) {
				return
			}
			rest = rest[size:]
		}
	}
}

func wholeRunes(data []byte, atEOF bool) (advance int, token []byte, err error) {
	end := len(data)
	for i := end - 1; !atEOF && i >= 0 && i > len(data)-utf8.UTFMax; i-- {
		if !utf8.FullRune(data[i:]) {
			end = i
		}
	}
	if end == 0 {
		return 0, nil, nil
	}
	return end, data[:end], nil
}
