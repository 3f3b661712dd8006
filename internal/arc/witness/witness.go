// Package witness notices a peer whose disk has gone back in time.
//
// Such a peer has forgotten votes and acknowledgements, and could help to elect a leader
// that lacks committed writes. It cannot know that, but its fellows can. Every message
// between replicas carries the mark of the sender's last synced write, and the receiver
// remembers it. A message that does not continue from there is dropped, and its sender is
// challenged to find the remembered write in its own past. If it cannot, it begins a new
// life, in which it has no vote until it has been copied again.
//
// The sender has the last word, so a late message never costs a peer its replicas.
package witness

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
)

// Owner is the peer that a Witness works for.
type Owner interface {
	// Synced returns the disk's life and its last synced write. It is not ok until this
	// life has synced one, because a mark must not be of two lives.
	Synced() (life uint64, mark wire.Mark, ok bool)
	// HasWritten reports that a mark is in the disk's past.
	HasWritten(mark wire.Mark) bool
	// RolledBack says that a peer has shown that the disk went back in time.
	RolledBack(by guid.ID)
	// Fellows returns the peers that share an arc with this one.
	Fellows() []guid.ID
	// SaveSoon asks for a call of Changes.
	SaveSoon()
}

// Memory is how far one peer's disk is known to have come.
type Memory struct {
	Peer guid.ID
	// Seen is zero once the peer is forgotten.
	Seen wire.Challenge

	challengeAt time.Duration
	unsaved     bool
}

// Code implements codec.Coder.
func (m *Memory) Code(c *codec.Codec) { field.Code(c, m) }

// Fields implements field.Lister.
func (m *Memory) Fields(c *codec.Codec) {
	field.ID(c, 1, &m.Peer)
	field.Group(c, 2, &m.Seen)
}

// Witness is one peer's memory of the others, and its reports to them.
type Witness struct {
	env   proc.Env
	owner Owner

	byPeer map[guid.ID]*Memory
	// list has the memories in an order that does not depend on chance.
	list    []*Memory
	unsaved []*Memory

	// After a report the next waits for a heartbeat, and is sent if anything was synced.
	waiting, synced bool
	// repeats counts the rounds in which the last report is sent again.
	repeats int
}

// New returns a witness with the memories that were saved.
func New(env proc.Env, owner Owner, saved []*Memory) *Witness {
	w := &Witness{env: env, owner: owner, byPeer: map[guid.ID]*Memory{}, list: saved}
	for _, m := range saved {
		w.byPeer[m.Peer] = m
	}
	return w
}

// Admit reports whether a message with this mark may be handled.
func (w *Witness) Admit(from guid.ID, mark wire.Mark) bool {
	m := w.byPeer[from]
	switch {
	case m == nil:
		return true
	case mark.Run != m.Seen.Mark.Run || mark.Count < m.Seen.Mark.Count:
		w.challenge(m)
		return false
	case mark.Count > m.Seen.Mark.Count:
		m.Seen.Mark = mark
		w.changed(m)
	}
	return true
}

func (w *Witness) challenge(m *Memory) {
	if now := w.env.Now(); now >= m.challengeAt {
		m.challengeAt = now + timing.Tick
		w.env.Send(m.Peer, new(m.Seen))
	}
}

// ReceiveChallenge looks for the write that another peer remembers.
func (w *Witness) ReceiveChallenge(from guid.ID, c *wire.Challenge) {
	life, mark, ok := w.owner.Synced()
	// Another life than this one is taken for an earlier one, whose replicas have retired.
	// It is a later one if it followed this one.
	if c.Former == life || c.Life == life && !w.owner.HasWritten(c.Mark) {
		w.owner.RolledBack(from)
		return
	}
	if ok {
		w.env.Send(from, &wire.Synced{Life: life, Mark: mark, Answers: c})
	}
}

// ReceiveSynced takes in another peer's report.
func (w *Witness) ReceiveSynced(from guid.ID, s *wire.Synced) {
	m := w.byPeer[from]
	switch {
	case m == nil:
		m = &Memory{Peer: from}
		w.byPeer[from] = m
		w.list = append(w.list, m)
	case s.Answers == nil || *s.Answers != m.Seen:
		// An answer to an earlier challenge may come from a run that has ended since.
		w.Admit(from, s.Mark)
		return
	}
	if m.Seen.Life != s.Life {
		m.Seen.Former = m.Seen.Life
	}
	m.Seen.Life, m.Seen.Mark = s.Life, s.Mark
	w.changed(m)
}

// Report tells the fellows that this peer has synced a write. The marks on other messages
// are not enough: two followers exchange none until they elect a leader.
func (w *Witness) Report() {
	w.repeats = 2
	w.synced = w.waiting
	if w.waiting {
		return
	}
	w.send()
	w.waiting = true
	w.env.After(timing.Heartbeat, func() {
		w.waiting = false
		if w.synced {
			w.Report()
		}
	})
}

func (w *Witness) send() {
	life, mark, ok := w.owner.Synced()
	if !ok {
		return
	}
	for _, id := range w.owner.Fellows() {
		w.env.Send(id, &wire.Synced{Life: life, Mark: mark})
	}
}

// Round repeats a report that may have been lost, and forgets peers that are no fellows.
func (w *Witness) Round(fellows []guid.ID) {
	if w.repeats > 0 {
		w.repeats--
		w.send()
	}
	w.list = slices.DeleteFunc(w.list, func(m *Memory) bool {
		if slices.Contains(fellows, m.Peer) {
			return false
		}
		delete(w.byPeer, m.Peer)
		m.Seen = wire.Challenge{}
		w.changed(m)
		return true
	})
}

func (w *Witness) changed(m *Memory) {
	if !m.unsaved {
		m.unsaved = true
		w.unsaved = append(w.unsaved, m)
		w.owner.SaveSoon()
	}
}

// Changes returns the memories that have changed since the last call, oldest first. They
// must outlast a restart, since a folder is often rolled back while the ring is down.
func (w *Witness) Changes() []*Memory {
	changes := w.unsaved
	w.unsaved = nil
	for _, m := range changes {
		m.unsaved = false
	}
	return changes
}
