//go:build linux

// Command redis measures the Redis port of a ring of three processes with stock go-redis,
// beside Valkey with every write synced, and beside an earlier build.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"text/tabwriter"
	"time"

	"github.com/kringle/kringle/testnet"
)

var (
	peer     = flag.String("peer", "", "the peer `program`; by default it is built")
	before   = flag.String("before", "", "an earlier peer `program`, for the plain commands")
	valkey   = flag.String("valkey", "", "the valkey-server `program`")
	only     = flag.String("only", "", "run only the work whose name fits this `regexp`")
	duration = flag.Duration("duration", 1500*time.Millisecond, "how long to measure each kind of work")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "kringle-redis")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	servers, err := startAll(ctx, dir)
	for _, s := range servers {
		defer s.close()
	}
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "work\tserver\tper second\tp99\tslowest\tCPU each: servers\tclient\terrors")
	for _, w := range works {
		for _, s := range servers {
			if !wanted.MatchString(w.name) || s.plainOnly && !w.plain {
				continue
			}
			m, err := w.measure(ctx, s)
			if err != nil {
				return fmt.Errorf("%s on %s: %w", w.name, s.name, err)
			}
			fmt.Fprintf(table, "%s\t%s\t%s\n", w.name, s.name, m)
		}
	}
	return nil
}

func startAll(ctx context.Context, dir string) (servers []*server, err error) {
	if *peer == "" {
		if *peer, err = testnet.Build(dir); err != nil {
			return nil, err
		}
	}
	for _, s := range []*server{{name: "Kringle", program: *peer}, {name: "before", program: *before, plainOnly: true}, {name: "Valkey", program: *valkey}} {
		if s.program == "" {
			continue
		}
		start := s.startRing
		if s.name == "Valkey" {
			start = s.startValkey
		}
		servers = append(servers, s)
		if err := start(ctx, dir+"/"+s.name); err != nil {
			return servers, fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return servers, nil
}
