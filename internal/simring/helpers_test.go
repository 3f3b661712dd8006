package simring_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/core"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

// small limits make a short test trim logs and send snapshots of many pages.
var small = arc.Config{ReplaceAfter: 3 * time.Second, Limits: arc.Limits{SegmentBytes: 8 << 10, TailBytes: 4 << 10, PageBytes: 1 << 10}}

func ringOf(t *testing.T, n int, config arc.Config) *simring.Ring {
	t.Helper()
	r := simring.New(uint64(len(t.Name())), core.Config{Arcs: config})
	must(t, r.Grow(n))
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(key, value string) wire.Op {
	return wire.Op{Op: kv.Op{Kind: kv.Put, Key: key, Value: []byte(value)}}
}
func get(key string) wire.Op    { return wire.Op{Op: kv.Op{Kind: kv.Get, Key: key}} }
func remove(key string) wire.Op { return wire.Op{Op: kv.Op{Kind: kv.Remove, Key: key}} }

func expect(t *testing.T, p *simring.Peer, op wire.Op, status wire.Status) wire.Result {
	t.Helper()
	result := p.Do(op)
	if result.Status != status {
		t.Fatalf("operation %d on %q through %s ended with status %d, want %d", op.Kind, op.Key, p.ID.Short(), result.Status, status)
	}
	return result
}

func expectValue(t *testing.T, p *simring.Peer, key, value string) {
	t.Helper()
	if got := expect(t, p, get(key), wire.OK).Value; string(got) != value {
		t.Fatalf("%q is %q, want %q", key, got, value)
	}
}

// all makes n operations at once, and checks each result.
func all(t *testing.T, r *simring.Ring, p *simring.Peer, n int, op func(key string) wire.Op, good func(key string, result wire.Result) bool) {
	t.Helper()
	left := n
	for i := range n {
		key := fmt.Sprint("key", i)
		p.Submit(op(key), func(result wire.Result) {
			if left--; result.Status != wire.OK || !good(key, result) {
				t.Fatalf("%s through %s: status %d, value %q\n%v", key, p.ID.Short(), result.Status, result.Value, r)
			}
		})
	}
	if !r.RunUntil(func() bool { return left == 0 }, time.Minute) {
		t.Fatalf("%d operations never ended", left)
	}
}

func fill(t *testing.T, r *simring.Ring, p *simring.Peer, n int, tag string) {
	t.Helper()
	all(t, r, p, n, func(key string) wire.Op { return put(key, tag+key) }, func(string, wire.Result) bool { return true })
}

func verify(t *testing.T, r *simring.Ring, p *simring.Peer, n int, tag string) {
	t.Helper()
	all(t, r, p, n, get, func(key string, result wire.Result) bool { return string(result.Value) == tag+key })
}

// replicasOf returns a key's leader, and its other replicas.
func replicasOf(r *simring.Ring, key string) (leader *simring.Peer, followers []*simring.Peer) {
	for _, p := range r.Up() {
		for _, c := range p.Core.Arcs.Copies() {
			switch {
			case !c.Descriptor.Arc.Contains(wire.Position(wire.Users, key)):
			case c.Leading:
				leader = p
			default:
				followers = append(followers, p)
			}
		}
	}
	return leader, followers
}

func stop(t *testing.T, r *simring.Ring, peers ...*simring.Peer) {
	t.Helper()
	for _, p := range peers {
		p.Stop()
	}
	for _, p := range peers {
		if !r.RunUntil(func() bool { return !p.Up() }, 5*time.Second) {
			t.Fatalf("%s is slow to stop\n%v", p.ID.Short(), r)
		}
	}
}

// lose drops the messages that match, until the returned function is called.
func lose(r *simring.Ring, match func(from, to guid.ID, m proc.Message) bool) (stop func()) {
	usual := r.Fate
	r.Fate = func(from *sim.Node, to guid.ID, m proc.Message) sim.Fate {
		if match(from.Self(), to, m) {
			return sim.Fate{Lost: true}
		}
		return usual(from, to, m)
	}
	return func() { r.Fate = usual }
}

// countPages counts the pages of snapshots that are sent from now on.
func countPages(r *simring.Ring) *int {
	pages := new(int)
	r.Trace = func(_ *sim.Node, _ guid.ID, m proc.Message) {
		if _, ok := m.(*wire.SnapshotPage); ok {
			*pages++
		}
	}
	return pages
}

// countCopies counts the copies on the peers that match.
func countCopies(match func(wire.Copy) bool, peers ...*simring.Peer) (n int) {
	for _, p := range peers {
		for _, c := range p.Core.Arcs.Copies() {
			if match(c) {
				n++
			}
		}
	}
	return n
}

func halted(c wire.Copy) bool  { return c.Halted }
func retired(c wire.Copy) bool { return c.Retired }

func logged(r *simring.Ring, text string) bool {
	return slices.ContainsFunc(r.Errors, func(line string) bool { return strings.Contains(line, text) })
}
