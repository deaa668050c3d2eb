package gateway

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/lastword-gateway/lastword/auth"
	"github.com/lastword-gateway/lastword/internal/agui"
	"github.com/lastword-gateway/lastword/internal/aisdk"
	"github.com/lastword-gateway/lastword/internal/dispatch"
	"github.com/lastword-gateway/lastword/internal/sessionid"
)

// Agent is the backend of the sessions that have some prefix.
type Agent struct {
	URL string `setting:"url,secret"`
	// Format is lastword, which is also what empty means, ai-sdk or ag-ui.
	Format string `setting:"format"`
}

var (
	agentFormats = []string{dispatch.OwnFormat, aisdk.Name, agui.Name}
	headerName   = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")
	// ownHeaders are those that a dispatch sets itself, or that change how it travels.
	ownHeaders = regexp.MustCompile(`(?i)^(lastword-.*|webhook-.*|content-.*|host|connection|upgrade|te|transfer-encoding|accept(-encoding)?|(x-)?idempotency-key)$`)
)

func (c Config) validateApps() error {
	var errs []error
	checkFormat := func(setting, format string) {
		if format != "" && !slices.Contains(agentFormats, format) {
			errs = append(errs, fmt.Errorf("%s must be one of %s", setting, strings.Join(agentFormats, ", ")))
		}
	}
	checkFormat("LASTWORD_AGENT_FORMAT", c.AgentFormat)
	for _, prefix := range slices.Sorted(maps.Keys(c.Agents)) {
		if _, rest := dispatch.CutWildcards(prefix); sessionid.CheckPrefix(rest) != nil {
			errs = append(errs, fmt.Errorf(`agents: %q is not the start of a session id, such as "support:" or "*:support:"`, prefix))
		}
		if !isWebURL(c.Agents[prefix].URL) {
			errs = append(errs, fmt.Errorf("agents: %q needs a url that starts with http:// or https://", prefix))
		}
		checkFormat(fmt.Sprintf("agents: the format of %q", prefix), c.Agents[prefix].Format)
	}
	for _, name := range c.AgentForwardHeaders {
		if !headerName.MatchString(name) || ownHeaders.MatchString(name) {
			errs = append(errs, fmt.Errorf("LASTWORD_AGENT_FORWARD_HEADERS: %.40q is not the name of a header that can be passed on, such as Cookie", name))
		}
	}
	if c.WebhookURL != "" && !isWebURL(c.WebhookURL) {
		errs = append(errs, errors.New("LASTWORD_WEBHOOK_URL must be a URL that starts with http:// or https://"))
	}
	return errors.Join(errs...)
}

func (c Config) agents() dispatch.Agents {
	agents := dispatch.Agents{}
	if c.AgentURL != "" {
		agents[""] = dispatch.Agent{URL: c.AgentURL, Format: c.AgentFormat}
	}
	for prefix, agent := range c.Agents {
		agents[prefix] = dispatch.Agent(agent)
	}
	return agents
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

// chatSession is the session that a framework's chat or thread id stands for.
func chatSession(identity *auth.Identity, scope auth.Scope, chatID string) (string, error) {
	id := identity.ChatPrefix + chatID
	if err := errors.Join(sessionid.Check(chatID), sessionid.Check(id)); err != nil {
		return "", err
	}
	return strings.Clone(id), identity.Allow(scope, id)
}
