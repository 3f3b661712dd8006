package overlay

import (
	"slices"
	"strings"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
)

// A broadcast runs down the prefix table. The peer in charge of a prefix hands
// each longer prefix to one peer that has it, so each peer gets one Spread. It
// sends one echo back when its own reply and all its children's echoes are in,
// which is Dijkstra and Scholten's termination detection.

const (
	// broadcastBudget is how long the origin waits. Each level has a little less.
	broadcastBudget = 8 * time.Second
	// maxBroadcasts bounds those under way at a peer. It takes no part in more.
	maxBroadcasts = 256
	// maxEcho bounds the replies of one branch, so that its echo fits a frame.
	// A prefix whose replies do not fit is reported as unreached.
	maxEcho = wire.MaxFrame * 3 / 4
	// maxReplies bounds them at the origin, which sends no echo: one for each first digit.
	maxReplies = guid.Base * maxEcho
)

// Reply is one peer's answer to a broadcast.
type Reply = wire.SpreadReply

// broadcast is a peer's share of one broadcast. After a fault it may be put in
// charge of a second, wider branch, but it gathers only once.
type broadcast struct {
	origin   guid.ID
	number   uint64
	born     time.Duration
	payload  wire.Message
	reply    *Reply
	branches []*branch
}

// branch is the work of reaching all peers under one of this peer's prefixes.
type branch struct {
	*broadcast
	echo wire.SpreadEcho // complete once Done
	// size counts the bytes of replies so far, which may be up to room.
	size, room int
	deadline   time.Duration
	timer      proc.Timer
	children   []*child
	parents    []guid.ID
	done       func([]Reply, []string) // at the origin
}

// Broadcast has every peer Gather m, this one too unless it is a guest. done
// gets the replies in the order of GUIDs, and the prefixes, in hex, under which
// some peer may have been missed. It comes within eight seconds.
func (o *Overlay) Broadcast(m wire.Message, done func(replies []Reply, unreached []string)) {
	b := o.openBranch(wire.Branch{Origin: o.self, Number: o.nextSeq()}, m, broadcastBudget)
	if b == nil {
		o.later(func() { done(nil, []string{""}) })
		return
	}
	b.done = done
	o.settle(b)
}

func (o *Overlay) findBroadcast(name wire.Branch) *broadcast {
	for _, all := range slices.Backward(o.broadcasts) {
		if all.number == name.Number && all.origin == name.Origin {
			return all
		}
	}
	return nil
}

// makeRoom drops the oldest broadcast that has ended, if there are too many.
// Those are kept only to answer repeats.
func (o *Overlay) makeRoom() bool {
	if len(o.broadcasts) < maxBroadcasts {
		return true
	}
	i := slices.IndexFunc(o.broadcasts, func(all *broadcast) bool {
		return !slices.ContainsFunc(all.branches, func(b *branch) bool { return !b.echo.Done })
	})
	if i >= 0 {
		o.broadcasts = slices.Delete(o.broadcasts, i, i+1)
	}
	return i >= 0
}

func (o *Overlay) expireBroadcasts() {
	o.broadcasts = slices.DeleteFunc(o.broadcasts, func(all *broadcast) bool { return o.since(all.born) > 2*broadcastBudget })
}

func (o *Overlay) findBranch(name wire.Branch) *branch {
	if all := o.findBroadcast(name); all != nil {
		for _, b := range all.branches {
			if b.echo.Branch == name {
				return b
			}
		}
	}
	return nil
}

// openBranch returns nil if this peer cannot take the branch on.
func (o *Overlay) openBranch(name wire.Branch, m wire.Message, budget time.Duration) *branch {
	all := o.findBroadcast(name)
	if o.phase < greeting || all == nil && !o.makeRoom() {
		return nil
	}
	if all == nil {
		all = &broadcast{origin: name.Origin, number: name.Number, born: o.net.Now(), payload: m}
		o.broadcasts = append(o.broadcasts, all)
		o.gather(all)
	}
	b := &branch{broadcast: all, echo: wire.SpreadEcho{Branch: name}, room: maxEcho, deadline: o.net.Now() + budget}
	if name.Origin == o.self {
		b.room = maxReplies
	}
	b.timer = o.net.After(budget, func() { o.closeBranch(b) })
	all.branches = append(all.branches, b)
	o.divide(b)
	return b
}

