package conversation

import (
	"slices"
	"strconv"
	"strings"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/encoding/shortzstd"
	"github.com/lastword-gateway/lastword/internal/problem"
	"github.com/lastword-gateway/lastword/internal/session"
)

// versionBytes is what a version counts as, besides its content.
const versionBytes = 512

// version is a node of the tree. Number 0 is the root, which has only children.
type version struct {
	number int

	Parent int `json:"parent,omitempty"`
	// Children are oldest first. Selected is the one that this version's branch goes on with, or 0
	// if the branch ends here.
	Children []int `json:"children,omitempty"`
	Selected int   `json:"selected,omitempty"`

	content
}

func nameOf(number int) string { return "v" + strconv.Itoa(number) }

func nameOrNil(number int) *string {
	if number == 0 {
		return nil
	}
	return new(nameOf(number))
}

func versionRecord(number int) string { return "chat/v/" + strconv.Itoa(number) }

// HeadName is the head's version, or empty.
func (c *Conversation) HeadName() string {
	if c.Head == 0 {
		return ""
	}
	return nameOf(c.Head)
}

// load returns a copy of a version, which put stores.
func (c *Conversation) load(number int) *version {
	if c.versions[number] == nil {
		c.fetchVersion(number)
		record := c.guess(versionRecord(number))
		v := session.Decode[version](c.decompress(record))
		c.torn = c.torn || (record == nil && number != 0) || c.opened.predates(number, &v)
		v.number, c.versions[number] = number, &v
	}
	return c.versions[number].clone()
}

// predates reports whether a commit after the state's has revised a version, or has added to the running
// answer or taken its turn back.
func (s *state) predates(number int, v *version) bool {
	t := v.lastTurn()
	return v.Revision > s.Revision || (number != 0 && number == s.Running && (t.Status != session.Running || t.Captured > s.Through))
}

func (v *version) clone() *version {
	clone := *v
	clone.Children, clone.IDs, clone.Aliases = slices.Clone(v.Children), slices.Clone(v.IDs), slices.Clone(v.Aliases)
	clone.Pieces, clone.Turns = slices.Clone(v.Pieces), slices.Clone(v.Turns)
	return &clone
}

func (c *Conversation) fetchVersion(number int) {
	if !c.fresh && !c.tx.Records.Known(versionRecord(number)) {
		c.fetch(c.readAhead.around(number, c.Versions)...)
	}
}

// named returns the version that a client calls name, or nil.
func (c *Conversation) named(name string) *version {
	number, _ := strconv.Atoi(strings.TrimPrefix(name, "v"))
	if number < 1 || nameOf(number) != name {
		return nil
	}
	if c.fetchVersion(number); c.guess(versionRecord(number)) == nil {
		return nil
	}
	return c.load(number)
}

func (c *Conversation) put(v *version) {
	c.set(versionRecord(v.number), shortzstd.Compress(rawjson.Encode(v)))
	c.versions[v.number] = v.clone()
}

func (c *Conversation) edit(number int, change func(*version)) {
	v := c.load(number)
	change(v)
	c.put(v)
}

// readAhead guesses which versions a walk will load next. A branch's numbers mostly rise in small
// steps, so a long walk takes a few reads, and a short one reads little.
type readAhead struct{ last, count int }

func (r *readAhead) around(number, highest int) (names []string) {
	const least, most = 3, 1000
	step := -1
	if r.last != 0 && number > r.last {
		step = 1
	}
	// A walk that has not gone on where the last read ended is another walk.
	if distance := (number - r.last) * step; r.last != 0 && distance > 2*r.count {
		r.count = 0
	}
	r.last, r.count = number, min(max(2*r.count, least), most)
	for n := number; len(names) < r.count && n >= 0 && (n <= highest || n == number); n += step {
		names = append(names, versionRecord(n))
	}
	return names
}

// ancestry yields a version and those above it, without the root.
func (c *Conversation) ancestry(number int) func(yield func(*version) bool) {
	return func(yield func(*version) bool) {
		// The count ends a walk over records that a reader got from different commits.
		for n, steps := number, 0; n != 0 && steps < c.Versions; steps++ {
			v := c.load(n)
			if !yield(v) {
				return
			}
			n = v.Parent
		}
	}
}

// ancestorsOf returns a test for being a version or above it. It walks only as far as it must.
func (c *Conversation) ancestorsOf(number int) func(int) bool {
	seen, next := map[int]bool{0: true}, number
	return func(wanted int) bool {
		for !seen[wanted] && !seen[next] {
			seen[next] = true
			next = c.load(next).Parent
		}
		return seen[wanted]
	}
}

