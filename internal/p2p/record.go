package p2p

import (
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

// A member's record lists multiaddrs of four kinds. Others are left to later releases.
//
//	/ip4/192.0.2.1/tcp/7420   where it listens
//	/p2p/KEY/p2p-circuit      the member with that key relays for it
//	/p2p/ID                   it runs on a Host with that ID, and not under its own key
//	/pass/BASE64              it has joined in an epoch, and that epoch signed this
const (
	passPrefix    = "/pass/"
	p2pPrefix     = "/p2p/"
	circuitSuffix = "/p2p-circuit"
)

func circuitThrough(relay peer.ID) string { return p2pPrefix + relay.String() + circuitSuffix }

func directAddresses(a *wire.Address) []string {
	return slices.DeleteFunc(slices.Clone(a.Multiaddrs), func(multiaddr string) bool {
		_, err := parseEndpoint(multiaddr)
		return err != nil
	})
}

// namedIDs returns the IDs in those multiaddrs of a record that have this suffix.
func namedIDs(a *wire.Address, suffix string) (ids []peer.ID) {
	for _, multiaddr := range a.Multiaddrs {
		text, starts := strings.CutPrefix(multiaddr, p2pPrefix)
		text, ends := strings.CutSuffix(text, suffix)
		if !starts || !ends {
			continue
		}
		if id, err := peer.Decode(text); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

func relaysOf(a *wire.Address) (relays []guid.ID) {
	for _, id := range namedIDs(a, circuitSuffix) {
		relays = append(relays, guidOf(id))
	}
	return relays
}

func passOf(a *wire.Address) (pass []byte) {
	for _, multiaddr := range a.Multiaddrs {
		if text, ok := strings.CutPrefix(multiaddr, passPrefix); ok {
			pass, _ = base64.RawURLEncoding.DecodeString(text)
		}
	}
	return pass
}

func hostOf(a *wire.Address) peer.ID {
	if ids := namedIDs(a, ""); len(ids) > 0 {
		return ids[0]
	}
	return hostID(a.Key)
}

// listenAddresses returns where this member can be dialled.
func (t *Transport) listenAddresses() (multiaddrs []string) {
	if t.cfg.Host == nil || len(t.cfg.Listeners.announce) > 0 {
		multiaddrs = t.cfg.Listeners.multiaddrs(machineAddresses)
	} else {
		for _, m := range t.cfg.Host.Addrs() {
			multiaddrs = append(multiaddrs, m.String())
		}
		multiaddrs = directAddresses(&wire.Address{Multiaddrs: multiaddrs})
	}
	if mapped := t.mapped.Load(); mapped != nil && !slices.Contains(multiaddrs, *mapped) {
		multiaddrs = append([]string{*mapped}, multiaddrs...)
	}
	return multiaddrs
}

// publish signs a new record of this peer's addresses, if they have changed or
// a record with the serial outdo is about, and sends it to all linked peers.
func (t *Transport) publish(outdo uint64) {
	if t.cfg.Identity.Role() != ring.Member {
		return
	}
	direct := t.listenAddresses()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return
	}
	var indirect []string
	if t.cfg.Host != nil {
		indirect = append(indirect, p2pPrefix+t.cfg.Host.ID().String())
	}
	if pass := t.epochs.Public().Pass; pass != nil {
		indirect = append(indirect, passPrefix+base64.RawURLEncoding.EncodeToString(pass))
	}
	relays := t.relayRecords()
	for _, relay := range relays {
		indirect = append(indirect, circuitThrough(hostID(relay.Key)))
	}
	multiaddrs := slices.Concat(direct[:min(len(direct), wire.MaxAddresses-len(indirect))], indirect)

	a := t.book.get(t.self).record
	if a == nil || a.Serial <= outdo || !slices.Equal(a.Multiaddrs, multiaddrs) {
		if a != nil {
			outdo = max(outdo, a.Serial)
		}
		// The clock most often makes a restored folder's record later than those
		// that it has forgotten. If not, the first peer to see both says so.
		a = t.cfg.Identity.Key.SignAddress(max(outdo+1, uint64(max(0, time.Now().UnixMilli()))), multiaddrs)
		t.book.learn(a, true)
		for _, relay := range relays {
			t.tellAll(relay)
		}
		t.tellAll(a)
	}
	t.address.Store(a)
}
