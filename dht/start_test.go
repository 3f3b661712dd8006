package dht_test

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet"
)

func TestResumeNeedsOnlyTheFolderAndLeavesNothingRunning(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	ctx := bounded(t)
	a := startReady(t, dht.Config{Dir: t.TempDir(), Listen: loopback, Replicas: 2})
	ticket := sure(a.Invite(ctx, dht.Invitation{}))
	b := startReady(t, dht.Config{Dir: t.TempDir(), Listen: loopback, Join: ticket})
	eachSeed(t, b, kv.Put)
	if a.Origin() != dht.Founded || b.Origin() != dht.Joined {
		t.Fatalf("a was %s, and b %s", a.Origin(), b.Origin())
	}
	noError(t, errors.Join(a.Close(), b.Close(), b.Close(), b.Err()))
	if _, err := b.Do(ctx, kv.Op{Key: "k"}); !errors.Is(err, kv.ErrUnavailable) {
		t.Fatalf("a get after Close: %v", err)
	}

	a2 := startReady(t, dht.Config{Dir: a.Dir()})
	b2 := startReady(t, dht.Config{Dir: b.Dir(), Join: ticket})
	eachSeed(t, a2, kv.Get)
	s := sure(b2.Status(ctx))
	if s.ID != b.ID() || !slices.Equal(s.Addresses, b.Addresses()) || s.Replicas != 2 || b2.Origin() != dht.Resumed {
		t.Fatalf("b came back as %+v", s)
	}
	a2.Abort()
	b2.Abort()
}

func TestStartNamesWhatIsWrong(t *testing.T) {
	ctx := bounded(t)
	running := startReady(t, dht.Config{Dir: t.TempDir(), Listen: loopback})
	ticket := sure(running.Invite(ctx, dht.Invitation{}))
	stopped := startReady(t, dht.Config{Dir: t.TempDir(), Listen: loopback})
	noError(t, stopped.Close())

	for _, c := range []struct {
		cfg  dht.Config
		want error
		says string
	}{
		{dht.Config{Dir: running.Dir()}, dht.ErrFolderInUse, "--data"},
		{dht.Config{Listen: running.Addresses()}, dht.ErrPortInUse, path.Base(running.Addresses()[0])},
		{dht.Config{Join: ticket[:len(ticket)-3]}, dht.ErrTicket, "cut short"},
		{dht.Config{Dir: stopped.Dir(), Join: ticket}, dht.ErrTicket, "another ring"},
		{dht.Config{Dir: stopped.Dir(), Replicas: 5}, kv.ErrInvalid, "keeps 3 replicas"},
		{dht.Config{Dir: stopped.Dir(), Guest: true}, kv.ErrInvalid, "is a member"},
		{dht.Config{Guest: true}, kv.ErrInvalid, "--join"},
		{dht.Config{Restored: true}, kv.ErrInvalid, "no peer to restore"},
		{dht.Config{Replicas: 5, LeafSet: 6}, kv.ErrInvalid, "at least 8"},
		{dht.Config{Replicas: 100}, kv.ErrInvalid, "1 to 9"},
	} {
		if c.cfg.Dir == "" {
			c.cfg.Dir = t.TempDir()
		}
		if c.cfg.Listen == nil {
			c.cfg.Listen = loopback
		}
		if _, err := dht.Start(ctx, c.cfg); !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("want %v, saying %q; got %v", c.want, c.says, err)
		}
	}
	// None of that has harmed the folder, or kept it locked.
	noError(t, startReady(t, dht.Config{Dir: stopped.Dir()}).Close())

	noError(t, os.Remove(filepath.Join(stopped.Dir(), "identity")))
	if _, err := dht.Start(ctx, dht.Config{Dir: stopped.Dir()}); err == nil || !strings.Contains(err.Error(), "identity is missing") {
		t.Errorf("a folder without its identity: %v", err)
	}
}

func TestNewerFolderIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	noError(t, os.WriteFile(filepath.Join(dir, "format"), []byte("999\n"), 0o600))
	_, err := dht.Start(bounded(t), dht.Config{Dir: dir, Listen: loopback})
	if files := sure(os.ReadDir(dir)); err == nil || len(files) != 1 {
		t.Fatalf("got %v, and the folder holds %v", err, files)
	}
}

func TestCopiedFolderIsRefusedUntilTheOriginalIsGone(t *testing.T) {
	t.Parallel()
	ctx := bounded(t)
	r := testnet.ForTest(t, 3, dht.Config{})
	eachSeed(t, r.Node(0), kv.Put)
	r.Kill(2)
	clone := filepath.Join(t.TempDir(), "clone")
	noError(t, os.CopyFS(clone, os.DirFS(r.Dir(2))))
	original := sure(r.Restart(ctx, 2))
	noError(t, r.Settle(ctx))

	if _, err := dht.Start(ctx, dht.Config{Dir: clone}); !errors.Is(err, dht.ErrClone) || !strings.Contains(err.Error(), "--restored") {
		t.Fatalf("starting the copy: %v", err)
	}
	eachSeed(t, original, kv.Get)

	r.Kill(2)
	restored := startReady(t, dht.Config{Dir: clone, Restored: true})
	waitUntil(t, "the restored peer holds all arcs again", func() bool {
		s := sure(restored.Status(ctx))
		return s.Settled && len(s.LeafSet) == 2 && s.Counts.Arcs == 16
	})
	r.Kill(1)
	eachSeed(t, restored, kv.Get)
}
