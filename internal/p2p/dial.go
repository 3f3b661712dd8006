package p2p

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	"github.com/libp2p/go-libp2p/core/sec"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

const (
	// redialPause is no back-off. It only keeps a caller that answers each
	// failure with a new message from spinning.
	redialPause = 10 * time.Millisecond
	// staleTries is how often the swarm may offer a connection that is on its way out.
	staleTries = 4
)

func (t *Transport) dialLink(l *link) {
	start := time.Now()
	err := t.connect(l)
	if l.dialling.Err() != nil {
		return // The link is up, or has ended.
	}
	t.log.Debug("dial failed", "peer", l.peer, "err", err)
	// The first failure in a while starts a search, and is news that cannot wait.
	if !t.seekLater(l.peer, err) {
		sleep(l.dialling, redialPause-time.Since(start))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if l.conn == nil {
		l.failure = err
		if errors.Is(err, errNoFiles) {
			// That says nothing about the other peer.
			t.complain("cannot dial", "other peers", errNoFiles)
			t.forget(l)
		}
		t.drop(l)
	}
}

// connect returns when a link is up, or with the reason why it is not.
func (t *Transport) connect(l *link) error {
	if t.bans.Evicted(l.peer) {
		return errors.New(explain(wire.ShutOut))
	}
	ctx, cancel := context.WithTimeout(l.dialling, connectTimeout+handshakeTimeout)
	defer cancel()
	select {
	case <-t.started:
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := t.lookUp(ctx, l.peer); err != nil {
		return err
	}
	for range staleTries {
		began := time.Now()
		conn, err := t.dialLatest(ctx, l.peer)
		if err != nil {
			return err
		}
		err = t.shakeHands(conn)
		fresh := conn.Stat().Direction == network.DirOutbound && !conn.Stat().Opened.Before(began)
		if l.dialling.Err() != nil || err != nil && fresh {
			return err
		}
		// That was the connection of an earlier link, which has yet to close.
		if lane := (*lane)(nil); conn.As(&lane) {
			select {
			case <-lane.raw.closed:
			case <-ctx.Done():
			}
		} else {
			sleep(ctx, redialPause)
		}
	}
	return errors.New("its Host answers, but the peer does not")
}

// dialLatest dials a peer, and starts over whenever it learns of a later record.
func (t *Transport) dialLatest(ctx context.Context, peer guid.ID) (network.Conn, error) {
	for {
		e := t.book.get(peer)
		if e.record == nil {
			return nil, errNoAddress
		}
		current, outdate := context.WithCancel(ctx)
		go func() {
			t.book.awaitChange(current, peer, e.record)
			outdate()
		}()
		conn, err := first(current, t.waysTo(peer, e), func(network.Conn) {})
		outdate()
		if err == nil || ctx.Err() != nil || t.book.get(peer).record == e.record {
			return conn, err
		}
	}
}

// waysTo lists the ways to a peer: where it last was, its relays, all its addresses.
func (t *Transport) waysTo(peer guid.ID, e entry) (ways []attempt[network.Conn]) {
	id, direct, relays := hostOf(e.record), directAddresses(e.record), relaysOf(e.record)
	t.forgetAddresses(id)
	onlyOne := len(direct) == 1 && direct[0] == e.good
	if e.good != "" && !onlyOne {
		ways = append(ways, func(ctx context.Context) (network.Conn, error) {
			conn, err := t.dialDirect(ctx, id, e.good)
			if op := (*net.OpError)(nil); len(relays) == 0 && errors.As(err, &op) && op.Op == "dial" && ctx.Err() == nil {
				// The peer is most likely down, so its other addresses need not time out first.
				t.book.setGood(peer, "")
				t.handler.DialFailed(peer)
			}
			return conn, err
		})
	}
	all := func(ctx context.Context) (network.Conn, error) { return t.dialDirect(ctx, id, direct...) }
	if onlyOne {
		ways = append(ways, all)
	}
	for _, relay := range relays {
		if relay != t.self {
			ways = append(ways, func(ctx context.Context) (network.Conn, error) { return t.dialThrough(ctx, relay, id) })
		}
	}
	if !onlyOne {
		ways = append(ways, all)
	}
	return ways
}

// forgetAddresses takes back what earlier dials told the swarm.
func (t *Transport) forgetAddresses(id peer.ID) {
	t.host.Peerstore().UpdateAddrs(id, peerstore.TempAddrTTL, 0)
}

// dialDirect ignores the swarm's back-off, as a forced dial does. A peer that is
// back must be found at once.
func (t *Transport) dialDirect(ctx context.Context, id peer.ID, multiaddrs ...string) (network.Conn, error) {
	t.host.Peerstore().AddAddrs(id, parseMultiaddrs(multiaddrs), peerstore.TempAddrTTL)
	return t.host.Network().DialPeer(network.WithForceDirectDial(ctx, "a member"), id)
}

func (t *Transport) dialThrough(ctx context.Context, relay guid.ID, id peer.ID) (network.Conn, error) {
	// A relay that has just died would hold up the dials through all others.
	via, err := t.answering(ctx, relay)
	if err == nil && via.way == ring.Relayed {
		err = errors.New("it needs a relay itself")
	}
	if err != nil {
		return nil, fmt.Errorf("its relay %s: %w", relay.Short(), err)
	}
	t.host.Peerstore().AddAddrs(id, parseMultiaddrs([]string{circuitThrough(via.ends.RemotePeer())}), peerstore.TempAddrTTL)
	if s, ok := t.host.Network().(*swarm.Swarm); ok {
		s.Backoff().Clear(id)
	}
	conn, err := t.host.Network().DialPeer(ctx, id)
	if err == nil && conn.Stat().Limited {
		return nil, network.ErrLimitedConn
	}
	return conn, err
}

// takenAddresses returns the addresses at which a dial found another Host.
func takenAddresses(failure error) (multiaddrs []string) {
	switch err := failure.(type) { //nolint:errorlint // This walks the whole tree.
	case *swarm.TransportError:
		if errors.As(err, new(sec.ErrPeerIDMismatch)) && !isCircuit(err.Address) {
			return []string{err.Address.String()}
		}
	case interface{ Unwrap() []error }:
		for _, cause := range err.Unwrap() {
			multiaddrs = append(multiaddrs, takenAddresses(cause)...)
		}
	}
	return multiaddrs
}

func parseMultiaddrs(texts []string) (parsed []ma.Multiaddr) {
	for _, text := range texts {
		if m, err := ma.NewMultiaddr(text); err == nil {
			parsed = append(parsed, m)
		}
	}
	return parsed
}
