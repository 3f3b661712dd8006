package testnet_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/namespace"
	"github.com/kringle/kringle/testnet"
)

var natFaults = flag.Bool("nat", false, "also run the slow tests behind NAT")

// useEach puts a value through each running peer, and reads it through the next.
func useEach(ctx context.Context, t *testing.T, r *testnet.Processes, size int) {
	t.Helper()
	running := r.Running()
	for i, n := range running {
		key, value := fmt.Sprint("from ", n), bytes.Repeat(fmt.Append(nil, len(running)), size)
		_, err := r.Client(n).Put(ctx, key, value)
		noError(t, err)
		got, err := r.Client(running[(i+1)%len(running)]).Get(ctx, key)
		if err != nil || !bytes.Equal(got, value) {
			t.Fatalf("%s: got %d bytes, %v", key, len(got), err)
		}
	}
}

func TestRingAcrossHomesOutlivesARelay(t *testing.T) {
	t.Parallel()
	if !namespace.Enter(t, "-peer", *binary) {
		return
	}
	began := time.Now()
	r, ctx := newHomes(t, noGateway, noGateway, keepsPorts, keepsPorts, randomPorts).start(5)
	t.Logf("settled after %v", time.Since(began))
	useEach(ctx, t, r, 1<<20)
	awaitLinks(ctx, t, r, "direct:0/0/0 direct:0/0/0 relayed:2/1/1 relayed:2/1/1 relayed:2/0/2")
	t.Logf("punched after %v", time.Since(began))
	if o := sure(r.Client(5).RingStatus(ctx)); o.RelayWarning != "" {
		t.Errorf("with two relays: %s", o.RelayWarning)
	}

	noError(t, r.Kill(1))
	noError(t, r.Settle(ctx))
	useEach(ctx, t, r, 100)
	awaitLinks(ctx, t, r, "direct:0/0/0 relayed:1/1/1 relayed:1/1/1 relayed:1/0/2")
	if o := sure(r.Client(5).RingStatus(ctx)); o.RelayWarning == "" {
		t.Error("no warning that one relay is left")
	}
}

func TestLinearizableBehindNATs(t *testing.T) {
	t.Parallel()
	if !*natFaults {
		t.Skip("needs -nat")
	}
	if !namespace.Enter(t, "-peer", *binary, "-nat", "-rounds", strconv.Itoa(*rounds)) {
		return
	}
	h := newHomes(t, noGateway, noGateway, keepsPorts, firewall, firewall, randomPorts)
	r, ctx := h.start(6)
	const links = "direct:0/0/0 direct:0/0/0 relayed:2/2/1 relayed:2/2/1 relayed:2/2/1 relayed:2/0/3"
	awaitLinks(ctx, t, r, links)

	// An idle ring must keep its mappings, which last seven seconds.
	before := len(sure(r.Client(3).Status(ctx)).LeafSet)
	for range 100 {
		time.Sleep(100 * time.Millisecond)
		if s := sure(r.Client(3).Status(ctx)); describe(s.Reach) != "relayed:2/2/1" || len(s.LeafSet) != before {
			t.Fatalf("an idle peer has the links %s, and %d neighbours", describe(s.Reach), len(s.LeafSet))
		}
	}

	host := 2
	renumber := func(n int) func([]int) func() {
		return func([]int) func() {
			host++
			h.renumber(n, host)
			return func() {}
		}
	}
	killRelay := func(order []int) func() {
		n := 1 + order[0]%2
		noError(t, r.Kill(n))
		return func() { noError(t, r.Launch(n)) }
	}
	freezeRelay := func([]int) func() {
		noError(t, r.Freeze(1))
		return func() { noError(t, r.Thaw(1)) }
	}
	underFaults(ctx, t, r, renumber(3), killRelay, renumber(6), freezeRelay)
	awaitLinks(ctx, t, r, links)
}
