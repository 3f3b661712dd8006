// Package trust decides who belongs to a ring: keys, credentials, tickets and
// bans. It touches no network.
package trust

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/binary"
	"fmt"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

// Key is a private key, of a peer or of a ring.
type Key ed25519.PrivateKey

// NewKey draws a key.
func NewKey() Key {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return Key(ed25519.NewKeyFromSeed(seed))
}

// Public returns the public half.
func (k Key) Public() wire.PublicKey { return wire.PublicKey(k[ed25519.SeedSize:]) }

func (k Key) seed() []byte { return k[:min(len(k), ed25519.SeedSize)] }

func (k Key) sign(text []byte) wire.Signature {
	return wire.Signature(ed25519.Sign(ed25519.PrivateKey(k), text))
}

func keyFromSeed(seed []byte) Key {
	if len(seed) != ed25519.SeedSize {
		return nil
	}
	return Key(ed25519.NewKeyFromSeed(seed))
}

// Random draws a number that nobody can guess.
func Random() uint64 {
	var b [8]byte
	rand.Read(b[:])
	return binary.BigEndian.Uint64(b[:])
}

// Identity is a peer's key and its proof of belonging to one ring.
type Identity struct {
	Key        Key
	Ring       wire.PublicKey
	Credential wire.Credential
	// Replicas is the ring's number of copies of each key.
	Replicas int
	// secret is the ring's key, which only members hold.
	secret Key
}

// Found makes a new ring, and its first member.
func Found(replicas int) *Identity {
	secret := NewKey()
	id := &Identity{Key: NewKey(), Ring: secret.Public(), Replicas: replicas, secret: secret}
	id.Credential = id.Admit(id.Key.Public(), ring.Member, 0).Credential
	return id
}

// Admitted makes the identity of a joiner. It reports whether the admission is sound.
func Admitted(key Key, ringKey wire.PublicKey, a *wire.Admission) (*Identity, bool) {
	id := &Identity{Key: key, Ring: ringKey, Credential: a.Credential, Replicas: a.Replicas, secret: keyFromSeed(a.Secret)}
	return id, id.sound()
}

func (id *Identity) sound() bool {
	if id.Key == nil || id.Replicas < 1 || !Vouches(id.Ring, id.ID(), id.Credential) {
		return false
	}
	return id.Role() != ring.Member || id.secret != nil && id.secret.Public() == id.Ring
}

// ID returns the peer's GUID.
func (id *Identity) ID() guid.ID { return id.Key.Public().ID() }

// Role returns what the peer may do.
func (id *Identity) Role() ring.Role { return id.Credential.Role }

// Admit gives a role to the holder of a key. Only a member may call it.
func (id *Identity) Admit(key wire.PublicKey, role ring.Role, ticket uint64) *wire.Admission {
	a := &wire.Admission{Credential: wire.Credential{Role: role, Ticket: ticket}, Replicas: id.Replicas}
	a.Credential.Signature = id.secret.sign(credentialText(key.ID(), a.Credential))
	if role == ring.Member {
		a.Secret = id.secret.seed()
	}
	return a
}

// Code implements codec.Coder. It refuses to read an identity that does not verify.
func (id *Identity) Code(c *codec.Codec) {
	seed, ringKey := id.Key.seed(), wire.Claim{Key: id.Ring}
	a := wire.Admission{Credential: id.Credential, Secret: id.secret.seed(), Replicas: id.Replicas}
	c.Bytes(&seed)
	ringKey.Code(c)
	a.Code(c)
	if c.Reading() {
		read, ok := Admitted(keyFromSeed(seed), ringKey.Key, &a)
		c.Require(ok)
		*id = *read
	}
}

// Vouches reports whether a ring has given the credential to that very peer.
func Vouches(ringKey wire.PublicKey, peer guid.ID, c wire.Credential) bool {
	return ed25519.Verify(ringKey[:], credentialText(peer, c), c.Signature[:])
}

// Each kind of signed text has a prefix of its own, so that none passes for another.
func credentialText(peer guid.ID, c wire.Credential) []byte {
	c.Signature = wire.Signature{}
	return codec.Append([]byte("kringle credential "+peer.String()), &c)
}

func addressText(a wire.Address) []byte {
	a.Signature = wire.Signature{}
	return codec.Append([]byte("kringle address "), &a)
}

// SignAddress makes the record that tells other peers where k's holder listens.
func (k Key) SignAddress(serial uint64, multiaddrs []string) *wire.Address {
	a := &wire.Address{Key: k.Public(), Serial: serial, Multiaddrs: multiaddrs}
	a.Signature = k.sign(addressText(*a))
	return a
}

// Genuine reports whether a record was signed by the peer that it is about.
func Genuine(a *wire.Address) bool {
	return ed25519.Verify(a.Key[:], addressText(*a), a.Signature[:])
}

func bindingText(own, other string) []byte {
	return fmt.Appendf(nil, "kringle host %q to %q", own, other)
}

// Bind says that k's holder runs on the Host own. It names the Host at the other
// end too, so that it is of no use towards any third.
func (k Key) Bind(own, other string) *wire.Binding {
	return &wire.Binding{Key: k.Public(), Signature: k.sign(bindingText(own, other))}
}

// Bound reports whether b is what Bind made for these Hosts.
func Bound(b *wire.Binding, own, other string) bool {
	return ed25519.Verify(b.Key[:], bindingText(own, other), b.Signature[:])
}
