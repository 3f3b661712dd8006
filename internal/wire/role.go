package wire

import (
	"fmt"
	"slices"

	"github.com/kringle/kringle/internal/codec"
)

// Role is what a peer may do in its ring. Each role includes the later ones.
type Role uint8

// The roles. All but Member are guests, which hold no replica and are no home.
const (
	Member Role = iota
	Guest
	ReadOnly
	CacheOnly
)

var roleNames = []string{"member", "guest", "read-only", "cache-only"}

// Includes reports whether r may do all that other may.
func (r Role) Includes(other Role) bool { return r <= other }

// Valid reports whether r is one of the roles.
func (r Role) Valid() bool { return r <= CacheOnly }

func (r Role) String() string {
	if !r.Valid() {
		return fmt.Sprintf("role %d", uint8(r))
	}
	return roleNames[r]
}

// MarshalText writes the form of String.
func (r Role) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads the form of String.
func (r *Role) UnmarshalText(text []byte) error {
	i := slices.Index(roleNames, string(text))
	if i < 0 {
		return fmt.Errorf("%q is not a role: give one of %q", text, roleNames)
	}
	*r = Role(i)
	return nil
}

// Code implements codec.Coder.
func (r *Role) Code(c *codec.Codec) {
	codec.Uint(c, r)
	c.Require(r.Valid())
}
