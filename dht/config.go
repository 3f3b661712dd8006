package dht

import (
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
)

// DefaultPort is the port that a new peer takes if it is free and none is named.
const DefaultPort = 7420

// Config says how to run a peer. Only Dir is needed. The folder remembers
// Listen, Announce, ReplaceAfter, LeafSet and Guest, so that a zero value means
// "as last time". An empty list that is not nil goes back to the default.
type Config struct {
	// Dir is the peer's folder. An empty one founds a ring, or joins one with Join.
	Dir string
	// Name is what people call the peer, by default its machine's host name.
	Name string
	// Listen holds TCP multiaddrs, such as /ip4/0.0.0.0/tcp/7420, or HOST:PORT.
	// Port 0 picks a free port and keeps it over restarts. A named port that is
	// taken is an error. The default is all interfaces. Guests do not listen.
	Listen []string
	// Announce replaces the addresses that other peers are told to dial, for a
	// peer behind a port forward or in a container.
	Announce []string
	// Join is a ticket. It is harmless once the peer is in that ring.
	Join string
	// Replicas is the number of copies of each key that a ring is founded with, 3 by
	// default. Elsewhere a different number is an error: SetReplicas changes it.
	Replicas int
	// Zone names the members that may fail together with this one, as those of one
	// rack or house do. Empty is a zone of its own.
	Zone string
	// ReplaceAfter is how long a crashed peer keeps its replicas, 30 s by
	// default. Too short, and each reboot moves data.
	ReplaceAfter time.Duration
	// LeafSet is the size of the leaf set, 32 by default. Each half must hold
	// the other replicas of an arc.
	LeafSet int
	// Remember bounds the roots kept from earlier lookups, 4,096 by default. A
	// negative number keeps none, so that every lookup goes through the table.
	Remember int
	// FeatureLevel, if set, holds the peer to that level of the store's commands, as
	// if it ran an earlier release. Its arcs then stay readable for that release.
	FeatureLevel int
	// Restored declares that Dir comes from a backup or a disk snapshot.
	Restored bool
	// Guest joins as a guest, whatever the ticket allows.
	Guest bool
	// MDNS makes the peer announce itself and find its ring on the local network.
	MDNS bool
	// MapPort asks the router, by UPnP or NAT-PMP, to forward the peer's port.
	MapPort bool
	// Host runs the peer on a libp2p Host of the caller's, beside its other
	// protocols, in place of Listen. It needs TCP, TLS and yamux, as libp2p.New
	// gives by default. Closing the peer leaves it open.
	Host host.Host
	// MaxLinks is the number of connections above which idle ones are closed,
	// 512 by default. Those to the leaf set always stay.
	MaxLinks int
	// Dial opens TCP connections. The default is a net.Dialer.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Logger receives the peer's log. The default discards it.
	Logger *slog.Logger
}
