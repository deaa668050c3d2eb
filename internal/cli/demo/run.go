package demo

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lastword-gateway/lastword/internal/waits"
)

type object = map[string]any

// record is the agent's own account of a session. The agent resumes from it, and the
// page checks each device against it. It holds no text of a user's, and nothing in it
// is read back from the log.
type record struct {
	Session string `json:"session"`
	// FromStart is false if the session is older than its record.
	FromStart bool           `json:"from_start"`
	Turns     []turn         `json:"turns"`
	Jobs      map[string]job `json:"jobs"`
	Floods    int            `json:"floods"`
}

// turn is how far an answer has come.
type turn struct {
	ID string `json:"id"`
	// Opening chooses the script.
	Opening bool `json:"opening"`
	Attempt int  `json:"attempt"`
	// Token is the turn token of the attempt. It is empty once the attempt is over.
	Token string `json:"token"`
	// Step counts the script's finished steps.
	Step     int       `json:"step"`
	Messages []message `json:"messages"`
	// Choice is the option that the user picked in the approval, if they approved.
	Choice string `json:"choice"`
	// Steers are the ids of the dispatches that brought steering messages.
	Steers []string `json:"steers"`
}

// message is recorded before its first word is sent.
type message struct {
	ID   string `json:"id"`
	Text string `json:"text"`
	// Whole is true once the gateway has acknowledged its last word.
	Whole bool `json:"whole"`
}

// job is background work that ends by itself, whatever becomes of its turn.
type job struct {
	Status string    `json:"status"`
	Due    time.Time `json:"due"`
}

// turn returns the turn with that id, or nil.
func (r *record) turn(id string) *turn {
	if at := slices.IndexFunc(r.Turns, func(t turn) bool { return t.ID == id }); at >= 0 {
		return &r.Turns[at]
	}
	return nil
}

// run guards one session's record, and keeps its file up to date.
type run struct {
	session string
	folder  folder
	// working is full while an attempt runs, so the next one starts from all that it did.
	working chan struct{}
	// news tells an attempt that is waiting to look at its turn now.
	news chan struct{}

	mu     sync.Mutex
	record record
}

func newRun(f folder, saved record) *run {
	if saved.Jobs == nil {
		saved.Jobs = map[string]job{}
	}
	return &run{session: saved.Session, folder: f, working: make(chan struct{}, 1), news: make(chan struct{}, 1), record: saved}
}

func (r *run) change(edit func(*record)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit(&r.record)
	return r.folder.save(r.record)
}

// changeTurn does nothing to a turn that is not in the record.
func (r *run) changeTurn(id string, edit func(*turn)) error {
	return r.change(func(r *record) {
		if t := r.turn(id); t != nil {
			edit(t)
		}
	})
}

func (r *run) snapshot() record {
	r.mu.Lock()
	defer r.mu.Unlock()
	copied := r.record
	copied.Turns, copied.Jobs = slices.Clone(copied.Turns), maps.Clone(copied.Jobs)
	for i, t := range copied.Turns {
		copied.Turns[i].Messages = slices.Clone(t.Messages)
	}
	return copied
}

// turn returns a copy of a turn, which is empty if the record lacks it.
func (r *run) turn(id string) turn {
	copied := r.snapshot()
	if t := copied.turn(id); t != nil {
		return *t
	}
	return turn{}
}

func (r *run) wake() {
	waits.Wake(r.news)
}
