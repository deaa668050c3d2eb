package conversation

import (
	"slices"

	"github.com/lastword-gateway/lastword/internal/problem"
)

// This file puts a request's items into the tree, once reconcile.go has decided where.

// keep matches an item with a version.
func (r *reconciler) keep(it *item, v *version) {
	it.version = v.number
	r.takeAdditions(it, v, r.p.Dialect)
}

// splice imports items just before a version of the branch.
func (r *reconciler) splice(items []*item, before int) {
	for _, it := range items {
		parent := r.load(before).Parent
		if it.first().Role == User {
			r.passBy(parent)
		}
		if r.at < 0 {
			// The start of an older chat comes before every branch.
			r.keep(it, r.insertAfter(parent, r.imported(it)))
		} else {
			r.keep(it, r.insertBefore(before, r.imported(it)))
		}
		// The request's own event is still to be logged.
		r.Rewrites, r.Inserted = r.Rewrites+1, r.tx.Head.Seq+1
	}
	if len(items) > 0 && r.load(before).Role == User {
		r.passBy(r.load(before).Parent)
	}
}

// place adds items after the head. It goes back into a branch that is there, as far as they match it.
func (r *reconciler) place(items []*item) error {
	if len(items) > maxImports {
		return problem.New(problem.LimitExceeded, "a new branch starts with at most %d messages; change a later message, or start another chat", maxImports)
	}
	var counts []string
	for _, it := range items {
		if len(it.known) > 0 {
			counts = append(counts, usesRecords(r.likest(it).blobs())...)
		}
	}
	r.fetch(counts...)
	for _, it := range items {
		if it.fate != kept {
			continue
		}
		if len(it.known) == 0 {
			r.keep(it, r.addMessage(r.imported(it)))
			continue
		}
		v := r.likest(it)
		omitted := r.removes(it, v, false)
		switch {
		case it.edits(v, r.p.Dialect):
			v = r.addMessage(r.imported(it))
		case omitted != nil:
			part := r.copyOf(v.content)
			part.Omitted = slices.Concat(part.Omitted, omitted)
			v = r.addMessage(part)
			r.summarize(v)
		default:
			v = r.enter(it, v)
		}
		r.keep(it, v)
	}
	return r.checkContinues()
}

// enter makes the head's child that an item matches the head, or else a copy of the version like it.
func (r *reconciler) enter(it *item, like *version) *version {
	for _, number := range slices.Backward(r.load(r.Head).Children) {
		if !slices.Contains(it.known, number) || it.edits(r.load(number), r.p.Dialect) {
			continue
		}
		if it.first().Role == User {
			r.passBy(r.Head)
		}
		r.edit(r.Head, func(parent *version) { parent.Selected = number })
		r.edit(number, func(child *version) { child.Selected = 0 })
		r.Head, r.Rewrites = number, r.Rewrites+1
		return r.load(number)
	}
	return r.addMessage(r.copyOf(like.content))
}

func (r *reconciler) imported(it *item) content {
	m := it.first()
	what := r.contentOf(r.p.Dialect, m.Message, m.digests, r.p.Sender)
	what.Imported = m.Role != User || !r.asks || it != r.items[len(r.items)-1]
	return what
}
