package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// order is what a request asks of the route, beside its messages.
type order struct {
	// The answer is the passage of so many Tokens that starts at From.
	From   int `json:"from"`
	Tokens int `json:"tokens"`
	// FirstAt is when the first token is due, counted from the epoch. Each other is due an Interval later.
	FirstAt  time.Duration `json:"first_at,omitempty"`
	Interval time.Duration `json:"interval,omitempty"`
	// PushTo, if set, is the address of the gateway to push the answer to.
	PushTo string `json:"push_to,omitempty"`
}

func (o order) due(token int) time.Time {
	return epoch.Add(o.FirstAt + time.Duration(token)*o.Interval)
}

func (o order) opening() []byte {
	return fmt.Appendf(nil, "data: {\"type\":\"start\",\"messageId\":\"answer-%09d\"}\n\ndata: {\"type\":\"text-start\",\"id\":\"0\"}\n\n", o.From)
}

const closing = "data: {\"type\":\"text-end\",\"id\":\"0\"}\n\ndata: {\"type\":\"finish\"}\n\n"

func appendToken(dst []byte, piece string) []byte {
	return append(append(append(dst, `data: {"type":"text-delta","id":"0","delta":`...), quote(piece)...), "}\n\n"...)
}

// ServeHTTP is an app's AI SDK route, with a write for each token.
func (p prose) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var o order
	if err := json.NewDecoder(r.Body).Decode(&o); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	pieces := p.passage(o.From, o.Tokens)
	if o.PushTo != "" {
		go o.push(r.Header.Get("Lastword-Turn-Token"), pieces)
		w.WriteHeader(http.StatusAccepted)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	write := func(data []byte) {
		_, _ = w.Write(data) // The page notices what is lost.
		_ = http.NewResponseController(w).Flush()
	}
	write(o.opening())
	var chunk []byte
	for i, piece := range pieces {
		if time.Sleep(time.Until(o.due(i))); r.Context().Err() != nil {
			return
		}
		chunk = appendToken(chunk[:0], piece)
		write(chunk)
	}
	write([]byte(closing))
}
