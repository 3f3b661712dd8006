//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kringle/kringle/bench/cputime"
)

var (
	garageProgram = flag.String("garage", "garage", "the program of Garage, which conda-forge has")
	largeSize     = flag.Int64("large", 512, "the MiB in a large value")
)

const largeRounds = 3

// objectStore is three processes that take large values over plain HTTP.
type objectStore struct {
	name  string
	rival bool
	// url is followed by a key, and login is curl's flags.
	url   func(member int) string
	login []string
	pids  []int
	close func()
}

// large times curl as it puts a file through one member and gets it through another.
func (b *bench) large(ctx context.Context) error {
	if *largeSize < 1 {
		return errors.New("give -large at least 1")
	}
	file := filepath.Join(b.dir, "large")
	sum, err := writeNoise(file, *largeSize<<20)
	if err != nil {
		return err
	}
	starts := []func(context.Context, string) (*objectStore, error){b.startKringleHTTP}
	if _, err := exec.LookPath(*garageProgram); err != nil {
		note("Garage is left out; name it with -garage")
	} else if !b.alone {
		starts = slices.Insert(starts, 0, func(ctx context.Context, dir string) (*objectStore, error) {
			return startGarage(ctx, *garageProgram, dir)
		})
	}
	for _, start := range starts {
		dir, err := os.MkdirTemp(b.dir, "")
		if err != nil {
			return err
		}
		store, err := start(ctx, dir)
		if err != nil {
			return err
		}
		err = b.transfers(ctx, store, file, sum)
		store.close()
		if err := errors.Join(err, os.RemoveAll(dir)); err != nil {
			return fmt.Errorf("%s: %w", store.name, err)
		}
	}
	return nil
}

func (b *bench) startKringleHTTP(ctx context.Context, dir string) (*objectStore, error) {
	c, err := b.startKringle(ctx, dir)
	if err != nil {
		return nil, err
	}
	ring := c.(*kringleCluster).ring
	store := &objectStore{name: "Kringle, HTTP", login: []string{"-H", "Authorization: Bearer " + ring.Token}, close: c.close}
	store.url = func(member int) string {
		url, _ := os.ReadFile(filepath.Join(ring.Dir(member+1), "api")) // curl says what is wrong without it
		return strings.TrimSpace(string(url)) + "/v1/keys/"
	}
	for member := range members {
		store.pids = append(store.pids, c.pid(member))
	}
	return store, nil
}

// transfer is the time of one put or get, and the members' processor time.
type transfer struct{ wall, cpu time.Duration }

func (b *bench) transfers(ctx context.Context, s *objectStore, file string, sum []byte) error {
	var puts, gets, repeats []transfer
	for round := range largeRounds {
		key := strconv.Itoa(round)
		put, err := s.curl(ctx, nil, "-T", file, s.url(0)+key)
		if err != nil {
			return err
		}
		get, err := s.curl(ctx, nil, s.url(1)+key)
		if err != nil {
			return err
		}
		// The first get may have had to fill the page cache.
		repeat, err := s.curl(ctx, nil, s.url(1)+key)
		if err != nil {
			return err
		}
		// A sum would be the slowest part of a timed get.
		got := sha256.New()
		if _, err := s.curl(ctx, got, s.url(1)+key); err != nil {
			return err
		}
		if !bytes.Equal(got.Sum(nil), sum) {
			return errors.New("a get gave other bytes")
		}
		puts, gets, repeats = append(puts, put), append(gets, get), append(repeats, repeat)
	}
	b.addMedian("put", s, puts)
	b.addMedian("first get", s, gets)
	b.addMedian("second get", s, repeats)
	return nil
}

func (b *bench) addMedian(op string, s *objectStore, all []transfer) {
	slices.SortFunc(all, func(a, b transfer) int { return cmp.Compare(a.wall, b.wall) })
	t := all[len(all)/2]
	rate := float64(*largeSize<<20) / 1e6 / t.wall.Seconds()
	text := fmt.Sprintf("%.0f MB/s, %.2f s of CPU", rate, t.cpu.Seconds())
	b.table.add(figure{fmt.Sprintf("%s of %d MiB by curl", op, *largeSize), s.name, s.rival, rate, text})
}

func (s *objectStore) curl(ctx context.Context, body io.Writer, args ...string) (transfer, error) {
	var complaint strings.Builder
	cmd := exec.CommandContext(ctx, "curl", slices.Concat([]string{"-qsSf", "--noproxy", "*", "--max-time", "600"}, s.login, args)...)
	cmd.Stdout, cmd.Stderr = body, &complaint
	meter, began := cputime.Start(s.pids...), time.Now()
	if err := cmd.Run(); err != nil {
		return transfer{}, fmt.Errorf("%w: %s", err, complaint.String())
	}
	wall := time.Since(began)
	time.Sleep(500 * time.Millisecond) // The third copy may be written after the answer.
	return transfer{wall, meter.Used()}, nil
}

// writeNoise returns the SHA-256 of the file that it writes.
func writeNoise(path string, size int64) ([]byte, error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.CopyN(io.MultiWriter(file, sum), rand.Reader, size)
	return sum.Sum(nil), errors.Join(err, file.Sync())
}
