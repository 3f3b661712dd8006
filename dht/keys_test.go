package dht_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet"
)

var churnRounds = flag.Int("churn-rounds", 1, "how often to write and remove 256 MiB in values of 2 MiB")

func randomBytes(size int) []byte {
	data := make([]byte, size)
	sure(rand.Read(data))
	return data
}

func wantKind(t *testing.T, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want %v", err, kind)
	}
}

func TestBigValuesThroughEveryMethod(t *testing.T) {
	t.Parallel()
	ctx, r := bounded(t), testnet.ForTest(t, 3, dht.Config{})
	a, b, value := r.Node(0), r.Node(1), randomBytes(3*kv.MaxInline+5)
	next, stop := iter.Pull2(b.Watch(ctx, "b", true))
	defer stop()
	if e, err, _ := next(); err != nil || e.Kind != kv.Watching {
		t.Fatal(e, err)
	}
	version := sure(a.Put(ctx, "big", value))
	if e, err, _ := next(); err != nil || e.Version != version || e.Size != int64(len(value)) || e.Value != nil {
		t.Fatal(e, err)
	}
	if !bytes.Equal(sure(b.Get(ctx, "big")), value) {
		t.Fatal("the value has changed")
	}
	_, err := b.Do(ctx, kv.Op{Key: "big", Inline: true})
	wantKind(t, err, kv.ErrTooLarge)

	var file bytes.Buffer
	sure(b.Export(ctx, &file))
	opened := sure(b.Open(ctx, kv.Op{Key: "big"}))
	defer opened.Close()
	noError(t, a.Remove(ctx, "big"))
	sure(opened.Seek(kv.MaxInline, io.SeekStart))
	if !bytes.Equal(sure(io.ReadAll(opened)), value[kv.MaxInline:]) {
		t.Fatal("a reader lost its value to a remove")
	}

	_, err = a.Import(ctx, bytes.NewReader(file.Bytes()[:file.Len()-1]), kv.ImportOptions{})
	wantKind(t, err, kv.ErrInvalid)
	_, err = a.Get(ctx, "big")
	wantKind(t, err, kv.ErrNotFound)
	if totals := sure(a.Import(ctx, &file, kv.ImportOptions{})); totals.Keys != 1 || !bytes.Equal(sure(b.Get(ctx, "big")), value) {
		t.Fatalf("imported %+v", totals)
	}
	if left := sure(os.ReadDir(filepath.Join(a.Dir(), "spool"))); len(left) > 0 {
		t.Fatalf("imports left %v", left)
	}
}

func TestHeaviestWritesFitTheStore(t *testing.T) {
	t.Parallel()
	n := testnet.ForTest(t, 1, dht.Config{}).Node(0)
	// Long keys of one arc share log entries, and each rewrite moves one in the index of expiries.
	var names []string
	for i := 0; len(names) < 60; i++ {
		if name := fmt.Sprintf("%0*d", kv.MaxKey, i); guid.Of([]byte(name)).Digit(0) == 0 {
			names = append(names, name)
		}
	}
	ttl := time.Hour
	putAll := func(names []string) {
		results := make(chan error, len(names))
		ttl += time.Hour
		for _, name := range names {
			n.Submit(kv.Op{Kind: kv.Put, Key: name, Value: []byte("v"), TTL: ttl}, func(_ kv.Result, err error) { results <- err })
		}
		for range names {
			noError(t, <-results)
		}
	}
	// The heaviest entry meets a batch of each size.
	for few := range 30 {
		putAll(names[:few])
		putAll(names[30:])
	}
	noError(t, errors.Join(n.Close(), n.Err()))
}

func TestCallersMayReuseTheirBuffers(t *testing.T) {
	t.Parallel()
	ctx, n := bounded(t), testnet.ForTest(t, 1, dht.Config{}).Node(0)
	buffer := []byte("first")
	sure(n.Put(ctx, "k", buffer))
	clear(buffer)
	clear(sure(n.Get(ctx, "k")))
	if got := sure(n.Get(ctx, "k")); string(got) != "first" {
		t.Fatalf("the key holds %q", got)
	}
}

func folderBytes(dir string) (total int64) {
	// Files come and go during the walk.
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return total
}

func TestDiskUseLevelsOffUnderOverwrites(t *testing.T) {
	t.Parallel() // It mostly waits.
	const size, writes, liveKeys = 2 << 20, 128, 4
	n := testnet.ForTest(t, 1, dht.Config{}).Node(0)
	value, empty := randomBytes(size), folderBytes(n.Dir())
	for round := range *churnRounds {
		ctx := bounded(t)
		for i := range writes {
			if sure(n.Put(ctx, seedKey(i%liveKeys), value)); i%5 == 0 {
				noError(t, n.Remove(ctx, seedKey(i%liveKeys)))
			}
		}
		peak := folderBytes(n.Dir())
		waitUntil(t, "the replaced values have left the disk", func() bool { return folderBytes(n.Dir())-empty < size*writes/2 })
		t.Logf("round %d: the folder grew by %d MiB, and then by %d MiB", round, (peak-empty)>>20, (folderBytes(n.Dir())-empty)>>20)
	}
	if !bytes.Equal(sure(n.Get(bounded(t), seedKey((writes-1)%liveKeys))), value) {
		t.Fatal("the last value has changed")
	}
}
