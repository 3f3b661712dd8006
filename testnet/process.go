package testnet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/kringle/kringle/client"
)

// process is one peer of Processes, whose lock guards it.
type process struct {
	ring   *Processes
	n      int
	client *client.Client
	// ticket and firstFlags are given until the peer has been ready once.
	ticket     string
	firstFlags []string
	// run is nil while the peer is down.
	run *run
}

// run is one life of a process.
type run struct {
	cmd *exec.Cmd
	// tether is the peer's standard input. The peer stops when it closes.
	tether         io.Closer
	frozen, doomed bool
	// ended closes once err tells how.
	ended chan struct{}
	err   error
}

func (p *process) command() *exec.Cmd {
	cfg, listen := p.ring.cfg, "/ip4/127.0.0.1/tcp/0"
	if cfg.Listen != nil {
		listen = cfg.Listen(p.n)
	}
	args := []string{"up", "--tether", "--data", p.ring.Dir(p.n), "--listen", listen, "--api", "127.0.0.1:0",
		"--replace-after", cfg.ReplaceAfter.String()}
	if cfg.Replicas != 0 {
		args = append(args, "--replicas", strconv.Itoa(cfg.Replicas))
	}
	if cfg.LeafSet != 0 {
		args = append(args, "--leaf-set", strconv.Itoa(cfg.LeafSet))
	}
	if cfg.Flags != nil {
		args = append(args, cfg.Flags(p.n)...)
	}
	args = append(args, p.firstFlags...)
	cmd := exec.Command(cfg.Binary, args...)
	if cfg.Command != nil {
		cmd = cfg.Command(p.n, args)
	}
	// The user's settings are meant for a real peer.
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(v string) bool { return strings.HasPrefix(v, "PEER_") })
	if p.ticket != "" {
		cmd.Env = append(cmd.Env, "PEER_JOIN="+p.ticket)
	}
	return cmd
}

// Launch starts peer n, or thaws it, and does not wait. One that runs goes on.
func (r *Processes) Launch(n int) error {
	_, err := r.launch(r.peer(n))
	return err
}

func (r *Processes) launch(p *process) (*run, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.closed:
		return nil, errors.New("the testnet is closed")
	case p.run != nil && p.run.frozen:
		return p.run, p.run.freeze(false)
	case p.run != nil:
		return p.run, nil
	}
	log, err := os.OpenFile(r.Dir(p.n)+".log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	life := &run{cmd: p.command(), ended: make(chan struct{})}
	life.cmd.Stdout, life.cmd.Stderr = log, log
	if life.tether, err = life.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := life.cmd.Start(); err != nil {
		return nil, err
	}
	p.run = life
	go r.reap(p, life)
	return life, nil
}

func (r *Processes) reap(p *process, life *run) {
	if err := life.cmd.Wait(); err != nil {
		life.err = fmt.Errorf("peer %d: %w; its log ends:\n%s", p.n, err, tail(r.Dir(p.n)+".log"))
	}
	r.mu.Lock()
	p.run = nil
	expected := life.doomed
	r.mu.Unlock()
	close(life.ended)
	if !expected && r.cfg.Exited != nil {
		r.cfg.Exited(p.n, life.err)
	}
}

func tail(path string) []byte {
	text, _ := os.ReadFile(path)
	lines := bytes.Split(bytes.TrimSpace(text), []byte("\n"))
	return bytes.Join(lines[max(0, len(lines)-5):], []byte("\n"))
}

// Start is Launch, and waits until the peer is ready.
func (r *Processes) Start(ctx context.Context, n int) error {
	p := r.peer(n)
	life, err := r.launch(p)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ready := make(chan error, 1)
	go func() { ready <- p.client.WaitReady(ctx) }()
	select {
	case <-life.ended:
		return errors.Join(fmt.Errorf("peer %d ended before it was ready", n), life.err)
	case err = <-ready:
	}
	if err != nil {
		return fmt.Errorf("peer %d is not ready: %w; its log ends:\n%s", n, err, tail(r.Dir(n)+".log"))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	p.ticket, p.firstFlags = "", nil
	return nil
}

// Pid returns the process ID of peer n, or 0 if it is down.
func (r *Processes) Pid(n int) (pid int) {
	_, _ = r.act(n, func(life *run) error { pid = life.cmd.Process.Pid; return nil })
	return pid
}

// ErrDown reports a signal for a peer that has no process.
var ErrDown = errors.New("the peer is down")

func (r *Processes) act(n int, f func(*run) error) (*run, error) {
	p := r.peer(n)
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.run == nil {
		return nil, ErrDown
	}
	return p.run, f(p.run)
}

// Kill ends peer n as kill -9 does, and waits until it is gone.
func (r *Processes) Kill(n int) error {
	life, err := r.act(n, func(life *run) error {
		life.doomed = true
		return life.cmd.Process.Kill()
	})
	if err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-life.ended
	return nil
}

// Stop asks peer n to hand over and exit, waits for that, and returns how it went.
func (r *Processes) Stop(n int) error {
	life, err := r.act(n, func(life *run) error {
		life.doomed = true
		return life.terminate()
	})
	if err != nil {
		return err
	}
	<-life.ended
	return life.err
}

// Freeze halts peer n with its connections open, as SIGSTOP does.
func (r *Processes) Freeze(n int) error {
	_, err := r.act(n, func(life *run) error { return life.freeze(true) })
	return err
}

// Thaw lets a frozen peer go on.
func (r *Processes) Thaw(n int) error {
	_, err := r.act(n, func(life *run) error { return life.freeze(false) })
	return err
}
