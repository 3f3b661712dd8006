package caches

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/kringle/kringle/bench/progress"
	"github.com/kringle/kringle/cache"
)

// Race is a comparison under wrk, which must be on PATH.
type Race struct {
	Sizes       []int64
	Connections int
	// Each server is timed Rounds times for Seconds, in turn with the others.
	Seconds, Rounds int
	Progress        io.Writer
}

// Speed is one server's median rate of hits for each size, in requests a second.
type Speed struct {
	Server string    `json:"server"`
	Rates  []float64 `json:"rates"`
}

// Speeds is the outcome of a Race.
type Speeds struct {
	Sizes  []int64 `json:"sizes"`
	Speeds []Speed `json:"speeds"`
	// PeerHitMillis is, for each size, the median time for one client to get an
	// object that only its home holds.
	PeerHitMillis []float64 `json:"peer_hit_ms"`
	// Absent lists the rivals that are not installed.
	Absent []string `json:"absent"`
}

// Run times a bare handler, Kringle, Squid and Varnish on loopback.
func (r Race) Run(ctx context.Context) (Speeds, error) {
	result := Speeds{Sizes: r.Sizes, Absent: []string{}}
	if _, err := exec.LookPath("wrk"); err != nil {
		return result, errors.New("this needs wrk: install it, for instance with apt install wrk")
	}
	err := inLab(func(l *lab) error { return r.run(ctx, l, &result) })
	return result, err
}

func (r Race) run(ctx context.Context, l *lab, result *Speeds) error {
	// Guests are never homes, so all that they lack comes from the one member.
	peers, err := l.ring(ctx, 1, 2)
	if err != nil {
		return err
	}
	var mirrors [3]string
	for i, size := range []int64{cache.DefaultSize, 1, cache.DefaultSize} {
		if mirrors[i], err = l.mirror(peers[i], size); err != nil {
			return err
		}
	}
	home, roomless, roomy := mirrors[0], mirrors[1], mirrors[2]
	names, servers := []string{"bare net/http", "Kringle"}, []string{l.serve(http.HandlerFunc(bare)), home}
	for i, start := range []rival{squid, varnish} {
		name := []string{"Squid", "Varnish"}[i]
		switch server, err := l.start(ctx, start); {
		case errors.Is(err, exec.ErrNotFound):
			result.Absent = append(result.Absent, name)
		case err != nil:
			return err
		default:
			names, servers = append(names, name), append(servers, server)
		}
	}
	for _, name := range append(names, "Kringle, from another peer") {
		result.Speeds = append(result.Speeds, Speed{Server: name})
	}
	servers = append(servers, roomless)
	bar, runs := progress.New(r.Progress, "wrk", len(r.Sizes)*r.Rounds*len(servers)), 0
	defer bar.Done()
	for _, size := range r.Sizes {
		rates := make([][]float64, len(servers))
		for range r.Rounds {
			for i, server := range servers {
				rate, err := r.wrk(ctx, l, server, size)
				if err != nil {
					return fmt.Errorf("timing %s: %w", result.Speeds[i].Server, err)
				}
				rates[i], runs = append(rates[i], rate), runs+1
				bar.Set(runs)
			}
		}
		for i := range servers {
			result.Speeds[i].Rates = append(result.Speeds[i].Rates, median(rates[i]))
		}
		millis, err := timePeerHits(ctx, home, roomy, size)
		if err != nil {
			return err
		}
		result.PeerHitMillis = append(result.PeerHitMillis, millis)
	}
	return nil
}

var (
	wrkRate    = regexp.MustCompile(`Requests/sec:\s+([0-9.]+)`)
	wrkTrouble = regexp.MustCompile(`(Non-2xx|Socket errors).*`)
)

// wrk warms a URL and times it. A run counts only if all were hits.
func (r Race) wrk(ctx context.Context, l *lab, server string, size int64) (float64, error) {
	// wrk counts only finished requests, so few large ones may be under way at the end.
	address, connections := server+objectPath(size, 0), min(int64(r.Connections), (64<<20)/max(1, size))
	if _, err := fetch(ctx, address); err != nil {
		return 0, err
	}
	l.fetches.Store(0)
	output, err := exec.CommandContext(ctx, "wrk", "-t1", fmt.Sprint("-c", connections), fmt.Sprint("-d", r.Seconds), "--timeout", "30", address).Output()
	rate := wrkRate.FindSubmatch(output)
	switch {
	case err != nil:
		return 0, err
	case rate == nil || wrkTrouble.Match(output):
		return 0, fmt.Errorf("wrk says: %s", output)
	case l.fetches.Load() > 0:
		return 0, fmt.Errorf("%d requests reached the origin", l.fetches.Load())
	}
	return strconv.ParseFloat(string(rate[1]), 64)
}

func timePeerHits(ctx context.Context, home, asker string, size int64) (float64, error) {
	var millis []float64
	for name := 1; name <= 15; name++ {
		if _, err := fetch(ctx, home+objectPath(size, name)); err != nil {
			return 0, err
		}
		took, err := fetch(ctx, asker+objectPath(size, name))
		if err != nil {
			return 0, err
		}
		millis = append(millis, took.Seconds()*1000)
	}
	return median(millis), nil
}

// fetch reads a URL on loopback, for which Go uses no proxy, and times that.
func fetch(ctx context.Context, address string) (time.Duration, error) {
	start := time.Now()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return 0, err
	}
	req.Header.Set("Accept-Encoding", "identity")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("%s gave %s", address, resp.Status)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return time.Since(start), err
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}
