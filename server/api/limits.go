package api

import (
	"cmp"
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
	// one. Pipelined connections may have half of them, and watches are counted
	// apart, so plain requests always find room.
	Connections int
	// Stall is how long a client may neither send nor take a byte that it owes:
	// 30 s. Headers get a third of that, and an idle connection four times as long.
	Stall time.Duration
}

func (l Limits) withDefaults() Limits {
	connections := cmp.Or(l.Connections, min(4096, budget.ClientLimit()))
	return Limits{connections, cmp.Or(l.Stall, 30*time.Second)}
}

// pipes is how many connections may be pipes.
func (l Limits) pipes() int64 { return int64(max(l.Connections/2, 1)) }

// maxWatches bounds watches, subscriptions and the waiters for locks, together.
const maxWatches = 1 << 14

var errNoFiles = fmt.Errorf("%w: this peer has no file descriptor for one more lasting connection; raise its limit on open files, or ask another peer", kv.ErrUnavailable)

func busy(what string) error {
	return fmt.Errorf("%w: this peer has too many %s; try again, or ask another peer", kv.ErrUnavailable, what)
}

// upload is a request's body that may take any time, as long as it moves.
type upload struct {
	body    io.Reader
	control *http.ResponseController
	stall   time.Duration
	client  *budget.Client
	err     error
}

func (s *Server) upload(w http.ResponseWriter, r *http.Request) *upload {
	u := &upload{body: r.Body, control: http.NewResponseController(w), stall: s.limits.Stall, client: clientOf(r.Context())}
	if r.ContentLength == 0 {
		u.err = io.EOF
	}
	return u
}

func (u *upload) Read(p []byte) (n int, err error) {
	// Past the body's end, a deadline would cancel the request.
	if u.err == nil {
		_ = u.control.SetReadDeadline(time.Now().Add(u.stall))
		u.client.Begin()
		n, u.err = u.body.Read(p)
		u.client.End(n)
		if u.err != nil && !errors.Is(u.err, io.EOF) {
			u.err = fmt.Errorf("%w: the request's body broke off: %w", kv.ErrUnavailable, u.err)
		}
	}
	return n, u.err
}
