package conversation

import (
	"slices"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session"
)

// Rules are the settings that conversations depend on.
type Rules struct {
	// Dialects has every form of a message. The first is the native one.
	Dialects []Dialect
	// MaxBytes bounds one conversation.
	MaxBytes int
}

// Native is the gateway's own dialect.
func (r *Rules) Native() Dialect { return r.Dialects[0] }

// Dialect returns the dialect with a name, or else the native one.
func (r *Rules) Dialect(name string) Dialect {
	return r.Dialects[max(0, slices.IndexFunc(r.Dialects, func(d Dialect) bool { return d.Name() == name }))]
}

// dialectOf returns the dialect whose JSON an event holds.
func (r *Rules) dialectOf(e rawjson.Object) Dialect {
	for _, d := range r.Dialects[1:] {
		if rawjson.IsObject(e.Get(d.Field())) {
			return d
		}
	}
	return r.Native()
}

// Conversation is a session's conversation, open in one Tx.
//
// A record that cannot be read counts as absent, and the Tx is then thrown away. So no rule here
// checks for errors, but each must end, and not panic, whatever is absent.
type Conversation struct {
	rules *Rules
	tx    *session.Tx
	state
	// fresh is true if no record of the conversation has been stored yet.
	fresh     bool
	readAhead readAhead
	// versions saves decoding a record twice.
	versions map[int]*version
	// pending are events of the running answer that have been read from the log, and not yet stored.
	pending []rawjson.Object
	// next follows the turn.started that is being read, in a log from before conversations.
	next rawjson.Object
	// placed is the id of a message that a request has put in the tree, and is about to log.
	// continued is the version that the request's turn adds to.
	placed    string
	continued int
	// resumed are the approvals that the request answers. Their calls stay open for its turn.
	resumed []string
	// passedOn are the ids of the request's messages that the tree did not take.
	passedOn []string
	// incoming are the files of the request, by hash.
	incoming map[string][]byte
	// incomingBytes is the size of all the files that it refers to.
	incomingBytes int
	journal       *journal
	// reserved is how much content a reader has asked for.
	reserved int
	// opened is the state as it was loaded. torn is true if a record that should exist did not, or a version
	// did not fit that state.
	opened state
	torn   bool
}

func (r *Rules) open(tx *session.Tx) *Conversation {
	c := &Conversation{rules: r, tx: tx, state: session.Decode[state](tx.ConversationState().Data), versions: map[int]*version{}}
	if c.opened = c.state; !tx.Head.Upgraded {
		c.fresh, c.Legacy = true, tx.StoredHead().Seq
	}
	return c
}

// Update implements part of session.Conversations.
func (r *Rules) Update(tx *session.Tx) {
	tx.Conversation().Edit(func() {
		c := r.open(tx)
		if c.mayStep() {
			c.skipTo(tx.Head.Seq - 1)
			c.CatchUp()
			c.Save()
		}
	})
}

// Edit runs change on the conversation, and saves it. If the session is older than conversations
// and its log is long, this only reads more of that log, and reports that change has not run.
func (r *Rules) Edit(tx *session.Tx, change func(*Conversation) error) (ran bool, err error) {
	if err := tx.CheckOpen(); err != nil {
		return false, err
	}
	if !tx.Head.Upgraded && tx.Busy() {
		return false, tx.TurnInProgress()
	}
	tx.Conversation().Edit(func() {
		c := r.open(tx)
		if !c.mayStep() {
			return
		}
		c.skipTo(tx.Head.Seq)
		c.CatchUp()
		if ran = !c.behind(); ran {
			err = change(c)
			c.CatchUp()
		}
		c.Save()
	})
	return ran, err
}

// Read opens a conversation in a Tx that will not be committed. With live, the running answer has
// all that has been logged of it.
func (r *Rules) Read(tx *session.Tx, live bool) *Conversation {
	c := r.open(tx)
	if c.behind() {
		c.reserve(tx.Head.Bytes())
	}
	tx.Conversation().Edit(func() {
		for through := ^uint64(0); (c.behind() || (live || c.fresh) && c.Through < tx.Head.Seq) && c.Through != through; {
			through = c.Through
			c.skipTo(tx.Head.Seq)
			c.CatchUp()
		}
	})
	return c
}

// Derived reports whether the conversation was worked out from the log, and not stored.
func (c *Conversation) Derived() bool { return c.fresh }

// Torn reports whether a commit has removed a record, or changed a version, before a reader came to it.
func (c *Conversation) Torn() bool { return c.torn }

// Admit implements part of session.Conversations.
func (r *Rules) Admit(tx *session.Tx, size int) error {
	c := r.open(tx)
	if len(c.Queue) >= session.MaxWaiting && c.holdsRequest() {
		return errQueueFull
	}
	if err := c.checkQueue(size); err != nil {
		return err
	}
	return c.checkRoom(size + versionBytes)
}

// Imported implements part of session.Conversations.
func (r *Rules) Imported(tx *session.Tx, id, text string) bool {
	c := r.open(tx)
	v := c.onBranch(id)
	return v != nil && v.number != c.Head && v.isImportOf(id, digestOfText(text))
}

func (c *Conversation) checkRoom(size int) error {
	if c.Bytes+size <= c.rules.MaxBytes {
		return nil
	}
	return problem.New(problem.LimitExceeded,
		"a conversation holds at most %d bytes; start another, erase messages, or raise LASTWORD_MAX_CONVERSATION_BYTES", c.rules.MaxBytes)
}

// reserve comes before a read of content.
func (c *Conversation) reserve(size int) {
	c.reserved += size
	c.tx.Reserve(c.reserved)
}

// get returns a record that should exist.
func (c *Conversation) get(name string) []byte {
	value := c.getIfAny(name)
	c.torn = c.torn || value == nil
	return value
}

func (c *Conversation) getIfAny(name string) []byte {
	c.fetch(name)
	return c.guess(name)
}

// guess returns a record that is usually absent. It costs no read of its own: see session.Records.
func (c *Conversation) guess(name string) []byte {
	if c.fresh && !c.tx.Records.Known(name) {
		return nil
	}
	return c.tx.Records.Get(name)
}

func (c *Conversation) fetch(names ...string) {
	if !c.fresh {
		c.tx.Records.Fetch(names...)
	}
}

// set writes a record. Unless it is new, it must have been read.
func (c *Conversation) set(name string, value []byte) {
	c.noteWrite(name)
	c.tx.Records.Set(name, value)
}
