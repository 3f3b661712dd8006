// Package p2p connects the peers of one ring, on a libp2p Host: its own, or one
// that the caller shares with it.
//
// The Host's swarm dials, holds the connections and relays. This package adds what
// is the ring's: admission, credentials, signed addresses, and a link between two
// peers, which carries batches of framed messages beside their streams. A member
// that cannot be dialled takes relays (dialback.go), and a relayed link becomes
// direct where it can (punch.go).
package p2p

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/relay"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/budget"
	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

const (
	defaultMaxLinks = 512
	// maxGuests bounds the guests that one member serves at once.
	maxGuests = 4096
)

// Reasons for which a ring refuses a peer for good.
var (
	ErrEvicted = errors.New("this peer was evicted from its ring, or was not known to remain when a member was; " +
		"to come back, delete its folder and join with a new ticket")
	ErrLeft  = errors.New("this peer has left its ring for good; to come back, delete its folder and join with a new ticket")
	ErrClone = errors.New("a peer with this identity is already running, so this folder is a copy; " +
		"delete the copy and join with a ticket from `peer invite`, or stop the original and start the copy with --restored")
)

// Handler receives what a transport hears, on many goroutines. Only Deliver
// and Choose may block.
type Handler interface {
	// Deliver hands over messages of size bytes in all. The slice is reused. A
	// Pulse among them says that a large message is still arriving.
	Deliver(from guid.ID, role ring.Role, batch []wire.Message, size int)
	LinkClosed(peer guid.ID)
	DialFailed(peer guid.ID)
	// Unknown reports a peer whose address is being sought. A message routed
	// to its GUID will make it call.
	Unknown(peer guid.ID)
	// Banned reports a peer that has just been evicted, or has left.
	Banned(ban wire.Ban)
	// Refused says that this peer must stop, with ErrEvicted, ErrLeft or ErrClone.
	Refused(err error)
	// ReachChanged says that Reachable now gives another answer.
	ReachChanged()
	// Choose picks one of a joiner's GUIDs. An error makes the joiner try again.
	Choose(ctx context.Context, offer []guid.ID) (guid.ID, error)
}

// Dialer opens a TCP connection.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

// Config says how to run a transport.
type Config struct {
	Identity *trust.Identity
	// Name is what people call the peer.
	Name string
	// Dir keeps the address book and the bans.
	Dir string
	// Listeners is nil for a guest. The transport closes it.
	Listeners *Listeners
	// Host, if set, takes the place of a Host of the transport's own, and stays open.
	// Listeners then only holds what to announce.
	Host host.Host
	// MapPort asks the router to forward the port.
	MapPort bool
	// MaxLinks is the number of links above which idle ones are closed.
	MaxLinks int
	MDNS     bool
	Dial     Dialer
	Logger   *slog.Logger
}

// Transport is one peer's connections. It is safe for concurrent use.
type Transport struct {
	cfg           Config
	self          guid.ID
	boot, machine uint64
	log           *slog.Logger
	handler       Handler
	// tcp is nil on a Host of the caller's.
	tcp, visitor *tcpTransport
	// started is closed once host is set, and relay if this peer has one.
	started chan struct{}
	host    host.Host
	relay   *relay.Relay
	epochs  *trust.Epochs
	bans    *trust.Bans
	book    *book
	// via holds, for a guest that is not linked, the member that last named it.
	via     *lru.Cache[guid.ID, guid.ID]
	address atomic.Pointer[wire.Address]
	// mapped is the multiaddr that the router forwards, if it was asked to.
	mapped      atomic.Pointer[string]
	outside     outside
	unreachable atomic.Bool
	// reserving lets one reservation run at a time, so that there are at most maxRelays.
	reserving sync.Mutex
	load      struct{ sent, received, dropped, bytesSent, bytesReceived atomic.Uint64 }
	// complaints keeps a refused peer that retries from flooding the log.
	complaints   *lru.Cache[string, struct{}]
	incompatible *lru.Cache[guid.ID, string]

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	leaving sync.Once

	// mu guards the fields below, and all of each link that is not atomic.
	mu        sync.Mutex
	closed    bool
	links     map[guid.ID]*link
	unflushed []*link
	encoder   encoder
	protected map[guid.ID]bool
	accepted  map[network.Conn]*connection
	services  map[string]service
	// checked says that some member has dialled this one or tried to, and hidden that one could not.
	checked, hidden bool
}

// New makes a transport, which stays silent until Start.
func New(cfg Config, h Handler) (*Transport, error) {
	machine, _ := os.Hostname()
	t := &Transport{
		cfg:      cfg,
		self:     cfg.Identity.ID(),
		boot:     trust.Random(),
		machine:  guid.Of([]byte(cfg.Identity.Ring.ID().String() + machine)).Hi,
		log:      cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		handler:  h,
		links:    map[guid.ID]*link{},
		accepted: map[network.Conn]*connection{},
		services: map[string]service{},
		started:  make(chan struct{}),
	}
	t.cfg.MaxLinks = cmp.Or(cfg.MaxLinks, min(defaultMaxLinks, budget.Limit()/8))
	t.encoder.init()
	t.via, _ = lru.New[guid.ID, guid.ID](maxGuests)
	t.complaints, _ = lru.New[string, struct{}](64)
	t.incompatible, _ = lru.New[guid.ID, string](16)
	var err error
	if t.bans, err = trust.OpenBans(filepath.Join(cfg.Dir, "bans")); err != nil {
		return nil, err
	}
	if t.epochs, err = trust.OpenEpochs(cfg.Dir, cfg.Identity); err != nil {
		return nil, err
	}
	if err := t.ownBan(); err != nil {
		return nil, err
	}
	if t.visitor, err = newVisitor(cfg.Dial, cfg.Listeners); err != nil {
		return nil, err
	}
	t.book = openBook(cfg.Dir, t.log)
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.publish(0)
	t.book.setName(t.self, cfg.Name)
	return t, nil
}

// Protect names the peers whose links are never closed for being idle.
func (t *Transport) Protect(peers []guid.ID) {
	set := make(map[guid.ID]bool, len(peers))
	for _, p := range peers {
		set[p] = true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.protected = set
}

// Measure fills in the transport's part of a status.
func (t *Transport) Measure(counts *ring.Counts, load *ring.Load) {
	load.MessagesSent, load.BytesSent = t.load.sent.Load(), t.load.bytesSent.Load()
	load.MessagesReceived, load.BytesReceived = t.load.received.Load(), t.load.bytesReceived.Load()
	load.MessagesDropped = t.load.dropped.Load()
	t.mu.Lock()
	defer t.mu.Unlock()
	counts.Links, counts.Guests = t.countLinks()
	counts.Streams = 0
	for _, c := range t.accepted {
		counts.Streams += len(c.streams(streamProtocol))
	}
}

func (t *Transport) countLinks() (all, guests int) {
	for _, l := range t.links {
		if l.conn != nil {
			all++
			if l.conn.Role != ring.Member {
				guests++
			}
		}
	}
	return all, guests
}

// complain logs a problem once, however often it recurs.
func (t *Transport) complain(message, who string, err error) {
	if seen, _ := t.complaints.ContainsOrAdd(who+err.Error(), struct{}{}); !seen {
		t.log.Warn(message, "with", who, "err", err)
	}
}
