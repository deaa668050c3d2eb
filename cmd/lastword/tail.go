package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lastword-gateway/lastword/client"
)

// errTurnCompleted stops a tail that has done what --until-end asks.
var errTurnCompleted = errors.New("the turn completed")

func (p *process) tailCommand() *cobra.Command {
	t := &tail{process: p}
	cmd := &cobra.Command{
		Use:   "tail SESSION",
		Short: "Print a session from its start, and follow it",
		Long: `Print a session from its start, and follow it until interrupted.

The assistant's text goes to standard output, exactly as it was published. Every
other event is one line on standard error. It reconnects after an outage, with
nothing lost or repeated.`,
		Example: `  lastword tail build
  lastword tail --until-end build > build.log
  lastword tail --json chat | jq 'select(.type == "tool.completed")'`,
		Args: arguments(1, 1),
	}
	cmd.Flags().BoolVar(&t.asJSON, "json", false, "Print every event as one line of JSON on standard output")
	cmd.Flags().BoolVar(&t.untilEnd, "until-end", false, "Exit once the latest turn has ended, with status 1 unless it completed")
	return p.clientCommand(cmd, 0, func(ctx context.Context, gateway connection, args []string) error {
		err := t.follow(ctx, gateway, args[0])
		switch {
		case errors.Is(err, errTurnCompleted), ctx.Err() != nil && !t.untilEnd:
			return nil
		case ctx.Err() != nil:
			return errInterrupted
		default:
			return err
		}
	})
}

type tail struct {
	*process
	asJSON, untilEnd bool

	// synced says that the first replay is over, so that an ending is the latest.
	synced bool
	// streamed says that the current message's text has come as deltas.
	streamed bool
}

func (t *tail) follow(ctx context.Context, gateway connection, session string) error {
	for update, err := range gateway.Follow(ctx, session, client.FollowOptions{}) {
		if err == nil {
			err = t.apply(update)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tail) apply(update client.Update) error {
	switch update.Kind {
	case client.Events:
		for _, raw := range update.Events {
			if err := t.show(raw); err != nil {
				return err
			}
		}
	case client.Gap:
		t.note("lastword: events %d to %d are missing: retention removed them", update.From, update.To)
	case client.Reset:
		t.synced, t.streamed = false, false
		t.note("lastword: the session was deleted or rolled back; starting over")
	case client.Synced:
		t.synced = true
		return t.stopAt(parseObject(update.State).text("status"))
	}
	return nil
}

func (t *tail) show(raw json.RawMessage) (err error) {
	e := parseObject(raw)
	if t.asJSON {
		err = t.print(string(raw) + "\n")
	} else {
		err = t.showReadable(e)
	}
	if status, ofTurn := strings.CutPrefix(e.text("type"), "turn."); ofTurn {
		return cmp.Or(err, t.stopAt(status))
	}
	return err
}

func (t *tail) showReadable(e object) error {
	switch kind := e.text("type"); kind {
	case "assistant.delta":
		t.streamed = true
		return t.print(e.text("text"))
	case "assistant.completed":
		streamed := t.streamed
		t.streamed = false
		if streamed {
			return nil
		}
		if e["ref"] == nil {
			return t.print(e.text("text"))
		}
	case "turn.started":
		t.streamed = false
	}
	t.note("%s", describe(e))
	return nil
}

// stopAt returns the error that ends the tail, if a turn with this status does.
func (t *tail) stopAt(status string) error {
	switch {
	case !t.untilEnd || !t.synced:
		return nil
	case status == "completed":
		return errTurnCompleted
	case status == "failed", status == "cancelled":
		return fmt.Errorf("the turn ended as %s", status)
	default:
		return nil
	}
}
