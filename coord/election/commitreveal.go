package election

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

// The kinds of message of CommitReveal.
const (
	// Commit has in Data the hash of the sender's ID, number and nonce.
	Commit = "commit"
	// Reveal has the number in Value. Data is the nonce, and then a hash of all
	// the commitments that the sender holds.
	Reveal = "reveal"
)

// Aborted is the outcome of a draw that failed. Peers names those whose reveal
// was false or withheld. It is empty if all reveals were good, but somebody had
// shown different commitments to different processes.
const Aborted = "aborted"

const nonceSize = 32

// CommitReveal draws a leader among processes that do not trust each other, on a
// complete graph with bounded delays. Each commits to a number, and reveals it
// only once it holds all commitments. The sum picks the leader, fairly if even
// one number is random. It costs 2n(n-1) messages, in two phases.
//
// The last to reveal knows the result first, and can bias the draw by aborting.
// That cannot be prevented, so it is named. Rand must be unpredictable.
type CommitReveal struct {
	coord.Place

	number          int64
	nonce           []byte
	commitments     map[guid.ID][]byte
	reveals         map[guid.ID]coord.Message
	revealed, ended bool
	alarm           coord.Alarm
}

// commitment covers the ID, or a cheat could copy another's commitment and later
// its reveal. The nonce keeps others from trying out all numbers.
func commitment(id guid.ID, number int64, nonce []byte) []byte {
	name := id.Bytes()
	sum := sha256.Sum256(append(binary.BigEndian.AppendUint64(name[:], uint64(number)), nonce...))
	return sum[:]
}

// Start implements coord.Process.
func (c *CommitReveal) Start() {
	c.commitments, c.reveals = map[guid.ID][]byte{}, map[guid.ID]coord.Message{}
	c.number = c.Rand().Int64N(int64(c.N()))
	for len(c.nonce) < nonceSize {
		c.nonce = binary.BigEndian.AppendUint64(c.nonce, c.Rand().Uint64())
	}
	c.alarm.Set(c, 2*c.Delay, c.reveal)
	c.publish(coord.Message{Kind: Commit, Data: commitment(c.Self(), c.number, c.nonce)})
}

func (c *CommitReveal) publish(m coord.Message) {
	c.SendAll(c.Neighbours(), m)
	c.Receive(c.Self(), m)
}

// Receive implements coord.Process.
func (c *CommitReveal) Receive(from guid.ID, m coord.Message) {
	switch {
	// A commitment made after this process has revealed could be chosen to suit.
	case m.Kind == Commit && !c.revealed && c.commitments[from] == nil && len(m.Data) == sha256.Size:
		if c.commitments[from] = m.Data; len(c.commitments) == c.N() {
			c.reveal()
		}
	case m.Kind == Reveal && !c.ended:
		if c.reveals[from] = m; len(c.reveals) == c.N() {
			c.draw()
		}
	}
}

func (c *CommitReveal) reveal() {
	c.revealed = true
	// An honest process may start δ later, wait 2δ for commitments, and take δ.
	c.alarm.Set(c, 4*c.Delay, c.draw)
	c.publish(coord.Message{Kind: Reveal, Value: c.number, Data: append(c.nonce, c.view()...)})
}

func (c *CommitReveal) view() []byte {
	h := sha256.New()
	for _, id := range c.Graph.Members {
		h.Write(c.commitments[id])
	}
	return h.Sum(nil)
}

func (c *CommitReveal) draw() {
	c.alarm.Stop()
	c.ended = true
	var cheats []guid.ID
	n, view, sameView, sum := uint64(c.N()), c.view(), true, uint64(0)
	for _, id := range c.Graph.Members {
		m := c.reveals[id]
		if len(m.Data) < nonceSize || !bytes.Equal(c.commitments[id], commitment(id, m.Value, m.Data[:nonceSize])) {
			cheats = append(cheats, id)
			continue
		}
		sameView = sameView && bytes.Equal(view, m.Data[nonceSize:])
		sum += uint64(m.Value) % n
	}
	if len(cheats) > 0 || !sameView {
		c.Report(coord.Outcome{Kind: Aborted, Peers: cheats})
		return
	}
	c.Report(coord.Outcome{Kind: coord.Elected, ID: c.Graph.Members[sum%n]})
}
