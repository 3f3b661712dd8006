//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/kringle/kringle/bench/cputime"
)

// fileSet is files of one size. File n is the noise from byte n on, so no two are alike.
type fileSet struct {
	count, size int
	noise       []byte
}

func newFileSet(count, size int) fileSet {
	s := fileSet{count, size, make([]byte, count+size)}
	rand.Read(s.noise)
	return s
}

func (s fileSet) String() string {
	return fmt.Sprintf("%d of %s", s.count, humanize.Bytes(uint64(s.size)))
}
func (s fileSet) path(n int) string { return fmt.Sprintf("/%d/%d/file-%d.tgz", s.count, s.size, n) }
func (s fileSet) body(n int) []byte { return s.noise[n : n+s.size] }

type origin struct {
	*httptest.Server
	requests atomic.Int64
}

func newOrigin(sets []fileSet) *origin {
	bodies := map[string][]byte{}
	for _, set := range sets {
		for n := range set.count {
			bodies[set.path(n)] = set.body(n)
		}
	}
	o := new(origin)
	o.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o.requests.Add(1)
		body := bodies[r.URL.Path]
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Cache-Control", "public, max-age=86400")
		w.Header().Set("Etag", strconv.Quote(r.URL.Path))
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		_, _ = w.Write(body)
	}))
	return o
}

// cost is the time that one runner took, and the processor time of each part.
type cost struct{ wall, client, runner, site time.Duration }

// measure has a new runner fetch all files.
func measure(ctx context.Context, s site, set fileSet, callers int) (cost, error) {
	r, err := s.runner(ctx)
	if err != nil {
		return cost{}, err
	}
	// Small files stay: ext4 is slow to create a file just after many were removed.
	if set.size > 1<<20 {
		defer os.RemoveAll(r.dir)
	}
	defer r.stop()
	client, runner, site := cputime.Start(os.Getpid()), cputime.Start(r.pids...), cputime.Start(s.pids()...)
	began := time.Now()
	err = fetchAll(ctx, r.url, set, callers)
	wall := time.Since(began)
	time.Sleep(200 * time.Millisecond) // What a cache does after its last answer counts too.
	return cost{wall, client.Used(), runner.Used(), site.Used()}, err
}

// fetchAll is Go's own HTTP client, with a connection for each caller.
func fetchAll(ctx context.Context, url string, set fileSet, callers int) error {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}
	defer client.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for range callers {
		group.Go(func() error {
			buffer := make([]byte, 256<<10)
			for {
				n := int(taken.Add(1)) - 1
				if n >= set.count {
					return nil
				}
				if err := fetch(ctx, client, url+set.path(n), set.body(n), buffer); err != nil {
					return fmt.Errorf("%s: %w", set.path(n), err)
				}
			}
		})
	}
	return group.Wait()
}

func fetch(ctx context.Context, client *http.Client, url string, want, buffer []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	rest := expected(want)
	_, err = io.CopyBuffer(&rest, resp.Body, buffer)
	if err == nil && len(rest) > 0 {
		return io.ErrUnexpectedEOF
	}
	return err
}

// expected is the bytes that have yet to be written to it.
type expected []byte

func (e *expected) Write(p []byte) (int, error) {
	rest, ok := bytes.CutPrefix(*e, p)
	if !ok {
		return 0, errors.New("wrong bytes")
	}
	*e = rest
	return len(p), nil
}
