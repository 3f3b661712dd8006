package client_test

import (
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

// cable passes connections on to a peer, until it is cut or frozen.
type cable struct {
	net.Listener
	frozen atomic.Bool
	mu     sync.Mutex
	conns  []net.Conn
}

func newCable(t *testing.T, to string) *cable {
	c := &cable{Listener: must(net.Listen("tcp", "127.0.0.1:0"))}
	t.Cleanup(c.cut)
	go func() {
		for {
			near, err := c.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", to)
			if err != nil {
				near.Close()
				continue
			}
			c.mu.Lock()
			c.conns = append(c.conns, near, far)
			c.mu.Unlock()
			go func() { _, _ = io.Copy(far, near) }()
			go func() { _, _ = io.Copy(answers{near, c}, far) }()
		}
	}()
	return c
}

// answers are dropped by a frozen cable, so the peer acts on requests unheard.
type answers struct {
	to    net.Conn
	cable *cable
}

func (a answers) Write(p []byte) (int, error) {
	if a.cable.frozen.Load() {
		return len(p), nil
	}
	return a.to.Write(p)
}

func (c *cable) cut() {
	c.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		conn.Close()
	}
}

func TestClientOutlastsItsPeers(t *testing.T) {
	t.Parallel()
	ctx, m := t.Context(), startMembers(t, 3)
	var cables []*cable
	var endpoints []string
	for _, to := range append(m.endpoints[:1:1], m.endpoints...) {
		cables = append(cables, newCable(t, to))
		endpoints = append(endpoints, cables[len(cables)-1].Addr().String())
	}
	cables[0].cut()
	c := m.connect(strings.Join(endpoints, ", "), must(m.owner.CreateToken(ctx, ring.Token{Name: "app"})))
	must(c.Write(ctx, kv.Op{Key: "n"}, strings.NewReader("0"), 1))
	lock := must(c.Lock(ctx, "job", kv.LockOptions{}))
	changes := pull(t, c.Watch(ctx, "watched", false))
	must(changes())

	done, unknown := 0, 0
	for i, lose := range []func(){func() { cables[1].frozen.Store(true) }, cables[2].cut} {
		must(c.Get(ctx, "n"))
		lose()
		must(m.owner.Put(ctx, "watched", []byte(strconv.Itoa(i))))
		var read sync.WaitGroup
		read.Go(func() {
			if _, err := c.Get(ctx, "n"); err != nil {
				t.Errorf("a read under way: %v", err)
			}
		})
		for range 3 {
			switch _, err := c.Do(ctx, kv.Op{Kind: kv.Add, Key: "n", Delta: 1}); {
			case err == nil:
				done++
			case errors.Is(err, kv.ErrUnknown):
				unknown++
			default:
				t.Fatal(err)
			}
		}
		read.Wait()
	}
	if n := must(strconv.Atoi(string(must(c.Get(ctx, "n"))))); n < done || n > done+unknown || unknown > 2 {
		t.Errorf("%d adds were done and %d unknown, and the sum is %d", done, unknown, n)
	}
	must(m.owner.Put(ctx, "watched", []byte("2")))
	for _, want := range []string{"0", "1", "2"} {
		if e := must(changes()); string(e.Value) != want {
			t.Errorf("the watch went on with %v %q, not %q", e.Kind, e.Value, want)
		}
	}
	check(lock.Unlock())

	cables[3].cut()
	fails(t, "with no peer left", errOf(c.Open(ctx, kv.Op{Key: "n"})), kv.ErrUnavailable)
}

func TestAListAndManyWatchesGoOnAtAnotherEndpoint(t *testing.T) {
	t.Parallel()
	const keys, limit, watches = 60, 50, 40
	ctx, m := t.Context(), startMembers(t, 1)
	first, second := newCable(t, m.endpoints[0]), newCable(t, m.endpoints[0])
	c := m.connect(first.Addr().String()+","+second.Addr().String(), must(m.owner.CreateToken(ctx, ring.Token{Name: "app"})))
	// The list is larger than the buffers on its way, so the cut comes in its middle.
	for i := range keys {
		must(m.owner.Put(ctx, strconv.Itoa(100+i), make([]byte, 500_000)))
	}
	var changes []func() (kv.Event, error)
	for i := range watches {
		changes = append(changes, pull(t, c.Watch(ctx, "watched", false)))
		must(changes[i]())
	}
	listed := 0
	for item, err := range c.Range(ctx, kv.Range{Limit: limit, Values: true}) {
		if want := strconv.Itoa(100 + listed); item.Key != want {
			t.Fatalf("got %q, %v; want %q", item.Key, err, want)
		}
		first.cut()
		listed++
	}
	if listed != limit {
		t.Errorf("listed %d keys", listed)
	}
	must(m.owner.Put(ctx, "watched", nil))
	for _, next := range changes {
		if e := must(next()); e.Kind != kv.Written {
			t.Errorf("a watch went on with %v", e.Kind)
		}
	}
}
