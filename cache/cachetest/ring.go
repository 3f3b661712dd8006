// Package cachetest is a ring in memory, for running caches without peers.
package cachetest

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

// Ring is a set of peers that all know each other. It never notices a fault by
// itself. The zero value is empty.
type Ring struct {
	mu    sync.Mutex
	peers []*Peer
	tap   func(data []byte)
	// settings is guarded by changing.
	changing sync.Mutex
	settings map[string][]byte
}

// Tap shows f all that is written to streams from now on, one write at a time.
func (r *Ring) Tap(f func(data []byte)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tap = f
}

// Peer is a cache.Ring.
type Peer struct {
	// Machine names where the peer runs. Set it before the peer is used.
	Machine string

	ring *Ring
	id   guid.ID
	role ring.Role

	// The ring's lock guards the rest.
	frozen      bool
	root, guess guid.ID
	streams     map[string]func(ring.Caller, ring.Stream)
	asks        map[string]askHandler
	applies     map[string]func([]byte)
	beforeLeave func(context.Context)
}

type askHandler struct {
	least  ring.Role
	answer func(context.Context, []byte) []byte
}

// Join adds a peer.
func (r *Ring) Join(id guid.ID, role ring.Role) *Peer {
	p := &Peer{ring: r, id: id, role: role, streams: map[string]func(ring.Caller, ring.Stream){}, asks: map[string]askHandler{}}
	p.applies = map[string]func([]byte){}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.peers = append(r.peers, p)
	return p
}

func (p *Peer) locked(f func()) {
	p.ring.mu.Lock()
	defer p.ring.mu.Unlock()
	f()
}

// BeforeLeave sets what Leave does first.
func (p *Peer) BeforeLeave(f func(context.Context)) { p.locked(func() { p.beforeLeave = f }) }

// Leave takes the peer out of the ring, after its hand-over.
func (p *Peer) Leave() {
	var first func(context.Context)
	p.locked(func() { first = p.beforeLeave })
	if first != nil {
		first(context.Background())
	}
	p.locked(func() { p.ring.peers = slices.DeleteFunc(p.ring.peers, func(o *Peer) bool { return o == p }) })
}

// Freeze makes the peer fall silent for good.
func (p *Peer) Freeze() { p.locked(func() { p.frozen = true }) }

// Believe makes the peer take root for the home of every key.
func (p *Peer) Believe(root guid.ID) { p.locked(func() { p.root = root }) }

// Mislead makes the peer guess home for every key, until it looks one up.
func (p *Peer) Mislead(home guid.ID) { p.locked(func() { p.guess = home }) }

func (p *Peer) members() (members []*Peer) {
	p.locked(func() {
		members = slices.DeleteFunc(slices.Clone(p.ring.peers), func(o *Peer) bool { return o.role != ring.Member })
	})
	return members
}

// ID implements cache.Ring, as do the methods below.
func (p *Peer) ID() guid.ID { return p.id }

// Role returns the role that the peer joined with.
func (p *Peer) Role() ring.Role { return p.role }

// Suspect does nothing.
func (p *Peer) Suspect(guid.ID) {}

// Home returns the member nearest to key.
func (p *Peer) Home(_ context.Context, key guid.ID) (root guid.ID, err error) {
	if p.locked(func() { root = p.root }); !root.IsZero() {
		return root, nil
	}
	members := p.members()
	if len(members) == 0 {
		return root, kv.ErrUnavailable
	}
	return slices.MinFunc(members, func(a, b *Peer) int { return key.Nearer(a.id, b.id) }).id, nil
}

// Guess is Home, unless the peer was misled.
func (p *Peer) Guess(key guid.ID) (home guid.ID, known bool) {
	p.locked(func() { home = p.guess })
	if !home.IsZero() {
		return home, true
	}
	home, err := p.Home(context.Background(), key)
	return home, err == nil
}

// LeafSet returns all other members.
func (p *Peer) LeafSet(context.Context) (ids []guid.ID, err error) {
	for _, o := range p.members() {
		if o != p {
			ids = append(ids, o.id)
		}
	}
	return ids, nil
}

// HandleStream serves a protocol.
func (p *Peer) HandleStream(protocol string, least ring.Role, h func(ring.Caller, ring.Stream)) {
	p.locked(func() {
		p.streams[protocol] = func(caller ring.Caller, s ring.Stream) {
			if caller.Role.Includes(least) {
				h(caller, s)
			}
		}
	})
}

// OpenStream connects to a member.
func (p *Peer) OpenStream(_ context.Context, peer guid.ID, protocol string) (ring.Stream, error) {
	for _, o := range p.members() {
		var h func(ring.Caller, ring.Stream)
		if p.locked(func() { h = o.streams[protocol] }); o.id != peer || h == nil {
			continue
		}
		near, far := net.Pipe()
		go func() {
			served := &stream{far, o}
			defer served.Close()
			if o.isFrozen() {
				_, _ = io.Copy(io.Discard, far) // until the caller gives up
				return
			}
			h(ring.Caller{ID: p.id, Role: p.role, Local: p.Machine == o.Machine}, served)
		}()
		return &stream{near, p}, nil
	}
	return nil, errors.New("no such peer")
}

// HandleAsk serves a topic.
func (p *Peer) HandleAsk(topic string, least ring.Role, h func(context.Context, []byte) []byte) {
	p.locked(func() { p.asks[topic] = askHandler{least, h} })
}

// Ask asks every member.
func (p *Peer) Ask(ctx context.Context, topic string, request []byte) (replies []ring.Reply, unreached []string, err error) {
	for _, o := range p.members() {
		var h askHandler
		p.locked(func() { h = o.asks[topic] })
		switch {
		case o.isFrozen():
			unreached = append(unreached, o.id.String())
		case h.answer == nil:
		case !p.role.Includes(h.least):
			return nil, nil, kv.ErrDenied
		default:
			replies = append(replies, ring.Reply{Peer: o.id, Data: h.answer(ctx, request)})
		}
	}
	return replies, unreached, nil
}

func (p *Peer) isFrozen() (frozen bool) {
	p.locked(func() { frozen = p.frozen })
	return frozen
}

// stream is one end of a pipe. Once its owner is frozen, nothing comes out.
type stream struct {
	net.Conn
	owner *Peer
}

func (s *stream) Write(data []byte) (int, error) {
	if s.owner.isFrozen() {
		return len(data), nil
	}
	s.owner.locked(func() {
		if tap := s.owner.ring.tap; tap != nil {
			tap(data)
		}
	})
	return s.Conn.Write(data)
}

func (s *stream) Close() error {
	if s.owner.isFrozen() {
		return nil
	}
	return s.Conn.Close()
}

func (s *stream) Reset() error      { return s.Conn.Close() }
func (s *stream) CloseWrite() error { return errors.ErrUnsupported }
