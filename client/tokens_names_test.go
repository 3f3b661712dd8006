package client_test

import (
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

func wantNames[T any](t *testing.T, items iter.Seq2[T, error], name func(T) string, want ...string) {
	t.Helper()
	var got []string
	for item, err := range items {
		got = append(got, name(must(item, err)))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTokensConfineRangesLocksAndLeases(t *testing.T) {
	t.Parallel()
	ctx, m := t.Context(), startMembers(t, 1)
	app := m.app(ring.Token{Name: "app", Prefix: "app/", KeyTTL: time.Hour})
	reader := m.app(ring.Token{Name: "reader", Prefix: "app/", ReadOnly: true})
	for _, name := range []string{"a", "app", "app/", "app/a", "app/b", "app/c", "z"} {
		must(m.owner.Put(ctx, name, nil))
		must(m.owner.Lease(ctx, kv.LeaseOp{Name: name, Holder: "of " + name, TTL: time.Hour}))
		check(m.owner.Leases().GrantLease(ctx, name, time.Hour))
	}
	key := func(i kv.Item) string { return i.Key }
	wantNames(t, reader.Range(ctx, kv.Range{Limit: 2}), key, "a", "b")
	wantNames(t, reader.Range(ctx, kv.Range{From: "b"}), key, "b", "c")
	wantNames(t, reader.Range(ctx, kv.Range{After: "a", Before: "c"}), key, "b")
	if e := must(pull(t, reader.WatchWith(ctx, "", kv.WatchOptions{Prefix: true, Initial: true}))()); e.Kind != kv.Present || e.Key != "a" {
		t.Errorf("the watch began with %v %q", e.Kind, e.Key)
	}

	wantNames(t, reader.Locks().ListLocks(ctx, ""), func(s kv.LockState) string { return s.Name }, "a", "b", "c")
	for _, s := range []kv.LockState{must(reader.Locks().ReadLock(ctx, "a")), must(pull(t, reader.Locks().WatchLock(ctx, "a"))())} {
		if s.Name != "a" || s.Holder != "of app/a" {
			t.Errorf("the lock is %+v", s)
		}
	}

	wantNames(t, reader.Leases().ListLeases(ctx, ""), func(s kv.LeaseState) string { return s.Name }, "a", "b", "c")
	fails(t, "another's lease", errOf(app.Do(ctx, kv.Op{Kind: kv.Put, Key: "k", Lease: "z"})), kv.ErrCondition)
	fails(t, "its renewal", app.Leases().RenewLease(ctx, "z"), kv.ErrCondition)
	fails(t, "a look at it", errOf(app.Leases().ReadLease(ctx, "z")), kv.ErrNotFound)
	check(app.Leases().RevokeLease(ctx, "z"))
	must(m.owner.Leases().ReadLease(ctx, "z"))
	must(app.Transact(ctx, kv.Txn{Then: []kv.Op{{Kind: kv.Put, Key: "k", Lease: "a"}, {Kind: kv.Touch, Key: "b"}}}))
	must(m.owner.Do(ctx, kv.Op{Kind: kv.Put, Key: "secret", Lease: "app/a"}))
	wantNames(t, reader.Leases().LeaseKeys(ctx, "a"), func(key string) string { return key }, "k")
	must(app.Do(ctx, kv.Op{Kind: kv.Put, Key: "k", KeepTTL: true}))
	if k := must(app.Do(ctx, kv.Op{Key: "k"})); k.TTL != 0 || !k.Leased {
		t.Errorf("a key does not go with its lease alone: %+v", k)
	}
	must(app.Put(ctx, "k", nil))
	for _, key := range []string{"k", "b"} {
		if must(app.Do(ctx, kv.Op{Key: key})).TTL == 0 {
			t.Errorf("%s has escaped its token's lifetime for keys", key)
		}
	}

	fails(t, "a reader's grant", reader.Leases().GrantLease(ctx, "new", time.Hour), kv.ErrDenied)
	fails(t, "a reader's renewal", reader.Leases().RenewLease(ctx, "a"), kv.ErrDenied)
	fails(t, "a reader's revocation", reader.Leases().RevokeLease(ctx, "a"), kv.ErrDenied)
	fails(t, "a reader's place in a queue", errOf(reader.Lock(ctx, "a", kv.LockOptions{})), kv.ErrDenied)
	fails(t, "a reader's removal", errOf(reader.RemovePrefix(ctx, "a", kv.RemoveOptions{})), kv.ErrDenied)
	fails(t, "an empty prefix", errOf(app.RemovePrefix(ctx, "", kv.RemoveOptions{})), kv.ErrInvalid)
	must(app.RemovePrefix(ctx, "", kv.RemoveOptions{All: true}))
	wantNames(t, m.owner.Range(ctx, kv.Range{}), key, "a", "app", "app/", "secret", "z")
}

func TestErrorsNameWhatATokenKnows(t *testing.T) {
	t.Parallel()
	ctx, m := t.Context(), startMembers(t, 1)
	app := m.app(ring.Token{Name: "app", Prefix: "app/"})
	must(m.owner.Lease(ctx, kv.LeaseOp{Name: "app/k", Holder: "app/holder", TTL: time.Hour}))
	present := kv.Txn{If: []kv.Compare{{Key: "k", If: kv.IfPresent}}}
	for _, c := range []struct {
		err  error
		want string
	}{
		{errOf(app.Get(ctx, "app/k")), `key not found: "app/k"`},
		{errOf(app.Open(ctx, kv.Op{Key: "k"})), `key not found: "k"`},
		{errOf(app.Write(ctx, kv.Op{Key: "k", If: kv.IfPresent}, strings.NewReader("v"), kv.UnknownSize)), `condition failed: "k" does`},
		{errOf(app.Transact(ctx, present)), `condition failed: compare 1, of "k",`},
		{errOf(app.Hold(ctx, []string{"k"}, func() kv.Txn { return present })), `condition failed: compare 1, of "k",`},
		{errOf(app.Lock(ctx, "k", kv.LockOptions{NoWait: true})), `condition failed: lock "k" is held by "app/holder"`},
		{app.Leases().RenewLease(ctx, "k"), `condition failed: lease "k" has`},
		{errOf(app.Leases().ReadLease(ctx, "k")), `lease "k" has ended`},
		{errOf(pull(t, app.Leases().LeaseKeys(ctx, "k"))()), `lease "k" has ended`},
		{errOf(app.Put(ctx, strings.Repeat("k", kv.MaxKey), nil)), "too large: the name has 4096 bytes; with this token, give at most 4092"},
	} {
		if c.err == nil || !strings.HasPrefix(c.err.Error(), c.want) {
			t.Errorf("got %v, want %s", c.err, c.want)
		}
	}
}
