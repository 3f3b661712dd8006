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
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/guid"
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
	// OriginPatience is how long an origin may be silent before a copy stands in;
	// 10 s by default.
	OriginPatience time.Duration
	// Parent is the proxy through which origins are reached, except for the
	// domains and address ranges in NoProxy.
	Parent  *url.URL
	NoProxy []string
	// Dial, Resolve and TLS replace the network and the trusted roots for origins.
	Dial    origin.Dial
	Resolve origin.Resolve
	TLS     *tls.Config
	Logger  *slog.Logger
}

// Cache is one peer's part of the ring's cache.
type Cache struct {
	ring                     Ring
	store                    *objects.Store
	origins                  *origin.Client
	allow                    []netip.Prefix
	patience, originPatience time.Duration
	log                      *slog.Logger

	channels channels
	requests requestLog
	strays   *lru.Cache[string, bool] // the hosts that noteStray has warned of
	doors    atomic.Int32             // numbers the proxies and mirrors
	tunnels  atomic.Int32

	// The settings are nil on a guest.
	mirrorSetting, pinSetting ring.Setting
	sites                     atomic.Pointer[[]*site]
	// proxied and unnamed stand in for a mirror in requests that have none here.
	proxied, unnamed *site
	pins             atomic.Pointer[pinSet]
	// repinned wakes keepPins, which sleeps while there are none.
	repinned chan struct{}
	// unsecured says that a pinned file may lack its second copy.
	unsecured atomic.Bool
	// opened is closed once the store is open, and told once a guest knows the mirrors.
	opened, told chan struct{}

	ctx  context.Context // ends at Close
	stop context.CancelFunc
	work sync.WaitGroup
	// jobs reaches one of the idle workers.
	jobs        chan func()
	idleWorkers atomic.Int32

	mu         sync.Mutex
	flights    map[flightKey]*flight
	flying     int                   // counts the flights that nobody can join too
	silent     map[silence]time.Time // until when a peer is passed over
	servers    []*http.Server
	ports      []port
	sharedPort string // the address of ServeMirrors
	counters   map[string]*counters
	followers  map[guid.ID]*follower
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
	if cfg.Resolve == nil {
		cfg.Resolve = origin.ResolveDNS
	}
	c := newCache(r, cfg)
	// Pins come first, or opening the store might evict their files.
	err := c.openSettings()
	if err == nil {
		c.store, err = objects.Open(cfg.Dir, objects.Options{
			Size: cmp.Or(cfg.Size, DefaultSize), Memory: cmp.Or(cfg.Memory, 64<<20), Spare: cfg.Spare, Pinned: c.notePinned, Logger: c.log,
		})
	}
	if err != nil {
		c.stop()
		c.origins.Close()
		return nil, err
	}
	close(c.opened)
	c.store.Repin() // they may have changed meanwhile
	c.start()
	return c, nil
}

func newCache(r Ring, cfg Config) *Cache {
	c := &Cache{
		ring: r, allow: cfg.Allow, log: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		patience: cmp.Or(cfg.Patience, time.Second), originPatience: cmp.Or(cfg.OriginPatience, 10*time.Second),
		opened: make(chan struct{}), told: make(chan struct{}), repinned: make(chan struct{}, 1),
		jobs:    make(chan func()),
		flights: map[flightKey]*flight{}, silent: map[silence]time.Time{}, counters: map[string]*counters{}, followers: map[guid.ID]*follower{},
	}
	options := origin.Options{Dial: cfg.Dial, TLS: cfg.TLS, Patience: c.originPatience, Announce: c.announceSilence, Logger: c.log}
	if cfg.Parent != nil {
		options.Parent = origin.NewParent(cfg.Parent, cfg.NoProxy, cfg.Resolve)
	}
	c.origins = origin.NewClient(options)
	c.strays, _ = lru.New[string, bool](256) // fails only for a size below 1
	c.proxied, c.unnamed = &site{counters: c.countersOf(proxyLabel)}, &site{counters: c.countersOf(otherLabel)}
	c.channels.idle = map[guid.ID][]*channel{}
	c.sites.Store(new([]*site))
	c.pins.Store(&pinSet{matches: new(selector).matcher()})
	c.ctx, c.stop = context.WithCancel(context.Background())
	return c
}

func (c *Cache) openSettings() (err error) {
	if c.ring.Role() != ring.Member {
		return nil
	}
	c.mirrorSetting, err = c.ring.OpenSetting("mirrors", c.applyMirrors)
	if err == nil {
		c.pinSetting, err = c.ring.OpenSetting("pins", c.applyPins)
	}
	return err
}

func (c *Cache) start() {
	c.work.Go(c.tidy)
	if c.ring.Role() == ring.Member {
		c.ring.HandleStream(protocol, ring.CacheOnly, c.serveStream)
		c.ring.HandleStream(followProtocol, ring.CacheOnly, c.serveFollower)
		c.ring.BeforeLeave(c.handOver)
		c.work.Go(c.keepPins)
	} else {
		c.work.Go(c.follow)
	}
	// Nobody asks a guest, but this tells its node which topics it may ask about.
	c.ring.HandleAsk(statsTopic, ring.CacheOnly, c.answerStats)
	c.ring.HandleAsk(silenceTopic, ring.Member, c.answerSilence)
	c.ring.HandleAsk(listTopic, ring.ReadOnly, c.answerList)
	c.ring.HandleAsk(purgeTopic, ring.Guest, c.answerPurge)
}

func (c *Cache) tidy() {
	ticker := time.NewTicker(2 * time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			c.store.Tidy()
			c.channels.closeExpired()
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
	c.setSites(nil)
}
