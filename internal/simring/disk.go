package simring

import (
	"slices"
	"time"

	"github.com/kringle/kringle/store"
	"github.com/kringle/kringle/testnet/sim"
)

// Disk is a store.Disk in memory. A write reaches the platter only some time
// later, so a crash loses all that was not yet synced.
type Disk struct {
	// Sync is the longest that a write takes.
	Sync time.Duration
	// NoRoom makes the disk report that it is full.
	NoRoom bool
	// Capacity, if set, is how many bytes of state make it full.
	Capacity int64
	// OnGet, if set, sees each read of one key.
	OnGet func(key string)
	// Lying makes the disk acknowledge appends before it syncs them.
	Lying bool
	// Rewrite, if set, changes each append on its way to the log.
	Rewrite func([]byte) []byte

	*platter
	node *sim.Node
	// The log and the state each write one thing at a time, and are next free then.
	logFree, stateFree time.Duration
	views              int
	// untrimmed counts the segments that the next Trim drops.
	untrimmed int
}

func (d *Disk) delay() time.Duration { return 1 + time.Duration(d.node.Rand().Int64N(int64(d.Sync))) }

// write lets effect happen after the earlier writes of its kind, and then done.
// A crash can fall between the two.
func (d *Disk) write(free *time.Duration, effect, done func()) {
	now := d.node.Now()
	// Writes that wait together share a sync.
	*free = max(*free+1, now+d.delay())
	d.node.After(*free-now, func() {
		effect()
		if done != nil {
			d.node.After(50*time.Microsecond, done)
		}
	})
}

// slow reports that a write which began while Sync was longer has yet to end.
func (d *Disk) slow() bool { return max(d.logFree, d.stateFree) > d.node.Now()+4*d.Sync }

// Segments counts those of the log.
func (d *Disk) Segments() int { return len(d.segments) }

// Views counts those that are open.
func (d *Disk) Views() int { return d.views }

// Life implements store.Disk.
func (d *Disk) Life() uint64 { return d.life }

// Full implements store.Disk.
func (d *Disk) Full() bool { return d.Room() == 0 }

// Room implements store.Disk.
func (d *Disk) Room() int64 {
	switch {
	case d.NoRoom:
		return 0
	case d.Capacity > 0:
		return max(0, d.Capacity-d.used)
	}
	return 1 << 40
}

// Replay implements store.Disk.
func (d *Disk) Replay() [][]byte {
	d.untrimmed = len(d.segments) - 1
	return slices.Concat(d.segments...)
}

// Append implements store.Disk.
func (d *Disk) Append(parts []store.Part, done func()) {
	var data []byte
	for _, p := range parts {
		data = append(data, p.Data...)
	}
	if d.Rewrite != nil {
		data = d.Rewrite(data)
	}
	if d.Lying {
		d.node.After(0, done)
		done = nil
	}
	d.write(&d.logFree, func() {
		newest := &d.segments[len(d.segments)-1]
		*newest = append(*newest, data)
		d.appends++
	}, done)
}

// Rotate implements store.Disk.
func (d *Disk) Rotate() {
	d.untrimmed++
	d.write(&d.logFree, func() { d.segments = append(d.segments, nil) }, nil)
}

// Trim implements store.Disk.
func (d *Disk) Trim() {
	// One at a time, so that a crash can fall between two.
	for ; d.untrimmed > 0; d.untrimmed-- {
		d.logFree = max(d.logFree, d.node.Now()) + d.delay()
		d.write(&d.logFree, func() { d.segments = d.segments[1:] }, nil)
	}
}

// Commit implements store.Disk.
func (d *Disk) Commit(b *store.Batch, done func()) {
	d.write(&d.stateFree, func() {
		for key, value := range b.All {
			d.set(key, value)
		}
	}, done)
}

func (d *Disk) value(key string, data []byte, depth store.Depth) (store.Value, error) {
	switch {
	case depth == store.KeyOnly:
		return store.Value{}, nil
	case d.damaged[key]:
		return store.Value{}, store.ErrDamaged
	case depth < store.Whole && len(data) > store.HeadSize:
		// Far sooner than a Folder does, so that short runs take this way too.
		return store.Value{Data: data[:store.HeadSize], Size: len(data)}, nil
	}
	return store.Value{Data: data, Size: len(data)}, nil
}

// Get implements store.Disk.
func (d *Disk) Get(key string, depth store.Depth) (store.Value, error) {
	if d.OnGet != nil {
		d.OnGet(key)
	}
	data, _ := d.state.Get(key)
	return d.value(key, data, depth)
}

// View implements store.Disk.
func (d *Disk) View() store.View {
	d.views++
	return view{d, d.state.Copy()}
}

// Background implements store.Disk.
func (d *Disk) Background(work, done func()) {
	d.node.After(d.delay(), func() {
		work()
		done()
	})
}

type view struct {
	disk  *Disk
	state *records
}

func (v view) Close() { v.disk.views-- }

func (v view) Scan(from, to string, depth store.Depth, visit func(string, store.Value) bool) (err error) {
	v.state.Ascend(from, func(key string, data []byte) bool {
		if key >= to {
			return false
		}
		var value store.Value
		value, err = v.disk.value(key, data, depth)
		return err == nil && visit(key, value)
	})
	return err
}
