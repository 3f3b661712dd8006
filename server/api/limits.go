package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/kringle/kringle/internal/budget"
	"github.com/kringle/kringle/kv"
)

// Limits keep some clients from starving the others. Zero means the default.
type Limits struct {
	// Connections is how many may be open: 4,096, or half the process's limit on
	// open files if that is less. At the limit a new one takes the place of an idle
	// one. Watches may have a quarter of them, and so may pipelined connections, so
	// plain requests always find room.
	Connections int
	// Stall is how long a client may neither send nor take a byte that it owes:
	// 30 s. Headers get a third of that, and an idle connection four times as long.
	Stall time.Duration
	// Memory is how many bytes the values in transit may take: 128 MiB.
	Memory int64
}

const (
	// A value up to freeValue is no larger than its connection's buffers, so it
	// never waits for memory behind slow transfers.
	freeValue = 64 << 10
	// streamedValue is what a value in chunks is taken to hold at a time.
	streamedValue = 4 * kv.MaxInline
)

func (l Limits) withDefaults() Limits {
	connections := cmp.Or(l.Connections, min(4096, budget.ClientLimit()))
	return Limits{connections, cmp.Or(l.Stall, 30*time.Second), cmp.Or(l.Memory, 128<<20)}
}

// share is how many connections may be watches, and how many may be pipes.
func (l Limits) share() int64 { return int64(max(l.Connections/4, 1)) }

func busy(what string) error {
	return fmt.Errorf("%w: this peer has too many %s; try again, or ask another peer", kv.ErrUnavailable, what)
}

// reserve waits briefly for the memory to move a value of this size.
func (s *Server) reserve(ctx context.Context, size int64) (release func(), err error) {
	if size <= freeValue {
		return func() {}, nil
	}
	size = min(size, streamedValue, s.limits.Memory)
	ctx, cancel := context.WithTimeout(ctx, s.limits.Stall/3)
	defer cancel()
	if s.memory.Acquire(ctx, size) != nil {
		return nil, busy("large values in transit")
	}
	return func() { s.memory.Release(size) }, nil
}

// upload is a request's body that may take any time, as long as it moves.
type upload struct {
	body    io.Reader
	control *http.ResponseController
	stall   time.Duration
	err     error
}

func (s *Server) upload(w http.ResponseWriter, r *http.Request) *upload {
	u := &upload{body: r.Body, control: http.NewResponseController(w), stall: s.limits.Stall}
	if r.ContentLength == 0 {
		u.err = io.EOF
	}
	return u
}

func (u *upload) Read(p []byte) (n int, err error) {
	// Past the body's end, a deadline would cancel the request.
	if u.err == nil {
		_ = u.control.SetReadDeadline(time.Now().Add(u.stall))
		if n, u.err = u.body.Read(p); u.err != nil && !errors.Is(u.err, io.EOF) {
			u.err = fmt.Errorf("%w: the request's body broke off: %w", kv.ErrUnavailable, u.err)
		}
	}
	return n, u.err
}
