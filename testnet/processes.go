package testnet

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/access"
	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/store"
)

// ProcessConfig describes a ring of separate processes. Peers count from 1.
type ProcessConfig struct {
	// Binary is the peer program. Build makes one.
	Binary string
	// Dir gets a folder and a log for each peer.
	Dir   string
	Peers int
	// Replicas and LeafSet have the defaults of a peer. ReplaceAfter is 3 s.
	Replicas, LeafSet int
	ReplaceAfter      time.Duration
	// Flags, if set, adds flags of "peer up" for peer n.
	Flags func(n int) []string
	// Listen, if set, gives peer n's multiaddr. The default is on loopback.
	Listen func(n int) string
	// Command, if set, makes peer n's process from Binary's arguments, for example
	// inside a network namespace. It must end in an exec, so that signals arrive.
	Command func(n int, args []string) *exec.Cmd
	// Exited, if set, is told of a peer that ended without Kill, Stop or Close.
	Exited func(n int, err error)
}

// Processes is a ring in which each peer is a process, to be killed, frozen and
// started. The peers end when the process that started them does. It is safe for
// concurrent use, and panics on a number that is no peer's.
type Processes struct {
	// Token is the token of every peer.
	Token string

	cfg    ProcessConfig
	mu     sync.Mutex
	peers  []*process
	closed bool
}

// Build compiles the peer program into dir, and returns its path.
func Build(dir string) (string, error) {
	path := filepath.Join(dir, "peer")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	if out, err := exec.Command("go", "build", "-o", path, "github.com/kringle/kringle/cmd/peer").CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return path, nil
}

// StartProcesses founds a ring, has all other peers join at once, and returns
// when it has settled. ctx bounds only that.
func StartProcesses(ctx context.Context, cfg ProcessConfig) (*Processes, error) {
	cfg.ReplaceAfter = cmp.Or(cfg.ReplaceAfter, 3*time.Second)
	r := &Processes{Token: rand.Text(), cfg: cfg}
	if err := r.form(ctx); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Processes) form(ctx context.Context) error {
	if _, err := r.Add(ctx); err != nil {
		return err
	}
	joiners, joining := errgroup.WithContext(ctx)
	for range r.cfg.Peers - 1 {
		joiners.Go(func() error { _, err := r.Add(joining); return err })
	}
	if err := joiners.Wait(); err != nil {
		return err
	}
	return r.Settle(ctx)
}

// Add starts one more peer, with more flags of "peer up" for its first start,
// and waits until it is ready.
func (r *Processes) Add(ctx context.Context, flags ...string) (n int, err error) {
	var ticket string
	if r.Len() > 0 {
		if ticket, err = r.invite(ctx); err != nil {
			return 0, err
		}
	}
	r.mu.Lock()
	n = len(r.peers) + 1
	p := &process{ring: r, n: n, ticket: ticket, firstFlags: flags}
	if p.client, err = client.Open(r.Dir(n)); err == nil {
		r.peers = append(r.peers, p)
	}
	r.mu.Unlock()
	if err == nil {
		err = os.MkdirAll(r.Dir(n), 0o700)
	}
	if err == nil {
		err = store.WriteFile(filepath.Join(r.Dir(n), access.TokenFile), []byte(r.Token+"\n"))
	}
	if err != nil {
		return n, err
	}
	return n, r.Start(ctx, n)
}

func (r *Processes) invite(ctx context.Context) (ticket string, err error) {
	err = errors.New("no peer is running that could invite another")
	for _, n := range r.Running() {
		if ticket, err = r.Client(n).Invite(ctx, ring.Invitation{}); err == nil {
			break
		}
	}
	return ticket, err
}

// Len returns the number of peers, running or not.
func (r *Processes) Len() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.peers)
}

// Running lists the peers that are neither down nor frozen.
func (r *Processes) Running() (running []int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.peers {
		if p.run != nil && !p.run.frozen {
			running = append(running, p.n)
		}
	}
	return running
}

// Dir returns peer n's folder. Its log is that path with ".log" added.
func (r *Processes) Dir(n int) string { return filepath.Join(r.cfg.Dir, strconv.Itoa(n)) }

// Client returns a client of peer n, which follows its restarts.
func (r *Processes) Client(n int) *client.Client { return r.peer(n).client }

func (r *Processes) peer(n int) *process {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.peers[n-1]
}

// Settle waits until the running peers are ready and settled, and their leaf
// sets are full and hold nobody else.
func (r *Processes) Settle(ctx context.Context) error {
	for last := errors.New("no peer has answered"); ; {
		err := r.unsettled(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("the ring has not settled: %w: %w", last, ctx.Err())
		case <-time.After(25 * time.Millisecond):
		}
	}
}

func (r *Processes) unsettled(ctx context.Context) error {
	members := map[guid.ID]ring.Status{}
	for _, n := range r.Running() {
		s, err := r.Client(n).Status(ctx)
		switch {
		case err != nil:
			return fmt.Errorf("peer %d: %w", n, err)
		case !s.Ready || s.Role == ring.Member && !s.Settled:
			return fmt.Errorf("peer %d: ready is %t and settled is %t", n, s.Ready, s.Settled)
		case s.Role == ring.Member:
			members[s.ID] = s
		}
	}
	gone := func(id guid.ID) bool { return members[id].ID != id }
	for id, s := range members {
		if len(s.LeafSet) < min(len(members)-1, cmp.Or(r.cfg.LeafSet, 32)) || slices.ContainsFunc(s.LeafSet, gone) {
			return fmt.Errorf("%s has %d peers in its leaf set, and %d members run", id.Short(), len(s.LeafSet), len(members))
		}
	}
	return nil
}

// Close kills every peer. It leaves the folders.
func (r *Processes) Close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	var all sync.WaitGroup
	for n := 1; n <= r.Len(); n++ {
		all.Go(func() {
			_ = r.Kill(n)
			_ = r.Client(n).Close()
		})
	}
	all.Wait()
}
