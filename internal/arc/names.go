package arc

import (
	"slices"

	"github.com/kringle/kringle/internal/arc/machine"
)

// indexNext builds the index of names for the replicas that lack it, one after the other.
// Those come from an earlier data format or from a recovery.
func (u *upkeep) indexNext() {
	if u.indexing || !slices.ContainsFunc(u.h.replicas, (*replica).lacksNames) {
		return
	}
	// By chance, so that one which cannot be read does not hold up the others.
	due := slices.DeleteFunc(slices.Clone(u.h.replicas), func(r *replica) bool { return !r.lacksNames() })
	r := due[u.h.env.Rand().IntN(len(due))]
	u.indexing = true
	u.indexPage(r, r.machine, r.machine.Indexer())
}

func (r *replica) lacksNames() bool {
	return !r.closed && !r.retired && !r.blank() && !r.machine.Header().Named
}

// indexPage takes one step and one commit at a time, so that writers never wait long.
func (u *upkeep) indexPage(r *replica, m *machine.Machine, indexer *machine.Indexer) {
	const pageBytes = 128 << 10
	h := u.h
	if h.disk.Full() {
		u.indexing = false
		return
	}
	if r.machine != m || !r.lacksNames() {
		u.indexing = false
		u.indexNext()
		return
	}
	if err := indexer.Step(min(pageBytes, h.config.Limits.PageBytes)); err != nil {
		u.indexing = false
		r.unreadable(err)
		return
	}
	h.state.saveHeader(r)
	h.state.commit(func() { u.indexPage(r, m, indexer) })
}
