//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/libp2p/go-libp2p"
	kad "github.com/libp2p/go-libp2p-kad-dht"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/routing"
	tls "github.com/libp2p/go-libp2p/p2p/security/tls"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
)

const kadSpace = "bench"

// kadSetup is one way to run kad-dht. Each keeps its records in memory.
type kadSetup struct {
	row, name string
	options   []kad.Option
	get       []routing.Option
}

var kadSetups = []kadSetup{
	{"kad", "kad-dht, defaults", nil, nil},
	{"kad3", "kad-dht, bucket 3, quorum 1", []kad.Option{kad.BucketSize(3)}, []routing.Option{kad.Quorum(1)}},
}

// kadTarget runs on the transport that Kringle uses, with no resource limits.
type kadTarget struct {
	hosts []host.Host
	nodes []*kad.IpfsDHT
	get   []routing.Option
}

func (k *kadTarget) start(ctx context.Context, options []kad.Option) error {
	options = append(options, kad.Mode(kad.ModeServer), kad.ProtocolPrefix("/"+kadSpace), kad.NamespacedValidator(kadSpace, anyValue{}))
	for range embeddedPeers {
		h, err := libp2p.New(libp2p.ListenAddrStrings("/ip4/127.0.0.1/tcp/0"), libp2p.Transport(tcp.NewTCPTransport),
			libp2p.Security(tls.ID, tls.New), libp2p.ResourceManager(new(network.NullResourceManager)),
			libp2p.DisableRelay(), libp2p.DisableMetrics())
		if err != nil {
			return err
		}
		k.hosts = append(k.hosts, h)
		node, err := kad.New(h, options...)
		if err != nil {
			return err
		}
		k.nodes = append(k.nodes, node)
	}
	for i, h := range k.hosts {
		for _, other := range k.hosts[:i] {
			if err := h.Connect(ctx, peer.AddrInfo{ID: other.ID(), Addrs: other.Addrs()}); err != nil {
				return err
			}
		}
	}
	for _, node := range k.nodes {
		err := await(ctx, func(context.Context) error {
			if err := <-node.ForceRefresh(); err != nil || node.RoutingTable().Size() >= 3 {
				return err
			}
			return errors.New("a routing table stays empty")
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (k *kadTarget) close() {
	for _, node := range k.nodes {
		_ = node.Close()
	}
	for _, h := range k.hosts {
		_ = h.Close()
	}
}

func kadKey(key string) string { return fmt.Sprint("/", kadSpace, "/", key) }

func (k *kadTarget) Put(ctx context.Context, caller int, key string, value []byte) error {
	return k.nodes[caller%len(k.nodes)].PutValue(ctx, kadKey(key), value)
}

func (k *kadTarget) Get(ctx context.Context, caller int, key string) (int64, error) {
	value, err := k.nodes[caller%len(k.nodes)].GetValue(ctx, kadKey(key), k.get...)
	return int64(len(value)), err
}

// anyValue costs nothing: it checks no signature, and prefers the newer record.
type anyValue struct{}

func (anyValue) Validate(string, []byte) error { return nil }

func (anyValue) Select(string, [][]byte) (int, error) { return 0, nil }
