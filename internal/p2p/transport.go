// Package p2p connects the peers of one ring over libp2p connections: TCP, with
// TLS keyed by each peer's identity.
//
// Two peers share a link, which carries framed messages, and open a second
// connection for bulk streams, so that no heartbeat waits behind a download.
// Both start with a hello that shows a credential. The package drives libp2p's
// upgrader itself: a host's dial back-off, expiring addresses, per-address
// limits and connection trimming would each need turning off.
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

	"github.com/kringle/kringle/guid"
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
	ErrEvicted = errors.New("this peer was evicted from its ring; to come back, delete its folder and join with a new ticket")
	ErrLeft    = errors.New("this peer has left its ring for good; to come back, delete its folder and join with a new ticket")
	ErrClone   = errors.New("a peer with this identity is already running, so this folder is a copy; " +
		"delete the copy and join with a ticket from `peer invite`, or stop the original and start the copy with --restored")
)

// Handler receives what a transport hears, on many goroutines. Only Deliver
// and Vacancy may block.
type Handler interface {
	// Deliver hands over messages of size bytes in all. The slice is reused.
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
	// Vacancy finds a gap for a joiner. An error makes the joiner try again.
	Vacancy(ctx context.Context) (wire.Vacancy, error)
}

// Dialer opens a TCP connection.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

// Config says how to run a transport.
type Config struct {
	Identity *trust.Identity
	// Dir keeps the address book and the bans.
	Dir string
	// Listeners is nil for a guest. The transport closes it.
	Listeners *Listeners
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
	upgrader      *upgrader
	bans          *trust.Bans
	book          *book
	// via holds, for a guest that is not linked, the member that last named it.
	via     *lru.Cache[guid.ID, guid.ID]
	address atomic.Pointer[wire.Address]
	lobby   lobby
	load    struct{ sent, received, dropped, bytesSent, bytesReceived atomic.Uint64 }
	// complaints keeps a refused peer that retries from flooding the log.
	complaints *lru.Cache[string, struct{}]

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	// mu guards the fields below, and all of each link that is not atomic.
	mu        sync.Mutex
	closed    bool
	links     map[guid.ID]*link
	unflushed []*link
	encoder   encoder
	protected map[guid.ID]bool
	dialled   map[guid.ID]*session
	sessions  map[*connection]bool
	protocols map[string]service
}

// New makes a transport, which stays silent until Start.
func New(cfg Config, h Handler) (*Transport, error) {
	host, _ := os.Hostname()
	t := &Transport{
		cfg:       cfg,
		self:      cfg.Identity.ID(),
		boot:      trust.Random(),
		machine:   guid.Of([]byte(cfg.Identity.Ring.ID().String() + host)).Hi,
		log:       cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		handler:   h,
		links:     map[guid.ID]*link{},
		dialled:   map[guid.ID]*session{},
		sessions:  map[*connection]bool{},
		protocols: map[string]service{},
	}
	t.cfg.MaxLinks = cmp.Or(cfg.MaxLinks, defaultMaxLinks)
	t.encoder.init()
	t.via, _ = lru.New[guid.ID, guid.ID](maxGuests)
	t.complaints, _ = lru.New[string, struct{}](64)
	var err error
	if t.bans, err = trust.OpenBans(filepath.Join(cfg.Dir, "bans")); err != nil {
		return nil, err
	}
	if err := t.ownBan(); err != nil {
		return nil, err
	}
	if t.upgrader, err = newUpgrader(cfg.Identity.Key, cfg.Dial); err != nil {
		return nil, err
	}
	t.book = openBook(cfg.Dir, t.log)
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.publish(0)
	return t, nil
}

// Start accepts connections.
func (t *Transport) Start() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cfg.Listeners != nil {
		for _, l := range t.cfg.Listeners.open {
			t.spawn(func() { t.accept(l) })
		}
	}
	t.spawn(t.patrol)
	if t.cfg.MDNS {
		t.spawn(t.discover)
	}
}

// spawn runs f on a goroutine that Close waits for. The caller holds mu, or is
// such a goroutine.
func (t *Transport) spawn(f func()) { t.workers.Go(f) }

// Close ends all connections at once, and waits for their goroutines.
func (t *Transport) Close() error {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	t.cfg.Listeners.Close()
	t.cancel()
	t.workers.Wait()
	return t.book.save()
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
	for c := range t.sessions {
		counts.Streams += c.streams.NumStreams()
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
