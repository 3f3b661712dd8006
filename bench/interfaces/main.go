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
	"regexp"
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
	transact(ctx context.Context, ops []kv.Op) error
	// list and removePrefix return the number of keys.
	list(ctx context.Context, r kv.Range) (int, error)
	removePrefix(ctx context.Context, prefix string) (int, error)
	// lock takes a lock and releases it, and waiters counts its queue.
	lock(ctx context.Context, name string) error
	waiters(ctx context.Context, lock string) (int, error)
	renew(ctx context.Context, lease string) error
	revoke(ctx context.Context, lease string) error
	// watch calls heard for each put of a key, until ctx ends. With initial the key is a
	// prefix, and the keys that exist count too.
	watch(ctx context.Context, key string, initial bool, heard func()) error
	publish(ctx context.Context, channel string, data []byte) error
	subscribe(ctx context.Context, channel string, heard func()) error
}

// row is one line of a table. cell measures it through one door; setup is another
// way into the same ring.
type row struct {
	name string
	cell func(ctx context.Context, d door, setup store) (string, error)
}

type bench struct {
	peer, dir string
	each      time.Duration
	doors     []string
	// rings keeps a ring for each door, if all rows are to share it.
	rings map[string]ring
	names int
}

// unique returns a name that no row has used.
func (b *bench) unique() string {
	b.names++
	return fmt.Sprint("name-", b.names)
}

type ring struct {
	door  door
	setup store
	close func()
}

func main() {
	b := bench{}
	flag.StringVar(&b.peer, "peer", "", "the peer program (default: build it)")
	flag.DurationVar(&b.each, "each", 2*time.Second, "how long each figure is measured")
	doors := flag.String("through", "CLI,HTTP,Redis,client,embedded", "the interfaces to time")
	only := regexp.MustCompile("")
	flag.TextVar(only, "rows", only, "only the rows whose names match this `regexp`, such as ^(txn|list): or MiB")
	shared := flag.Bool("shared", false, "use one ring for all rows, which is quicker than a new one for each figure")
	flag.Parse()
	if *shared {
		b.rings = map[string]ring{}
	}
	b.doors = strings.Split(*doors, ",")
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := b.run(ctx, os.Stdout, only)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "interfaces:", err)
		os.Exit(1)
	}
}

func (b *bench) run(ctx context.Context, out io.Writer, only *regexp.Regexp) (err error) {
	if b.dir, err = os.MkdirTemp("", "kringle-interfaces-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	defer func() {
		for _, r := range b.rings {
			r.close()
		}
	}()
	if b.peer == "" {
		if b.peer, err = testnet.Build(b.dir); err != nil {
			return err
		}
	}
	for _, rows := range [][]row{b.operations(), b.features(), b.sizes()} {
		rows = slices.DeleteFunc(rows, func(r row) bool { return !only.MatchString(r.name) })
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

// measure gives each figure a new ring, so that none pays for the one before, unless they share.
func (b *bench) measure(ctx context.Context, name string, r row) (string, error) {
	on, started := b.rings[name]
	if !started {
		dir, err := os.MkdirTemp(b.dir, "")
		if err == nil {
			on.door, on.setup, on.close, err = b.open(ctx, name, dir)
		}
		if err != nil {
			return "", err
		}
		if b.rings != nil {
			b.rings[name] = on
		} else {
			defer os.RemoveAll(dir)
			defer on.close()
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	return r.cell(ctx, on.door, on.setup)
}
