package api

import (
	"context"
	"net/http"

	"github.com/kringle/kringle/internal/budget"
	"github.com/kringle/kringle/kv"
)

// fileMemory is what an export or import is taken to hold at a time.
const fileMemory = 4 * kv.MaxInline

var errNoMemory = busy("values in transit")

// inMemory returns how much of a value is held at a time. A large one goes chunk by chunk.
func inMemory(size int64) int64 {
	if size == kv.UnknownSize {
		return kv.MaxInline
	}
	return min(size, kv.MaxInline)
}

func clientOf(ctx context.Context) *budget.Client {
	if c, ok := ctx.Value(connKey{}).(*conn); ok {
		return &c.client
	}
	return new(budget.Client{Drop: func() {}})
}

// reserve waits briefly for the memory to hold size bytes for a request.
func (s *Server) reserve(ctx context.Context, size int64) (*budget.Hold, error) {
	from := clientOf(ctx)
	if hold, ok := s.memory.TryReserve(size, from); ok {
		return hold, nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.limits.Stall/3)
	defer cancel()
	hold, err := s.memory.Reserve(ctx, size, from)
	if err != nil {
		return nil, errNoMemory
	}
	return hold, nil
}

// open returns a value, and the memory in which it may wait for the client.
func (s *Server) open(r *http.Request, op kv.Op) (*kv.Value, *budget.Hold, error) {
	expected, err := s.memory.Expect(r.Context())
	if err != nil {
		return nil, nil, errNoMemory
	}
	v, err := s.storeOf(r).Open(r.Context(), op)
	if err != nil {
		expected.Release()
		return nil, nil, err
	}
	size := inMemory(v.Size)
	s.memory.Found(expected, size)
	if r.Method == http.MethodHead {
		return v, nil, nil
	}
	if hold, ok := s.memory.TryReserve(size, clientOf(r.Context())); ok {
		return v, hold, nil
	}
	// Those who wait must hold nothing, so the value is read again.
	v.Close()
	hold, err := s.reserve(r.Context(), size)
	if err == nil {
		v, err = s.storeOf(r).Open(r.Context(), op)
	}
	if err != nil {
		hold.Release()
		return nil, nil, err
	}
	return v, hold, nil
}
