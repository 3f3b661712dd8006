//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/kringle/kringle/bench/kvload"
)

// work is what callers repeat, spread over a server's processes.
type work struct {
	name    string
	callers int
	// each is how many commands or messages one call counts as.
	each  int
	plain bool
	// onePeer has all callers at one process.
	onePeer bool
	call    func(ctx context.Context, db *redis.Client) error
	// prepare, if set, returns what waits for the work's effects, and checks them.
	prepare func(ctx context.Context, s *server) (check func(calls int) error, err error)
}

type measurement struct {
	count, errors          int
	latencies              []time.Duration
	took, servers, clients time.Duration
}

func (m measurement) String() string {
	n := len(m.latencies)
	each := func(d time.Duration) string { return fmt.Sprintf("%.1f µs", d.Seconds()*1e6/float64(m.count)) }
	return fmt.Sprintf("%.0f\t%v\t%v\t%s\t%s\t%d", float64(m.count)/m.took.Seconds(),
		kvload.Round(m.latencies[n*99/100]), kvload.Round(m.latencies[n-1]), each(m.servers), each(m.clients), m.errors)
}

func (w work) measure(ctx context.Context, s *server) (m measurement, err error) {
	check := func(int) error { return nil }
	if w.prepare != nil {
		if check, err = w.prepare(ctx, s); err != nil {
			return m, err
		}
	}
	warmUp, _ := w.repeat(ctx, s, *duration/8)
	start, servers, clients := time.Now(), cpuTime(s.pids...), cpuTime(os.Getpid())
	m, failure := w.repeat(ctx, s, *duration)
	err = check(len(warmUp.latencies) + len(m.latencies))
	m.took, m.servers, m.clients = time.Since(start), cpuTime(s.pids...)-servers, cpuTime(os.Getpid())-clients
	if err != nil || m.count == 0 {
		return m, cmp.Or(errors.Join(err, failure), errors.New("no call has ended"))
	}
	slices.Sort(m.latencies)
	return m, nil
}

// repeat counts the calls that succeed, and returns the error of one that did not.
func (w work) repeat(ctx context.Context, s *server, d time.Duration) (m measurement, failure error) {
	var group sync.WaitGroup
	var mu sync.Mutex
	end, clients := time.Now().Add(d), s.clients
	if w.onePeer {
		clients = clients[:1]
	}
	for caller := range w.callers {
		group.Go(func() {
			for start := time.Now(); start.Before(end) && ctx.Err() == nil; start = time.Now() {
				err := w.call(ctx, clients[caller%len(clients)])
				took := time.Since(start)
				mu.Lock()
				if err == nil {
					m.count, m.latencies = m.count+w.each, append(m.latencies, took)
				} else {
					m.errors, failure = m.errors+1, err
				}
				mu.Unlock()
			}
		})
	}
	group.Wait()
	return m, failure
}
