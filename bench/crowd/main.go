// Crowd has thousands of connections put and then get at once, through each port of one
// member in a ring of three, and prints the most memory that any member took. It needs Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"

	"github.com/kringle/kringle/testnet"
)

const peers = 3

type crowd struct {
	peer                      string
	connections, size, rounds int
}

func main() {
	var c crowd
	flag.StringVar(&c.peer, "peer", "", "the peer program (default: build it)")
	flag.IntVar(&c.connections, "connections", 2000, "how many clients")
	flag.IntVar(&c.size, "size", 60_000, "the bytes in each value")
	flag.IntVar(&c.rounds, "rounds", 2, "how many puts, and then gets, each client makes")
	ports := flag.String("through", "HTTP,client,Redis", "the interfaces to try")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := c.run(ctx, strings.Split(*ports, ","))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "crowd:", err)
		os.Exit(1)
	}
}

func (c crowd) run(ctx context.Context, ports []string) error {
	dir, err := os.MkdirTemp("", "kringle-crowd-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if c.peer == "" {
		if c.peer, err = testnet.Build(dir); err != nil {
			return err
		}
	}
	fmt.Print("| through | calls | failed | peak MiB, without mapped files | with them |\n|---|---|---|---|---|\n")
	for _, port := range ports {
		if err := c.measure(ctx, port, dir+"/"+port); err != nil {
			return fmt.Errorf("%s: %w", port, err)
		}
	}
	return nil
}

func (c crowd) measure(ctx context.Context, port, dir string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	ring, err := testnet.StartProcesses(ctx, testnet.ProcessConfig{
		Binary: c.peer, Dir: dir, Peers: peers, Flags: func(int) []string { return []string{"--redis", "127.0.0.1:0"} },
	})
	if err != nil {
		return err
	}
	defer ring.Close()
	callers := make([]caller, c.connections)
	for i := range callers {
		if callers[i], err = connect(ctx, ring, port); err != nil {
			return err
		}
		defer callers[i].close()
		// One at a time, or the handshakes of this program would take all processors.
		_, _ = callers[i].get(ctx, "absent")
	}

	var failed atomic.Int64
	var complain sync.Once
	done := make(chan struct{})
	go func() {
		defer close(done)
		c.call(ctx, callers, func(err error) {
			failed.Add(1)
			complain.Do(func() { fmt.Fprintln(os.Stderr, "the first failure:", err) })
		})
	}()
	own, all, err := peaks(ring, done)
	fmt.Printf("| %s | %d | %d | %d | %d |\n", port, 2*c.rounds*c.connections, failed.Load(), own>>20, all>>20)
	return errors.Join(err, ctx.Err())
}

// call has all callers put at once, and then get at once.
func (c crowd) call(ctx context.Context, callers []caller, fail func(error)) {
	value := make([]byte, c.size)
	put := func(from caller, key string) error { return from.put(ctx, key, value) }
	get := func(from caller, key string) error {
		size, err := from.get(ctx, key)
		if err == nil && size != c.size {
			err = fmt.Errorf("%s has %d bytes", key, size)
		}
		return err
	}
	for _, op := range []func(caller, string) error{put, get} {
		var all sync.WaitGroup
		for i, from := range callers {
			all.Go(func() {
				for range c.rounds {
					if err := op(from, fmt.Sprint("key-", i)); err != nil {
						fail(err)
					}
				}
			})
		}
		all.Wait()
	}
}

// peaks samples the members' resident memory until done. Under a cap, the system takes back
// the pages of mapped files, so it is the first figure that must fit.
func peaks(ring *testnet.Processes, done <-chan struct{}) (own, all uint64, failure error) {
	for {
		for n := 1; n <= peers; n++ {
			process, err := procfs.NewProc(ring.Pid(n))
			if err != nil {
				return own, all, fmt.Errorf("peer %d has died: %w", n, err)
			}
			status, _ := process.NewStatus() // The next round tells of a death.
			own, all = max(own, status.RssAnon), max(all, status.VmHWM)
		}
		select {
		case <-done:
			return own, all, nil
		case <-time.After(50 * time.Millisecond):
		}
	}
}
