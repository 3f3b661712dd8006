// Command expiry measures how long puts take while many keys expire at one moment.
// It loads the ring of a running peer, such as one of "peer testnet".
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/kringle/kringle/bench/kvload"
	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/kv"
)

var value = make([]byte, 128)

func main() {
	dir := flag.String("data", "", "the folder of a running peer that holds every arc")
	keys := flag.Int("keys", 500_000, "how many keys expire")
	after := flag.Duration("after", time.Minute, "when they expire; storing them must take less")
	flag.Parse()
	if err := run(context.Background(), *dir, *keys, time.Now().Add(*after)); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, dir string, keys int, moment time.Time) error {
	c, err := client.Open(dir)
	if err != nil {
		return err
	}
	defer c.Close()
	before, err := stored(ctx, c)
	if err != nil {
		return err
	}
	const calm = 5 * time.Second
	load := kvload.Load{Callers: 256, Keys: keys, Prefix: "expiring/"}
	err = load.Each(ctx, func(ctx context.Context, _, key int) error {
		ttl := time.Until(moment)
		if ttl < calm {
			return errors.New("storing the keys takes too long; raise -after")
		}
		_, err := c.Do(ctx, kv.Op{Kind: kv.Put, Key: load.Key(key), Value: value, TTL: ttl})
		return err
	})
	if err != nil {
		return err
	}
	time.Sleep(time.Until(moment) - calm)
	if err := timePuts(ctx, c, "before", func() (bool, error) { return time.Now().After(moment), nil }); err != nil {
		return err
	}
	return timePuts(ctx, c, "while they expire", func() (bool, error) {
		if time.Since(moment) > 10*time.Minute {
			return false, errors.New("the keys are still there after 10 minutes")
		}
		now, err := stored(ctx, c)
		return now-before < int64(keys), err // That is under a byte for each.
	})
}

// stored returns the bytes that the peer holds.
func stored(ctx context.Context, c *client.Client) (bytes int64, err error) {
	status, err := c.Status(ctx)
	for _, arc := range status.Arcs {
		bytes += arc.Bytes
	}
	return bytes, err
}

// timePuts puts one key after another until ended says so, and prints their times.
func timePuts(ctx context.Context, c *client.Client, phase string, ended func() (bool, error)) error {
	var times []time.Duration
	start := time.Now()
	for over := false; !over; {
		for i := range 32 {
			began := time.Now()
			if _, err := c.Do(ctx, kv.Op{Kind: kv.Put, Key: fmt.Sprint("probe/", i), Value: value}); err != nil {
				return err
			}
			times = append(times, time.Since(began))
		}
		var err error
		if over, err = ended(); err != nil {
			return err
		}
	}
	slices.Sort(times)
	ms := func(share float64) float64 { return times[int(share*float64(len(times)-1))].Seconds() * 1000 }
	fmt.Printf("%s: %d puts in %.1f s; p50 %.1f ms, p99 %.1f ms, worst %.1f ms\n",
		phase, len(times), time.Since(start).Seconds(), ms(0.5), ms(0.99), ms(1))
	return nil
}
