package p2p

import (
	"fmt"
	"io"
	"testing"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

// eachWay runs f on two members with a direct link, and on two with a relayed one.
func eachWay(b *testing.B, name string, f func(b *testing.B, near, far *testPeer)) {
	b.Run("direct/"+name, func(b *testing.B) {
		far := found(b)
		f(b, far.add(ring.Member), far)
	})
	b.Run("relayed/"+name, func(b *testing.B) {
		relay := found(b)
		near, far := relay.add(ring.Member, hidden), relay.add(ring.Member, hidden)
		near.awaitRelays(1)
		far.awaitRelays(1)
		near.reach(far)
		f(b, near, far)
	})
}

func BenchmarkEcho(b *testing.B) {
	for _, size := range []int{128, 50_000} {
		for _, inFlight := range []int{1, 64} {
			eachWay(b, fmt.Sprintf("%dx%dB", inFlight, size), func(b *testing.B, near, far *testPeer) {
				near.inbox, far.inbox = make(chan received, inFlight), make(chan received, inFlight)
				for range inFlight {
					near.send(far.self, &wire.Letter{Data: make([]byte, size)})
				}
				b.ReportAllocs()
				b.ResetTimer()
				go far.bounce(b.N)
				near.bounce(b.N)
			})
		}
	}
}

// bounce returns n messages to their senders.
func (p *testPeer) bounce(n int) {
	for range n {
		r := <-p.inbox
		p.Send(r.from, r.m)
		if len(p.inbox) == 0 {
			p.Flush()
		}
	}
	p.Flush()
}

func BenchmarkStream(b *testing.B) {
	for _, size := range []int{1 << 10, 16 << 20} {
		eachWay(b, fmt.Sprintf("%dB", size), func(b *testing.B, near, far *testPeer) {
			data, buffer := make([]byte, size), make([]byte, size)
			far.Handle("get", ring.Member, func(_ ring.Caller, s ring.Stream) { _, _ = s.Write(data) })
			b.SetBytes(int64(size))
			for b.Loop() {
				s := must(near.Open(b.Context(), far.self, "get"))
				must(io.ReadFull(s, buffer))
				s.Close()
			}
		})
	}
}
