package agreement

import (
	"slices"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

// Order is the kind of message that carries an order, in Value. Path lists the
// generals who have passed it on, from the commander to the sender.
const Order = "order"

// The orders. Anything else, or silence, is read as Retreat.
const (
	Attack  int64 = 1
	Retreat int64 = 2
)

// Byzantine is the oral messages algorithm OM(m) of Lamport, Shostak and Pease,
// for a complete graph, as a synchronous algorithm of m+1 ticks. If n > 3m and at
// most m generals are traitors, the loyal lieutenants agree, and they follow a
// loyal commander. It costs (n-1) + (n-1)(n-2) + … messages, one term a tick.
type Byzantine struct {
	coord.Place
	M         int
	Commander guid.ID
	// Command is the order that the commander gives.
	Command int64

	attack map[string]bool // by path: the orders to attack that it has heard
}

func key(path []guid.ID) string {
	var k []byte
	for _, id := range path {
		b := id.Bytes()
		k = append(k, b[:]...)
	}
	return string(k)
}

// extensions returns path, extended by each other lieutenant who is not on it.
func (b *Byzantine) extensions(path []guid.ID) (longer [][]guid.ID) {
	for _, id := range b.Neighbours() {
		if !slices.Contains(path, id) {
			longer = append(longer, append(slices.Clip(path), id))
		}
	}
	return longer
}

func (b *Byzantine) heard(path []guid.ID) int64 {
	if b.attack[key(path)] {
		return Attack
	}
	return Retreat
}

// Send implements coord.Synchronous.
func (b *Byzantine) Send(tick int) []coord.Letter {
	switch commander := b.Self() == b.Commander; {
	case commander && tick == 1:
		return b.command(nil, b.Command)
	case !commander && tick > 1:
		return b.relay([]guid.ID{b.Commander}, tick-1)
	}
	return nil
}

// command gives an order to all who are not on its path.
func (b *Byzantine) command(path []guid.ID, order int64) (out []coord.Letter) {
	m := coord.Message{Kind: Order, Value: order, Path: append(slices.Clip(path), b.Self())}
	for _, id := range b.Neighbours() {
		if !slices.Contains(path, id) {
			out = append(out, coord.Letter{Peer: id, Message: m})
		}
	}
	return out
}

// relay acts as the commander of OM(m-length), for each path of that length.
func (b *Byzantine) relay(path []guid.ID, length int) (out []coord.Letter) {
	if len(path) == length {
		return b.command(path, b.heard(path))
	}
	for _, longer := range b.extensions(path) {
		out = append(out, b.relay(longer, length)...)
	}
	return out
}

// Receive implements coord.Synchronous.
func (b *Byzantine) Receive(tick int, inbox []coord.Letter) {
	if b.attack == nil {
		b.attack = map[string]bool{}
	}
	for _, l := range inbox {
		// A traitor may say anything, but not in another's name.
		if len(l.Path) == tick && l.Path[tick-1] == l.Peer && l.Value == Attack {
			b.attack[key(l.Path)] = true
		}
	}
	if tick == b.M+1 {
		decision := b.Command
		if b.Self() != b.Commander {
			decision = b.majority([]guid.ID{b.Commander})
		}
		b.Report(coord.Outcome{Kind: coord.Decided, Value: decision})
	}
}

// majority settles what the last general on path ordered, from what it told this
// one and what the others say that it told them. A tie is Retreat.
func (b *Byzantine) majority(path []guid.ID) int64 {
	var votes [Retreat + 1]int
	votes[b.heard(path)]++
	if len(path) <= b.M {
		for _, longer := range b.extensions(path) {
			votes[b.majority(longer)]++
		}
	}
	if votes[Attack] > votes[Retreat] {
		return Attack
	}
	return Retreat
}
