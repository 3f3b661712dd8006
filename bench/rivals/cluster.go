//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/kringle/kringle/bench/kvload"
)

const (
	members = 3
	callers = 64
	// rateKeys is the number of keys that the rates are measured on.
	rateKeys = 10_000
)

// door is one way to a store.
type door struct {
	name  string
	rival bool
	kvload.Target
}

// cluster is three processes of one store, numbered from 0.
type cluster interface {
	// doors returns the ways to measure it by, its own client first.
	doors(ctx context.Context) ([]door, error)
	// leader returns the member that leads the most.
	leader(ctx context.Context) (int, error)
	// through returns a client of one member.
	through(member int) kvload.Target
	pid(member int) int
	// failovers counts the changes of leader while during runs.
	failovers(ctx context.Context, during func() error) (int, error)
	kill(member int) error
	freeze(member int) error
	// restore restarts or thaws a member, and waits until all are well.
	restore(ctx context.Context, member int) error
	close()
}

// eachCluster runs measure on a new cluster of each store, one after the other.
func (b *bench) eachCluster(measure func(context.Context, cluster, []door) error) func(context.Context) error {
	one := func(ctx context.Context, start func(context.Context, string) (cluster, error)) error {
		dir, err := os.MkdirTemp(b.dir, "")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		c, err := start(ctx, dir)
		if err != nil {
			return err
		}
		defer c.close()
		doors, err := c.doors(ctx)
		if err != nil {
			return err
		}
		return measure(ctx, c, doors)
	}
	return func(ctx context.Context) error {
		if !b.alone {
			if err := one(ctx, b.startEtcd); err != nil {
				return fmt.Errorf("etcd: %w", err)
			}
		}
		return one(ctx, b.startKringle)
	}
}

func (b *bench) load(callers, keys int) kvload.Load {
	return kvload.Load{Callers: callers, Keys: keys, Prefix: "key-", Size: b.size, Duration: b.duration}
}

type operation func(kvload.Load, context.Context, kvload.Target) (kvload.Result, error)

// rate warms a store up with the load, and then measures it.
func (b *bench) rate(ctx context.Context, row string, d door, load kvload.Load, op operation) error {
	warm := load
	warm.Duration = b.warmUp
	r, err := op(warm, ctx, d)
	if err == nil {
		r, err = op(load, ctx, d)
	}
	if err != nil {
		return fmt.Errorf("%s: %s: %w", row, d.name, err)
	}
	b.table.addRate(row, d, r)
	return nil
}

func (b *bench) rates(ctx context.Context, c cluster, doors []door) error {
	if err := b.load(callers, rateKeys).Fill(ctx, doors[0]); err != nil {
		return err
	}
	for _, row := range []struct {
		name, title string
		callers     int
		op          operation
	}{
		{"put", "put, 64 callers", callers, kvload.Load.Put},
		{"get", "linearizable get, 64 callers", callers, kvload.Load.Get},
		{"put1", "put, 1 caller", 1, kvload.Load.Put},
	} {
		for _, d := range doors {
			if b.wants(row.name) {
				if err := b.rate(ctx, row.title, d, b.load(row.callers, rateKeys), row.op); err != nil {
					return err
				}
			}
		}
	}
	if !b.wants("steady") {
		return nil
	}
	count, err := c.failovers(ctx, func() error {
		_, err := b.load(16*callers, rateKeys).Put(ctx, doors[0])
		return err
	})
	if err == nil {
		b.table.add(figure{"false failovers, 1,024 callers", doors[0].name, doors[0].rival, 0, fmt.Sprint(count)})
	}
	return err
}

func (b *bench) memory(ctx context.Context, c cluster, doors []door) error {
	measure := func(row string) error {
		time.Sleep(2 * time.Second) // Let the followers catch up.
		var most, anonymous float64
		for member := range members {
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.pid(member)))
			if err != nil {
				return err
			}
			if resident := mebibytes(status, "VmRSS:"); resident > most {
				most, anonymous = resident, mebibytes(status, "RssAnon:")
			}
		}
		b.table.add(figure{row, doors[0].name, doors[0].rival, 1 / most, fmt.Sprintf("%.0f MiB resident, %.0f anonymous", most, anonymous)})
		return nil
	}
	if err := measure("memory of the largest peer, idle"); err != nil {
		return err
	}
	if err := b.load(callers, b.memoryKeys).Fill(ctx, doors[0]); err != nil {
		return err
	}
	return measure(fmt.Sprintf("memory of the largest peer, %d keys", b.memoryKeys))
}

func mebibytes(status []byte, field string) float64 {
	var kibibytes float64
	_, rest, _ := strings.Cut(string(status), field)
	_, _ = fmt.Sscan(rest, &kibibytes)
	return kibibytes / 1024
}
