package overlay

import "github.com/kringle/kringle/guid"

// Rule says why a peer was chosen as the next hop.
type Rule uint8

// The rules, in the order in which they are tried.
const (
	RuleStart      Rule = iota // the asking peer itself
	RuleLeafSet                // the key lies within the leaf set
	RuleRemembered             // a peer from an earlier lookup beats the table's choice
	RuleTable                  // shares one more digit with the key
	RuleRare                   // the slot is empty: any known peer closer to the key
)

func (r Rule) String() string {
	names := [...]string{"start", "leaf set", "remembered", "table", "rare case"}
	if int(r) >= len(names) {
		return "unknown"
	}
	return names[r]
}

// nextHop is Pastry's routing rule. It returns zero if no usable peer is closer
// to the key than this one. Every hop gets closer, so no route can loop.
func (o *Overlay) nextHop(key, except guid.ID) (guid.ID, Rule) {
	c := choice{o: o, key: key, except: except}
	if o.covers(key) {
		c.offerLeafSet()
		return c.best, RuleLeafSet
	}

	rule := RuleTable
	for _, e := range o.table.SlotFor(key) {
		c.offer(e.Peer)
	}
	if c.best.IsZero() {
		rule = RuleRare
		c.offerLeafSet()
		for e := range o.table.All() {
			c.offer(e.Peer)
		}
	}

	if peer := o.recall(c); !peer.IsZero() && peer != c.best {
		return peer, RuleRemembered
	}
	return c.best, rule
}

// choice keeps the usable peer closest to a key.
type choice struct {
	o                 *Overlay
	key, except, best guid.ID
}

func (c *choice) improves(peer guid.ID) bool {
	rival := c.best
	if rival.IsZero() && !c.o.outside() {
		rival = c.o.self
	}
	return peer != c.except && peer != rival && nearer(c.key, rival, peer) == peer && !c.o.doubts(peer)
}

func (c *choice) offer(peer guid.ID) {
	if c.improves(peer) {
		c.best = peer
	}
}

func (c *choice) offerLeafSet() {
	for _, peer := range c.o.leafs.Members() {
		c.offer(peer)
	}
}

// doubts reports whether peer owes an answer to a probe. A routine greeting
// that is not yet overdue casts no doubt.
func (o *Overlay) doubts(peer guid.ID) bool {
	p := o.probes[peer]
	return p != nil && (!p.greeting || p.sent > 1 || p.overdue)
}

// isRoot reports whether no peer that may be alive is closer to the key. A
// suspect keeps its keys until it is buried, or yields them under churn.
func (o *Overlay) isRoot(key, except guid.ID) bool {
	if o.phase != ready || o.cfg.Guest {
		return false
	}
	closer := func(peer guid.ID) bool { return peer != except && key.Nearer(peer, o.self) < 0 && !o.yields(peer) }
	for peer := range o.probes {
		if closer(peer) {
			return false
		}
	}
	for _, peer := range o.leafs.Members() {
		if closer(peer) {
			return false
		}
	}
	return true
}
