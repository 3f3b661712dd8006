package toolenv_test

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/namespace"
	"github.com/kringle/kringle/testnet"
)

// client is a real tool, and an install for it.
type client struct {
	name, program, mirror string
	// publish fills the origin, and returns the files that must be downloaded once.
	publish func(*testing.T, *internet) []string
	// script runs in an empty home, and fails unless the install is whole.
	script string
}

// TestRealClients runs each tool that is on the PATH on a member, on a cache-only
// guest, and with the line down on a new guest. Only members have a way out, and
// `peer mirror env` is all that a tool is told. KRINGLE_CLIENTS is "all", which
// also wants every tool to be there, or a pattern of names.
func TestRealClients(t *testing.T) {
	wanted := os.Getenv("KRINGLE_CLIENTS")
	if wanted == "" {
		t.Skip("set KRINGLE_CLIENTS=all")
	}
	if os.Getenv("KRINGLE_TEST_PEER") == "" {
		t.Setenv("KRINGLE_TEST_PEER", must(testnet.Build(t.TempDir())))
	}
	if !namespace.Enter(t) {
		return
	}
	n := newInternet(t)
	t.Setenv("SSL_CERT_FILE", n.ca)
	first := startPeer(t, "--parent-proxy", n.proxy.URL)
	startPeer(t, "--parent-proxy", n.proxy.URL, "--join", first.ask(t, "invite"))
	ticket := first.ask(t, "invite", "--cache-only")

	var chosen []client
	once := map[string][]string{}
	for _, c := range clients {
		_, missing := exec.LookPath(c.program)
		switch {
		case wanted == "all" && missing != nil:
			t.Errorf("%s is not installed", c.program)
		case wanted == "all" || missing == nil && regexp.MustCompile(wanted).MatchString(c.name):
			chosen, once[c.name] = append(chosen, c), c.publish(t, n)
			first.ask(t, "mirror", "add", c.mirror)
		}
	}
	round := func(name string, p peer) {
		for _, c := range chosen {
			t.Run(name+"/"+c.name, func(t *testing.T) {
				p.install(t, c.script)
				for _, file := range once[c.name] {
					if got := n.downloadsOf(file); got != 1 {
						t.Errorf("%s was downloaded %d times", file, got)
					}
				}
			})
		}
	}
	round("member", first)
	round("guest", startPeer(t, "--join", ticket))
	n.cut()
	round("offline", startPeer(t, "--join", ticket))
}

// peer is the folder of a running peer.
type peer string

func startPeer(t *testing.T, flags ...string) peer {
	p := peer(t.TempDir())
	flags = append(flags, "--api", "127.0.0.1:0", "--mirrors", "127.0.0.1:0", "--data", string(p))
	cmd := exec.CommandContext(t.Context(), os.Getenv("KRINGLE_TEST_PEER"), append([]string{"up"}, flags...)...)
	must(0, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
	p.ask(t, "status", "--wait", "--timeout", "1m")
	return p
}

func (p peer) ask(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Getenv("KRINGLE_TEST_PEER"), append(args, "--data", string(p))...)
	var complaint strings.Builder
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("peer %v: %v: %s", args, err, &complaint)
	}
	return strings.TrimSpace(string(out))
}

func (p peer) install(t *testing.T, script string) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	home := t.TempDir()
	// A second eval must do no harm.
	const setUp = `eval "$("$PEER" mirror env)"; eval "$("$PEER" mirror env)"; mkdir work; cd work` + "\n"
	cmd := exec.CommandContext(ctx, "sh", "-ec", setUp+script)
	cmd.Dir, cmd.WaitDelay = home, time.Second
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "PEER=" + os.Getenv("KRINGLE_TEST_PEER"), "PEER_DATA=" + string(p),
		"RUSTUP_HOME=" + cmp.Or(os.Getenv("RUSTUP_HOME"), filepath.Join(os.Getenv("HOME"), ".rustup")),
		"JAVA_TOOL_OPTIONS=-Duser.home=" + home + " -XX:TieredStopAtLevel=1", "SUMDB_KEY=" + sumdbVerifier(),
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		log := strings.Split(p.ask(t, "cache", "log", "--no-follow"), "\n")
		t.Errorf("%v\n%s\n%s", err, out, strings.Join(log[max(0, len(log)-10):], "\n"))
	}
}
