// Package timing holds the times that the parts of the store must agree on, and the
// ticker that they share.
package timing

import (
	"time"

	"github.com/kringle/kringle/proc"
)

const (
	// Tick is the pace of whatever is awake.
	Tick = 20 * time.Millisecond
	// Heartbeat is the pace of a leader that has work.
	Heartbeat = 100 * time.Millisecond
	// Round is the pace of the checks that send nothing while all is well.
	Round = time.Second
	// ParkFor is how long a request may wait at a follower for a leader.
	ParkFor = 200 * time.Millisecond
	// NewsWait is how long a read that waits for news is kept at the leader.
	NewsWait = 2 * time.Second
)

// Ticker ticks only when asked to, so that an idle peer sleeps.
type Ticker struct {
	env     proc.Env
	onTick  func()
	elapsed time.Duration
	pending bool
}

// NewTicker returns a ticker that is asleep.
func NewTicker(env proc.Env, onTick func()) *Ticker { return &Ticker{env: env, onTick: onTick} }

// Now is the time that has passed in ticks. It stands still while this peer is paused,
// so such a pause runs out no time-out that is meant for another peer.
func (t *Ticker) Now() time.Duration { return t.elapsed }

// Wake asks for one more tick.
func (t *Ticker) Wake() {
	if !t.pending {
		t.pending = true
		t.env.After(Tick, t.tick)
	}
}

func (t *Ticker) tick() {
	t.elapsed += Tick
	t.pending = false
	t.onTick()
}
