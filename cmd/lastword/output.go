package main

import (
	"fmt"
	"io"
	"regexp"
	"strings"
)

var (
	anyControl = regexp.MustCompile(`\p{Cc}`)
	// terminalControl matches a sequence that sets colours or clears the rest of
	// the line, or else one control character that is not a tab or a line end.
	terminalControl = regexp.MustCompile(`\x1b\[[0-9;]*[mK]|[^\P{Cc}\t\n\r]`)
)

// note writes one line to stderr. It may quote other people's text, so control
// characters are left out.
func (p *process) note(format string, args ...any) {
	line := anyControl.ReplaceAllString(fmt.Sprintf(format, args...), " ")
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.midLine {
		line, p.midLine = "\n"+line, false
	}
	fmt.Fprintln(p.stderr, line)
}

// print writes a session's text to stdout. A pipe or file gets it byte for byte.
// A terminal gets no sequence that could move its cursor, or set its title or
// clipboard.
func (p *process) print(text string) error {
	if p.terminal && text != "" {
		text = terminalControl.ReplaceAllStringFunc(text, func(match string) string {
			if strings.HasPrefix(match, "\x1b[") {
				return match
			}
			return "\uFFFD"
		})
		p.mu.Lock()
		defer p.mu.Unlock()
		p.midLine = !strings.HasSuffix(text, "\n")
	}
	_, err := io.WriteString(p.stdout, text)
	return err
}
