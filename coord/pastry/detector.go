package pastry

import (
	"slices"
	"time"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/wire"
)

// The kinds of outcome of Detector. Each is about the peer in ID.
const (
	// Doubted and Buried are the overlay's own steps, which only a leaf set takes:
	// it probes a silent peer, and then gives it up.
	Doubted = "doubted"
	Buried  = "buried"
	// Suspected and Cleared are what the detector tells every process.
	Suspected = "suspected"
	Cleared   = "cleared"
)

const (
	heartbeat = 500 * time.Millisecond
	// A suspicion lapses unless it is renewed, so a false one needs no denial.
	renewEvery = time.Second
	lapseAfter = 4 * time.Second
	// Patience is how long Detector goes on after a crash before it has settled.
	Patience = 6 * time.Second
)

// Detector turns weak completeness into strong, after Chandra and Toueg. The
// overlay's heartbeats make sure that some process suspects each crashed one: its
// next live neighbour on the ring. That one broadcasts its suspicion, which then
// is everyone's. Once delays have settled, no live process stays suspected.
type Detector struct {
	coord.Place
	member
	// Watch is the least time for which it is not Settled.
	Watch time.Duration

	ring     []guid.ID // sorted
	accusing []byte    // the IDs that it last broadcast
	renewal  coord.Alarm
	suspects map[guid.ID]*coord.Alarm
	until    time.Duration
}

// Start implements coord.Process.
func (d *Detector) Start() {
	d.ring = slices.SortedFunc(slices.Values(d.Graph.Members), guid.ID.Compare)
	d.suspects, d.until = map[guid.ID]*coord.Alarm{}, d.Now()+d.Watch
	d.gather, d.event = d.hear, d.observe
	// The heartbeats of real peers are not in step.
	d.After(time.Duration(d.Rand().Int64N(int64(heartbeat))), func() { d.start(d.Place) })
}

func (d *Detector) observe(e overlay.Event) {
	switch e.Kind {
	case overlay.Suspected:
		d.Report(coord.Outcome{Kind: Doubted, ID: e.Peer})
	case overlay.Dead:
		d.Report(coord.Outcome{Kind: Buried, ID: e.Peer})
	case overlay.LeafSetChanged:
		if !slices.Equal(d.missing(), d.accusing) {
			d.accuse()
		}
	}
}

// missing returns the IDs between this process and its live predecessor.
func (d *Detector) missing() (ids []byte) {
	alive := append(d.overlay.LeafSet(), d.Self())
	i, _ := slices.BinarySearchFunc(d.ring, d.Self(), guid.ID.Compare)
	for {
		if i = (i + len(d.ring) - 1) % len(d.ring); slices.Contains(alive, d.ring[i]) {
			return ids
		}
		id := d.ring[i].Bytes()
		ids = append(ids, id[:]...)
	}
}

func (d *Detector) accuse() {
	if d.accusing = d.missing(); len(d.accusing) > 0 {
		d.overlay.Broadcast(&wire.Parcel{Data: d.accusing}, func([]overlay.Reply, []string) {})
		d.renewal.Set(d, renewEvery, d.accuse)
	}
}

func (d *Detector) hear(_ guid.ID, ids []byte) {
	for ; len(ids) >= guid.Size; ids = ids[guid.Size:] {
		id := guid.FromBytes([guid.Size]byte(ids))
		if id == d.Self() {
			continue
		}
		if d.suspects[id] == nil {
			d.suspects[id] = &coord.Alarm{}
			d.Report(coord.Outcome{Kind: Suspected, ID: id})
		}
		d.suspects[id].Set(d, lapseAfter, func() {
			delete(d.suspects, id)
			d.Report(coord.Outcome{Kind: Cleared, ID: id})
		})
	}
}

// Crashed implements coord.Watcher. It only makes the run last long enough for
// the detector to find that crash by itself.
func (d *Detector) Crashed(guid.ID) { d.until = max(d.until, d.Now()+Patience) }

// Settled implements coord.Perpetual.
func (d *Detector) Settled() bool { return d.Now() >= d.until }
