package tokens

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pubsub"
	"github.com/kringle/kringle/ring"
)

var (
	errEnded    = fmt.Errorf("%w: the token was revoked or has expired; get another from `peer token create`", kv.ErrDenied)
	errReadOnly = fmt.Errorf("%w: this token is read-only", kv.ErrDenied)
	errKeysOnly = fmt.Errorf("%w: an application's token cannot export or import; use the peer's own token", kv.ErrDenied)
	errNoName   = fmt.Errorf("%w: the name is empty; give at least one byte", kv.ErrInvalid)
	errChanging = fmt.Errorf("%w: the key was made or removed meanwhile; try again", kv.ErrUnavailable)
)

// Grant is the ring's keys, locks and channels as one token sees them. It does not
// embed the peer, so that nothing which is added there passes unchecked.
type Grant struct {
	token  ring.Token
	peer   Peer
	life   context.Context
	revoke context.CancelFunc
}

var (
	_ kv.Database = (*Grant)(nil)
	_ pubsub.Bus  = (*Grant)(nil)
)

func newGrant(peer Peer, t ring.Token) *Grant {
	g := &Grant{token: t, peer: peer}
	if t.Expires.IsZero() {
		g.life, g.revoke = context.WithCancel(context.Background())
	} else {
		g.life, g.revoke = context.WithDeadline(context.Background(), t.Expires)
	}
	return g
}

// Name returns the token's name.
func (g *Grant) Name() string { return g.token.Name }

// OnEnd has f called when the token is revoked or expires, unless stop comes first.
// Servers close the token's connections with it.
func (g *Grant) OnEnd(f func()) (stop func() bool) { return context.AfterFunc(g.life, f) }

func (g *Grant) check() error {
	// A timer does not count the time that the machine has slept, so the clock is read too.
	if g.life.Err() != nil || !g.token.Expires.IsZero() && time.Now().After(g.token.Expires) {
		return errEnded
	}
	return nil
}

func (g *Grant) mayWrite() error {
	if g.token.ReadOnly {
		return errReadOnly
	}
	return g.check()
}

// resolve returns the ring's name for a key, lock, lease or channel of this token.
func (g *Grant) resolve(name string, writes bool) (string, error) {
	switch {
	case writes && g.token.ReadOnly:
		return "", errReadOnly
	case name == "":
		return "", errNoName
	case len(g.token.Prefix)+len(name) > kv.MaxKey:
		return "", g.errLongName(name)
	}
	return g.token.Prefix + name, g.check()
}

// confine returns the operation that the ring is to run.
func (g *Grant) confine(op kv.Op) (_ kv.Op, err error) {
	op.Key, err = g.resolve(op.Key, op.Kind != kv.Get && op.Kind != kv.Stat)
	if op.Lease != "" {
		op.Lease = g.token.Prefix + op.Lease
	}
	if !g.needsLifetime(op) {
		return op, err
	}
	if op.KeepTTL && op.If == kv.IfAbsent && op.TTL == 0 {
		op.KeepTTL = false // A new key has no lifetime to keep.
	}
	if op.TTL == 0 && !op.KeepTTL && (op.Kind == kv.Put || op.Kind == kv.Add || op.Kind == kv.Touch) {
		op.TTL = g.token.KeyTTL
	}
	return op, err
}

// needsLifetime is false for a write that names a time of expiry or a lease. The key of a
// lease must stay for as long as its program runs.
func (g *Grant) needsLifetime(op kv.Op) bool {
	return g.token.KeyTTL > 0 && op.ExpireAt == 0 && op.Lease == ""
}

// mayLastForever reports whether op would make a key without a lifetime, if it is absent.
// Such a put is made as one of two: for a key that is present, or for one that is absent.
func (g *Grant) mayLastForever(op kv.Op) bool {
	return g.needsLifetime(op) && op.KeepTTL && op.If == kv.Always
}

func ifPresent(op kv.Op) kv.Op {
	op.If = kv.IfPresent
	return op
}

func (g *Grant) ifAbsent(op kv.Op) kv.Op {
	op.If, op.KeepTTL, op.TTL = kv.IfAbsent, false, g.token.KeyTTL
	return op
}

// unconditional hides a condition that the caller never made.
func unconditional(r kv.Result, err error) (kv.Result, error) {
	if errors.Is(err, kv.ErrCondition) {
		return kv.Result{}, errChanging
	}
	return r, err
}
