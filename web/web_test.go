package web

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func request(method, path, etag string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, path, nil)
	r.Header.Set("If-None-Match", etag)
	w := httptest.NewRecorder()
	Handler().ServeHTTP(w, r)
	return w
}

func TestPageIsServedUnderAStrictPolicy(t *testing.T) {
	page := request(http.MethodGet, "/console/", "")
	if page.Code != http.StatusOK || !strings.HasPrefix(page.Header().Get("Content-Type"), "text/html") {
		t.Fatalf("got %d %v", page.Code, page.Header())
	}
	policy := page.Header().Get("Content-Security-Policy")
	if !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("policy is %q", policy)
	}
	if again := request(http.MethodGet, "/console/", page.Header().Get("ETag")); again.Code != http.StatusNotModified {
		t.Errorf("an unchanged page got %d", again.Code)
	}
}

func TestARangeIsIgnored(t *testing.T) {
	r, w := httptest.NewRequest(http.MethodGet, "/console/", nil), httptest.NewRecorder()
	r.Header.Set("Range", "bytes=0-1")
	if Handler().ServeHTTP(w, r); w.Code != http.StatusOK {
		t.Errorf("got %d", w.Code)
	}
}

func TestRedirectKeepsAProxyPrefix(t *testing.T) {
	if location := request(http.MethodGet, "/console", "").Header().Get("Location"); location != "console/" {
		t.Errorf("Location is %q", location)
	}
}

func TestRefusals(t *testing.T) {
	for _, path := range []string{"/console/missing.js", "/console/../web.go", "/console/."} {
		if got := request(http.MethodGet, path, "").Code; got != http.StatusNotFound {
			t.Errorf("GET %s got %d", path, got)
		}
	}
	if got := request(http.MethodPost, "/console/", "").Code; got != http.StatusMethodNotAllowed {
		t.Errorf("POST got %d", got)
	}
}
