// Package arc is the store's state machine. The ring is cut into arcs, each one
// a Raft group on the peers nearest its midpoint. A Host runs all of one peer's
// replicas, and carries the peer's own operations to any arc's leader.
//
// A put goes through client.go (find the leader, retry), serve.go (batch and
// propose), replica.go (drive Raft), journal.go (the shared log), apply.go and
// write.go (change the records).
package arc

import (
	"cmp"
	"log/slog"
	"slices"
	"sort"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/store"
)

// Host is one peer's part of the store.
type Host struct {
	env    proc.Env
	self   guid.ID
	ring   Ring
	config Config
	disk   store.Disk // nil at a guest
	state  *store.State
	life   uint64

	replicas  []*replica // in ring order; they never overlap
	markers   []*marker
	nextSpace space
	busy      []*replica // those with work for Flush
	unsaved   []*replica // those whose header the next commit must write
	saveTimer proc.Timer

	scratch   []byte // for encoding a proposal
	journal   journal
	pace      pace
	directory directory
	client    client
	peers     peers
	trash     trashHeap
	departure departure

	// attempts holds each session's latest attempt, so that none is made twice.
	attempts          map[uint64]uint64
	held              int // bytes of requests that wait for an answer
	scans, largeReads int
	sending           int // snapshots

	// steady counts ticks, so a pause of this peer's own runs no time-out down.
	steady      time.Duration
	ticking     bool
	viewChanged time.Duration
	rounds      int
	scrubAt     time.Duration
}

// New returns the host of the replicas on disk. A guest has no disk.
func New(env proc.Env, disk store.Disk, ring Ring, config Config) (*Host, error) {
	config.Replicas = cmp.Or(config.Replicas, DefaultReplicas)
	config.ReplaceAfter = cmp.Or(config.ReplaceAfter, DefaultReplaceAfter)
	config.ScrubEvery = cmp.Or(config.ScrubEvery, defaultScrubEvery)
	config.Limits.fill()
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	h := &Host{env: env, self: env.Self(), ring: ring, config: config, disk: disk, attempts: map[uint64]uint64{}}
	h.journal.h, h.trash.h = h, h
	h.journal.buf.init()
	h.peers = peers{h: h, byID: map[guid.ID]*peer{}}
	h.directory.routes = map[wire.Arc]*route{}
	h.client.init(h)
	h.scrubAt = env.Now() + config.ScrubEvery
	if disk != nil {
		h.state, h.life = store.NewState(disk), disk.Life()
		if err := h.load(); err != nil {
			return nil, err
		}
	}
	env.After(round, h.round)
	return h, nil
}

// Receive handles a message from another peer, and reports whether it was one
// of the store's.
func (h *Host) Receive(from guid.ID, message proc.Message) bool {
	switch m := message.(type) {
	case *wire.Answer:
		h.client.answered(m)
	case *wire.Publish:
		for i := range m.Descriptors {
			h.learn(&m.Descriptors[i])
		}
	case *wire.FindArcs:
		h.publish(from, h.directory.between(m.First, m.Last)...)
		return true // it may have been routed here, which says nothing of a link
	case *wire.Request:
		h.requested(from, m)
	case *wire.Vitals:
		h.peers.receive(from, m)
	case *wire.Farewell:
		h.receiveFarewell(from, m)
	case *wire.Absent:
		h.returned(from, m)
	case *wire.Raft:
		h.deliver(from, &m.Envelope, m)
	case *wire.Nudge:
		h.deliver(from, &m.Envelope, m)
	case *wire.SnapshotPage:
		h.deliver(from, &m.Envelope, m)
	case *wire.SnapshotAck:
		h.deliver(from, &m.Envelope, m)
	case *wire.Digest:
		h.deliver(from, &m.Envelope, m)
	default:
		return false
	}
	h.peers.heard(from)
	return true
}

// GuestMay reports whether m is a message of the store that a guest may send.
func GuestMay(m wire.Message) bool {
	switch m := m.(type) {
	case *wire.Request, *wire.FindArcs:
		return true
	case *wire.Vitals:
		return *m == wire.Vitals{Ask: true}
	}
	return false
}

// Flush does the work that the events since the last Flush have left, in batches.
func (h *Host) Flush() {
	for {
		h.client.flush()
		for i := 0; i < len(h.busy); i++ {
			h.busy[i].advance()
		}
		clear(h.busy)
		h.busy = h.busy[:0]
		if h.disk != nil {
			h.journal.flush()
		}
		if len(h.busy) == 0 && h.client.idle() {
			h.pace.endWave()
			return
		}
	}
}

// index returns the place of the first replica that ends at or after pos.
func (h *Host) index(pos uint64) int {
	return sort.Search(len(h.replicas), func(i int) bool { return h.replicas[i].arc().Last() >= pos })
}

// holder returns the replica whose arc contains pos, or nil.
func (h *Host) holder(pos uint64) *replica {
	if i := h.index(pos); i < len(h.replicas) && h.replicas[i].arc().Contains(pos) {
		return h.replicas[i]
	}
	return nil
}

func (h *Host) overlapping(a wire.Arc) []*replica {
	var found []*replica
	for _, r := range h.replicas[h.index(a.First()):] {
		if !r.arc().Overlaps(a) {
			break
		}
		found = append(found, r)
	}
	return found
}

// each visits the replicas, which the visits may add to or take from.
func (h *Host) each(visit func(*replica)) {
	for _, r := range slices.Clone(h.replicas) {
		if !r.closed {
			visit(r)
		}
	}
}

func (h *Host) emit(kind EventKind, d *wire.Descriptor) {
	if h.config.OnEvent != nil {
		h.config.OnEvent(Event{kind, d.Arc, d.Peers()})
	}
}
