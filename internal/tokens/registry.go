// Package tokens keeps the tokens that applications use on any member of a ring, and
// confines each to what it allows. The ring holds only their hashes.
package tokens

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/kringle/kringle/internal/access"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pubsub"
	"github.com/kringle/kringle/ring"
)

// Peer is what a Registry needs of its member. *dht.Node is one.
type Peer interface {
	kv.Database
	pubsub.Bus
	OpenSetting(name string, apply func(value []byte)) (ring.Setting, error)
}

// record is the ring's setting.
type record struct {
	// Authority is the secret of the ring's certificate authority.
	Authority string  `json:"authority"`
	Tokens    []entry `json:"tokens"`
}

type entry struct {
	Name     string        `json:"name"`
	Hash     string        `json:"hash"`
	Prefix   []byte        `json:"prefix,omitempty"`
	ReadOnly bool          `json:"read_only,omitempty"`
	KeyTTL   time.Duration `json:"key_ttl_ns,omitempty"`
	Expires  time.Time     `json:"expires,omitzero"`
}

func (e entry) token() ring.Token {
	return ring.Token{Name: e.Name, Prefix: string(e.Prefix), ReadOnly: e.ReadOnly, KeyTTL: e.KeyTTL, Expires: e.Expires}
}

func parse(value []byte) (r record, err error) {
	if len(value) > 0 {
		err = json.Unmarshal(value, &r)
	}
	return r, err
}

// Registry is one member's view of the ring's tokens. It is safe for concurrent use.
type Registry struct {
	peer    Peer
	log     *slog.Logger
	setting ring.Setting
	// reading guards readAt, which is when an unknown token last made this member ask the ring.
	reading singleflight.Group
	readAt  time.Time

	mu        sync.RWMutex
	record    record
	authority *access.Authority
	// grants has the tokens by their hashes.
	grants map[string]*Grant
}

// Open follows the ring's tokens on a member.
func Open(peer Peer, log *slog.Logger) (r *Registry, err error) {
	r = &Registry{peer: peer, log: log}
	if r.setting, err = peer.OpenSetting("tokens", r.apply); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Registry) apply(value []byte) {
	next, err := parse(value)
	if err != nil {
		r.log.Error("the ring's tokens are unreadable, so none is accepted", "err", err)
		next = record{}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if next.Authority != r.record.Authority {
		r.authority, _ = access.NewRingAuthority(next.Authority) // It is nil without a secret.
	}
	grants := map[string]*Grant{}
	for _, e := range next.Tokens {
		grants[e.Hash] = r.grants[e.Hash]
		if grants[e.Hash] == nil {
			grants[e.Hash] = newGrant(r.peer, e.token())
		}
	}
	for hash, g := range r.grants {
		if grants[hash] == nil {
			g.revoke()
		}
	}
	r.record, r.grants = next, grants
}

// Authority returns the ring's certificate authority, or nil before the first token.
// A nil Registry has none.
func (r *Registry) Authority() *access.Authority {
	if r == nil {
		return nil
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.authority
}

// Grant returns what a secret allows, or nil if it is no valid token. A nil
// Registry, which is a guest's, knows none.
func (r *Registry) Grant(ctx context.Context, secret string) *Grant {
	token, err := access.ParseAppToken(secret)
	if r == nil || err != nil {
		return nil
	}
	g := r.find(token)
	if g == nil {
		r.catchUp(ctx)
		g = r.find(token)
	}
	if g == nil || g.check() != nil {
		return nil
	}
	return g
}

func (r *Registry) find(token access.AppToken) *Grant {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.grants[hex.EncodeToString(token.Hash[:])]
}

// catchUp asks the ring, in case this member missed a new token. It does so once a
// second at most, as anyone can bring unknown tokens.
func (r *Registry) catchUp(ctx context.Context) {
	_, _, _ = r.reading.Do("", func() (any, error) {
		if time.Since(r.readAt) < time.Second {
			return nil, nil
		}
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		err := r.setting.Refresh(ctx)
		r.readAt = time.Now()
		return nil, err
	})
}

var goodName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

const maxPrefix = kv.MaxKey / 4

func check(t ring.Token) error {
	switch {
	case len(t.Name) > 64 || !goodName.MatchString(t.Name):
		return fmt.Errorf("%w: a token's name has 1 to 64 letters, digits, dots, dashes or underscores, and starts with a letter or digit", kv.ErrInvalid)
	case len(t.Prefix) > maxPrefix:
		return fmt.Errorf("%w: a prefix has at most %d bytes", kv.ErrInvalid, maxPrefix)
	case t.KeyTTL < 0 || t.KeyTTL > kv.MaxTTL:
		return fmt.Errorf("%w: a key's lifetime is at most 100 years", kv.ErrInvalid)
	case !t.Expires.IsZero() && time.Until(t.Expires) <= 0:
		return fmt.Errorf("%w: the token would have expired already, by this peer's clock", kv.ErrInvalid)
	}
	return nil
}

func (r *Registry) change(ctx context.Context, edit func(*record) error) error {
	return r.setting.Change(ctx, func(old []byte) ([]byte, error) {
		rec, err := parse(old)
		if err != nil {
			return nil, err
		}
		if err := edit(&rec); err != nil {
			return nil, err
		}
		return json.Marshal(rec)
	})
}

func (rec *record) index(name string) int {
	return slices.IndexFunc(rec.Tokens, func(e entry) bool { return e.Name == name })
}

// Create returns the secret of a new token, which cannot be had again.
func (r *Registry) Create(ctx context.Context, t ring.Token) (secret string, err error) {
	if err := check(t); err != nil {
		return "", err
	}
	err = r.change(ctx, func(rec *record) error {
		if rec.index(t.Name) >= 0 {
			return fmt.Errorf("%w: there is a token named %q; revoke it first, or choose another name", kv.ErrCondition, t.Name)
		}
		rec.Authority = cmp.Or(rec.Authority, rand.Text())
		authority, err := access.NewRingAuthority(rec.Authority)
		if err != nil {
			return err
		}
		secret = authority.NewAppToken()
		token, err := access.ParseAppToken(secret)
		rec.Tokens = append(rec.Tokens, entry{t.Name, hex.EncodeToString(token.Hash[:]), []byte(t.Prefix), t.ReadOnly, t.KeyTTL, t.Expires})
		return err
	})
	if err != nil {
		return "", err
	}
	return secret, nil
}

// Revoke ends a token.
func (r *Registry) Revoke(ctx context.Context, name string) error {
	return r.change(ctx, func(rec *record) error {
		i := rec.index(name)
		if i < 0 {
			return fmt.Errorf("%w: there is no token named %q; see `peer token list`", kv.ErrInvalid, name)
		}
		rec.Tokens = slices.Delete(rec.Tokens, i, i+1)
		return nil
	})
}

// List returns the tokens as the ring has them now, the oldest first.
func (r *Registry) List(ctx context.Context) (list []ring.Token, err error) {
	if err := r.setting.Refresh(ctx); err != nil {
		return nil, err
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, e := range r.record.Tokens {
		list = append(list, e.token())
	}
	return list, nil
}
