//go:build linux

// Command rivals measures Kringle beside etcd and go-libp2p-kad-dht: each in turn,
// in one run, on loopback. It is a module of its own, so that Kringle's users never
// download the rivals. It runs on Linux, from this folder:
//
//	go run . [-rows put,get] [-duration 5s]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

var allRows = []string{"put", "get", "put1", "txn", "lock", "kill", "freeze", "steady", "memory", "large", "kad", "kad3"}

// bench is one run's settings and findings.
type bench struct {
	rows             []string
	duration, warmUp time.Duration
	rounds           int
	size, memoryKeys int
	redis, spread    bool
	// alone leaves out the rivals, for tuning.
	alone           bool
	dir, peer, etcd string

	table table
}

func main() {
	var b bench
	rows := flag.String("rows", strings.Join(allRows, ","), "the rows to measure")
	flag.DurationVar(&b.duration, "duration", 5*time.Second, "how long to measure each rate")
	flag.DurationVar(&b.warmUp, "warm-up", time.Second, "how long to load a store before measuring")
	flag.IntVar(&b.rounds, "rounds", 5, "how often to kill or freeze a leader")
	flag.IntVar(&b.size, "size", 128, "the bytes in each value")
	flag.IntVar(&b.memoryKeys, "memory-keys", 160_000, "the keys to store before measuring memory")
	flag.BoolVar(&b.redis, "redis", true, "measure through Kringle's Redis port too")
	flag.BoolVar(&b.spread, "spread", false, "spread Kringle's callers over all peers, not one")
	flag.BoolVar(&b.alone, "alone", false, "measure only Kringle")
	flag.StringVar(&b.dir, "dir", os.TempDir(), "where to put the stores' data; on tmpfs, syncs are free")
	flag.StringVar(&b.peer, "peer", "", "a built peer program (default: build it)")
	flag.StringVar(&b.etcd, "etcd", "", "a built etcd program (default: build it)")
	flag.Parse()
	b.rows = strings.Split(strings.ReplaceAll(*rows, " ", ""), ",")

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.run(ctx)
	stop()
	b.table.write(os.Stdout)
	if err != nil {
		fmt.Fprintln(os.Stderr, "rivals:", err)
		os.Exit(1)
	}
}

func (b *bench) wants(rows ...string) bool {
	return slices.ContainsFunc(rows, func(row string) bool { return slices.Contains(b.rows, row) })
}

func (b *bench) run(ctx context.Context) (err error) {
	for _, row := range b.rows {
		if !slices.Contains(allRows, row) {
			return fmt.Errorf("there is no row %q; choose from %s", row, strings.Join(allRows, ","))
		}
	}
	if b.duration <= 0 || b.rounds < 1 || b.size < 0 || b.size > 1<<20 || b.memoryKeys < 1 || flag.NArg() > 0 {
		return errors.New("give a duration, rounds and keys above zero, a size of up to 1048576, and no arguments")
	}
	if b.dir, err = os.MkdirTemp(b.dir, "rivals"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	for _, part := range []struct {
		rows []string
		run  func(context.Context) error
	}{
		{[]string{"put", "get", "put1", "steady"}, b.eachCluster(b.rates)},
		{[]string{"txn"}, b.eachCluster(b.transactions)},
		{[]string{"lock"}, b.eachCluster(b.handOvers)},
		{[]string{"kill", "freeze"}, b.eachCluster(b.failovers)},
		{[]string{"memory"}, b.eachCluster(b.memory)},
		{[]string{"large"}, b.large},
		{[]string{"kad", "kad3"}, b.embedded},
	} {
		if b.wants(part.rows...) {
			if err := part.run(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// build compiles a program in the module at dir, unless *path names one already.
func (b *bench) build(ctx context.Context, path *string, name, dir, pkg string) error {
	if *path != "" {
		return nil
	}
	note("building %s", name)
	*path = filepath.Join(b.dir, name)
	if out, err := exec.CommandContext(ctx, "go", "build", "-C", dir, "-o", *path, pkg).CombinedOutput(); err != nil {
		return fmt.Errorf("building %s, which works only from bench/rivals: %w\n%s", name, err, out)
	}
	return nil
}

func note(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// await tries until f succeeds, for a minute at most.
func await(ctx context.Context, f func(context.Context) error) error {
	for end := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		try, cancel := context.WithTimeout(ctx, time.Second)
		err := f(try)
		if cancel(); err == nil || ctx.Err() != nil || time.Now().After(end) {
			return err
		}
	}
}
