// Package guid holds the 128-bit identifiers that name peers and keys, and the
// arithmetic of the ring that they lie on.
package guid

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"strings"
)

const (
	// Size is the length of an ID in bytes.
	Size = 16
	// Digits is the length of an ID in hex digits.
	Digits = 32
	// Base is the number of values that a digit takes.
	Base = 16
)

// ID is a point on a ring of 2^128 points.
type ID struct{ Hi, Lo uint64 }

// Of returns the ID of a key or a public key: the first half of its SHA-256.
func Of(data []byte) ID {
	sum := sha256.Sum256(data)
	return FromBytes([Size]byte(sum[:Size]))
}

// Random draws an ID uniformly.
func Random(r *rand.Rand) ID { return ID{r.Uint64(), r.Uint64()} }

// FromBytes reads a big-endian ID.
func FromBytes(b [Size]byte) ID {
	return ID{binary.BigEndian.Uint64(b[:8]), binary.BigEndian.Uint64(b[8:])}
}

// Parse reads 32 hex digits in either case, ignoring space around them.
func Parse(s string) (ID, error) {
	b, err := hex.DecodeString(strings.TrimSpace(s))
	if err != nil || len(b) != Size {
		return ID{}, fmt.Errorf("%q is not a GUID: give all %d hex digits", s, Digits)
	}
	return FromBytes([Size]byte(b)), nil
}

// Bytes returns the big-endian form.
func (a ID) Bytes() (b [Size]byte) {
	binary.BigEndian.PutUint64(b[:8], a.Hi)
	binary.BigEndian.PutUint64(b[8:], a.Lo)
	return b
}

// String returns all 32 hex digits.
func (a ID) String() string {
	b := a.Bytes()
	return hex.EncodeToString(b[:])
}

// Short returns the first 8 hex digits, for people to read.
func (a ID) Short() string { return a.String()[:8] }

// MarshalText writes the form of String.
func (a ID) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText reads what Parse reads.
func (a *ID) UnmarshalText(text []byte) (err error) {
	*a, err = Parse(string(text))
	return err
}

// IsZero reports whether a is the zero ID, which no peer has.
func (a ID) IsZero() bool { return a == ID{} }

// Digit returns hex digit i, counted from the most significant.
func (a ID) Digit(i int) int {
	half := a.Hi
	if i >= Digits/2 {
		half, i = a.Lo, i-Digits/2
	}
	return int(half>>(60-4*i)) & (Base - 1)
}

// SharedPrefix counts the leading hex digits that a and b have in common.
func (a ID) SharedPrefix(b ID) int {
	if x := a.Hi ^ b.Hi; x != 0 {
		return bits.LeadingZeros64(x) / 4
	}
	return Digits/2 + bits.LeadingZeros64(a.Lo^b.Lo)/4
}

// Compare orders IDs as numbers.
func (a ID) Compare(b ID) int {
	if a.Hi != b.Hi {
		return cmp.Compare(a.Hi, b.Hi)
	}
	return cmp.Compare(a.Lo, b.Lo)
}

// Less reports whether a is the smaller number.
func (a ID) Less(b ID) bool { return a.Hi < b.Hi || a.Hi == b.Hi && a.Lo < b.Lo }

// Add returns a+b around the ring.
func (a ID) Add(b ID) ID {
	lo, carry := bits.Add64(a.Lo, b.Lo, 0)
	return ID{a.Hi + b.Hi + carry, lo}
}

// Sub returns a-b around the ring: the way clockwise from b to a.
func (a ID) Sub(b ID) ID {
	lo, borrow := bits.Sub64(a.Lo, b.Lo, 0)
	return ID{a.Hi - b.Hi - borrow, lo}
}

// Half returns a/2.
func (a ID) Half() ID { return ID{a.Hi >> 1, a.Lo>>1 | a.Hi<<63} }

// Fraction returns a as a share of the whole ring.
func (a ID) Fraction() float64 { return float64(a.Hi)/(1<<64) + float64(a.Lo)/(1<<128) }

// Distance returns the shorter way around the ring between a and b.
func (a ID) Distance(b ID) ID {
	d := a.Sub(b)
	if d.Hi>>63 == 1 {
		return b.Sub(a)
	}
	return d
}

// Nearer orders x and y by their distance to a. The smaller ID wins a tie, so
// that all peers agree on a key's root.
func (a ID) Nearer(x, y ID) int {
	if c := a.Distance(x).Compare(a.Distance(y)); c != 0 {
		return c
	}
	return x.Compare(y)
}
