package chatrequest

import (
	"slices"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/log/event"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session"
	"github.com/lastword-gateway/lastword/internal/session/conversation"
)

// A Start repeats the chat's history. A longer one reads the record that it replaces, so that its
// sender is billed only for the difference.
const maxUnreadStart = 4 << 10

// start makes the conversation agree with a request, and gives the request to the agent. first puts
// it ahead of the messages that wait for a native one.
func (rs *Rules) start(tx *session.Tx, c *conversation.Conversation, r Request, first bool) (Result, error) {
	toRoute := rs.HasRoute(tx.ID)
	if toRoute {
		if err := tx.Dispatcher().CheckRelay(); err != nil {
			return Result{}, err
		}
	} else if r.Continues != "" || len(r.Decisions) > 0 {
		return Result{}, problem.New(problem.BadRequest, "this session's agent takes only new messages; answer its approvals with the approve command")
	}
	var answer session.Answer
	var behind bool
	approvals := tx.Approvals().Open()
	err := c.Undoably(r.Correctable, func() error {
		outcome, err := c.Accept(r.Proposal)
		if err != nil {
			return err
		}
		r.RequestID, r.Prompt, r.Start, behind = outcome.Asked.ID, outcome.Prompt, withoutMessages(r.Start, outcome.Erased), outcome.Behind
		answer = session.Answer{RequestID: r.RequestID, Previous: r.Previous, Name: r.Name, Digest: r.Digest}
		if toRoute {
			r.relay(tx, outcome, approvals, &answer)
			return nil
		}
		message, err := rs.nativeMessage(c, r, outcome.Asked, outcome.Trigger)
		if err == nil {
			answer.Start, err = tx.Inbox().Add(r.Origin, message, first)
			answer.From = answer.Start
		}
		c.Save()
		// A later request in the same commit must find the turn open.
		tx.DispatchReady()
		return err
	})
	if err != nil {
		return Result{}, err
	}
	if !behind {
		answer.Head = c.HeadName()
	}
	saveAnswer(tx, answer)
	r.remember(tx, answer)
	if len(r.Start) > maxUnreadStart {
		tx.Records.Fetch(StartRecord)
	}
	tx.Records.Set(StartRecord, r.Start)
	return Result{Answer: answer, Started: true}, nil
}

// withoutMessages takes messages out of a Request's Start.
func withoutMessages(start []byte, ids map[string]bool) []byte {
	if start == nil || len(ids) == 0 {
		return start
	}
	fields := rawjson.Members(start)
	messages, _ := rawjson.Elements(fields.Get("messages"), rawjson.Trusted) // The parser has checked them.
	messages = slices.DeleteFunc(messages, func(m []byte) bool { return ids[rawjson.Members(m).Text("id")] })
	return fields.With("messages", rawjson.Array(messages)).Bytes()
}

func (r Request) userMessage(asked conversation.Message, whole []byte, further ...rawjson.Member) event.Event {
	if asked.ID == "" {
		whole = nil
	}
	return event.New(event.UserMessage, append([]rawjson.Member{event.Value("text", asked.Text), rawjson.Field(r.Dialect.Field(), whole)}, further...)...)
}

// nativeMessage has its files, since an agent that subscribes has only the log.
func (rs *Rules) nativeMessage(c *conversation.Conversation, r Request, asked conversation.Message, trigger conversation.Trigger) (event.Event, error) {
	further := []rawjson.Member{event.Value("trigger", trigger)}
	if len(r.Extra) > 0 {
		further = append(further, rawjson.Field("body", r.Extra.Bytes()))
	}
	limits := event.Limits{MaxBytes: rs.Limits.MaxBytes, MaxDepth: rs.Limits.MaxDepth + 1}
	message, refusal := limits.Parse(r.userMessage(asked, c.WithFiles(asked.JSON.Bytes()), further...).Fields.Bytes())
	if refusal != nil {
		return message, refusal.At("the user's last message, with the body's other fields")
	}
	return message, nil
}

