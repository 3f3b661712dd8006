package store

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"
)

var benchKeys = flag.Int("keys", 200_000, "how many keys the benchmark stores")

// processorTime is what the process has used, which other work on the machine hardly changes.
func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// replica uses the state as a peer's replicas do, with values of 128 bytes.
type replica struct {
	*testing.B
	dir    string
	events chan func()
	folder *Folder
	state  *State
}

func (r *replica) start() {
	var err error
	r.folder, err = Open(r.dir, Options{Post: func(f func()) { r.events <- f }})
	if err != nil {
		r.Fatal(err)
	}
	r.state = NewState(r.folder)
}

// benchKey returns the keys of a record and of its name.
func benchKey(i int) (record, name string) {
	name = "some/folder/key-" + strconv.Itoa(i*2654435761%(1<<32))
	sum := sha256.Sum256([]byte(name))
	space := string([]byte{0, 0, 0, sum[0] >> 4})
	return "d" + space + "u" + string(sum[:8]) + name, "n" + space + name
}

func (r *replica) get(key string, depth Depth) (exists bool) {
	v, err := r.state.Get(key, depth)
	if err != nil {
		r.Fatal(err)
	}
	return v.Data != nil
}

func (r *replica) put(i int, indexed bool) {
	key, name := benchKey(i)
	if !indexed {
		name = ""
	}
	r.write(key, name)
}

func (r *replica) write(key, name string) {
	if !r.get(key, Head) && name != "" {
		r.state.Put(name, []byte{1})
	}
	r.state.Put(key, slices.Concat(strconv.AppendInt(nil, rand.Int64(), 10), zeros[:109]))
	if r.state.Ripe() {
		r.state.Commit(func() {})
	}
	for r.state.Behind() || len(r.events) > 0 {
		(<-r.events)()
	}
}

// measure reports the processor time of an operation. A profile has its name as the label "op".
func (r *replica) measure(name string, n int, op func(i int)) {
	began := processorTime()
	pprof.Do(r.Context(), pprof.Labels("op", name), func(context.Context) {
		for i := range n {
			op(i)
		}
	})
	committed := false
	r.state.Commit(func() { committed = true })
	for !committed {
		(<-r.events)()
	}
	r.ReportMetric(float64(processorTime()-began)/float64(n), fmt.Sprint("cpu-ns/", name))
}

func BenchmarkState(b *testing.B) {
	calls := *benchKeys / 2
	n := *benchKeys
	for _, indexed := range []bool{true, false} {
		b.Run(fmt.Sprint("names=", indexed), func(b *testing.B) {
			r := &replica{B: b, dir: b.TempDir(), events: make(chan func(), 64)}
			r.start()
			defer func() { _ = r.folder.Close() }()
			r.measure("create", n, func(i int) { r.put(i, indexed) })
			if !indexed {
				return
			}
			r.measure("overwrite", calls, func(int) { r.put(rand.IntN(n), true) })
			// An export has its keys in the order of their records.
			order := make([]string, n)
			for i := range order {
				key, _ := benchKey(i)
				order[i] = key
			}
			slices.Sort(order)
			r.measure("overwrite-in-order", n, func(i int) { r.write(order[i], "") })
			order = nil
			r.measure("hot-overwrite", calls, func(int) { r.put(rand.IntN(min(n, 10_000)), true) })
			r.measure("get", calls, func(int) {
				key, _ := benchKey(rand.IntN(n))
				r.get(key, Quick)
			})
			if err := r.folder.Close(); err != nil {
				b.Fatal(err)
			}
			r.measure("key-at-start", n, func(i int) {
				if i == 0 {
					r.start()
				}
			})
			var m runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&m)
			b.ReportMetric(float64(m.HeapAlloc>>20), "MiB/heap")
		})
	}
}
