package dht_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet"
)

func TestEvictingAMemberChangesTheKeyAndEvictingAGuestDoesNot(t *testing.T) {
	t.Parallel()
	ctx := bounded(t)
	r := testnet.ForTest(t, 5, dht.Config{})
	a, victim := r.Node(0), r.Node(4)
	join := func(ticket string, guest bool) (*dht.Node, error) {
		n, err := dht.Start(ctx, dht.Config{Dir: t.TempDir(), Listen: loopback, Join: ticket, Guest: guest})
		if err != nil {
			return nil, err
		}
		t.Cleanup(n.Abort)
		return n, n.WaitReady(ctx)
	}
	old := sure(victim.Invite(ctx, dht.Invitation{}))
	noError(t, a.Evict(ctx, sure(join(old, true)).ID()))
	guest := sure(join(old, true))
	eachSeed(t, guest, kv.Put)

	r.Kill(3)
	noError(t, r.Settle(ctx))
	noError(t, a.Evict(ctx, victim.ID()))
	for i := range 3 {
		if _, err := os.Stat(filepath.Join(r.Node(i).Dir(), "epochs")); err != nil {
			t.Errorf("Evict has returned before peer %d has the epoch on disk", i)
		}
	}
	waitStopped(t, victim)
	if _, err := join(old, false); !errors.Is(err, dht.ErrTicket) {
		t.Errorf("a ticket from before: %v", err)
	}
	eachSeed(t, guest, kv.Get)

	noError(t, sure(r.Restart(ctx, 3)).WaitReady(ctx))
	var ticket string
	waitUntil(t, "the member that was down has heard, and can invite", func() bool {
		if len(sure(r.Node(3).Status(ctx)).LeafSet) == 0 {
			return false
		}
		ticket, _ = r.Node(3).Invite(ctx, dht.Invitation{})
		return ticket != ""
	})
	eachSeed(t, sure(join(ticket, false)), kv.Get)
}
