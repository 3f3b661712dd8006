package dht_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/internal/namespace"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

func TestFileSystemThatReallyFillsUp(t *testing.T) {
	t.Parallel() // It mostly waits.
	if !namespace.Enter(t) {
		return
	}
	ctx, disk := bounded(t), t.TempDir()
	noError(t, syscall.Mount("", disk, "tmpfs", 0, fmt.Sprint("size=", store.DefaultReserve+100<<20)))
	t.Cleanup(func() { noError(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	cfg := dht.Config{Dir: filepath.Join(disk, "peer"), Listen: loopback}
	n, value := startReady(t, cfg), randomBytes(kv.MaxInline)
	stillThere := func() {
		t.Helper()
		if !bytes.Equal(sure(n.Get(ctx, seedKey(0))), value) {
			t.Fatal("the first value has changed")
		}
	}

	var err error
	stored := 0
	for ; err == nil; stored++ {
		_, err = n.Put(ctx, seedKey(stored), value)
	}
	wantKind(t, err, kv.ErrDiskFull)
	stillThere()
	// Each file keeps most of its values.
	for i := 1; i < stored; i += 3 {
		noError(t, n.Remove(ctx, seedKey(i)))
	}
	waitUntil(t, "the removes have made room", func() bool {
		_, err := n.Put(ctx, "later", []byte("kept"))
		return err == nil
	})

	// Another program takes even the reserve.
	other := sure(os.Create(filepath.Join(disk, "other")))
	for err = nil; err == nil; {
		_, err = other.Write(value)
	}
	stillThere()
	if err := n.Close(); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the stop ended with %v", err)
	}
	// The store that could not be closed still holds its folder, so a copy takes its place.
	noError(t, errors.Join(other.Truncate(0), other.Close(), os.CopyFS(cfg.Dir+"2", os.DirFS(cfg.Dir))))
	cfg.Dir += "2"
	n = startReady(t, cfg)
	if stillThere(); string(sure(n.Get(ctx, "later"))) != "kept" {
		t.Fatal("the last put is lost")
	}
}
