package dht_test

import (
	"archive/zip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/kv"
)

// The fixture is three folders and a ticket that the release of data format 2 wrote. A
// fourth peer had left. All three were killed right after their last writes, which are
// therefore only in their logs, and not known there to be committed.
func TestRingThatFormat2LeftAfterAKillOpensWhole(t *testing.T) {
	archive, dir := sure(zip.OpenReader("testdata/format-2-ring.zip")), t.TempDir()
	noError(t, errors.Join(os.CopyFS(dir, archive), archive.Close()))
	// The peers get new ports, and what they dial at their old ones is sent there.
	var moved sync.Map
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		now, ok := moved.Load(address)
		if !ok {
			return nil, errors.New("no peer of this test is there")
		}
		return new(net.Dialer).DialContext(ctx, network, now.(string))
	}
	start := func(cfg dht.Config, ports ...int) *dht.Node {
		cfg.Listen, cfg.Dial = loopback, dial
		n := sure(dht.Start(bounded(t), cfg))
		t.Cleanup(n.Abort)
		ports = append(ports, savedPort(cfg.Dir))
		for _, port := range ports {
			moved.Store(fmt.Sprint("127.0.0.1:", port), fmt.Sprint("127.0.0.1:", ports[len(ports)-1]))
		}
		return n
	}
	var nodes []*dht.Node
	for i := range 3 {
		folder := filepath.Join(dir, fmt.Sprint(i))
		nodes = append(nodes, start(dht.Config{Dir: folder}, savedPort(folder)))
	}
	ticket := string(sure(os.ReadFile(filepath.Join(dir, "ticket"))))
	newcomer := start(dht.Config{Dir: t.TempDir(), Join: ticket})
	nodes = append(nodes, newcomer)

	want := map[string]string{
		"in a file": strings.Repeat("file", 20<<10), "in chunks": strings.Repeat("chunk", 300<<10),
		"in the log": strings.Repeat("logged", 2<<10), "counter": "20", "expiring": "later",
	}
	for i := range 50 {
		want[fmt.Sprint("key ", i)] = fmt.Sprint("new ", i)
	}
	for i := 100; i < 200; i++ {
		want[fmt.Sprint("key ", i)] = fmt.Sprint("old ", i)
	}
	waitUntil(t, "the ring is settled at the newest level", func() bool {
		return !slices.ContainsFunc(nodes, func(n *dht.Node) bool {
			s := sure(n.Status(bounded(t)))
			behind := func(a dht.ArcStatus) bool { return a.Level < s.Level }
			return !s.Settled || len(s.LeafSet) < 3 || slices.ContainsFunc(s.Arcs, behind)
		})
	})
	for key, value := range want {
		got, err := insist(bounded(t), newcomer, kv.Op{Key: key})
		if err != nil || string(got.Value) != value || (got.TTL > 0) != (key == "expiring") {
			t.Errorf("%q has %.20q and TTL %v: %v", key, got.Value, got.TTL, err)
		}
	}
	for entry, err := range newcomer.List(bounded(t), "") {
		if _, wanted := want[entry.Key]; err != nil || !wanted {
			t.Errorf("%q is listed: %v", entry.Key, err)
		}
	}
}

func savedPort(dir string) int {
	var settings struct{ Ports []int }
	if err := json.Unmarshal(sure(os.ReadFile(filepath.Join(dir, "node.json"))), &settings); err != nil {
		panic(err)
	}
	return settings.Ports[0]
}
