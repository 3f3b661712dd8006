package testnet_test

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/kringle/kringle/internal/namespace"
	"github.com/kringle/kringle/testnet"
)

// lan gives each peer a network namespace, with a cable to this process's, which
// routes between them. So callers reach every peer during a partition.
type lan struct {
	*testing.T
	// hosts holds the ID of a process in each peer's namespace.
	hosts map[int]string
}

func address(n int) string { return fmt.Sprintf("10.9.%d.2", n) }

func newLAN(t *testing.T, peers int) *lan {
	l := &lan{t, map[int]string{}}
	if err := os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0); err != nil {
		t.Skipf("cannot route in the test's own namespace: %v", err)
	}
	for n := 1; n <= peers; n++ {
		holder := exec.Command("cat")
		holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
		tether := sure(holder.StdinPipe())
		noError(t, holder.Start())
		t.Cleanup(func() { tether.Close(); _ = holder.Wait() })
		l.hosts[n] = strconv.Itoa(holder.Process.Pid)
		l.ip(exec.Command("ip", "-batch", "-"), `link add to%[1]d type veth peer name eth0 netns %[2]s
			addr add 10.9.%[1]d.1/24 dev to%[1]d
			link set to%[1]d up`, n, l.hosts[n])
		l.ip(l.inside(n, "ip", "-batch", "-"), `link set lo up
			addr add %s/24 dev eth0
			link set eth0 up
			route add default via 10.9.%d.1`, address(n), n)
	}
	return l
}

func (l *lan) inside(n int, words ...string) *exec.Cmd {
	return exec.Command("nsenter", append([]string{"--target", l.hosts[n], "--net", "--"}, words...)...)
}

func (l *lan) ip(batch *exec.Cmd, format string, args ...any) {
	batch.Stdin = strings.NewReader(fmt.Sprintf(format+"\n", args...))
	if out, err := batch.CombinedOutput(); err != nil {
		l.Fatalf("ip: %v: %s", err, out)
	}
}

// cut drops in silence each packet from one group to the other and, unless
// oneWay, back.
func (l *lan) cut(from, to []int, oneWay bool) (mend func()) {
	var rules string
	for _, a := range from {
		for _, b := range to {
			if rules += fmt.Sprintf("rule %%[1]s from %s to %s blackhole\n", address(a), address(b)); !oneWay {
				rules += fmt.Sprintf("rule %%[1]s from %s to %s blackhole\n", address(b), address(a))
			}
		}
	}
	l.ip(exec.Command("ip", "-batch", "-"), rules, "add")
	return func() { l.ip(exec.Command("ip", "-batch", "-"), rules, "del") }
}

func TestLinearizableAcrossRealPartitions(t *testing.T) {
	t.Parallel()
	if !namespace.Enter(t, "-peer", *binary, "-rounds", strconv.Itoa(*rounds)) {
		return
	}
	const peers = 5
	l := newLAN(t, peers)
	r, ctx := startRing(t, testnet.ProcessConfig{
		Peers:   peers,
		Listen:  func(n int) string { return "/ip4/" + address(n) + "/tcp/7420" },
		Flags:   func(n int) []string { return []string{"--api", address(n) + ":7421"} },
		Command: func(n int, args []string) *exec.Cmd { return l.inside(n, append([]string{*binary}, args...)...) },
	})
	var mend func()
	handOverLock(ctx, t, r, func() { mend = l.cut([]int{1}, []int{2, 3, 4, 5}, false) })
	mend()
	underFaults(ctx, t, r,
		func(p []int) func() { return l.cut(p[:2], p[2:], false) },
		func(p []int) func() { return l.cut(p[:1], p[1:], true) },
		// The last peer sees both sides.
		func(p []int) func() { return l.cut(p[:2], p[2:4], false) },
		func(p []int) func() { return l.cut(p[:1], p[1:], false) })
}
