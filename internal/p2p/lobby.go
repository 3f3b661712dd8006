package p2p

import (
	"io"
	"net/netip"
	"slices"
	"sync"
)

// lobbySize bounds the connections that have yet to show a credential or a ticket.
const lobbySize = 256

// lobby holds those connections, oldest first. When it is full, the address
// that holds the most places loses one. So a flood pushes out only itself, and
// yet any number of peers can share an address.
type lobby struct {
	mu      sync.Mutex
	waiting []visitor
}

type visitor struct {
	conn io.Closer
	from netip.Prefix
}

func (b *lobby) enter(c io.Closer, ip netip.Addr) {
	from, _ := ip.Prefix(min(64, ip.BitLen())) // One IPv6 machine has a whole /64.
	b.mu.Lock()
	b.waiting = append(b.waiting, visitor{c, from})
	full := len(b.waiting) > lobbySize
	b.mu.Unlock()
	if full {
		b.dismissOne()
	}
}

// dismissOne closes a connection to make room, and reports whether there was one.
func (b *lobby) dismissOne() bool {
	b.mu.Lock()
	places, most := map[netip.Prefix]int{}, 0
	for _, v := range b.waiting {
		places[v.from]++
		most = max(most, places[v.from])
	}
	i := slices.IndexFunc(b.waiting, func(v visitor) bool { return places[v.from] == most })
	if i < 0 {
		b.mu.Unlock()
		return false
	}
	dismissed := b.waiting[i].conn
	b.waiting = slices.Delete(b.waiting, i, i+1)
	b.mu.Unlock()
	dismissed.Close()
	return true
}

func (b *lobby) leave(c io.Closer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = slices.DeleteFunc(b.waiting, func(v visitor) bool { return v.conn == c })
}
