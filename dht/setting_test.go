package dht_test

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/testnet"
)

func TestASettingReachesEveryMemberAndItsDisk(t *testing.T) {
	local := testnet.ForTest(t, 3, dht.Config{})
	var seen [3]atomic.Value
	var changes errgroup.Group
	var settings []ring.Setting
	for i, node := range local.Nodes() {
		s, err := node.OpenSetting("letters", func(value []byte) { seen[i].Store(string(value)) })
		if err != nil {
			t.Fatal(err)
		}
		settings = append(settings, s)
	}
	for _, s := range slices.Concat(settings, settings) {
		changes.Go(func() error {
			return s.Change(t.Context(), func(old []byte) ([]byte, error) { return append(old, 'x'), nil })
		})
	}
	if err := changes.Wait(); err != nil {
		t.Fatal(err)
	}
	for i := range seen {
		if got := seen[i].Load(); got != "xxxxxx" {
			t.Errorf("after six changes at once, member %d has %q", i, got)
		}
	}

	guest, err := local.Add(t.Context(), dht.Guest)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := guest.OpenSetting("letters", func([]byte) {}); !errors.Is(err, kv.ErrDenied) {
		t.Errorf("a guest got %v", err)
	}

	// A peer that has stopped cannot ask the ring.
	stopped := local.Nodes()[0]
	stopped.Abort()
	var saved string
	if _, err := stopped.OpenSetting("letters", func(value []byte) { saved = string(value) }); err != nil || saved != "xxxxxx" {
		t.Errorf("the disk has %q (%v)", saved, err)
	}
}
