package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// storedBytes is Redis's memory for each token of real text, published singly, in
// answers of as many tokens as Centrifugo's history holds.
func storedBytes(t *trial) result {
	const answers, tokens = 20, 1000
	sources, answerTexts := newSources(answers+2), slices.Collect(slices.Chunk(t.prose.passage(0, answers*tokens), tokens))
	t.newProducer().publish(sources[answers].next(1, time.Now()))
	before, err := t.redis.keyBytes(t.ctx)
	t.check(err)
	parallel(answers, func(i int) {
		p := t.newProducer()
		for _, piece := range answerTexts[i] {
			p.publish(token(sources[i], piece))
		}
	})
	after, err := t.redis.keyBytes(t.ctx)
	t.check(err)
	if _, packs := t.system.(lastword); packs {
		t.check(checkEveryCursor(t, sources[answers+1], answerTexts[0]))
	}
	return result{value: (after - before) / (answers * tokens)}
}

func token(s *source, piece string) item { return item{s.name, [][]byte{delta(piece)}} }

// checkEveryCursor publishes one more answer while a viewer notes the cursor after each
// token. Once the answer is packed, each cursor must resume with exactly the rest.
func checkEveryCursor(t *trial, s *source, pieces []string) error {
	p, live := t.newProducer(), t.subscribe([]*source{s}, 1)[0]
	cursors := make([]string, len(pieces))
	for i, piece := range pieces {
		if p.publish(token(s, piece)); !t.check(nil) {
			return nil
		}
		_, cursors[i] = readText(t, live.socket, "events")
	}
	for i, cursor := range cursors {
		if !t.check(nil) {
			return nil
		}
		for _, frame := range t.system.hello(live.token, s.name, cursor)[1:] {
			t.check(live.socket.write(textFrame, frame))
		}
		if rest, _ := readText(t, live.socket, "synced"); rest != strings.Join(pieces[i+1:], "") {
			return fmt.Errorf("the cursor after token %d resumed with %.100q", i+1, rest)
		}
	}
	return nil
}

// readText joins the text of Lastword's frames through the next one of a type, and
// returns that one's cursor.
func readText(t *trial, from *socket, through string) (text, cursor string) {
	var joined bytes.Buffer
	err := from.readMessages(func(message []byte) error {
		var frame struct {
			Type, Cursor string
			Events       []struct{ Text string }
		}
		if err := json.Unmarshal(message, &frame); err != nil || frame.Type == "error" {
			return fmt.Errorf("a viewer got %.200s", message)
		}
		for _, e := range frame.Events {
			joined.WriteString(e.Text)
		}
		if cursor = frame.Cursor; frame.Type == through {
			return errEnough
		}
		return nil
	})
	if !errors.Is(err, errEnough) {
		t.fail(err)
	}
	return joined.String(), cursor
}
