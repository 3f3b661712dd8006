package arc

import (
	"cmp"
	"iter"
	"log/slog"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/directory"
	"github.com/kringle/kringle/internal/arc/health"
	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// Defaults of Config.
const (
	DefaultReplicas     = 3
	DefaultReplaceAfter = 30 * time.Second
	defaultScrubEvery   = 10 * time.Minute
)

// Config holds a Host's settings and hooks. The zero value works.
type Config struct {
	// Replicas is r, until SetReplicas. An arc follows that of its leader.
	Replicas int
	// Zone names the peers that may fail together with this one. Empty is a zone of its own.
	Zone string
	// ReplaceAfter is how long a peer may be down before its replicas move. Too short,
	// and a reboot moves data; too long, and a second failure finds the first unrepaired.
	ReplaceAfter time.Duration
	// ScrubEvery is the time between two scrubs, of one arc each, by one peer.
	ScrubEvery time.Duration
	// Level, if set, makes the peer act as a release whose highest level that is.
	Level  wire.Level
	Limits Limits
	Logger *slog.Logger

	// OnEvent sees the life of this peer's arcs.
	OnEvent func(Event)
	// UploadEnded tells the leader that an upload's record has gone.
	UploadEnded func(id string)
	// SettleLeases tells the leader of work on leases that takes other arcs.
	SettleLeases func([]wire.Unsettled)
	// Unfinished tells the leader of an arc that transactions may have been left in it:
	// whatever of theirs has a version up to overdue has waited too long.
	Unfinished func(a wire.Arc, overdue kv.Version)
	// SetAside, which runs off the event loop, saves the records of a replica that a
	// recovery has superseded.
	SetAside func(name string, records func(wire.Table) iter.Seq2[wire.Item, error]) error
}

func (c *Config) setDefaults() {
	c.Replicas = cmp.Or(c.Replicas, DefaultReplicas)
	c.ReplaceAfter = cmp.Or(c.ReplaceAfter, DefaultReplaceAfter)
	c.ScrubEvery = cmp.Or(c.ScrubEvery, defaultScrubEvery)
	c.Level = min(cmp.Or(c.Level, machine.Latest), machine.Latest)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))

	l := &c.Limits
	l.ArcBytes = cmp.Or(l.ArcBytes, 256<<20)
	l.SegmentBytes = cmp.Or(l.SegmentBytes, 32<<20)
	l.TailBytes = cmp.Or(l.TailBytes, 4<<20)
	l.PageBytes = cmp.Or(l.PageBytes, 1<<20)
	l.ArchiveBytes = cmp.Or(l.ArchiveBytes, 8<<20)
	l.FollowFor = cmp.Or(l.FollowFor, time.Hour)
	l.Retries = cmp.Or(l.Retries, 4096)
}

// Limits are sizes that the simulator shrinks, so that short runs reach them.
type Limits struct {
	// ArcBytes is the size above which an arc splits.
	ArcBytes int64
	// SegmentBytes is how far the shared log grows before it is trimmed.
	SegmentBytes int
	// TailBytes is the memory for applied entries that a follower may still want, and as
	// much again for changes that a watcher may.
	TailBytes int
	// PageBytes is the size of a page of a snapshot or a scan.
	PageBytes int
	// ArchiveBytes is how much of its latest changes to watched keys an arc keeps on disk,
	// and FollowFor how long it goes on with that after their last watch.
	ArchiveBytes int64
	FollowFor    time.Duration
	// Retries is how many writes an arc remembers. It is replicated state, so all peers
	// must agree on it.
	Retries int
}

// Ring is what the store needs of the overlay. None of it bears on safety.
type Ring interface {
	directory.Ring
	health.Ring
	Ready() bool
	Root(key guid.ID) (root guid.ID, sure bool)
}

// EventKind says what happened to an arc.
type EventKind uint8

// The kinds of Event.
const (
	// Moved says that the arc has other voters now.
	Moved EventKind = iota
	Split
	// Elected says that this peer leads the arc now.
	Elected
	// Retired says that this peer's replica has lost its vote.
	Retired
)

func (k EventKind) String() string { return [...]string{"moved", "split", "elected", "retired"}[k] }

// Event is news of an arc that this peer holds.
type Event struct {
	Kind EventKind
	Arc  wire.Arc
	// Peers are the arc's voters.
	Peers []guid.ID
}
