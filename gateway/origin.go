package gateway

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-chi/cors"
)

var originPattern = regexp.MustCompile(`^(\*|([a-z][a-z0-9+.-]*://)?(\*\.)?[^/*\s]+(:\*)?)$`)

func normalOrigin(origin string) string { return strings.TrimSuffix(strings.ToLower(origin), "/") }

func checkOriginPattern(pattern string) error {
	if pattern = normalOrigin(pattern); !originPattern.MatchString(pattern) || strings.Count(pattern, "*") > 1 {
		return fmt.Errorf("%q is not an origin such as https://app.example.com, https://*.example.com or *", pattern)
	}
	return nil
}

// allowsOrigin is the one rule for sockets and CORS alike: the gateway's own host,
// and what is configured. A pattern without a scheme allows any.
func (g *Gateway) allowsOrigin(r *http.Request, origin string) bool {
	origin = normalOrigin(origin)
	parsed, err := url.Parse(origin)
	if err != nil {
		return false
	}
	return strings.EqualFold(parsed.Host, r.Host) || slices.ContainsFunc(g.cfg.AllowedOrigins, func(pattern string) bool {
		compared := origin
		if !strings.Contains(pattern, "://") {
			compared = parsed.Host
		}
		start, end, wild := strings.Cut(normalOrigin(pattern), "*")
		rest, starts := strings.CutPrefix(compared, start)
		return starts && (rest == "" || wild) && strings.HasSuffix(rest, end)
	})
}

func (g *Gateway) cors() func(http.Handler) http.Handler {
	const preflightSeconds = 600
	answer := cors.Handler(cors.Options{
		AllowOriginFunc: g.allowsOrigin,
		AllowedMethods:  []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete},
		AllowedHeaders:  []string{"*"},
		ExposedHeaders:  []string{"Retry-After", turnHeader},
		// A cookie opens nothing here, but the app's route may need it.
		AllowCredentials: g.cfg.forwards("Cookie"),
		MaxAge:           preflightSeconds,
	})
	return func(next http.Handler) http.Handler {
		forBrowsers := answer(next)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// Backends send no Origin, and are spared the work.
			if r.Header.Get("Origin") == "" {
				next.ServeHTTP(w, r)
			} else {
				forBrowsers.ServeHTTP(w, r)
			}
		})
	}
}
