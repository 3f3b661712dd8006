package origin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	// maxProbed bounds the origins that are probed at once.
	maxProbed = 64
	// probeMemory is for how long a silent origin is probed after its last request.
	probeMemory = 15 * time.Minute
	// warnInterval keeps an origin that fails now and then from filling the log.
	warnInterval = 10 * time.Minute
	// doubtMemory is how long another peer's word of a silence counts. It repeats
	// that word twice as often.
	doubtMemory = time.Minute
)

// ErrSilent reports an origin that answers nothing at all.
var ErrSilent = fmt.Errorf("the origin does not answer: %w", os.ErrDeadlineExceeded)

// health tells a silent origin from a slow request. When a request has waited
// for half the patience, the origin is probed. If it answers neither, it is down,
// and requests fail at once until a probe comes back.
type health struct {
	patience time.Duration
	log      *slog.Logger
	probe    func(context.Context, Request) error
	announce func(ctx context.Context, host string)
	doubts   *lru.Cache[string, time.Time]
	ctx      context.Context
	stop     context.CancelFunc
	probers  sync.WaitGroup

	mu       sync.Mutex
	suspects map[string]*suspect
	troubles *lru.Cache[string, trouble]
}

// suspect is an origin that is being probed.
type suspect struct {
	downAt, wanted time.Time
	// ctx ends once the origin is heard from.
	ctx   context.Context
	clear context.CancelFunc
}

// trouble is what the log has been told about an origin.
type trouble struct {
	warned time.Time
	ended  bool
}

func newHealth(o Options, probe func(context.Context, Request) error) *health {
	h := &health{patience: o.Patience, log: o.Logger, announce: o.Announce, probe: probe, suspects: map[string]*suspect{}}
	h.troubles, _ = lru.New[string, trouble](1024) // fails only for a size below 1
	h.doubts, _ = lru.New[string, time.Time](1024)
	h.ctx, h.stop = context.WithCancel(context.Background())
	return h
}

func (h *health) close() {
	h.mu.Lock()
	h.stop()
	h.mu.Unlock()
	h.probers.Wait()
}

// watch makes a round trip, and gives up on it if its origin proves silent.
func (h *health) watch(ctx context.Context, r Request, roundTrip func(context.Context, Request) (*Response, error)) (*Response, error) {
	host := r.URL.Scheme + "://" + r.URL.Host
	if h.isDown(host) {
		return nil, ErrSilent
	}
	// The first request to meet the silence waits longer, as the origin may be
	// a small server that does one thing at a time.
	doubtAfter, downAfter, quitAfter := h.patience/2, 2*h.patience/5, 5*h.patience/2
	if r.Spare {
		quitAfter = h.patience / 2
	}
	if since, ok := h.doubts.Get(host); ok && time.Since(since) < doubtMemory {
		r.Doubted = true
	}
	if r.Doubted {
		doubtAfter, downAfter, quitAfter = 0, h.patience/10, h.patience/10
	}
	ctx, cancel := context.WithCancelCause(ctx)
	answered := make(chan struct{})
	doubt := time.AfterFunc(doubtAfter, func() {
		h.suspect(host, r, downAfter)
		for wait := quitAfter; pause(answered, wait); wait = h.patience {
			if h.isDown(host) {
				cancel(ErrSilent)
			}
		}
	})
	resp, err := roundTrip(ctx, r)
	doubt.Stop()
	close(answered)
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		cancel(nil)
		h.failed(host, err)
		return nil, err
	}
	h.heard(host, resp.Status)
	resp.Body = cancelOnClose{resp.Body, cancel}
	return resp, nil
}

// pause reports whether d passed before done was closed.
func pause(done <-chan struct{}, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-done:
		return false
	}
}

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (c cancelOnClose) Close() error {
	defer c.cancel(nil)
	return c.ReadCloser.Close()
}

func (h *health) isDown(host string) bool {
	h.mu.Lock()
	s := h.suspects[host]
	down := s != nil && s.ctx.Err() == nil && !time.Now().Before(s.downAt)
	if down {
		s.wanted = time.Now()
	}
	h.mu.Unlock()
	if down {
		h.failed(host, ErrSilent)
	}
	return down
}

func (h *health) suspect(host string, r Request, downAfter time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.suspects[host] != nil || len(h.suspects) >= maxProbed || h.ctx.Err() != nil {
		return
	}
	s := &suspect{downAt: time.Now().Add(downAfter), wanted: time.Now()}
	s.ctx, s.clear = context.WithCancel(h.ctx)
	h.suspects[host] = s
	if !r.Doubted {
		h.probers.Go(func() {
			for wait := downAfter; pause(s.ctx.Done(), wait); wait = doubtMemory / 2 {
				h.announce(s.ctx, host)
			}
		})
	}
	// Quick probes notice soon that the line is back. Patient ones reach a slow origin.
	h.probers.Go(func() { h.keepProbing(s, r, h.patience/5) })
	h.probers.Go(func() {
		h.keepProbing(s, r, 3*h.patience)
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.suspects, host)
	})
}

// keepProbing ends when a probe does not time out. An origin that fails quickly
// costs nobody a wait, so it is simply tried each time.
func (h *health) keepProbing(s *suspect, r Request, timeout time.Duration) {
	defer s.clear()
	for s.ctx.Err() == nil && h.isWanted(s) {
		ctx, cancel := context.WithTimeout(s.ctx, timeout)
		start := time.Now()
		err := h.probe(ctx, r)
		cancel()
		failure, ok := errors.AsType[net.Error](err)
		timedOut := ok && failure.Timeout() && time.Since(start) > timeout/10
		if !timedOut {
			return
		}
	}
}

func (h *health) isWanted(s *suspect) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Since(s.wanted) < probeMemory
}

func (h *health) heard(host string, status int) {
	h.doubts.Remove(host)
	h.mu.Lock()
	if s := h.suspects[host]; s != nil {
		s.clear()
	}
	t, troubled := h.troubles.Peek(host)
	recovered := troubled && !t.ended && !Failed(status)
	if recovered {
		h.troubles.Add(host, trouble{t.warned, true})
	}
	h.mu.Unlock()
	if recovered {
		h.log.Info("an origin answers again", "origin", host)
	} else if Failed(status) {
		h.failed(host, fmt.Errorf("it answered %d", status))
	}
}

// failed warns once for each outage.
func (h *health) failed(host string, err error) {
	if errors.Is(err, ErrOutOfScope) || errors.Is(err, context.Canceled) {
		return
	}
	h.mu.Lock()
	t, troubled := h.troubles.Get(host)
	news := !troubled || t.ended && time.Since(t.warned) > warnInterval
	if news {
		h.troubles.Add(host, trouble{warned: time.Now()})
	}
	h.mu.Unlock()
	if news {
		h.log.Warn("an origin fails, so the cache serves what it holds; behind a company's proxy, start with --parent-proxy", "origin", host, "error", err)
	}
}
