// Package caches measures the web cache: its hit ratio beside other layouts of
// the same disks, and its speed beside other servers.
package caches

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"

	"github.com/kringle/kringle/bench/progress"
	"github.com/kringle/kringle/cache"
)

// Workload is a run of requests for objects of 1 to 64 KiB, each at a random
// peer. The object of rank k is asked for in proportion to 1/k^Skew.
type Workload struct {
	Peers    int     `json:"peers"`
	Objects  int     `json:"objects"`
	Requests int     `json:"requests"`
	Skew     float64 `json:"skew"`
	Seed     uint64  `json:"seed"`
	// Percent is the size of all caches together, as a share of all objects.
	Percent int `json:"percent"`
	// Progress, if set, gets progress bars.
	Progress io.Writer `json:"-"`
}

// HitRatios are the shares of requests that the origin did not see, after as
// many requests again to warm up.
type HitRatios struct {
	Workload
	// Central is one cache with all the room, and Separate one for each peer
	// that shares nothing.
	Central  float64 `json:"central"`
	Ring     float64 `json:"ring"`
	Separate float64 `json:"separate"`
}

type visit struct {
	peer int
	path string
}

// visits returns the requests, warm-up first, and the size of all objects.
func (w Workload) visits() (visits []visit, total int64) {
	random := rand.New(rand.NewPCG(w.Seed, 0))
	paths, weights, sum := make([]string, w.Objects), make([]float64, w.Objects), 0.0
	for k := range paths {
		size := int64(1024 * math.Pow(64, random.Float64()))
		paths[k], total = objectPath(size, k), total+size
		sum += math.Pow(float64(k+1), -w.Skew)
		weights[k] = sum
	}
	for range 2 * w.Requests {
		k, _ := slices.BinarySearch(weights, random.Float64()*sum)
		visits = append(visits, visit{random.IntN(w.Peers), paths[k]})
	}
	return visits, total
}

// Replay runs the workload on each layout. The ring is one of real peers.
func Replay(ctx context.Context, w Workload) (HitRatios, error) {
	visits, total := w.visits()
	room := total * int64(w.Percent) / 100
	result := HitRatios{Workload: w}
	for _, layout := range []struct {
		name  string
		ratio *float64
		peers func(*lab) ([]cache.Ring, error)
	}{
		{"central", &result.Central, func(*lab) ([]cache.Ring, error) { return loners(1), nil }},
		{"ring", &result.Ring, func(l *lab) ([]cache.Ring, error) { return l.ring(ctx, w.Peers, 0) }},
		{"separate", &result.Separate, func(*lab) ([]cache.Ring, error) { return loners(w.Peers), nil }},
	} {
		err := inLab(func(l *lab) error {
			peers, err := layout.peers(l)
			if err != nil {
				return err
			}
			mirrors := make([]http.Handler, len(peers))
			for i, peer := range peers {
				c, err := l.open(peer, max(1, room/int64(len(peers))))
				if err != nil {
					return err
				}
				mirrors[i] = c.Mirror(l.origin)
			}
			*layout.ratio, err = l.replay(ctx, mirrors, visits, progress.New(w.Progress, layout.name, len(visits)))
			return err
		})
		if err != nil {
			return result, fmt.Errorf("replaying on the %s layout: %w", layout.name, err)
		}
	}
	return result, nil
}

func (l *lab) replay(ctx context.Context, mirrors []http.Handler, visits []visit, bar progress.Bar) (float64, error) {
	defer bar.Done()
	for i, v := range visits {
		if bar.Set(i); i == len(visits)/2 {
			l.fetches.Store(0)
		}
		request, response := httptest.NewRequestWithContext(ctx, http.MethodGet, v.path, nil), httptest.NewRecorder()
		request.RemoteAddr, response.Body = "127.0.0.1:1", nil
		if err := serve(mirrors[v.peer%len(mirrors)], response, request); err != nil || ctx.Err() != nil {
			return 0, cmp.Or(ctx.Err(), err)
		}
		if response.Code != http.StatusOK {
			return 0, fmt.Errorf("%s gave status %d", v.path, response.Code)
		}
	}
	return 1 - float64(l.fetches.Load())/float64(len(visits)/2), nil
}

// serve calls a handler as a server would: a response that breaks off panics.
func serve(h http.Handler, w http.ResponseWriter, r *http.Request) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the response broke off: %v", cause)
		}
	}()
	h.ServeHTTP(w, r)
	return nil
}
