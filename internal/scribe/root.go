package scribe

import (
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/pastry"
)

// receipt is an answer that a publisher waits for.
type receipt struct {
	to     guid.ID
	answer packet
	// seq is the batch's number in the log.
	seq uint64
}

func (c *channel) becomeRoot() {
	c.used = c.peer.Now()
	if c.root {
		return
	}
	c.root = true
	c.leaveParent()
	c.restart(c.peer.Rand().Uint64()|1, 0)
}

// resign makes way for a peer that is closer to the key.
func (c *channel) resign() {
	c.sendReceipts(true)
	c.root = false
	c.reportTaken()
	c.attach()
}

// reportTaken tells the root that this peer has stood in for it. The root may have
// been taken for dead without noticing, and its subscribers lack those messages.
func (c *channel) reportTaken() {
	if !c.took || c.reporting {
		return
	}
	c.took = false
	c.reporting = true
	c.peer.Route(c.key, []byte{reportGap}, func(_ pastry.Receipt, err error) {
		c.reporting = false
		c.took = c.took || err != nil
	})
}

func (c *channel) onPublish(from guid.ID, p *packet) {
	if p.batch == nil || len(p.batch.messages) == 0 {
		return
	}
	c.used = c.peer.Now()
	c.took = true
	c.receipts = append(c.receipts, receipt{from, packet{kind: taken, key: c.key, epoch: p.epoch, seq: p.seq}, c.log.next()})
	c.append(p.batch.messages)
	c.sendReceipts(false)
}

// sendReceipts answers for the batches that have gone to half of the children, or
// for all. So publishers keep the pace of the tree, but not that of its slowest part.
func (c *channel) sendReceipts(all bool) {
	c.receipts = slices.DeleteFunc(c.receipts, func(r receipt) bool {
		if !all && !c.wentToHalf(r.seq) {
			return false
		}
		c.send(r.to, &r.answer)
		return true
	})
}

func (c *channel) wentToHalf(seq uint64) bool {
	sent := 0
	for _, ch := range c.children {
		if ch.next > seq {
			sent++
		}
	}
	return 2*sent >= len(c.children)
}

func (c *channel) tickRoot(paused bool) {
	c.sendReceipts(true)
	if paused {
		c.append(nil) // Another peer may have stood in meanwhile.
	}
}
