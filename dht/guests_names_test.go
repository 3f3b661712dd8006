package dht

import (
	"errors"
	"iter"
	"testing"
	"time"

	"github.com/kringle/kringle/kv"
)

func firstError[T any](items iter.Seq2[T, error]) error {
	for _, err := range items {
		return err
	}
	return errors.New("there is no item")
}

func onlyError[T any](_ T, err error) error { return err }

func TestGuestsUseRangesLocksAndLeasesAsTheirRolesAllow(t *testing.T) {
	for _, role := range []Role{Guest, ReadOnly, CacheOnly} {
		ctx, member, guest := memberAndGuest(t, role)
		leased := kv.Op{Kind: kv.Put, Key: "k", Lease: "l"}
		err := errors.Join(member.Leases().GrantLease(ctx, "l", time.Hour), onlyError(member.Do(ctx, leased)),
			onlyError(member.Lease(ctx, kv.LeaseOp{Name: "held", Holder: "member", TTL: time.Hour})))
		if err != nil {
			t.Fatal(err)
		}
		judge := func(least Role, outcomes ...error) {
			t.Helper()
			for i, err := range outcomes {
				if allowed := role.Includes(least); allowed && err != nil || !allowed && !errors.Is(err, kv.ErrDenied) {
					t.Errorf("a %v's call %d: %v", role, i, err)
				}
			}
		}
		judge(ReadOnly,
			firstError(guest.Range(ctx, kv.Range{Values: true})),
			firstError(guest.WatchWith(ctx, "", kv.WatchOptions{Prefix: true, Initial: true})),
			onlyError(guest.Transact(ctx, kv.Txn{Then: []kv.Op{{Key: "k"}, {Key: "other"}}})),
			onlyError(guest.Locks().ReadLock(ctx, "held")),
			firstError(guest.Locks().ListLocks(ctx, "")),
			firstError(guest.Locks().WatchLock(ctx, "held")),
			onlyError(guest.Leases().ReadLease(ctx, "l")),
			firstError(guest.Leases().ListLeases(ctx, "")),
			firstError(guest.Leases().LeaseKeys(ctx, "l")),
		)
		judge(Guest,
			onlyError(guest.Lease(ctx, kv.LeaseOp{Step: kv.Queue, Name: "free", Holder: "guest", TTL: time.Hour})),
			onlyError(guest.Lease(ctx, kv.LeaseOp{Step: kv.SetNote, Name: "held", Holder: "member", Note: "changed"})),
			onlyError(guest.Hold(ctx, []string{"k"}, func() kv.Txn { return kv.Txn{} })),
			guest.Leases().GrantLease(ctx, "new", time.Hour),
			guest.Leases().RenewLease(ctx, "l"),
			onlyError(guest.Do(ctx, leased)),
			onlyError(guest.RemovePrefix(ctx, "k", kv.RemoveOptions{})),
			guest.Leases().RevokeLease(ctx, "l"),
		)
	}
}
