package p2p

import (
	"context"
	"errors"
	"time"

	"github.com/libp2p/go-libp2p/p2p/net/nat"
)

// mapRetry spaces the searches for a router that forwards ports.
const mapRetry = time.Minute

// mapPort has the router forward this member's first port, and publishes the
// outside address. The router is told to stop when the peer does.
func (t *Transport) mapPort() {
	if t.cfg.Listeners == nil || len(t.cfg.Listeners.bound) == 0 {
		return
	}
	for {
		err := t.keepMapping(int(t.cfg.Listeners.bound[0].port))
		if t.ctx.Err() != nil {
			return
		}
		t.complain("no port is forwarded; turn on UPnP or NAT-PMP in the router, or forward it by hand", "the router", err)
		if !sleep(t.ctx, mapRetry) {
			return
		}
	}
}

func (t *Transport) keepMapping(port int) error {
	ctx, cancel := context.WithTimeout(t.ctx, nat.DiscoveryTimeout)
	defer cancel()
	router, err := nat.DiscoverNAT(ctx)
	if err != nil {
		return err
	}
	defer router.Close()
	defer t.mapped.Store(nil)
	if err := router.AddMapping(t.ctx, "tcp", port); err != nil {
		return err
	}
	for {
		outside, found := router.GetMapping("tcp", port)
		if !found {
			return errors.New("it has refused")
		}
		multiaddr := endpoint{host: outside.Addr().Unmap().String(), port: outside.Port()}.multiaddr()
		t.mapped.Store(&multiaddr)
		t.publish(0)
		if !sleep(t.ctx, nat.CacheTime) {
			return nil
		}
	}
}
