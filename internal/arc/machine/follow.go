package machine

import (
	"slices"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// Interest is some keys that are watched, or lately were.
type Interest struct {
	Table wire.Table
	wire.Pattern
}

// followed is an interest whose changes go to the archive.
type followed struct {
	Interest
	// All its changes after since have been archived, and none came after last.
	since, last kv.Version
}

func (f *followed) Fields(c *codec.Codec) {
	field.Uint(c, 1, &f.Table)
	field.Group(c, 2, &f.Pattern)
	field.Uint(c, 3, &f.since)
	field.Uint(c, 4, &f.last)
}

// Watched is the part of a Header that serves watches.
type Watched struct {
	// followed is the same on all replicas. Copies of a header share it, so it is never
	// changed in place.
	followed []followed
	// Each replica trims its own archive. It has lost no change after floor, and takes at
	// most bytes.
	floor kv.Version
	bytes int64
}

// Fields implements field.Lister.
func (w *Watched) Fields(c *codec.Codec) {
	field.Repeated(c, 1, &w.followed, int(wire.Tables)*wire.MaxPatterns)
	field.Uint(c, 2, &w.floor)
	field.Int(c, 3, &w.bytes)
}

func (w *Watched) patterns(table wire.Table) (set wire.Patterns) {
	for i := range w.followed {
		if w.followed[i].Table == table {
			set = append(set, w.followed[i].Pattern)
		}
	}
	return set
}

// covering returns the narrowest entry that covers p, or nil. That one has the longest
// past too, since it either came before the wider ones or has inherited theirs.
func (w *Watched) covering(table wire.Table, p wire.Pattern) (best *followed) {
	for i := range w.followed {
		f := &w.followed[i]
		if f.Table == table && f.Covers(p) && (best == nil || best.Covers(f.Pattern)) {
			best = f
		}
	}
	return best
}

func watchStep(kind kv.Kind) func(*update, *wire.Op) (Outcome, error) {
	switch kind {
	case wire.Follow:
		return (*update).follow
	case wire.Unfollow:
		return (*update).unfollow
	}
	return nil
}

// follow takes a pattern even if a wider one covers it, so that the wider one can lapse.
func (u *update) follow(op *wire.Op) (Outcome, error) {
	w := &u.header.Watched
	set := w.patterns(op.Table)
	for _, p := range op.Watch.Follow {
		p = set.StandIn(p)
		if slices.Contains(set, p) {
			continue
		}
		f := followed{Interest{op.Table, p}, u.header.Version, u.header.Version}
		if wider := w.covering(op.Table, p); wider != nil {
			f.since, f.last = wider.since, wider.last
		}
		set, w.followed = append(set, p), append(slices.Clip(w.followed), f)
	}
	return Outcome{}, nil
}

func (u *update) unfollow(op *wire.Op) (Outcome, error) {
	w := &u.header.Watched
	w.followed = slices.DeleteFunc(slices.Clone(w.followed), func(f followed) bool {
		return f.Table == op.Table && slices.Contains(op.Watch.Follow, f.Pattern)
	})
	return Outcome{}, nil
}

func (m *Machine) interestCommand(kind kv.Kind, table wire.Table, set wire.Patterns) wire.Command {
	op := wire.Op{Op: kv.Op{Kind: kind}, Table: table, Watch: &wire.Watch{Follow: set}}
	return wire.Command{Position: m.arc.First(), Op: op}
}

// archives reports that the arc's level has an archive.
func (m *Machine) archives() bool { return m.header.Level >= LevelTransactions }

// Follows reports that a Follow of these patterns would change nothing.
func (m *Machine) Follows(table wire.Table, wanted wire.Patterns) bool {
	set := m.header.Watched.patterns(table)
	lacks := func(p wire.Pattern) bool { return !slices.Contains(set, set.StandIn(p)) }
	return !m.archives() || !slices.ContainsFunc(wanted, lacks)
}

// Serving calls used with the interest that stands for each of the patterns.
func (m *Machine) Serving(table wire.Table, set wire.Patterns, used func(Interest)) {
	for _, p := range set {
		if f := m.header.Watched.covering(table, p); f != nil {
			used(f.Interest)
		}
	}
}

// Lapse returns the commands that end the interests for which unused is true.
func (m *Machine) Lapse(unused func(Interest) bool) (commands []wire.Command) {
	var sets [wire.Tables]wire.Patterns
	for _, f := range m.header.Watched.followed {
		if unused(f.Interest) {
			sets[f.Table] = append(sets[f.Table], f.Pattern)
		}
	}
	for table, set := range sets {
		if set != nil {
			commands = append(commands, m.interestCommand(wire.Unfollow, wire.Table(table), set))
		}
	}
	return commands
}

// WatchedSince reports that some watched key may have changed after a version.
func (m *Machine) WatchedSince(version kv.Version) bool {
	return !m.archives() || slices.ContainsFunc(m.header.Watched.followed, func(f followed) bool { return f.last > version })
}
