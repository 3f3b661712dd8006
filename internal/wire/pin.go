package wire

import (
	"time"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
	"github.com/kringle/kringle/kv"
)

// The kinds of Op that read the whole ring as of one moment. Each has Op.Pin, and goes to
// From. None goes through a log.
const (
	// PinArc makes an arc's leader keep a view of its records, and take no writes for up to
	// Fence. The result has the view's Version, and its Holder.
	PinArc kv.Kind = 40 + iota
	// CheckArc is a linearizable read of an arc's Version. It then lifts the fence.
	CheckArc

	// The rest go to a view's holder. They end as Aborted if it has the view no more.

	// PinnedGet, PinnedStat and PinnedScan are Get, Stat and Scan of a view. A scan of Intents
	// gives those that would change their key, each with the TxnID before its next value.
	PinnedGet
	PinnedStat
	PinnedScan
	// KeepPins renews the lease on all views that have the ID, and Unpin ends it.
	KeepPins
	Unpin
)

const (
	// MaxFence is the longest that a leader holds back writes for one pin.
	MaxFence = 2 * time.Second
	// PinLease is how long views outlast their reader's last word.
	PinLease = 15 * time.Second
)

// Pin names a view of an arc.
type Pin struct {
	// ID is that of one attempt to pin all arcs.
	ID    uint64
	Fence time.Duration
	// Arc and Version tell a view from any that a late repeat of PinArc has made.
	Arc     Arc
	Version kv.Version
}

// Fields implements field.Lister.
func (p *Pin) Fields(c *codec.Codec) {
	field.Fixed(c, 1, &p.ID)
	field.Int(c, 2, &p.Fence)
	p.Arc.Field(c, 3)
	field.Uint(c, 4, &p.Version)
}

// OfPin reports that the operation makes, reads or ends a pinned view.
func (o *Op) OfPin() bool { return PinArc <= o.Kind && o.Kind <= Unpin }

// ToHolder reports that the operation is for the peer that has a view, whoever leads its arc.
func (o *Op) ToHolder() bool { return PinnedGet <= o.Kind && o.Kind <= Unpin }

// Fences reports that the operation holds up writers.
func (o *Op) Fences() bool { return o.Pin != nil && o.Pin.Fence != 0 }
