package session

import (
	"encoding/json"
	"slices"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
)

// StepKind is what happened in a Step.
type StepKind string

// The kinds.
const (
	// StepQueued is the arrival of the message that the turn answers.
	StepQueued StepKind = "queued"
	// StepDispatched is the start of a call to the backend.
	StepDispatched StepKind = "dispatched"
	// StepStreaming and StepAccepted are the backend's 200 and 202.
	StepStreaming StepKind = "streaming"
	StepAccepted  StepKind = "accepted"
	// StepPushed is a worker's first push in an attempt.
	StepPushed StepKind = "pushed"
	// StepFirstToken is an attempt's first text, of the answer or of the model's reasoning.
	StepFirstToken    StepKind = "first_token"
	StepAttemptFailed StepKind = "attempt_failed"
	// StepRetryDropped is a retry that will not be made, because the user has written again.
	StepRetryDropped StepKind = "retry_dropped"
)

// Step is a moment of a turn for which the log has no event, or no time.
type Step struct {
	Kind StepKind `json:"step"`
	At   int64    `json:"at"`
	// After is the seq that the log had reached. It is 0 for what came before the turn.
	After uint64 `json:"after,omitempty"`

	// The rest describe a failed attempt. NextTryAt is 0 if there is to be no other.
	NextTryAt int64 `json:"next_try_at,omitempty"`
	// Cause has had keys removed, but may still quote a provider or the user's message.
	Cause  string `json:"cause,omitempty"`
	Status int    `json:"status,omitempty"`
	Erased bool   `json:"erased,omitempty"`
}

// Timeline is a turn's steps, oldest first. They are not events, because viewers are not told of
// retries, and a first token must not take a seq.
//
// The open turn's Timeline is in the state, so that adding to it needs no read. It moves to a record
// when the turn ends. A node of format 1 drops it from the state, so a turn has all of it or none.
type Timeline struct {
	Steps []Step `json:"steps,omitempty"`
	// Omitted counts the steps that were dropped from the middle to stay within maxSteps.
	Omitted int `json:"omitted,omitempty"`
}

const maxSteps, keptFirstSteps = 48, 8

// WithoutCauses returns what may be shown to any viewer.
func (t Timeline) WithoutCauses() Timeline {
	t.Steps = slices.Clone(t.Steps)
	for i := range t.Steps {
		t.Steps[i].Cause, t.Steps[i].Status = "", 0
	}
	return t
}

// openTimeline is the open turn's Timeline. Its Steps are replaced, never changed.
type openTimeline struct {
	Timeline
	Recording bool `json:"recording,omitempty"`
	// HasText is true once the present attempt has had its first token.
	HasText bool `json:"has_text,omitempty"`
}

// TimelineRecord names the record of an ended turn's Timeline.
func TimelineRecord(turnID string) string { return "steps/" + turnID }

// TimelineOf returns a turn's Timeline, given its TimelineRecord. recorded is false if it has none.
func (s *Session) TimelineOf(turnID string, record []byte) (timeline Timeline, recorded bool) {
	if open := s.OpenTurn(); open != nil && open.ID == turnID {
		return s.state.Timeline.Timeline, s.state.Timeline.Recording
	}
	recorded = json.Unmarshal(record, &timeline) == nil
	return timeline, recorded
}

// Timelines keeps the turns' timelines.
type Timelines struct{ tx *Tx }

// Timelines returns the rules for timelines.
func (tx *Tx) Timelines() Timelines { return Timelines{tx} }

func (t Timelines) open() { t.tx.edit().Timeline = openTimeline{Recording: true} }

func (t Timelines) close(turnID string) {
	if open := t.tx.state.Timeline; open.Recording {
		t.tx.Records.Set(TimelineRecord(turnID), rawjson.Encode(open.Timeline))
		t.tx.edit().Timeline = openTimeline{}
	}
}

// note adds a step that happens now.
func (t Timelines) note(step Step) {
	step.At, step.After = t.tx.now, t.tx.Head.Seq
	t.add(step)
}

// noteQueued adds the time at which the turn's message came, unless that is 0 for unknown.
func (t Timelines) noteQueued(at int64) {
	if at != 0 {
		t.add(Step{Kind: StepQueued, At: at})
	}
}

// noteText is called before a delta or a completion that viewers are shown is logged.
func (t Timelines) noteText(e rawjson.Object) {
	if open := &t.tx.state.Timeline; open.Recording && !open.HasText && len(e.Get("text")) > len(`""`) {
		t.note(Step{Kind: StepFirstToken})
		t.tx.edit().Timeline.HasText = true
	}
}

// awaitText is for an attempt that starts its text again.
func (t Timelines) awaitText() {
	if t.tx.state.Timeline.HasText {
		t.tx.edit().Timeline.HasText = false
	}
}

func (t Timelines) add(step Step) {
	if !t.tx.state.Timeline.Recording {
		return
	}
	open := &t.tx.edit().Timeline
	open.Steps = append(slices.Clip(open.Steps), step)
	if len(open.Steps) > maxSteps {
		open.Steps, open.Omitted = slices.Delete(open.Steps, keptFirstSteps, keptFirstSteps+1), open.Omitted+1
	}
}

// lastFailure returns the seq that the log had reached when an attempt of the open turn last failed.
func (t Timelines) lastFailure() (after uint64, known bool) {
	for _, step := range slices.Backward(t.tx.state.Timeline.Steps) {
		if step.Kind == StepAttemptFailed {
			return step.After, true
		}
	}
	return 0, false
}

// EraseCauses is for a turn whose answer or message is being erased.
func (t Timelines) EraseCauses(turnID string) {
	tx := t.tx
	timeline, _ := tx.TimelineOf(turnID, tx.Records.Get(TimelineRecord(turnID)))
	if !slices.ContainsFunc(timeline.Steps, func(step Step) bool { return step.Cause != "" }) {
		return
	}
	timeline = timeline.WithoutCauses()
	for i, step := range timeline.Steps {
		timeline.Steps[i].Erased = step.Kind == StepAttemptFailed
	}
	if open := tx.OpenTurn(); open != nil && open.ID == turnID {
		tx.edit().Timeline.Timeline = timeline
	} else {
		tx.Records.Set(TimelineRecord(turnID), rawjson.Encode(timeline))
	}
}
