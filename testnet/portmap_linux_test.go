package testnet_test

import (
	endian "encoding/binary"
	"fmt"
	"net"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kringle/kringle/internal/namespace"
)

// answerNATPMP makes peer n's router forward each port that it is asked for.
func (h homes) answerNATPMP(n int) {
	opened := make(chan net.PacketConn)
	go func() {
		runtime.LockOSThread() // The thread ends with this goroutine.
		space := sure(os.Open("/proc/" + h.hosts[router(n)] + "/ns/net"))
		defer space.Close()
		if err := unix.Setns(int(space.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(err)
		}
		opened <- sure(net.ListenPacket("udp4", "192.168.1.1:5351"))
	}()
	socket := <-opened
	h.Cleanup(func() { socket.Close() })
	go func() {
		const askAddress = 0
		for request := make([]byte, 12); ; {
			_, from, err := socket.ReadFrom(request)
			if err != nil {
				return
			}
			// See RFC 6886, sections 3.2 and 3.3.
			reply := []byte{0, 128 + request[1], 0, 0, 0, 0, 0, 1}
			if request[1] == askAddress {
				reply = append(reply, net.ParseIP(address(n)).To4()...)
			} else {
				rule := fmt.Sprintf("add chain ip home ports { type nat hook prerouting priority -100; }; add rule ip home ports iifname eth0 tcp dport %d dnat to 192.168.1.2:%d",
					endian.BigEndian.Uint16(request[6:]), endian.BigEndian.Uint16(request[4:]))
				_ = h.inside(router(n), "nft", rule).Run()
				reply = append(reply, request[4:12]...)
			}
			_, _ = socket.WriteTo(reply, from)
		}
	}()
}

func TestRouterForwardsAPortWhenAsked(t *testing.T) {
	t.Parallel()
	if !*natFaults {
		t.Skip("needs -nat")
	}
	if !namespace.Enter(t, "-peer", *binary, "-nat") {
		return
	}
	h := newHomes(t, noGateway, randomPorts, randomPorts)
	h.answerNATPMP(2)
	h.answerNATPMP(3)
	r, ctx := h.start(2)
	sure(r.Add(ctx, "--map-port"))
	// Peer 2 has not asked its router, and now has peer 3 as a second relay.
	awaitLinks(ctx, t, r, "direct:0/0/0 direct:2/0/0 direct:0/0/0")
}
