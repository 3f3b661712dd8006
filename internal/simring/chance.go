package simring

import (
	"math/rand/v2"
	"time"
)

func pick[T any](rand *rand.Rand, from ...T) T { return from[rand.IntN(len(from))] }

func upTo(rand *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(rand.Int64N(int64(limit)))
}

// byMagnitude draws a time between 20 ms and 30 ms << steps, short ones as often as long.
func byMagnitude(rand *rand.Rand, steps int) time.Duration {
	d := 20 * time.Millisecond << rand.IntN(steps)
	return d + upTo(rand, 2*d)
}

// while draws how long a fault lasts: from 20 ms to 8 s.
func (t *Trial) while() time.Duration { return byMagnitude(t.Rand(), 8) }

// some draws about half of the peers.
func (t *Trial) some() []*Peer {
	return t.where(func(*Peer) bool { return t.Rand().IntN(2) == 0 })
}

// AnyUp picks a peer that runs, or returns nil.
func (t *Trial) AnyUp() *Peer {
	up := t.Up()
	if len(up) == 0 {
		return nil
	}
	return pick(t.Rand(), up...)
}
