//go:build linux

// Command backup times imports, exports and a join on real processes, and the puts that
// are made meanwhile. The longest put during an export bounds its pause.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/kringle/kringle/bench/cputime"
	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet"
)

var (
	program = flag.String("peer", "", "the peer program; by default it is built")
	peers   = flag.Int("peers", 5, "the size of the ring")
	count   = flag.Int("keys", 500_000, "how many keys of 128 bytes the ring holds")
	exports = flag.Int("exports", 5, "how many exports are made while money moves between accounts")
	join    = flag.Bool("join", true, "end with one more peer's join")
)

// probeEvery is the rest between two puts, each of which goes to another arc.
const probeEvery = 2 * time.Millisecond

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

type bench struct {
	ring *testnet.Processes
	*client.Client
	file   string
	meters map[int]*cputime.Meter
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "backup")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if *program == "" {
		if *program, err = testnet.Build(dir); err != nil {
			return err
		}
	}
	r, err := testnet.StartProcesses(ctx, testnet.ProcessConfig{Binary: *program, Dir: dir, Peers: *peers, ReplaceAfter: time.Minute})
	if err != nil {
		return err
	}
	defer r.Close()
	b := bench{r, r.Client(1), filepath.Join(dir, "export"), map[int]*cputime.Meter{}}
	if err := writeKeys(b.file, *count); err != nil {
		return err
	}
	for _, p := range b.phases() {
		if err := b.measure(ctx, p); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	return nil
}

type phase struct {
	name string
	run  func(context.Context) error
}

func (b bench) phases() []phase {
	phases := []phase{
		{"import", func(ctx context.Context) error { return b.load(ctx, kv.ImportOptions{}) }},
		{"import --overwrite", func(ctx context.Context) error { return b.load(ctx, kv.ImportOptions{Overwrite: true}) }},
	}
	if *exports > 0 {
		phases = append(phases, phase{fmt.Sprint(*exports, " exports"), b.exportDuringTransfers})
	}
	if *join {
		phases = append(phases, phase{"join", b.join})
	}
	return phases
}

func (b bench) load(ctx context.Context, o kv.ImportOptions) error {
	f, err := os.Open(b.file)
	if err != nil {
		return err
	}
	defer f.Close()
	totals, err := b.Import(ctx, f, o)
	if err == nil && totals.Keys != int64(*count) {
		err = fmt.Errorf("it stored %d keys", totals.Keys)
	}
	return err
}

func (b bench) join(ctx context.Context) error {
	if _, err := b.ring.Add(ctx); err != nil {
		return err
	}
	b.cpu() // The new peer's time counts from here.
	return b.ring.Settle(ctx)
}

// cpu returns the processor time of all peers so far.
func (b bench) cpu() (sum time.Duration) {
	for _, n := range b.ring.Running() {
		if b.meters[n] == nil {
			b.meters[n] = new(cputime.Start(b.ring.Pid(n)))
		}
		sum += b.meters[n].Used()
	}
	return sum
}

// measure puts one key after another while a phase runs.
func (b bench) measure(ctx context.Context, p phase) error {
	before, start := b.cpu(), time.Now()
	ended := make(chan error, 1)
	go func() { ended <- p.run(ctx) }()
	var times []time.Duration
	for len(times) == 0 || len(ended) == 0 {
		began := time.Now()
		if _, err := b.Put(ctx, fmt.Sprint("probe/", len(times)%256), []byte("probe")); err != nil {
			return err
		}
		times = append(times, time.Since(began))
		time.Sleep(probeEvery)
	}
	if err := <-ended; err != nil {
		return err
	}
	slices.Sort(times)
	ms := func(share float64) float64 { return times[int(share*float64(len(times)-1))].Seconds() * 1000 }
	fmt.Printf("%-20s %6.1f s, %6.1f s of the peers' CPU; %d puts: p50 %.1f ms, p99 %.1f ms, worst %.1f ms\n",
		p.name, time.Since(start).Seconds(), (b.cpu() - before).Seconds(), len(times), ms(0.5), ms(0.99), ms(1))
	return nil
}
