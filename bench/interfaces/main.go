// Interfaces times each operation, and each size of value, through every way into
// a ring of three: the command, HTTP, the Redis port, the Go client and an
// embedded peer. It prints Markdown tables.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/kringle/kringle/bench/kvload"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet"
)

// door is one way into a ring. What it does not offer fails with errors.ErrUnsupported.
type door interface {
	kvload.Target
	do(ctx context.Context, op kv.Op) error
	// list returns the number of keys with a prefix.
	list(ctx context.Context, prefix string) (int, error)
	// lock takes a lock and releases it.
	lock(ctx context.Context, name string) error
	// watch calls changed for each change of a key, until ctx ends.
	watch(ctx context.Context, key string, changed func()) error
}

// row is one line of a table. cell measures it through one door; setup is another
// way into the same ring.
type row struct {
	name string
	cell func(ctx context.Context, d door, setup kv.Store) (string, error)
}

type bench struct {
	peer, dir string
	each      time.Duration
	doors     []string
}

func main() {
	b := bench{}
	flag.StringVar(&b.peer, "peer", "", "the peer program (default: build it)")
	flag.DurationVar(&b.each, "each", 2*time.Second, "how long each figure is measured")
	doors := flag.String("through", "CLI,HTTP,Redis,client,embedded", "the interfaces to time")
	only := flag.String("rows", "", "only the rows whose names have this text")
	flag.Parse()
	b.doors = strings.Split(*doors, ",")
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := b.run(ctx, os.Stdout, *only)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "interfaces:", err)
		os.Exit(1)
	}
}

func (b *bench) run(ctx context.Context, out io.Writer, only string) (err error) {
	if b.dir, err = os.MkdirTemp("", "kringle-interfaces-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if b.peer == "" {
		if b.peer, err = testnet.Build(b.dir); err != nil {
			return err
		}
	}
	for _, rows := range [][]row{b.operations(), b.sizes()} {
		rows = slices.DeleteFunc(rows, func(r row) bool { return !strings.Contains(r.name, only) })
		if len(rows) > 0 {
			fmt.Fprintf(out, "\n| | %s |\n|---%s|\n", strings.Join(b.doors, " | "), strings.Repeat("|---", len(b.doors)))
		}
		for _, r := range rows {
			cells := make([]string, len(b.doors))
			for i, name := range b.doors {
				if cells[i], err = b.measure(ctx, name, r); err != nil && !errors.Is(err, errors.ErrUnsupported) {
					return fmt.Errorf("%s through %s: %w", r.name, name, err)
				}
			}
			fmt.Fprintf(out, "| %s | %s |\n", r.name, strings.Join(cells, " | "))
		}
	}
	return nil
}

// measure gives each figure a new ring, so that none pays for the one before.
func (b *bench) measure(ctx context.Context, name string, r row) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp(b.dir, "")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	d, setup, closeRing, err := b.open(ctx, name, dir)
	if err != nil {
		return "", err
	}
	defer closeRing()
	return r.cell(ctx, d, setup)
}
