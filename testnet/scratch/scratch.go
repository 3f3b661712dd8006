// Package scratch is the ring of "peer testnet": processes in a folder that is
// cleared afterwards, which other commands can kill, freeze and start.
package scratch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/kringle/kringle/testnet"
)

// MaxPeers bounds a testnet, in which each peer takes some 40 MiB.
const MaxPeers = 200

// Net is a running testnet.
type Net struct {
	Dir  string
	Ring *testnet.Processes

	// exits tells of the peers that ended by themselves.
	exits chan error
	// mu orders the writes of the file that leads clients to a peer.
	mu                   sync.Mutex
	stopServing, release func()
}

// Start clears cfg.Dir of an earlier testnet, and returns once a new one has settled.
func Start(ctx context.Context, cfg testnet.ProcessConfig) (t *Net, err error) {
	t = &Net{Dir: cfg.Dir, exits: make(chan error, MaxPeers)}
	if t.release, err = claim(cfg.Dir); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute+time.Duration(cfg.Peers)*3*time.Second)
	defer cancel()
	cfg.Exited = func(n int, err error) { t.exits <- errors.Join(fmt.Errorf("peer %d has ended", n), err) }
	if t.Ring, err = testnet.StartProcesses(ctx, cfg); err != nil {
		t.release()
		return nil, err
	}
	if t.stopServing, err = t.serve(); err != nil {
		t.Ring.Close()
		t.release()
		return nil, err
	}
	return t, nil
}

// Watch tells of each peer that ends by itself, and leads clients to another,
// until ctx ends.
func (t *Net) Watch(ctx context.Context, tell func(exit error)) {
	for {
		select {
		case <-ctx.Done():
			return
		case exit := <-t.exits:
			if ctx.Err() == nil {
				tell(errors.Join(exit, t.point()))
			}
		}
	}
}

// Close kills the peers, and removes all but their logs.
func (t *Net) Close() {
	t.stopServing()
	t.Ring.Close()
	t.release()
}
