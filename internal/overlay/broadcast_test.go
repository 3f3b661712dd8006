package overlay_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

// broadcast checks what always holds: it ends, nobody gathers or is listed
// twice, and each live member either replied or lies under an unreached prefix.
func (r *ring) broadcast(from *peer) (replied int, unreached []string) {
	r.t.Helper()
	var replies []overlay.Reply
	ended := false
	for _, p := range r.peers {
		p.gathered = 0
	}
	from.Broadcast(&wire.Parcel{}, func(got []overlay.Reply, missed []string) { replies, unreached, ended = got, missed, true })
	r.within(8*time.Second, "the broadcast", func() bool { return ended })
	for _, p := range r.members() {
		n := 0
		for _, reply := range replies {
			if reply.Peer == p.id && string(reply.Data) == p.id.String() {
				n++
			}
		}
		if n > 1 || p.gathered > 1 || n == 0 && !under(unreached, p.id) {
			r.t.Fatalf("%v gathered %d times and has %d replies; unreached: %q", p.id, p.gathered, n, unreached)
		}
	}
	return len(replies), unreached
}

func under(prefixes []string, id guid.ID) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(id.String(), prefix) })
}

func (r *ring) broadcastToAll(from *peer) {
	r.t.Helper()
	if replied, unreached := r.broadcast(from); replied != len(r.members()) || len(unreached) > 0 {
		r.t.Fatalf("%d of %d replied; unreached: %q", replied, len(r.members()), unreached)
	}
}

func TestBroadcastTakesOneMessageAndOneEchoPerPeer(t *testing.T) {
	sizes(t, 2, func(r *ring) {
		r.pick(r.peers).slow = 3 * time.Second // It must not end early.
		r.broadcastToAll(r.pick(r.peers))
		r.Run(time.Second)
		for _, p := range r.peers {
			p.slow = 0
		}
		clear(r.sent)
		r.broadcastToAll(r.pick(r.peers))
		spreads, echoes := r.sent[reflect.TypeFor[*wire.Spread]()], r.sent[reflect.TypeFor[*wire.SpreadEcho]()]
		if n := len(r.peers); spreads != n-1 || echoes != n-1 {
			r.t.Fatalf("%d messages and %d echoes for %d peers", spreads, echoes, n)
		}
	})
}

func TestBroadcastOverABadNetwork(t *testing.T) {
	sizes(t, 2, func(r *ring) {
		r.fate = r.badNetwork(3)
		r.broadcastToAll(r.pick(r.peers))
	})
}

func TestBroadcastGoesAroundACrash(t *testing.T) {
	sizes(t, 3, func(r *ring) {
		// The first peer to send an echo on behalf of others crashes instead.
		crashed := false
		r.fate = func(from, _ guid.ID, m proc.Message) sim.Fate {
			if echo, ok := m.(*wire.SpreadEcho); ok && len(echo.Replies) > 1 && !crashed {
				crashed = true
				r.Node(from).Crash()
				return sim.Fate{Lost: true}
			}
			return sim.Fate{}
		}
		if replied, unreached := r.broadcast(r.peers[0]); replied != len(r.members()) {
			r.t.Fatalf("%d of %d replied; unreached: %q", replied, len(r.members()), unreached)
		}
	})
}

func TestBroadcastNamesWhatItMissed(t *testing.T) {
	seeds(t, 3, overlay.Config{}, func(r *ring) {
		r.grow(12)
		mute := r.peers[1]
		mute.slow = time.Hour
		if replied, unreached := r.broadcast(r.peers[0]); replied != 11 || !under(unreached, mute.id) {
			r.t.Fatalf("%d replied; unreached: %q, want %v", replied, unreached, mute.id)
		}
	})
	seeds(t, 2, overlay.Config{}, func(r *ring) {
		r.grow(2)
		r.peers[1].node.Freeze()
		if replied, unreached := r.broadcast(r.peers[0]); replied != 1 || !under(unreached, r.peers[1].id) {
			r.t.Fatalf("%d replied; unreached: %q, want %v", replied, unreached, r.peers[1].id)
		}
	})
}

func TestGuestBroadcasts(t *testing.T) {
	sizes(t, 1, func(r *ring) { r.broadcastToAll(r.addGuest()) })
}

func TestBroadcastsInQuickSuccession(t *testing.T) {
	seeds(t, 1, overlay.Config{}, func(r *ring) {
		r.Latency = func(_, _ *sim.Node) time.Duration { return time.Microsecond }
		r.grow(3)
		for range 1000 {
			r.broadcastToAll(r.peers[0])
		}
	})
}

func TestOriginTakesMoreRepliesThanOneEchoHolds(t *testing.T) {
	seeds(t, 1, overlay.Config{}, func(r *ring) {
		r.grow(40)
		large := make([]byte, 200<<10)
		for _, p := range r.peers {
			p.reply = large
		}
		var replies []overlay.Reply
		r.peers[0].Broadcast(&wire.Parcel{}, func(got []overlay.Reply, _ []string) { replies = got })
		r.within(time.Second, "hearing all 40 peers", func() bool { return len(replies) == 40 })
	})
}
