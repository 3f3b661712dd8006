package cache

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"math"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/ring"
)

// DefaultSize is the room that a cache takes on disk unless told otherwise.
const DefaultSize = 10 << 30

// Config sets up a cache. Only Dir is required.
type Config struct {
	// Dir holds the cached objects.
	Dir string
	// Size bounds them on disk. Memory bounds those that are also in memory;
	// its default is 64 MiB.
	Size, Memory int64
	// Spare returns how many more bytes of the disk the cache may take. Below
	// zero, it gives that many back. By default only Size counts.
	Spare func() int64
	// Allow lists the clients to serve besides those on loopback. By default
	// they are the private ranges.
	Allow []netip.Prefix
	// Patience is how long a home may be silent before it is passed over; 1 s by
	// default. Too short, and a busy home causes needless downloads.
	Patience time.Duration
	// Dial and TLS replace the network and the trusted roots for origins.
	Dial   origin.Dial
	TLS    *tls.Config
	Logger *slog.Logger
}

// Cache is one peer's part of the ring's cache.
type Cache struct {
	ring     Ring
	store    *objects.Store
	origins  *origin.Client
	allow    []netip.Prefix
	patience time.Duration
	log      *slog.Logger

	counters counters
	doors    atomic.Int32 // numbers the proxies and mirrors
	tunnels  atomic.Int32

	ctx  context.Context // ends at Close
	stop context.CancelFunc
	work sync.WaitGroup

	mu      sync.Mutex
	flights map[flightKey]*flight
	flying  int                   // counts the flights that nobody can join too
	silent  map[silence]time.Time // until when a peer is passed over
	servers []*http.Server
	mirrors map[string]string // upstreams, by the port that serves them
}

var errClosed = errors.New("this peer is stopping")

// Open loads the objects in cfg.Dir and starts to serve as a home.
func Open(r Ring, cfg Config) (*Cache, error) {
	if cfg.Dir == "" || cfg.Size < 0 {
		return nil, errors.New("a cache needs a folder, and a size that is not negative")
	}
	if cfg.Spare == nil {
		cfg.Spare = func() int64 { return math.MaxInt64 / 2 }
	}
	if cfg.Dial == nil {
		cfg.Dial = origin.DialTCP
	}
	c := &Cache{
		ring: r, origins: origin.NewClient(cfg.Dial, cfg.TLS), allow: cfg.Allow,
		patience: cmp.Or(cfg.Patience, time.Second), log: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		flights: map[flightKey]*flight{}, silent: map[silence]time.Time{}, mirrors: map[string]string{},
	}
	var err error
	c.store, err = objects.Open(cfg.Dir, objects.Options{
		Size: cmp.Or(cfg.Size, DefaultSize), Memory: cmp.Or(cfg.Memory, 64<<20), Spare: cfg.Spare, Logger: c.log,
	})
	if err != nil {
		return nil, err
	}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.work.Go(c.tidy)
	if r.Role() == ring.Member {
		r.HandleStream(protocol, ring.CacheOnly, c.serveStream)
	}
	// Nobody asks a guest, but this tells its node which topics it may ask about.
	r.HandleAsk(statsTopic, ring.CacheOnly, c.answerStats)
	r.HandleAsk(purgeTopic, ring.Guest, c.answerPurge)
	return c, nil
}

func (c *Cache) tidy() {
	ticker := time.NewTicker(2 * time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			c.store.Tidy()
		case <-c.ctx.Done():
			return
		}
	}
}

// begin registers work that Close must wait for, unless Close has begun. The
// caller ends it with c.work.Done.
func (c *Cache) begin() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return false
	}
	c.work.Add(1)
	return true
}

// Close breaks off all downloads, and returns once the folder is at rest.
func (c *Cache) Close() {
	c.mu.Lock()
	c.stop()
	servers := c.servers
	c.mu.Unlock()
	for _, server := range servers {
		server.Close()
	}
	c.work.Wait()
	c.store.Wait()
	c.origins.Close()
}

// Stats returns this peer's figures.
func (c *Cache) Stats() Stats {
	n := &c.counters
	count, bytes := c.store.Usage()
	return Stats{
		MemoryHits: n.requests[fromMemory].Load(), DiskHits: n.requests[fromDisk].Load(), PeerHits: n.requests[fromPeer].Load(),
		Misses: n.requests[fromOrigin].Load(), Bypasses: n.requests[bypassed].Load(), Errors: n.errors.Load(),
		Revalidated: n.revalidated.Load(), Stale: n.stale.Load(),
		ServedBytes: n.served.Load(), SavedBytes: n.saved.Load(), OriginBytes: c.origins.Received(),
		Objects: int64(count), StoredBytes: bytes, Capacity: c.store.Size,
	}
}
