package arc

import (
	"fmt"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/client"
	"github.com/kringle/kringle/internal/arc/directory"
	"github.com/kringle/kringle/internal/arc/health"
	"github.com/kringle/kringle/internal/arc/journal"
	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/arc/witness"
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
	ticker *timing.Ticker

	directory *directory.Directory
	health    *health.Monitor
	client    *client.Client
	departure departure
	upkeep    upkeep
	// leafSetChangedAt is the time of the last change of the leaf set.
	leafSetChangedAt time.Duration

	// A guest has none of the rest.
	disk store.Disk
	// life tells this disk from its own past: see life.go.
	life     uint64
	state    state
	journal  *journal.Journal
	witness  *witness.Witness
	machines machine.Config

	replicas replicaList
	// scheduled holds the replicas with work for Flush.
	scheduled []*replica
	markers   markers
	backups   backups
	trash     trashHeap

	commands spare
	server   server
	pace     pace
	pins     pins
	sweeper  sweeper
	watches
	// snapshots counts those that are being sent.
	snapshots int
}

// New returns the host of the replicas on disk. A guest has no disk.
func New(env proc.Env, disk store.Disk, ring Ring, config Config) (*Host, error) {
	config.setDefaults()
	h := &Host{env: env, self: env.Self(), ring: ring, config: config, disk: disk}
	h.ticker = timing.NewTicker(env, h.tick)
	h.directory = directory.New(env, ring)
	h.health = health.New(env, ring, h.ticker, healthOwner{h})
	h.client = client.New(client.Config{
		Env: env, Ticker: h.ticker, Directory: h.directory, Health: h.health, Host: clientHost{h}, Supports: config.Level,
	})
	h.server = server{h: h, attempts: map[uint64]uint64{}}
	h.watches = newWatches(h)
	h.upkeep = upkeep{h: h, scrubAt: env.Now() + config.ScrubEvery}
	h.departure.h, h.markers.h, h.backups.h, h.trash.h, h.sweeper.h = h, h, h, h, h
	if disk != nil {
		if err := h.load(); err != nil {
			return nil, fmt.Errorf("read this peer's replicas: %w; move the data folder away and join the ring again", err)
		}
	}
	env.After(timing.Round, h.upkeep.round)
	return h, nil
}

// Do makes an operation on whichever peer leads its arc. It calls done within ten
// seconds, but for an Await, and never before it returns.
func (h *Host) Do(op wire.Op, done func(wire.Result)) {
	if op.Kind == wire.Await && op.Watch != nil {
		h.subscriber.await(op, done)
		return
	}
	h.client.Do(op, done)
}

// Receive handles a message from a member, or one that GuestMay allows, and reports
// whether it was one of the store's.
func (h *Host) Receive(from guid.ID, message proc.Message) bool {
	switch m := message.(type) {
	case *wire.Answer:
		h.client.Receive(m)
	case *wire.Publish:
		for i := range m.Descriptors {
			h.learn(&m.Descriptors[i])
		}
	case *wire.FindArcs:
		h.directory.Publish(from, h.directory.Between(m.First, m.Last)...)
		return true // It may have been routed here, which says nothing of a link.
	case *wire.Request:
		h.server.receive(from, m, wire.OK)
	case *wire.Vitals:
		if !h.stalled() {
			h.health.Receive(from, m)
		}
	case *wire.Subscribe, *wire.News, *wire.Renew, *wire.Renewed, *wire.Leading:
		h.receiveWatch(from, m)
	case *wire.Farewell:
		h.departure.receiveFarewell(from, m)
	case *wire.Volunteer:
		h.receiveVolunteer(from, m)
	case *wire.Synced:
		if h.serving() {
			h.witness.ReceiveSynced(from, m)
		}
	case *wire.Challenge:
		if h.serving() {
			h.witness.ReceiveChallenge(from, m)
		}
	case *wire.Pulse:
		// The link says that a large message is still arriving, so the sender is alive.
	case *wire.Absent:
		h.returned(from, m)
	case wire.Addressed:
		if h.serving() && h.witness.Admit(from, m.Address().Mark) {
			h.deliver(from, m)
		}
	default:
		return false
	}
	h.health.Heard(from)
	return true
}

// Deny answers a request that its sender may not make.
func (h *Host) Deny(from guid.ID, m *wire.Request) { h.server.receive(from, m, wire.Denied) }

// GuestMay reports whether m is a message of the store that a guest may send. Whether a
// request's operation is allowed is for the caller to judge.
func GuestMay(m wire.Message) bool {
	switch m := m.(type) {
	case *wire.Request, *wire.FindArcs, *wire.Subscribe, *wire.Renew:
		return true
	case *wire.Vitals:
		return m.Life == 0
	}
	return false
}

// stalled makes a peer whose disk hangs fall silent, so that others take over its arcs.
func (h *Host) stalled() bool { return h.disk != nil && h.journal.Stalled() }

// serving reports that the peer has a disk that works.
func (h *Host) serving() bool { return h.disk != nil && !h.journal.Stalled() }

// Flush does the work that the events since the last Flush have left, in batches.
func (h *Host) Flush() {
	for {
		h.client.Flush()
		// The list may grow meanwhile.
		for i := 0; i < len(h.scheduled); i++ {
			h.scheduled[i].advance()
		}
		clear(h.scheduled)
		h.scheduled = h.scheduled[:0]
		if h.disk != nil {
			h.journal.Flush()
		}
		if len(h.scheduled) == 0 && h.client.Idle() {
			h.pace.endFlush()
			return
		}
	}
}

func (h *Host) tick() {
	for _, r := range h.replicas {
		r.tick()
	}
	h.health.Tick()
	h.client.Tick()
	h.departure.tick()
}

// LeafSetChanged tells the host that the ring around it is different.
func (h *Host) LeafSetChanged() {
	h.leafSetChangedAt = h.env.Now()
	h.reviewPlacements()
	if h.disk != nil {
		h.directory.PullSoon(h.config.Replicas)
	}
}

// Suspect tells the host that a peer may be down, or may be back.
func (h *Host) Suspect(id guid.ID) {
	h.subscriber.suspect(id)
	if !h.health.Tracks(id) {
		return
	}
	h.health.Probe(id)
	for _, r := range h.replicas {
		if leader, ok := r.member(r.leader); ok && leader.Peer == id {
			r.election.awaitLeader()
		}
	}
}

// Down tells the host that a peer is down, until it speaks again.
func (h *Host) Down(id guid.ID) {
	h.health.MarkDown(id)
	h.subscriber.giveUp(id)
}

// Evict has a peer's replicas replaced at once.
func (h *Host) Evict(id guid.ID) { h.health.Evict(id) }

func (h *Host) reviewPlacements() {
	for l := range h.replicas.leaders() {
		l.reviewSoon()
	}
}

func (h *Host) emit(kind EventKind, d *wire.Descriptor) {
	if h.config.OnEvent != nil {
		h.config.OnEvent(Event{kind, d.Arc, d.Peers()})
	}
}

// inBackground runs a job off the event loop, and then done on it.
func inBackground[T any](h *Host, job machine.Job[T], done func(T, error)) {
	h.disk.Background(job.Run, func() { done(job.Finish()) })
}
