package demo

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/lastword-gateway/lastword/gateway"
)

// inProcess answers a client's requests with a handler, so that the script's
// waits can pass on a fake clock.
type inProcess struct{ http.Handler }

func (p *inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	p.ServeHTTP(w, r)
	return w.Result(), nil
}

func start(t *testing.T) (*Demo, *gateway.Gateway) {
	t.Helper()
	network, logger := &inProcess{}, slog.New(slog.DiscardHandler)
	d, err := New(t.Context(), "http://gateway.test", &http.Client{Transport: network}, logger)
	if err != nil {
		t.Fatal(err)
	}
	cfg := gateway.DefaultConfig()
	cfg.DataDir, cfg.Logger = t.TempDir(), logger
	cfg.APIKeys, cfg.JWTSecrets = []string{d.APIKey()}, []string{strings.Repeat("s", 32)}
	node, err := gateway.New(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	network.Handler = node
	return d, node
}

func stop(t *testing.T, d *Demo, node *gateway.Gateway) {
	t.Helper()
	d.Close()
	if err := node.Shutdown(t.Context()); err != nil {
		t.Error(err)
	}
}

func call(t *testing.T, handler http.Handler, route, credential string, body any) int {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	r := httptest.NewRequestWithContext(t.Context(), method, path, nil)
	r.Header.Set("Authorization", "Bearer "+credential)
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r)
	if err := json.Unmarshal(w.Body.Bytes(), body); err != nil {
		t.Fatalf("%s answered %q", route, w.Body)
	}
	return w.Code
}

func TestTheLinkSignsInOnceAndOpensNothingElse(t *testing.T) {
	d, node := start(t)
	defer stop(t, d, node)
	_, code, _ := strings.Cut(d.Link(), "#code=")
	for _, step := range []struct {
		route, credential string
		status            int
	}{
		{"POST /demo/sign-in", "wrong", http.StatusUnauthorized},
		{"POST /demo/runs", code, http.StatusUnauthorized},
		{"POST /demo/sign-in", code, http.StatusOK},
		{"POST /demo/sign-in", code, http.StatusUnauthorized},
		{"GET /demo/runs/demo:unknown", d.APIKey(), http.StatusNotFound},
	} {
		var body map[string]any
		status := call(t, d, step.route, step.credential, &body)
		if gaveKey := body["api_key"] == d.APIKey(); status != step.status || gaveKey != (status == http.StatusOK) {
			t.Errorf("%s: got %d %v, want %d", step.route, status, body, step.status)
		}
	}
}

func TestTheAgentsRecordMatchesTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, node := start(t)
		defer stop(t, d, node)
		session, err := d.Play()
		if err != nil {
			t.Fatal(err)
		}
		d.playing.Wait()

		var sent record
		var log struct{ Events []struct{ Type, Text string } }
		call(t, d, "GET /demo/runs/"+session, d.APIKey(), &sent)
		call(t, node, "GET /v1/sessions/"+session+"/events?limit=1000", d.APIKey(), &log)
		var messages []string
		var text string
		for _, event := range log.Events {
			switch event.Type {
			case "assistant.delta":
				text += event.Text
			case "assistant.completed":
				messages, text = append(messages, text), ""
			}
		}
		if !sent.Done || len(messages) == 0 || !slices.Equal(messages, sent.Messages) {
			t.Errorf("the log has %q, and the record %+v", messages, sent)
		}
		for job, want := range map[string]string{"export-all": "cancelled", "export-orders": "completed"} {
			var shown struct{ Status string }
			call(t, node, "GET /v1/sessions/"+session+"/jobs/"+job, d.APIKey(), &shown)
			if shown.Status != want || sent.Jobs[job] != want {
				t.Errorf("%s is %q in the log and %q in the record, want %q", job, shown.Status, sent.Jobs[job], want)
			}
		}
	})
}
