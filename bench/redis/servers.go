//go:build linux

package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sys/unix"

	"github.com/kringle/kringle/internal/wait"
	"github.com/kringle/kringle/testnet"
)

// server is a ring or a Valkey.
type server struct {
	name, program string
	// plainOnly says that it may lack transactions, scripts and channels.
	plainOnly bool
	// clients has one for each process.
	clients []*redis.Client
	pids    []int
	stop    func()
}

func (s *server) add(address, password string, pid int) {
	options := &redis.Options{Addr: address, Password: password, PoolSize: 64, MaxRetries: -1, ReadTimeout: time.Minute}
	s.clients, s.pids = append(s.clients, redis.NewClient(options)), append(s.pids, pid)
}

func (s *server) close() {
	for _, client := range s.clients {
		client.Close()
	}
	if s.stop != nil {
		s.stop()
	}
}

func (s *server) startRing(ctx context.Context, dir string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	r, err := testnet.StartProcesses(ctx, testnet.ProcessConfig{
		Binary: s.program, Dir: dir, Peers: 3, ReplaceAfter: 30 * time.Second,
		Flags: func(int) []string { return []string{"--redis", "127.0.0.1:0"} },
	})
	if err != nil {
		return err
	}
	s.stop = r.Close
	for n := 1; n <= r.Len(); n++ {
		status, err := r.Client(n).Status(ctx)
		if err != nil {
			return err
		}
		s.add(status.Services["redis"], r.Token, r.Pid(n))
	}
	return nil
}

func (s *server) startValkey(ctx context.Context, dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	free, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	free.Close()
	cmd := exec.Command(s.program, "--bind", "127.0.0.1", "--port", fmt.Sprint(free.Addr().(*net.TCPAddr).Port),
		"--dir", dir, "--save", "", "--appendonly", "yes", "--appendfsync", "always")
	if err := cmd.Start(); err != nil {
		return err
	}
	s.stop = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	s.add(free.Addr().String(), "", cmd.Process.Pid)
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for wait.For(ctx, 200*time.Millisecond) {
		if s.clients[0].Ping(ctx).Err() == nil {
			return nil
		}
	}
	return ctx.Err()
}

// cpuTime sums what processes have used.
func cpuTime(pids ...int) (sum time.Duration) {
	for _, pid := range pids {
		// This is the clock that clock_getcpuclockid returns.
		var used unix.Timespec
		if unix.ClockGettime(int32(^pid<<3|2), &used) == nil {
			sum += time.Duration(used.Nano())
		}
	}
	return sum
}
