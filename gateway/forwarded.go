package gateway

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
)

var (
	headerName = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")
	// ownHeaders are those that a dispatch sets itself, or that change how it travels.
	ownHeaders = regexp.MustCompile(`(?i)^(lastword-.*|webhook-.*|content-.*|host|connection|upgrade|te|transfer-encoding|accept(-encoding)?|(x-)?idempotency-key)$`)
)

func canForward(header string) bool {
	return headerName.MatchString(header) && !ownHeaders.MatchString(header)
}

func (c Config) forwards(header string) bool {
	return slices.ContainsFunc(c.AgentForwardHeaders, func(name string) bool { return strings.EqualFold(name, header) })
}

// forwarded picks the viewer's headers that go on to the agent. It is nil for none.
func (g *Gateway) forwarded(header http.Header) (picked http.Header) {
	for _, name := range g.cfg.AgentForwardHeaders {
		name = http.CanonicalHeaderKey(name)
		if values := header[name]; values != nil && !slices.ContainsFunc(values, g.holdsAPIKey) {
			if picked == nil {
				picked = http.Header{}
			}
			picked[name] = values
		}
	}
	return picked
}

func (g *Gateway) holdsAPIKey(value string) bool {
	return g.authority.IsAPIKey(strings.TrimSpace(value[strings.IndexByte(value, ' ')+1:]))
}
