package p2p

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

func (p *testPeer) streams() int {
	var counts ring.Counts
	p.Measure(&counts, new(ring.Load))
	return counts.Streams
}

func TestStreamCarriesBulkAndNamesItsCaller(t *testing.T) {
	a := found(t)
	guest := a.add(ring.CacheOnly)
	callers := make(chan ring.Caller, 1)
	a.Handle("echo", ring.CacheOnly, func(from ring.Caller, s ring.Stream) {
		callers <- from
		_, _ = io.Copy(s, s)
	})
	s := must(guest.Open(t.Context(), a.self, "echo"))
	data := bytes.Repeat([]byte("kringle"), 1<<20)
	go func() {
		_, _ = s.Write(data)
		_ = s.CloseWrite()
	}()
	if got := must(io.ReadAll(s)); !bytes.Equal(got, data) {
		t.Fatalf("got %d bytes of %d", len(got), len(data))
	}
	if got, want := next(t, callers), (ring.Caller{ID: guest.self, Role: ring.CacheOnly, Local: true}); got != want {
		t.Fatalf("the caller is %+v", got)
	}
	s.Close()
	eventually(t, "no stream is left", func() bool { return a.streams()+guest.streams() == 0 })
}

func TestRefusedStreamSaysWhy(t *testing.T) {
	a := found(t)
	guest := a.add(ring.ReadOnly)
	a.Handle("write", ring.Guest, func(ring.Caller, ring.Stream) { t.Error("the handler ran") })
	for protocol, want := range map[string]error{"write": kv.ErrDenied, "other": kv.ErrUnavailable} {
		if _, err := io.ReadAll(must(guest.Open(t.Context(), a.self, protocol))); !errors.Is(err, want) {
			t.Errorf("%s: %v", protocol, err)
		}
	}
}

func TestEvictingATicketsGuestsEndsTheirStreams(t *testing.T) {
	a := found(t)
	guest, other := a.add(ring.Guest), a.add(ring.Guest)
	began := make(chan struct{})
	a.Handle("wait", ring.Guest, func(_ ring.Caller, s ring.Stream) {
		close(began)
		_, _ = io.ReadAll(s)
	})
	s := must(guest.Open(t.Context(), a.self, "wait"))
	next(t, began)
	if err := a.Ban(trust.TicketBan(wire.BanGuests, guest.cfg.Identity.Credential.Ticket)); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(s); err == nil {
		t.Fatal("the stream ended as if complete")
	}
	if err := next(t, guest.refused); !errors.Is(err, ErrEvicted) {
		t.Fatal(err)
	}
	other.talkTo(a)
}

// BenchmarkStream asks for so many bytes, each time on a new stream.
