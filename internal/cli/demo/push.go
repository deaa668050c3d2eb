package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/lastword-gateway/lastword/internal/waits"
)

const pushRetryWait = 500 * time.Millisecond

var (
	// errAttemptOver follows a Stop, an interrupting message or a fault.
	errAttemptOver = errors.New("the attempt is over")
	errUnavailable = errors.New("the gateway is unavailable")
)

// stream pushes one named sequence of an attempt's events, as docs/pushing.md describes.
// The gateway skips the events that it has already, so a stream that was cut short by a
// restart is simply sent again from its start.
type stream struct {
	demo        *Demo
	token, name string
	// end, if set, is the header Lastword-End.
	end  string
	sent int
	// last is the response to the latest push.
	last pushResponse
}

type pushResponse struct {
	Taken     int  `json:"taken"`
	Ended     bool `json:"ended"`
	Approvals []struct {
		ID       string `json:"approval_id"`
		Approved bool   `json:"approved"`
		Option   string `json:"option"`
	} `json:"approvals"`
}

// push returns once the gateway has stored the events. With none, it renews the lease.
func (s *stream) push(ctx context.Context, events ...object) error {
	var body bytes.Buffer
	for _, event := range events {
		if err := json.NewEncoder(&body).Encode(event); err != nil {
			return err
		}
	}
	err := s.post(ctx, body.Bytes())
	for errors.Is(err, errUnavailable) {
		if err = waits.Sleep(ctx, pushRetryWait); err == nil {
			err = s.post(ctx, body.Bytes())
		}
	}
	if err == nil {
		s.sent += len(events)
	}
	return err
}

// catchingUp reports whether the gateway has the next event from before a restart.
func (s *stream) catchingUp() bool { return s.last.Taken > s.sent }

func (s *stream) post(ctx context.Context, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.demo.url+"/v1/turn/stream", bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+s.token)
	request.Header.Set("Content-Type", "application/x-ndjson")
	request.Header.Set("Lastword-Stream", s.name)
	request.Header.Set("Lastword-Offset", strconv.Itoa(s.sent))
	if s.end != "" {
		request.Header.Set("Lastword-End", s.end)
	}
	response, err := s.demo.http.Do(request)
	if err != nil {
		return errUnavailable
	}
	defer response.Body.Close()
	switch status := response.StatusCode; {
	case status == http.StatusOK:
		if s.last = (pushResponse{}); json.NewDecoder(response.Body).Decode(&s.last) != nil {
			return errUnavailable
		}
		return nil
	case status == http.StatusConflict:
		return errAttemptOver
	case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return errUnavailable
	}
	return fmt.Errorf("the gateway refused a push with %s", response.Status)
}
