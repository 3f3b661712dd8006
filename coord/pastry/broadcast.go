package pastry

import (
	"strings"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

// The kinds of outcome of Broadcast.
const (
	// Reached says that the broadcast of ID has come to this process.
	Reached = "reached"
	// Ended is the initiator's. Value counts the replies, and Text lists the
	// prefixes that were not reached, each with a * after it.
	Ended = "ended"
)

// Broadcast reaches each peer once, down the prefix table: whoever is in charge of
// a prefix hands each longer one to a peer that has it. That takes n-1 messages,
// and n-1 echoes tell the initiator when it has ended. A peer that stays silent is
// replaced by another with its prefix, and repeats are dropped.
type Broadcast struct {
	coord.Place
	member

	waiting bool
}

// Start implements coord.Process.
func (b *Broadcast) Start() {
	b.gather = func(origin guid.ID, _ []byte) { b.Report(coord.Outcome{Kind: Reached, ID: origin}) }
	b.start(b.Place)
	if b.waiting = b.Initiator; !b.waiting {
		return
	}
	b.overlay.Broadcast(&wire.Parcel{}, func(replies []wire.SpreadReply, unreached []string) {
		b.waiting = false
		text := strings.TrimSpace(strings.Join(append(unreached, ""), "* "))
		b.Report(coord.Outcome{Kind: Ended, Value: int64(len(replies)), Text: text})
	})
}

// Settled implements coord.Perpetual.
func (b *Broadcast) Settled() bool { return !b.waiting }
