// Package web serves Lastword's console, which is built into the binary. The
// folder also holds the console's source and the npm package lastword-client.
package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"strings"
	"time"
)

//go:embed static
var static embed.FS

// The console shows text that agents and users wrote, so nothing may run or
// load but its own files, and no string may be parsed as markup.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the console. Mount it at /console/, beside the gateway's /v1/.
// All its URLs are relative, so a reverse proxy may put both under a prefix.
func Handler() http.Handler { return http.HandlerFunc(serveConsole) }

func serveConsole(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "the console answers GET and HEAD only", http.StatusMethodNotAllowed)
		return
	}
	if r.URL.Path == "/console" {
		// http.Redirect would make the location absolute and lose a proxy's prefix.
		header.Set("Location", "console/")
		w.WriteHeader(http.StatusFound)
		return
	}
	name := strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/console/"), "/")
	if name == "" {
		name = "index.html"
	}
	content, err := static.ReadFile("static/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	// The files are small, and before Go 1.26.9 a long Range costs much CPU (GO-2026-6609).
	r = r.Clone(r.Context())
	r.Header.Del("Range")
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