func (o *Overlay) gather(all *broadcast) {
	if o.outside() {
		return
	}
	o.later(func() {
		o.app.Gather(all.origin, all.payload, func(data []byte) {
			all.reply = &Reply{Peer: o.self, Data: data}
			for _, b := range all.branches {
				o.settle(b)
			}
		})
	})
}

func (o *Overlay) onSpread(from guid.ID, m *wire.Spread) {
	// Only its origin starts a broadcast, so a guest cannot speak in another's name.
	if m.Payload == nil || m.Branch.Depth > guid.Digits || m.Branch.Depth == 0 && m.Branch.Origin != from {
		return
	}
	b := o.findBranch(m.Branch)
	if b == nil {
		if b = o.openBranch(m.Branch, m.Payload, min(max(m.Budget, 0), broadcastBudget)); b == nil {
			return
		}
	}
	o.addParent(b, from)
	o.settle(b)
}

func (o *Overlay) onPoll(from guid.ID, m *wire.SpreadPoll) {
	b := o.findBranch(m.Branch)
	known := b != nil && slices.Contains(b.parents, from)
	if known && b.echo.Done {
		o.net.Send(from, &b.echo)
	} else {
		o.net.Send(from, &wire.SpreadEcho{Branch: m.Branch, Working: known})
	}
}

func (o *Overlay) addParent(b *branch, parent guid.ID) {
	if !slices.Contains(b.parents, parent) && len(b.parents) < guid.Base {
		b.parents = append(b.parents, parent)
	}
	if b.echo.Done {
		o.net.Send(parent, &b.echo)
	}
}

// settle ends a branch if nothing more is to come.
func (o *Overlay) settle(b *branch) {
	if (b.reply != nil || o.outside()) && !slices.ContainsFunc(b.children, (*child).open) {
		o.closeBranch(b)
	}
}

// add counts what came back from under a prefix.
func (b *branch) add(prefix string, replies []Reply, unreached []string) {
	size := len(unreached) * (guid.Digits + 1)
	for _, r := range replies {
		size += len(r.Data) + 2*guid.Size
	}
	if b.size+size > b.room || slices.ContainsFunc(unreached, notPrefix) {
		replies, unreached, size = nil, []string{prefix}, 0
	}
	b.size += size
	b.echo.Replies = append(b.echo.Replies, replies...)
	b.echo.Unreached = append(b.echo.Unreached, unreached...)
}

func notPrefix(s string) bool { return len(s) > guid.Digits || strings.Trim(s, hexDigits) != "" }

func (o *Overlay) closeBranch(b *branch) {
	if b.echo.Done {
		return
	}
	b.timer.Stop()
	for _, c := range b.children {
		if c.open() {
			c.end(b, nil, []string{c.prefix})
		}
	}
	if b.reply != nil {
		b.add(o.self.String(), []Reply{*b.reply}, nil)
	} else if !o.outside() {
		b.add(o.self.String(), nil, []string{o.self.String()})
	}
	b.echo.Done, b.children = true, nil
	for _, parent := range b.parents {
		o.net.Send(parent, &b.echo)
	}
	if b.done != nil {
		replies := b.echo.Replies
		b.echo.Replies = nil // The branch is kept for a while, and nobody asks the origin again.
		slices.SortFunc(replies, func(x, y Reply) int { return x.Peer.Compare(y.Peer) })
		slices.Sort(b.echo.Unreached)
		o.later(func() { b.done(replies, b.echo.Unreached) })
	}
}
