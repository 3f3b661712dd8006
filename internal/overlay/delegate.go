package overlay

import (
	"slices"
	"strings"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
)

const (
	hexDigits = "0123456789abcdef"
	// childPolls is how many polls a delegate may miss before another takes over.
	childPolls = 3
)

// child is one prefix that a branch has to hand on.
type child struct {
	prefix   string
	delegate guid.ID
	spare    []guid.ID // other known peers with the prefix
	tried    []guid.ID
	// sure says that there is no peer with the prefix beyond those above.
	sure   bool
	missed int
	timer  proc.Timer
	ended  bool
}

func (c *child) open() bool { return !c.ended }

func (c *child) stopTimer() {
	if c.timer != nil {
		c.timer.Stop()
	}
}

func (c *child) end(b *branch, replies []Reply, unreached []string) {
	c.stopTimer()
	c.ended = true
	b.add(c.prefix, replies, unreached)
}

// point is the GUID that continues the prefix with one digit and then another.
func (c *child) point(next, rest string) guid.ID {
	id, _ := guid.Parse((c.prefix + next + strings.Repeat(rest, guid.Digits))[:guid.Digits])
	return id
}

// divide finds the prefixes that make up a branch, and a delegate for each.
func (o *Overlay) divide(b *branch) {
	if o.outside() {
		// A guest hands the whole ring to one member.
		b.children = []*child{{spare: o.LeafSet()}}
	} else {
		b.children = o.prefixes(int(b.echo.Branch.Depth))
	}
	for _, c := range b.children {
		o.delegate(b, c)
	}
}

// prefixes lists the table's slots, from a row on, that have or may have a peer.
func (o *Overlay) prefixes(firstRow int) (children []*child) {
	self, whole := o.self.String(), o.whole()
	first, last := o.leafs.Span()
	lastRow := max(o.table.Rows()-1, min(o.self.SharedPrefix(first), o.self.SharedPrefix(last)))
	for row := firstRow; row <= min(lastRow, guid.Digits-1); row++ {
		var slots [guid.Base][]guid.ID
		add := func(peer guid.ID) {
			if slot := &slots[peer.Digit(row)]; !slices.Contains(*slot, peer) {
				*slot = append(*slot, peer)
			}
		}
		for e := range o.table.Entries(row, row+1) {
			add(e.Peer)
		}
		for _, peer := range o.leafs.Members() {
			if o.self.SharedPrefix(peer) == row {
				add(peer)
			}
		}
		for column, peers := range slots {
			c := &child{prefix: self[:row] + hexDigits[column:column+1], spare: peers}
			c.sure = whole || o.leafs.Covers(c.point("0", "0")) && o.leafs.Covers(c.point("f", "f"))
			if column != o.self.Digit(row) && (len(peers) > 0 || !c.sure) {
				children = append(children, c)
			}
		}
	}
	return children
}

// delegate hands a prefix to the next peer that has it.
func (o *Overlay) delegate(b *branch, c *child) {
	c.stopTimer()
	c.delegate, c.missed = guid.ID{}, 0
	switch {
	case len(c.spare) > 0:
		i := max(slices.IndexFunc(c.spare, func(peer guid.ID) bool { return !o.doubts(peer) }), 0)
		c.delegate = c.spare[i]
		c.spare, c.tried = slices.Delete(c.spare, i, i+1), append(c.tried, c.delegate)
		o.spread(b, c)
		o.watch(b, c)
	case !c.sure:
		// If any peer has the prefix, so has the root of its middle.
		c.sure = true
		o.Lookup(c.point("8", "0"), func(root guid.ID, ok bool) {
			if !c.open() {
				return
			}
			if !ok {
				c.end(b, nil, []string{c.prefix})
			} else {
				if strings.HasPrefix(root.String(), c.prefix) && !slices.Contains(c.tried, root) {
					c.spare = []guid.ID{root}
				}
				o.delegate(b, c)
			}
			o.settle(b)
		})
	case len(c.tried) > 0:
		c.end(b, nil, []string{c.prefix})
	default:
		c.end(b, nil, nil)
	}
}

func (b *branch) nameOf(c *child) wire.Branch {
	name := b.echo.Branch
	name.Depth = uint8(len(c.prefix))
	return name
}

func (o *Overlay) spread(b *branch, c *child) {
	budget := (b.deadline - o.net.Now()) * 7 / 8
	o.net.Send(c.delegate, &wire.Spread{Branch: b.nameOf(c), Budget: budget, Payload: b.payload})
}

// watch polls a delegate for as long as its echo is missing.
func (o *Overlay) watch(b *branch, c *child) {
	c.timer = o.net.After(max(o.timeout(c.delegate), o.cfg.Heartbeat*3/4), func() {
		if c.missed++; c.missed <= childPolls {
			o.net.Send(c.delegate, &wire.SpreadPoll{Branch: b.nameOf(c)})
			o.watch(b, c)
			return
		}
		if o.check(c.delegate) == nil {
			o.dropHint(c.delegate)
		}
		o.delegate(b, c)
		o.settle(b)
	})
}

func (o *Overlay) onEcho(from guid.ID, m *wire.SpreadEcho) {
	all := o.findBroadcast(m.Branch)
	if all == nil {
		return
	}
	for _, b := range all.branches {
		for _, c := range b.children {
			switch {
			case !c.open() || b.nameOf(c) != m.Branch || !slices.Contains(c.tried, from):
			case m.Done:
				c.end(b, m.Replies, m.Unreached)
			case from != c.delegate:
			case m.Working:
				c.missed = 0
			default:
				o.spread(b, c)
			}
		}
		o.settle(b)
	}
}

// abandon finds new delegates for all that a dead peer was in charge of.
func (o *Overlay) abandon(dead guid.ID) {
	for _, all := range o.broadcasts {
		for _, b := range all.branches {
			for _, c := range b.children {
				if c.open() && c.delegate == dead {
					o.delegate(b, c)
				}
			}
			o.settle(b)
		}
	}
}