// steer gives a request's last message to the open turn, whose answer is then the request's too.
func (rs *Rules) steer(tx *session.Tx, r Request) (session.Answer, error) {
	if err := rs.Admit(tx, r.LastSize()); err != nil {
		return session.Answer{}, err
	}
	c := rs.Read(tx, false)
	if err := c.ReceiveEarly(r.Proposal); err != nil {
		return session.Answer{}, err
	}
	last, _ := r.Last()
	message, err := rs.nativeMessage(c, r, last, conversation.Submit)
	if err != nil {
		return session.Answer{}, err
	}
	if _, err := tx.Inbox().Steer(r.Origin, message); err != nil {
		return session.Answer{}, err
	}
	answer := LatestAnswer(&tx.Session)
	r.remember(tx, answer)
	return answer, nil
}

// relay opens a turn for the route, which this node will call.
func (r Request) relay(tx *session.Tx, outcome conversation.Outcome, approvals session.OpenApprovals, answer *session.Answer) {
	latest := tx.Answer()
	continuesLatest := r.Continues != "" && latest.RequestID == r.RequestID && ownsLatestTurn(&tx.Session, latest)
	if !outcome.Continues && len(r.Decisions) == 0 {
		tx.Approvals().DeclineAll(session.ReasonSuperseded)
	}
	message := r.userMessage(outcome.Asked, outcome.Asked.JSON.Bytes())
	answer.MessageDigest = session.Digest(message.Fields.Bytes())
	if r.RequestID != "" && session.Decode[session.Answer](tx.Records.Get(AnswerRecord(r.RequestID))).MessageDigest != answer.MessageDigest &&
		!continuesLatest && (outcome.AskedNow || !outcome.Continues) {
		tx.Inbox().Bypass(r.Origin, message)
	}

	answer.TurnID, answer.Start, answer.From, answer.MessageID = tx.NewID("turn"), tx.Head.Seq, tx.Head.Seq, r.Continues
	tx.Turns().StartOwn(event.New(event.TurnStarted,
		event.Text("turn_id", answer.TurnID), event.Text("request_id", r.RequestID), event.Text("continues", r.Continues)), r.Origin)
	decisions := r.decisionsThatCount(outcome)
	for _, d := range decisions {
		tx.Approvals().Decide(r.Subject, d.ApprovalID, d.Approved, d.Detail)
	}
	if stillOpen := r.logResults(tx, latest.OpenCalls); continuesLatest {
		answer.From, answer.OpenCalls = latest.From, stillOpen
	}
	approves := slices.ContainsFunc(outcome.Open, func(call conversation.ToolCall) bool { return call.State == conversation.Approved })
	tx.Dispatcher().Relay(r.Origin, answer.AnswerInfo, new(r.Relay), approvals, approves || len(decisions) > 0)
}

// decisionsThatCount follows the recorded answer, where that holds the decisions, since the first one wins.
func (r Request) decisionsThatCount(outcome conversation.Outcome) (decisions []Decision) {
	if r.Continues == "" {
		return r.Decisions
	}
	for _, d := range r.Decisions {
		if at := slices.IndexFunc(outcome.Open, func(call conversation.ToolCall) bool { return call.ApprovalID == d.ApprovalID }); at >= 0 {
			d.Approved = outcome.Open[at].State == conversation.Approved
			decisions = append(decisions, d)
		}
	}
	return decisions
}

// logResults logs the results of open calls, and returns the calls that stay open.
func (r Request) logResults(tx *session.Tx, open []string) []string {
	open = slices.Clone(open)
	for _, result := range r.Results {
		if at := slices.Index(open, result.Fields.Text("call_id")); at >= 0 {
			open = slices.Delete(open, at, at+1)
			tx.Log().Append(result)
		}
	}
	return open
}
