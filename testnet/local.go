package testnet

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/leafset"
)

// Local is a ring of real peers in this process, on loopback. Peers count from 0.
type Local struct {
	dir   string
	base  dht.Config
	wires wires

	mu    sync.Mutex
	nodes []*dht.Node
}

// StartLocal starts a ring whose folders lie in dir, and returns when all peers
// are ready. base is each peer's Config, but for Dir, Listen, Join, Guest and
// Dial. Lost peers are replaced after 3 s unless it says otherwise.
func StartLocal(ctx context.Context, dir string, peers int, base dht.Config) (*Local, error) {
	base.ReplaceAfter = cmp.Or(base.ReplaceAfter, 3*time.Second)
	l := &Local{dir: dir, base: base, nodes: make([]*dht.Node, max(peers, 1))}
	_, err := l.enter(ctx, 0, "")
	if err == nil {
		var joiners errgroup.Group
		joiners.SetLimit(8)
		for i := 1; i < peers; i++ {
			joiners.Go(func() error { _, err := l.join(ctx, i, dht.Member); return err })
		}
		err = joiners.Wait()
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// T is the part of testing.TB that ForTest uses.
type T interface {
	Helper()
	TempDir() string
	Cleanup(func())
	Fatal(args ...any)
}

// ForTest starts a settled ring that ends with the test.
func ForTest(t T, peers int, base dht.Config) *Local {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	l, err := StartLocal(ctx, t.TempDir(), peers, base)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	if err := l.Settle(ctx); err != nil {
		t.Fatal(err)
	}
	return l
}

// Len counts the peers, running or not.
func (l *Local) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.nodes)
}

// Dir returns the folder of peer i.
func (l *Local) Dir(i int) string { return filepath.Join(l.dir, strconv.Itoa(i)) }

// Node returns peer i, or nil while it is down.
func (l *Local) Node(i int) *dht.Node {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := l.nodes[i]; n != nil {
		select {
		case <-n.Done():
		default:
			return n
		}
	}
	return nil
}

// Nodes returns the running members and guests.
func (l *Local) Nodes() (running []*dht.Node) {
	for i := range l.Len() {
		if n := l.Node(i); n != nil {
			running = append(running, n)
		}
	}
	return running
}

// members returns the members that run and are not frozen.
func (l *Local) members() (live []*dht.Node) {
	for i := range l.Len() {
		if n := l.Node(i); n != nil && n.Role() == dht.Member && !l.wires.frozen(i) {
			live = append(live, n)
		}
	}
	return live
}

// Add starts one more peer, and returns when it is ready.
func (l *Local) Add(ctx context.Context, role dht.Role) (*dht.Node, error) {
	l.mu.Lock()
	i := len(l.nodes)
	l.nodes = append(l.nodes, nil)
	l.mu.Unlock()
	return l.join(ctx, i, role)
}

func (l *Local) join(ctx context.Context, i int, role dht.Role) (*dht.Node, error) {
	members := l.members()
	if len(members) == 0 {
		return nil, fmt.Errorf("no member is running to invite peer %d", i)
	}
	ticket, err := members[0].Invite(ctx, dht.Invitation{Role: role})
	if err != nil {
		return nil, err
	}
	return l.enter(ctx, i, ticket)
}

func (l *Local) enter(ctx context.Context, i int, ticket string) (*dht.Node, error) {
	n, err := l.start(ctx, i, ticket)
	if err != nil {
		return nil, err
	}
	return n, n.WaitReady(ctx)
}

func (l *Local) start(ctx context.Context, i int, ticket string) (*dht.Node, error) {
	cfg := l.base
	cfg.Dir, cfg.Listen, cfg.Join, cfg.Guest, cfg.Dial = l.Dir(i), []string{"127.0.0.1:0"}, ticket, false, l.wires.dialer(i)
	if cfg.Logger != nil {
		cfg.Logger = cfg.Logger.With("at", i)
	}
	n, err := dht.Start(ctx, cfg)
	if err != nil {
		return nil, fmt.Errorf("peer %d: %w", i, err)
	}
	l.wires.listens(i, n.Addresses())
	l.mu.Lock()
	defer l.mu.Unlock()
	l.nodes[i] = n
	return n, nil
}

// Restart starts a peer that is down. It does not wait until the peer is ready.
func (l *Local) Restart(ctx context.Context, i int) (*dht.Node, error) { return l.start(ctx, i, "") }

// Stop stops a peer gracefully.
func (l *Local) Stop(i int) error {
	if n := l.Node(i); n != nil {
		return n.Close()
	}
	return nil
}

// Kill stops a peer with no word to the others.
func (l *Local) Kill(i int) {
	if n := l.Node(i); n != nil {
		n.Abort()
	}
	l.Thaw(i)
}

// Freeze makes all connections of a peer hang, as a pulled cable does.
func (l *Local) Freeze(i int) { l.wires.set(i, true) }

// Thaw ends a Freeze.
func (l *Local) Thaw(i int) { l.wires.set(i, false) }

// Close kills all peers.
func (l *Local) Close() {
	var all sync.WaitGroup
	for i := range l.Len() {
		all.Go(func() { l.Kill(i) })
	}
	all.Wait()
}

// Settle waits until each live member has its true leaf set, and is settled.
func (l *Local) Settle(ctx context.Context) error {
	// Peers are asked one by one, so a single pass could miss a move under way.
	for calm := 0; calm < 2; {
		err := l.unsettled(ctx)
		if calm++; err != nil {
			calm = 0
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("the ring has not settled: %w", cmp.Or(err, ctx.Err()))
		}
	}
	return nil
}

func (l *Local) unsettled(ctx context.Context) error {
	members := l.members()
	var ids []guid.ID
	for _, n := range members {
		ids = append(ids, n.ID())
	}
	for _, n := range members {
		s, err := n.Status(context.WithoutCancel(ctx))
		if err != nil {
			return err
		}
		want := leafset.New(n.ID(), cmp.Or(l.base.LeafSet, 32), ids...).Members()
		if !s.Ready || !s.Settled || !slices.Equal(s.LeafSet, want) {
			return fmt.Errorf("the peer in %s: ready %v, settled %v, %d peers in a leaf set that should have %d",
				n.Dir(), s.Ready, s.Settled, len(s.LeafSet), len(want))
		}
	}
	return nil
}
