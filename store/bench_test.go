package store

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"
)

var benchKeys = flag.Int("keys", 200_000, "how many keys the benchmark stores")

// BenchmarkState uses the state as a replica does, with values of 128 bytes.
func BenchmarkState(b *testing.B) {
	dir, events := b.TempDir(), make(chan func(), 64)
	var folder *Folder
	var state *State
	start := func() {
		var err error
		folder, err = Open(dir, Options{Post: func(f func()) { events <- f }})
		if err != nil {
			b.Fatal(err)
		}
		state = NewState(folder)
	}
	key := func(i int) string {
		name := fmt.Sprint("key-", i)
		sum := sha256.Sum256([]byte(name))
		return "d0001u" + string(sum[:8]) + name
	}
	get := func(i int) {
		if _, err := state.Get(key(i), Head); err != nil {
			b.Fatal(err)
		}
	}
	put := func(i int) {
		get(i)
		state.Put(key(i), fmt.Appendf(nil, "%128d", rand.Int()))
		if state.Ripe() {
			state.Commit(func() {})
		}
		for state.Behind() {
			(<-events)()
		}
	}
	measure := func(unit string, n int, op func(i int)) {
		began := time.Now()
		for i := range n {
			op(i)
		}
		state.Commit(func() {})
		for len(state.sealed) > 0 {
			(<-events)()
		}
		b.ReportMetric(float64(time.Since(began).Nanoseconds())/float64(n), "ns/"+unit)
	}
	start()
	n := *benchKeys
	measure("insert", n, put)
	measure("overwrite", 200_000, func(int) { put(rand.IntN(n)) })
	measure("get", 200_000, func(int) { get(rand.IntN(n)) })
	measure("miss", 200_000, func(i int) { get(n + i) })
	if err := folder.Close(); err != nil {
		b.Fatal(err)
	}
	began := time.Now()
	start()
	defer folder.Close()
	b.ReportMetric(time.Since(began).Seconds(), "s/open")
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	b.ReportMetric(float64(m.HeapAlloc>>20), "MiB/heap")
}
