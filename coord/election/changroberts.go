package election

import (
	"slices"
	"time"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

// Ack confirms one hop, so that a dead successor is noticed.
const Ack = "ack"

// ChangRoberts is the election for a one-way ring. An ID travels until a higher
// process swallows it, so only the highest comes home. With all starting, in
// the worst order, it costs n(n+1)/2 election messages and n leader messages.
//
// To bear crashes it needs bounded delays. Attempts are numbered in Round, and
// a later one overrides an earlier one.
type ChangRoberts struct {
	coord.Place

	attempt     int
	participant bool
	leader      guid.ID
	dead        []guid.ID
	alarm       coord.Alarm

	skipped int             // how many successors in a row are dead
	unacked []coord.Message // sent to the successor, oldest first
	hop     coord.Alarm
}

// Start implements coord.Process.
func (c *ChangRoberts) Start() {
	if c.Initiator {
		c.startOver()
	}
}

// Crashed implements coord.Watcher.
func (c *ChangRoberts) Crashed(peer guid.ID) {
	c.dead = append(c.dead, peer)
	if peer == c.leader || c.attempt == 0 {
		c.startOver()
	}
}

func (c *ChangRoberts) startOver() {
	c.join(c.attempt + 1)
	c.nominate(c.Self())
}

func (c *ChangRoberts) join(attempt int) {
	c.attempt, c.participant, c.leader = attempt, false, guid.ID{}
	// At most three laps: to wake the highest, for its ID, and for the news.
	c.alarm.Set(c, time.Duration(3*c.N())*c.Delay, c.startOver)
}

func (c *ChangRoberts) nominate(id guid.ID) {
	c.participant = true
	c.pass(coord.Message{Kind: Election, ID: id, Round: c.attempt})
}

// Receive implements coord.Process.
func (c *ChangRoberts) Receive(from guid.ID, m coord.Message) {
	if m.Kind == Ack {
		c.acked(from)
		return
	}
	c.Send(from, coord.Message{Kind: Ack})
	if m.Round > c.attempt {
		c.join(m.Round)
	}
	switch {
	case m.Round < c.attempt:
	case slices.Contains(c.dead, m.ID):
		c.startOver()
	case m.Kind == Leader && m.ID == c.leader: // the news has been all round
	case m.Kind == Leader, m.ID == c.Self():
		c.alarm.Stop()
		c.leader = m.ID
		c.Report(coord.Outcome{Kind: coord.Elected, ID: m.ID, Round: c.attempt})
		c.pass(coord.Message{Kind: Leader, ID: m.ID, Round: c.attempt})
	case c.Self().Less(m.ID):
		c.nominate(m.ID)
	case !c.participant:
		c.nominate(c.Self())
	}
}

func (c *ChangRoberts) successor() guid.ID { return c.Along(1 + c.skipped) }

func (c *ChangRoberts) pass(m coord.Message) {
	for k := 1; k <= c.skipped; k++ {
		if c.Along(k) == m.ID {
			return // nobody would ever stop a dead process's ID
		}
	}
	c.Send(c.successor(), m)
	c.unacked = append(c.unacked, m)
	c.hop.Set(c, 2*c.Delay, c.skip)
}

func (c *ChangRoberts) acked(from guid.ID) {
	if from != c.successor() || len(c.unacked) == 0 {
		return
	}
	if c.unacked = c.unacked[1:]; len(c.unacked) == 0 {
		c.hop.Stop()
	}
}

// skip gives the successor up for dead, and hands its messages to the next.
func (c *ChangRoberts) skip() {
	c.skipped = min(c.skipped+1, c.N()-1)
	again := c.unacked
	c.unacked = nil
	for _, m := range again {
		c.pass(m)
	}
}
