package testnet_test

import (
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	delay = 75 * time.Millisecond
	// maxBacklog is how long a packet may wait for its turn before it is dropped.
	maxBacklog = 2 * delay
)

var mbits = flag.Int64("mbits", 100, "Mbit/s in each direction between two sites that are far apart")

// distance delays what the hosts of a lan send to each other. Their packets take
// a detour through a tunnel device, since few kernels in tests have netem.
type distance struct {
	device *os.File
	// rough adds 1% of loss, and up to 20 ms of jitter, to each direction.
	rough atomic.Bool
}

type packet struct {
	data []byte
	due  time.Time
}

// line is one direction between two sites.
type line struct {
	packets chan packet
	// free is when all that it has taken will have left.
	free time.Time
}

func (l *lan) setApart(sites int) *distance {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		l.Skipf("cannot make a tunnel device: %v", err)
	}
	request := sure(unix.NewIfreq("far"))
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	noError(l.T, unix.IoctlIfreq(fd, unix.TUNSETIFF, request))
	d := &distance{device: os.NewFile(uintptr(fd), "far")}
	l.Cleanup(func() { d.device.Close() })
	l.run(exec.Command("sh", "-e"), "cd /proc/sys/net/ipv4/conf; echo 0 >all/rp_filter; echo 0 >far/rp_filter")
	l.ip(0, "link set far txqueuelen 10000 up\nroute add default dev far table 7")
	for n := 1; n <= sites; n++ {
		l.ip(0, "rule add iif to%d table 7", n)
	}
	go d.carry()
	return d
}

func (d *distance) carry() {
	// The third bytes of an IPv4 packet's addresses are the numbers of the sites.
	const source, destination = 14, 18
	lines := map[[2]byte]*line{}
	for {
		data := make([]byte, 1500)
		size, err := d.device.Read(data)
		if err != nil {
			break
		}
		way := [2]byte{data[source], data[destination]}
		if lines[way] == nil {
			lines[way] = &line{packets: make(chan packet, 1<<16)}
			go d.deliver(lines[way].packets)
		}
		lines[way].take(data[:size], d.rough.Load())
	}
	for _, l := range lines {
		close(l.packets)
	}
}

func (l *line) take(data []byte, rough bool) {
	now := time.Now()
	backlog := max(0, l.free.Sub(now))
	if backlog > maxBacklog || rough && rand.IntN(100) == 0 {
		return
	}
	l.free = now.Add(backlog + time.Duration(8*len(data))*time.Microsecond/time.Duration(*mbits))
	due := l.free.Add(delay)
	if rough {
		due = due.Add(rand.N(20*time.Millisecond) - 10*time.Millisecond)
	}
	l.packets <- packet{data, due}
}

func (d *distance) deliver(packets <-chan packet) {
	for p := range packets {
		time.Sleep(time.Until(p.due))
		_, _ = d.device.Write(p.data)
	}
}