func (c *Conversation) create(parent int, what content) *version {
	c.Versions++
	c.Bytes += versionBytes
	v := &version{number: c.Versions, Parent: parent, content: what}
	if len(v.Turns) > 0 && slices.ContainsFunc(v.Open, needsApproval) {
		c.Asking = append(c.Asking, v.number)
	}
	c.revise(v)
	c.index(v.number, v.allIDs()...)
	return v
}

// revise notes that a version's content has changed.
func (c *Conversation) revise(v *version) {
	c.Revision++
	v.Revision = c.Revision
}

// extend adds a version after the head, beside any that were there, and makes it the head.
func (c *Conversation) extend(what content) *version {
	v := c.addChild(c.Head, what)
	c.Head = v.number
	return v
}

func (c *Conversation) addChild(number int, what content) *version {
	v := c.create(number, what)
	c.put(v)
	c.edit(number, func(parent *version) {
		parent.Children, parent.Selected = append(parent.Children, v.number), v.number
	})
	return v
}

// insertAfter puts a version between one of the current branch and all of its children.
func (c *Conversation) insertAfter(number int, what content) *version {
	if number == c.Head {
		return c.extend(what)
	}
	c.Inserted = max(c.Inserted, c.Through)
	parent, v := c.load(number), c.create(number, what)
	v.Children, v.Selected = parent.Children, parent.Selected
	parent.Children, parent.Selected = []int{v.number}, v.number
	c.put(parent)
	c.put(v)
	c.reparent(v.Children, v.number)
	return v
}

// insertBefore puts a version in the place of one of the current branch, which becomes its only child.
func (c *Conversation) insertBefore(number int, what content) *version {
	c.Inserted = max(c.Inserted, c.Through)
	v := c.create(c.load(number).Parent, what)
	v.Children, v.Selected = []int{number}, number
	c.put(v)
	c.edit(v.Parent, func(parent *version) {
		parent.Children = append(slices.DeleteFunc(parent.Children, func(n int) bool { return n == number }), v.number)
		parent.Selected = v.number
	})
	c.reparent(v.Children, v.number)
	return v
}

func (c *Conversation) reparent(children []int, parent int) {
	for _, child := range children {
		c.edit(child, func(v *version) { v.Parent = parent })
	}
}

// rewind ends the current branch at one of its versions. What followed stays, as another branch.
func (c *Conversation) rewind(number int) {
	if number != c.Head {
		c.edit(number, func(v *version) { v.Selected = 0 })
		c.Head = number
	}
}

// remove takes a version out of the tree. Its children take its place.
func (c *Conversation) remove(v *version) {
	c.edit(v.Parent, func(parent *version) {
		if at := slices.Index(parent.Children, v.number); at >= 0 {
			parent.Children = slices.Replace(parent.Children, at, at+1, v.Children...)
			slices.Sort(parent.Children)
		}
		if parent.Selected == v.number {
			parent.Selected = v.Selected
		}
	})
	c.reparent(v.Children, v.Parent)
	if c.Head == v.number {
		c.Head = v.Parent
	}
	c.destroy(v)
}

// destroy frees a version that nothing links to.
func (c *Conversation) destroy(v *version) {
	c.unindex(v.number, v.allIDs()...)
	c.release(v.content)
	c.set(versionRecord(v.number), nil)
	delete(c.versions, v.number)
	c.Bytes -= versionBytes
	c.Asking = slices.DeleteFunc(c.Asking, func(n int) bool { return n == v.number })
}

// switchTo makes a version's branch the current one, down to where it was last left.
func (c *Conversation) switchTo(number int) {
	c.Rewrites++
	isCurrent := c.ancestorsOf(c.Head)
	for v := range c.ancestry(number) {
		if parent := c.load(v.Parent); parent.Selected != v.number {
			parent.Selected = v.number
			c.put(parent)
		}
		if isCurrent(v.Parent) {
			break
		}
	}
	for next := number; next != 0; next = c.load(next).Selected {
		c.Head = next
	}
}

// Select makes the branch of a version current.
func (c *Conversation) Select(name, subject string) error {
	v := c.named(name)
	switch {
	case v == nil:
		return problem.New(problem.NotFound, "the conversation has no version %.40q", name)
	case c.tx.OpenTurn() != nil:
		return c.tx.TurnInProgress()
	}
	c.switchTo(v.number)
	c.dismissRefusal()
	c.announce("selected", name, subject)
	return nil
}
