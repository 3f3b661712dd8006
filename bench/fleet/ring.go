//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/kringle/kringle/testnet"
)

const members = 3

// warmRing is three members with the defaults of "peer up", and one mirror.
type warmRing struct{ *testnet.Processes }

func (b *bench) startRing(ctx context.Context) (*warmRing, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp(b.dir, "ring")
	if err != nil {
		return nil, err
	}
	processes, err := testnet.StartProcesses(ctx, testnet.ProcessConfig{Binary: b.peer, Dir: dir, Peers: members, ReplaceAfter: time.Minute})
	if err != nil {
		return nil, err
	}
	r := &warmRing{processes}
	add := exec.CommandContext(ctx, b.peer, "mirror", "add", "--data", r.Dir(1), "files", b.origin.URL)
	if out, err := add.CombinedOutput(); err != nil {
		r.close()
		return nil, fmt.Errorf("adding the mirror: %w: %s", err, out)
	}
	return r, nil
}

func (r *warmRing) runner(ctx context.Context) (*runner, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	n, err := r.Add(ctx, "--guest", "--mirrors", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	status, err := r.Client(n).Status(ctx)
	if err != nil {
		return nil, err
	}
	url := "http://" + status.Services["mirrors"] + "/files"
	return &runner{url: url, pids: []int{r.Pid(n)}, dir: r.Dir(n), stop: func() { _ = r.Kill(n) }}, nil
}

func (r *warmRing) pids() (pids []int) {
	for n := 1; n <= members; n++ {
		pids = append(pids, r.Pid(n))
	}
	return pids
}

func (r *warmRing) close() { r.Close() }
