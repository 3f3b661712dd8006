package dht_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/internal/namespace"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

// ownNetwork reruns the test in a network namespace whose one card has the
// address 10.9.0.1 and leads nowhere. It reports whether this is that run.
func ownNetwork(t *testing.T) bool {
	inside := namespace.Enter(t)
	if inside {
		namespace.IP(t, "link add near type veth peer name far", "addr add 10.9.0.1/24 dev near", "link set near up", "link set far up")
	}
	return inside
}

func TestThirtyPeersBehindOneAddressJoinAtOnce(t *testing.T) {
	if !ownNetwork(t) {
		return
	}
	ctx, dir := bounded(t), t.TempDir()
	first := startReady(t, dht.Config{Dir: t.TempDir(), LeafSet: 8, ReplaceAfter: time.Hour})
	if got := first.Addresses()[0]; got != "/ip4/10.9.0.1/tcp/7420" {
		t.Fatalf("by default a peer is at %s", got)
	}
	ticket := sure(first.Invite(ctx, dht.Invitation{}))
	var joiners errgroup.Group
	for i := range 29 {
		joiners.Go(func() error {
			n, err := dht.Start(ctx, dht.Config{Dir: filepath.Join(dir, seedKey(i)), Join: ticket, LeafSet: 8, ReplaceAfter: time.Hour})
			if err != nil {
				return err
			}
			t.Cleanup(n.Abort)
			return n.WaitReady(ctx)
		})
	}
	noError(t, joiners.Wait())
	waitUntil(t, "all are in one ring", func() bool { return len(sure(first.RingStatus(ctx)).Peers) == 30 })
	eachSeed(t, first, kv.Put)
}

func TestMDNSFindsARingWhoseAddressesHaveChanged(t *testing.T) {
	t.Parallel()
	if !ownNetwork(t) {
		return
	}
	ctx := bounded(t)
	at := func(ip string) []string { return []string{ip + ":0"} }
	a := startReady(t, dht.Config{Dir: t.TempDir(), Listen: at("10.9.0.1")})
	ticket := sure(a.Invite(ctx, dht.Invitation{}))
	b := startReady(t, dht.Config{Dir: t.TempDir(), Listen: at("10.9.0.1"), Join: ticket})
	a.Abort()
	b.Abort()

	namespace.IP(t, "addr add 10.9.1.2/24 dev near", "addr add 10.9.1.3/24 dev near")
	a = startReady(t, dht.Config{Dir: a.Dir(), Listen: at("10.9.1.2"), MDNS: true})
	startReady(t, dht.Config{Dir: b.Dir(), Listen: at("10.9.1.3"), MDNS: true})
	waitUntil(t, "the members have met again", func() bool { return len(sure(a.Status(ctx)).LeafSet) == 1 })
	guest := startReady(t, dht.Config{Dir: t.TempDir(), Join: ticket, Guest: true, MDNS: true})
	eachSeed(t, guest, kv.Put)
}

func TestMeetHealsARingWhoseAddressesAreAllNew(t *testing.T) {
	t.Parallel()
	if !ownNetwork(t) {
		return
	}
	ctx := bounded(t)
	a := startReady(t, dht.Config{Dir: t.TempDir(), Listen: []string{"10.9.0.1:1"}})
	b := startReady(t, dht.Config{Dir: t.TempDir(), Listen: []string{"10.9.0.1:2"}, Join: sure(a.Invite(ctx, dht.Invitation{}))})
	eachSeed(t, b, kv.Put)
	a.Abort()
	b.Abort()

	a = startReady(t, dht.Config{Dir: a.Dir(), Listen: []string{"10.9.0.1:3"}})
	b = startReady(t, dht.Config{Dir: b.Dir(), Listen: []string{"10.9.0.1:4"}})
	missesB := func() bool {
		return slices.ContainsFunc(sure(a.Doctor(ctx)).Findings, func(f ring.Finding) bool {
			return f.Peer == b.ID() && strings.Contains(f.Text, "peer meet")
		})
	}
	if !missesB() {
		t.Fatal("the doctor does not name the command")
	}
	if met := sure(a.Meet(ctx, "10.9.0.1:4")); met != b.ID() {
		t.Fatalf("met %v", met)
	}
	waitUntil(t, "the doctor hears from b", func() bool { return !missesB() })
	eachSeed(t, b, kv.Get)
}
