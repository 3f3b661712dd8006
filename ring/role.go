package ring

import (
	"fmt"
	"slices"
	"time"
)

// Role is what a peer may do in its ring. Each role includes the later ones.
type Role uint8

// The roles. All but Member are guests.
const (
	// Member holds replicas, is a home, invites and evicts.
	Member Role = iota
	// Guest reads and writes keys, and uses the cache.
	Guest
	// ReadOnly reads keys, and uses the cache.
	ReadOnly
	// CacheOnly uses the cache.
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

// DefaultExpiry is how long a ticket admits peers unless told otherwise.
const DefaultExpiry = 24 * time.Hour

// Invitation holds the limits of a ticket.
type Invitation struct {
	// Expires is how long the ticket admits peers. Those that joined stay.
	Expires time.Duration `json:"expires,omitempty"`
	// Role is the most that its holders may do.
	Role Role `json:"role"`
}
