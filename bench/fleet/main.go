//go:build linux

// Command fleet times a new runner that fetches what its site already holds: a new
// guest of a warm ring, beside a new nginx cache in front of a warm one. All are
// processes on loopback, with TLS between the caches. It runs on Linux, with nginx
// on PATH:
//
//	go run ./bench/fleet [-files 3000x20kB,10x30MB] [-callers 1,8]
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/kringle/kringle/testnet"
)

// site is the warm side of a cache.
type site interface {
	// runner starts an empty cache in front of it.
	runner(ctx context.Context) (*runner, error)
	pids() []int
	close()
}

// runner is a new cache, which serves the origin's paths below url.
type runner struct {
	url  string
	pids []int
	// dir holds what it has cached.
	dir  string
	stop func()
}

type contender struct {
	name string
	site
}

type bench struct {
	sets      []fileSet
	callers   []int
	rounds    int
	dir, peer string
	origin    *origin
	out       *tabwriter.Writer
}

func main() {
	b := bench{out: tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	files := flag.String("files", "3000x20kB,10x30MB", "the sets of files, each as COUNTxSIZE")
	callers := flag.String("callers", "1,8", "how many files to fetch at a time")
	flag.IntVar(&b.rounds, "rounds", 3, "take the median of so many new runners")
	flag.StringVar(&b.dir, "dir", os.TempDir(), "where to put the caches")
	flag.StringVar(&b.peer, "peer", "", "a built peer program (default: build it)")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.parse(*files, *callers)
	if err == nil {
		err = b.run(ctx)
	}
	stop()
	b.out.Flush()
	if err != nil {
		fmt.Fprintln(os.Stderr, "fleet:", err)
		os.Exit(1)
	}
}

func (b *bench) parse(files, callers string) error {
	for word := range strings.SplitSeq(files, ",") {
		countText, sizeText, _ := strings.Cut(word, "x")
		count, _ := strconv.Atoi(strings.TrimSpace(countText))
		size, err := humanize.ParseBytes(sizeText)
		if err != nil || count < 1 || count > 100_000 || size > 1<<30 {
			return fmt.Errorf("-files has %q; give up to 100000 files of up to 1GiB, such as 3000x20kB", word)
		}
		b.sets = append(b.sets, newFileSet(count, int(size)))
	}
	for word := range strings.SplitSeq(callers, ",") {
		n, _ := strconv.Atoi(strings.TrimSpace(word))
		if n < 1 || n > 256 {
			return fmt.Errorf("-callers has %q; give 1 to 256", word)
		}
		b.callers = append(b.callers, n)
	}
	if b.rounds < 1 || flag.NArg() > 0 {
		return errors.New("give at least one round, and no arguments")
	}
	return nil
}

func (b *bench) run(ctx context.Context) (err error) {
	b.dir, err = os.MkdirTemp(b.dir, "fleet")
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if b.peer == "" {
		b.peer, err = testnet.Build(b.dir)
		if err != nil {
			return err
		}
	}
	b.origin = newOrigin(b.sets)
	defer b.origin.Close()

	rival, err := startNginx(ctx, b.dir, b.origin.URL)
	if err != nil {
		return err
	}
	defer rival.close()
	ring, err := b.startRing(ctx)
	if err != nil {
		return err
	}
	defer ring.close()
	contenders := []contender{{"nginx", rival}, {"Kringle", ring}}

	fmt.Fprintln(b.out, "files\tat a time\tcache\tseconds\ttimes as fast as nginx\tCPU µs a file: all\tclient\tnew cache\twarm side")
	for _, set := range b.sets {
		if err := b.race(ctx, set, contenders); err != nil {
			return err
		}
	}
	return nil
}

// race warms the sites, and then lets them take turns.
func (b *bench) race(ctx context.Context, set fileSet, contenders []contender) error {
	for _, c := range contenders {
		if _, err := measure(ctx, c, set, 8); err != nil {
			return fmt.Errorf("warming %s: %w", c.name, err)
		}
	}
	b.origin.requests.Store(0)
	for _, callers := range b.callers {
		runs := make([][]cost, len(contenders))
		for range b.rounds {
			for i, c := range contenders {
				run, err := measure(ctx, c, set, callers)
				if err != nil {
					return fmt.Errorf("%s: %w", c.name, err)
				}
				if n := b.origin.requests.Load(); n > 0 {
					return fmt.Errorf("%s: %d requests reached the origin", c.name, n)
				}
				runs[i] = append(runs[i], run)
			}
		}
		for i, c := range contenders {
			run := median(runs[i])
			each := func(d time.Duration) int64 { return d.Microseconds() / int64(set.count) }
			fmt.Fprintf(b.out, "%v\t%d\t%s\t%.3f\t%.2f\t%d\t%d\t%d\t%d\n", set, callers, c.name, run.wall.Seconds(),
				median(runs[0]).wall.Seconds()/run.wall.Seconds(),
				each(run.client+run.runner+run.site), each(run.client), each(run.runner), each(run.site))
		}
	}
	return nil
}

func median(runs []cost) cost {
	slices.SortFunc(runs, func(a, b cost) int { return cmp.Compare(a.wall, b.wall) })
	return runs[len(runs)/2]
}
