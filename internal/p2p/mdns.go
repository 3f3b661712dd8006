package p2p

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/libp2p/zeroconf/v2"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

const (
	mdnsService = "_kringle._tcp"
	mdnsDomain  = "local"
	// mdnsWindow is how long one search listens, and mdnsPause the time between two.
	mdnsWindow = 2 * time.Second
	mdnsPause  = 15 * time.Second
	// mdnsPeers bounds the peers that one search may make this peer dial.
	mdnsPeers = 16
)

// sighting is what a peer claims over mDNS. Only a hello proves any of it.
type sighting struct {
	peer       guid.ID
	multiaddrs []string
}

// discover announces this member, and links to the members that it hears of.
func (t *Transport) discover() {
	ringID := t.cfg.Identity.Ring.ID()
	var announced *wire.Address
	withdraw := func() {}
	defer func() { withdraw() }()
	for {
		if a := t.address.Load(); a != announced {
			withdraw()
			announced, withdraw = a, t.announce(ringID, a)
		}
		for _, s := range browse(t.ctx, ringID, mdnsPeers) {
			if s.peer != t.self && !t.Connected(s.peer) {
				t.MeetAll(s.multiaddrs)
			}
		}
		if !sleep(t.ctx, mdnsPause) {
			return
		}
	}
}

func (t *Transport) announce(ringID guid.ID, a *wire.Address) (withdraw func()) {
	text := []string{"ring=" + ringID.String()}
	var ips []string
	var port uint16
	for _, multiaddr := range a.Multiaddrs {
		// A peer on loopback has nothing to tell the network.
		if e, _ := parseEndpoint(multiaddr); e.ip().IsGlobalUnicast() {
			text, ips, port = append(text, "addr="+multiaddr), append(ips, e.host), e.port
		}
	}
	if len(ips) == 0 {
		return func() {}
	}
	name := t.self.String()
	server, err := zeroconf.RegisterProxy(name, mdnsService, mdnsDomain, int(port), name, ips, text, nil)
	if err != nil {
		t.complain("cannot announce this peer", "mDNS", err)
		return func() {}
	}
	return server.Shutdown
}

// browse returns up to limit peers that claim to be in a ring.
func browse(ctx context.Context, ringID guid.ID, limit int) (found []sighting) {
	ctx, cancel := context.WithTimeout(ctx, mdnsWindow)
	defer cancel()
	entries, ended := make(chan *zeroconf.ServiceEntry), make(chan struct{})
	go func() {
		defer close(ended)
		_ = zeroconf.Browse(ctx, mdnsService, mdnsDomain, entries, zeroconf.SelectIPTraffic(mdnsFamilies()))
	}()
	for {
		select {
		case <-ended:
			return found
		case e, open := <-entries:
			if !open {
				entries = nil
			} else if s, ok := parseSighting(e, ringID); ok && len(found) < limit {
				if found = append(found, s); len(found) == limit {
					cancel()
				}
			}
		}
	}
}

// mdnsFamilies returns those that the machine has. A search in one that it lacks fails in all.
func mdnsFamilies() (families zeroconf.IPType) {
	for _, ip := range machineAddresses() {
		switch {
		case ip.IsLoopback():
		case ip.Is4():
			families |= zeroconf.IPv4
		default:
			families |= zeroconf.IPv6
		}
	}
	return families
}

func parseSighting(e *zeroconf.ServiceEntry, ringID guid.ID) (s sighting, ok bool) {
	peer, err := guid.Parse(e.Instance)
	if err != nil || !slices.Contains(e.Text, "ring="+ringID.String()) {
		return s, false
	}
	for _, text := range e.Text {
		multiaddr, isAddress := strings.CutPrefix(text, "addr=")
		if target, err := parseEndpoint(multiaddr); isAddress && err == nil && target.ip().IsGlobalUnicast() {
			s.multiaddrs = append(s.multiaddrs, multiaddr)
		}
	}
	s.peer, s.multiaddrs = peer, s.multiaddrs[:min(len(s.multiaddrs), wire.MaxAddresses)]
	return s, len(s.multiaddrs) > 0
}
