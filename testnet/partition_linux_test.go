package testnet_test

import (
	"context"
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
	// hosts holds the ID of a process in each host's namespace. Host 0 is this process.
	hosts map[int]string
}

func address(n int) string { return fmt.Sprintf("10.9.%d.2", n) }

func newLAN(t *testing.T, peers int) *lan {
	l := &lan{t, map[int]string{0: strconv.Itoa(os.Getpid())}}
	if err := os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0); err != nil {
		t.Skipf("cannot route in the test's own namespace: %v", err)
	}
	for n := 1; n <= peers; n++ {
		l.addHost(n)
		l.connect(n, n)
	}
	return l
}

func (l *lan) addHost(n int) {
	holder := exec.Command("cat")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	tether := sure(holder.StdinPipe())
	noError(l.T, holder.Start())
	l.Cleanup(func() { tether.Close(); _ = holder.Wait() })
	l.hosts[n] = strconv.Itoa(holder.Process.Pid)
	l.ip(n, "link set lo up")
}

// connect gives a host the address of peer n, and a route to all others.
func (l *lan) connect(host, n int) {
	l.cable(0, fmt.Sprint("to", n), host, "eth0", fmt.Sprintf("10.9.%d", n))
	l.ip(host, "route add default via 10.9.%d.1", n)
}

// cable joins two hosts, which get the addresses 1 and 2 in a subnet.
func (l *lan) cable(a int, cardA string, b int, cardB, subnet string) {
	l.ip(a, "link add %s type veth peer name %s netns %s", cardA, cardB, l.hosts[b])
	l.ip(a, "addr add %s.1/24 dev %s\nlink set %[2]s up", subnet, cardA)
	l.ip(b, "addr add %s.2/24 dev %s\nlink set %[2]s up", subnet, cardB)
}

func (l *lan) inside(n int, words ...string) *exec.Cmd {
	return exec.Command("nsenter", append([]string{"--target", l.hosts[n], "--net", "--"}, words...)...)
}

func (l *lan) ip(n int, format string, args ...any) {
	l.run(l.inside(n, "ip", "-batch", "-"), format, args...)
}

// run gives a script to a command.
func (l *lan) run(cmd *exec.Cmd, format string, args ...any) {
	cmd.Stdin = strings.NewReader(fmt.Sprintf(format+"\n", args...))
	if out, err := cmd.CombinedOutput(); err != nil {
		l.Fatalf("%s: %v: %s", cmd, err, out)
	}
}

func (l *lan) start(peers int) (*testnet.Processes, context.Context) {
	return startRing(l.T, testnet.ProcessConfig{
		Peers:   peers,
		Listen:  func(n int) string { return "/ip4/" + address(n) + "/tcp/7420" },
		Flags:   func(n int) []string { return []string{"--api", address(n) + ":7421"} },
		Command: l.command,
	})
}

func (l *lan) command(n int, args []string) *exec.Cmd {
	return l.inside(n, append([]string{*binary}, args...)...)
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
	l.ip(0, rules, "add")
	return func() { l.ip(0, rules, "del") }
}

func TestLinearizableAcrossRealPartitions(t *testing.T) {
	t.Parallel()
	if !namespace.Enter(t, "-peer", *binary, "-rounds", strconv.Itoa(*rounds)) {
		return
	}
	const peers = 5
	l := newLAN(t, peers)
	r, ctx := l.start(peers)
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
