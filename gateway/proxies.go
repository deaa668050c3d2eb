package gateway

import (
	"fmt"
	"net/http"
	"net/netip"

	"github.com/go-chi/chi/v5/middleware"
)

const forwardedFor = "X-Forwarded-For"

// trustedNetworks gives TrustedProxies in CIDR form, where one address is a network too.
func (c Config) trustedNetworks() (networks []string, err error) {
	for _, text := range c.TrustedProxies {
		network, err := netip.ParsePrefix(text)
		if address, notOne := netip.ParseAddr(text); notOne == nil {
			network, err = address.Unmap().Prefix(address.Unmap().BitLen())
		}
		if err != nil || network.Addr().Is4In6() {
			return nil, fmt.Errorf("%q is not an IP address or a network such as 10.0.0.0/8", text)
		}
		networks = append(networks, network.String())
	}
	return networks, nil
}

// seeThroughProxies makes RemoteAddr the address that trusted proxies report.
func (g *Gateway) seeThroughProxies(next http.Handler) http.Handler {
	networks, _ := g.cfg.trustedNetworks() // validate has checked them.
	if len(networks) == 0 {
		return next
	}
	return middleware.ClientIPFromXFF(networks...)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// With an address comes a copy of the request, so the server's own is not changed.
		if client := middleware.GetClientIP(r.Context()); client != "" {
			r.RemoteAddr = client
		}
		next.ServeHTTP(w, r)
	}))
}
