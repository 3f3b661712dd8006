package dht

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"sync"
	"time"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/scribe"
	"github.com/kringle/kringle/internal/wait"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pubsub"
)

// A prefix has a tree of its own. Its subscribers' peers tell all members that they want it,
// and a member that publishes on a channel with that prefix sends a copy to that tree. So
// prefixes cost a publisher nothing while none fits.
const (
	prefixTopic = "multicast/prefixes"
	// A prefix is announced again this often, and a member forgets it after prefixLife.
	announceEvery = 20 * time.Second
	prefixLife    = 4 * announceEvery
	// announceWait keeps a dead member from holding up a subscriber or a publisher.
	announceWait = 2 * time.Second
	// maxPrefixBytes bounds what one peer announces.
	maxPrefixBytes = 256 << 10
	prefixOverhead = 32
)

var errPrefixes = fmt.Errorf("%w: this peer's subscribers have too many different prefixes; ask another peer", kv.ErrUnavailable)

// prefixes is what a member knows of the subscriptions to prefixes.
type prefixes struct {
	learned, announcing sync.Once

	mu sync.Mutex
	// wanted holds those of the whole ring by their length, each with the time of its end.
	wanted   map[int]map[string]time.Time
	own      map[string]*ownPrefix
	ownBytes int
}

type ownPrefix struct {
	subscribers int
	// known says that all members have heard of it.
	known bool
}

type prefixList []prefixName

func (l *prefixList) Code(c *codec.Codec) {
	codec.List(c, (*[]prefixName)(l), maxPrefixBytes/prefixOverhead)
}

type prefixName string

func (p *prefixName) Code(c *codec.Codec) { c.String((*string)(p)) }

func newPrefixes() *prefixes {
	return &prefixes{wanted: map[int]map[string]time.Time{}, own: map[string]*ownPrefix{}}
}

// of returns the wanted prefixes of a channel.
func (p *prefixes) of(channel string) (found []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for length, ends := range p.wanted {
		if length <= len(channel) && time.Now().Before(ends[channel[:length]]) {
			found = append(found, channel[:length])
		}
	}
	return found
}

// hear takes in an announcement.
func (p *prefixes) hear(data []byte) {
	var list prefixList
	if codec.Decode(data, &list) != nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(p.wanted, func(_ int, ends map[string]time.Time) bool {
		maps.DeleteFunc(ends, func(_ string, end time.Time) bool { return end.Before(now) })
		return len(ends) == 0
	})
	for _, prefix := range list {
		if p.wanted[len(prefix)] == nil {
			p.wanted[len(prefix)] = map[string]time.Time{}
		}
		p.wanted[len(prefix)][string(prefix)] = now.Add(prefixLife)
	}
}

// current lists this peer's own, and drops those that have lost their subscribers.
func (p *prefixes) current() (list prefixList) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for prefix, own := range p.own {
		if own.subscribers > 0 {
			list = append(list, prefixName(prefix))
		} else {
			delete(p.own, prefix)
			p.ownBytes -= len(prefix) + prefixOverhead
		}
	}
	return list
}

// add counts a subscriber, and reports whether all members know its prefix.
func (p *prefixes) add(prefix string) (known bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.own[prefix] == nil {
		if p.ownBytes+len(prefix)+prefixOverhead > maxPrefixBytes {
			return false, errPrefixes
		}
		p.ownBytes += len(prefix) + prefixOverhead
		p.own[prefix] = new(ownPrefix)
	}
	p.own[prefix].subscribers++
	return p.own[prefix].known, nil
}

func (p *prefixes) change(prefix string, f func(*ownPrefix)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f(p.own[prefix])
}

// answerPrefixes takes an announcement. An empty one asks for this peer's own.
func (n *Node) answerPrefixes(_ context.Context, request []byte) []byte {
	if len(request) > 0 {
		n.prefixes.hear(request)
		return nil
	}
	list := n.prefixes.current()
	return codec.Append(nil, &list)
}

// learnPrefixes catches up on what was announced before this peer started.
func (n *Node) learnPrefixes() {
	learned := make(chan struct{})
	go func() {
		defer close(learned)
		replies, _, _ := n.Ask(n.ctx, prefixTopic, nil) // What is missed is announced again.
		for _, r := range replies {
			n.prefixes.hear(r.Data)
		}
	}()
	select {
	case <-learned:
	case <-time.After(announceWait):
	}
}

// announce reports whether all members have heard.
func (n *Node) announce(ctx context.Context, list prefixList) bool {
	ctx, cancel := context.WithTimeout(ctx, announceWait)
	defer cancel()
	_, unreached, err := n.Ask(ctx, prefixTopic, codec.Append(nil, &list))
	return err == nil && len(unreached) == 0
}

func (n *Node) keepAnnouncing(ctx context.Context) {
	for wait.For(ctx, announceEvery) {
		if list := n.prefixes.current(); len(list) > 0 {
			n.announce(ctx, list)
		}
	}
}

func (n *Node) subscribePrefix(ctx context.Context, prefix string) iter.Seq2[pubsub.Event, error] {
	return func(yield func(pubsub.Event, error) bool) {
		known, err := n.prefixes.add(prefix)
		if err != nil {
			yield(pubsub.Event{}, err)
			return
		}
		defer n.prefixes.change(prefix, func(own *ownPrefix) { own.subscribers-- })
		n.prefixes.announcing.Do(func() { n.background(n.keepAnnouncing) })
		if !known && n.announce(ctx, prefixList{prefixName(prefix)}) {
			known = true
			n.prefixes.change(prefix, func(own *ownPrefix) { own.known = true })
		}
		for e, err := range n.joinTree(ctx, scribe.PrefixKey(prefix)) {
			if !yield(e, err) {
				return
			}
			if e.Kind == pubsub.Subscribed && !known && !yield(pubsub.Event{Kind: pubsub.Gap}, nil) {
				return
			}
		}
	}
}
