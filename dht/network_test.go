package dht_test

import (
	"errors"
	"testing"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/p2p/protocol/ping"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/kv"
)

func TestRingOnItsCallersHosts(t *testing.T) {
	t.Parallel()
	ctx := bounded(t)
	newHost := func() host.Host {
		h := sure(libp2p.New(libp2p.ListenAddrStrings("/ip4/127.0.0.1/tcp/0"), libp2p.Transport(tcp.NewTCPTransport)))
		t.Cleanup(func() { h.Close() })
		return h
	}
	ha, hb := newHost(), newHost()
	a := startReady(t, dht.Config{Dir: t.TempDir(), Host: ha})
	ticket := sure(a.Invite(ctx, dht.Invitation{}))
	b := startReady(t, dht.Config{Dir: t.TempDir(), Host: hb, Join: ticket})
	own := startReady(t, dht.Config{Dir: t.TempDir(), Listen: []string{"127.0.0.1:0"}, Join: ticket})
	eachSeed(t, b, kv.Put)
	eachSeed(t, own, kv.Get)
	if _, err := dht.Start(ctx, dht.Config{Dir: t.TempDir(), Host: ha}); !errors.Is(err, kv.ErrInvalid) {
		t.Errorf("a second peer on one Host: %v", err)
	}

	noError(t, b.Close())
	noError(t, (<-ping.Ping(ctx, ha, hb.ID())).Error)
	// The GUID is the folder's, so it lasts though the program makes a new Host at each start.
	again := startReady(t, dht.Config{Dir: b.Dir(), Host: newHost()})
	eachSeed(t, again, kv.Get)
	if again.ID() != b.ID() {
		t.Error("the peer has another GUID")
	}
}
