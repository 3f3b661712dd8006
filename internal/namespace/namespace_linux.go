// Package namespace gives a test a network and mounts of its own.
package namespace

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// Enter runs the test again, with more flags, as root of new namespaces whose
// network has only loopback. It reports whether this is that run.
func Enter(t *testing.T, flags ...string) bool {
	t.Helper()
	const mark = "KRINGLE_TEST_NAMESPACE"
	if os.Getenv(mark) != "" {
		IP(t, "link set lo up")
		return true
	}
	for _, program := range []string{"ip", "nsenter"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("needs", program)
		}
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], append([]string{"-test.v", "-test.run=^" + t.Name() + "$"}, flags...)...)
	cmd.Env = append(os.Environ(), mark+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || strings.Contains(string(out), "Operation not permitted") {
		t.Skipf("cannot make a namespace: %v", err)
	}
	if t.Logf("%s", out); err != nil {
		t.Fatal(err)
	}
	return false
}

// IP runs commands of iproute2.
func IP(t *testing.T, commands ...string) {
	t.Helper()
	for _, c := range commands {
		if out, err := exec.Command("ip", strings.Fields(c)...).CombinedOutput(); err != nil {
			t.Fatalf("ip %s: %v: %s", c, err, out)
		}
	}
}
