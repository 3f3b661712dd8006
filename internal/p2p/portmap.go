package p2p

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	natpmp "github.com/jackpal/go-nat-pmp"
	"github.com/libp2p/go-libp2p/p2p/net/nat"
	"github.com/libp2p/go-netroute"
)

const (
	// A forward lapses after mapLease, so none outlives the peer for long.
	mapLease   = time.Minute
	mapRenewal = mapLease / 4
	pmpTimeout = time.Second
)

// mapPort has the router forward this member's first port, and publishes the outside address.
func (t *Transport) mapPort() {
	if t.cfg.Listeners == nil || len(t.cfg.Listeners.bound) == 0 {
		return
	}
	port := int(t.cfg.Listeners.bound[0].port)
	for {
		err := errors.Join(t.keepMapping(func() (netip.AddrPort, error) { return askPMP(port) }), t.keepUPnP(port))
		if t.ctx.Err() != nil {
			return
		}
		t.complain("no port is forwarded; turn on UPnP or NAT-PMP in the router, or forward it by hand", "the router", err)
		if !sleep(t.ctx, mapLease) {
			return
		}
	}
}

// keepMapping publishes what renew returns, until that fails.
func (t *Transport) keepMapping(renew func() (netip.AddrPort, error)) error {
	defer t.mapped.Store(nil)
	for {
		outside, err := renew()
		if err != nil {
			return err
		}
		multiaddr := endpoint{host: outside.Addr().Unmap().String(), port: outside.Port()}.multiaddr()
		t.mapped.Store(&multiaddr)
		t.publish(0)
		if !sleep(t.ctx, mapRenewal) {
			return nil
		}
	}
}

// askPMP does without libp2p's NAT-PMP, which finds no gateway on Linux.
func askPMP(port int) (outside netip.AddrPort, _ error) {
	routes, err := netroute.New()
	if err != nil {
		return outside, err
	}
	// This only reads the routing table. Any address beyond the home would do.
	_, gateway, _, err := routes.Route(net.IPv4(192, 0, 2, 1))
	if err != nil || gateway == nil {
		return outside, errors.New("this machine has no default route")
	}
	router := natpmp.NewClientWithTimeout(gateway, pmpTimeout)
	address, err := router.GetExternalAddress()
	if err != nil {
		return outside, err
	}
	mapping, err := router.AddPortMapping("tcp", port, port, int(mapLease.Seconds()))
	if err != nil {
		return outside, err
	}
	return netip.AddrPortFrom(netip.AddrFrom4(address.ExternalIPAddress), mapping.MappedExternalPort), nil
}

func (t *Transport) keepUPnP(port int) error {
	if t.ctx.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(t.ctx, nat.DiscoveryTimeout)
	defer cancel()
	router, err := nat.DiscoverNAT(ctx)
	if err != nil {
		return err
	}
	defer router.Close()
	if err := router.AddMapping(t.ctx, "tcp", port); err != nil {
		return err
	}
	return t.keepMapping(func() (netip.AddrPort, error) {
		outside, found := router.GetMapping("tcp", port)
		if !found {
			return outside, errors.New("it has refused")
		}
		return outside, nil
	})
}
