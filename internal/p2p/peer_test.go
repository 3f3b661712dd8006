package p2p

import (
	"context"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds each wait. Only a failing test waits that long.
const patience = 30 * time.Second

type received struct {
	from guid.ID
	role ring.Role
	m    wire.Message
}

// testPeer is a transport, and a handler that records what it hears.
type testPeer struct {
	*Transport
	t                       testing.TB
	inbox                   chan received
	closed, failed, evicted chan guid.ID
	progress                chan guid.ID
	refused                 chan error
	stop                    func()
}

func (p *testPeer) Deliver(from guid.ID, role ring.Role, batch []wire.Message, _ int) {
	if _, progress := batch[0].(*wire.Pulse); progress {
		offer(p.progress, from)
		return
	}
	for _, m := range batch {
		select {
		case p.inbox <- received{from, role, m}:
		case <-p.ctx.Done():
		}
	}
}

func offer[T any](c chan T, v T) {
	select {
	case c <- v:
	default:
	}
}

func (p *testPeer) LinkClosed(peer guid.ID) { offer(p.closed, peer) }
func (p *testPeer) DialFailed(peer guid.ID) { offer(p.failed, peer) }
func (p *testPeer) Banned(ban wire.Ban)     { offer(p.evicted, ban.Subject) }
func (p *testPeer) Refused(err error)       { offer(p.refused, err) }
func (p *testPeer) ReachChanged()           {}
func (p *testPeer) Unknown(guid.ID)         {}

var testPlace = guid.ID{Hi: 1 << 62}

func (p *testPeer) Choose(_ context.Context, offer []guid.ID) (guid.ID, error) {
	return slices.MinFunc(offer, testPlace.Nearer), nil
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// run starts a peer on loopback, on the given port if there is one.
func run(t testing.TB, cfg Config, ports ...uint16) *testPeer {
	t.Helper()
	if cfg.Dir == "" {
		cfg.Dir = t.TempDir()
	}
	if cfg.Listeners == nil && cfg.Identity.Role() == ring.Member {
		cfg.Listeners = must(Listen([]string{"127.0.0.1:0"}, ports, nil))
	}
	p := &testPeer{
		t: t, inbox: make(chan received, 16), refused: make(chan error, 1), progress: make(chan guid.ID, 1),
		closed: make(chan guid.ID, 64), failed: make(chan guid.ID, 64), evicted: make(chan guid.ID, 64),
	}
	p.Transport = must(New(cfg, p))
	p.stop = sync.OnceFunc(func() {
		if err := p.Close(); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(p.stop)
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	return p
}

func found(t testing.TB) *testPeer { return run(t, Config{Identity: trust.Found(3)}) }

func (p *testPeer) ticket(role ring.Role) trust.Ticket {
	return must(p.Invite(role, time.Now().Add(time.Hour)))
}

func join(t testing.TB, cfg JoinConfig) (*trust.Identity, error) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if cfg.Dir == "" {
		cfg.Dir = t.TempDir()
	}
	return Join(ctx, cfg)
}

// add admits a peer, and links it to p.
func (p *testPeer) add(role ring.Role, tweaks ...func(*Config)) *testPeer {
	p.t.Helper()
	cfg := Config{Dir: p.t.TempDir()}
	cfg.Identity = must(join(p.t, JoinConfig{Ticket: p.ticket(role), Dir: cfg.Dir}))
	for _, tweak := range tweaks {
		tweak(&cfg)
	}
	q := run(p.t, cfg)
	q.talkTo(p)
	return q
}

// restart runs the peer again from its folder, on its old port or another.
func (p *testPeer) restart(samePort bool) *testPeer {
	p.stop()
	cfg := p.cfg
	cfg.Listeners = nil
	if samePort {
		return run(p.t, cfg, p.cfg.Listeners.Ports()...)
	}
	return run(p.t, cfg)
}

func (p *testPeer) send(to guid.ID, m wire.Message) {
	p.Send(to, m)
	p.Flush()
}

// talkTo checks that a message gets through, at the first try.
func (p *testPeer) talkTo(q *testPeer) {
	p.t.Helper()
	p.send(q.self, &wire.Letter{Process: "talk"})
	if got := next(p.t, q.inbox); got.from != p.self || got.role != p.cfg.Identity.Role() {
		p.t.Fatalf("got a message from %v, a %v", got.from, got.role)
	}
}

// naming returns a message that names a peer.
func naming(peer guid.ID) wire.Message { return &wire.HopAck{Next: peer} }

func next[T any](t testing.TB, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		t.Fatalf("no %T came", v)
	}
	return v
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func (p *testPeer) hostPort() string { return p.cfg.Listeners.bound[0].hostPort() }

// cable is a dialer whose connections can be made to lose all that is written.
type cable struct {
	mu     sync.Mutex
	pulled map[net.Conn]bool
}

type cableConn struct {
	net.Conn
	cable *cable
}

func (c *cable) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pulled == nil {
		c.pulled = map[net.Conn]bool{}
	}
	c.pulled[conn] = false
	return cableConn{conn, c}, nil
}

// pull silences the connections made so far.
func (c *cable) pull() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for conn := range c.pulled {
		c.pulled[conn] = true
	}
}

func (c cableConn) Write(p []byte) (int, error) {
	c.cable.mu.Lock()
	pulled := c.cable.pulled[c.Conn]
	c.cable.mu.Unlock()
	if pulled {
		return len(p), nil
	}
	return c.Conn.Write(p)
}
