package wire

import (
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
	"github.com/kringle/kringle/kv"
)

// Names makes a Scan of users' keys go in the order of their names. Its page has keys of
// the arc that holds the Op's From, at that position or later. The Result's Version is the
// arc's when the page was read, and its Next is where the next page starts.
type Names struct {
	// From is the least name. All are below Before, unless that is empty.
	From, Before string
	// Last is the last position that counts.
	Last uint64
	// Bytes is about the most that a page should hold. A longer value is left out.
	Bytes uint32
}

// Has reports whether a name lies between the bounds.
func (n *Names) Has(name string) bool { return name >= n.From && (n.Before == "" || name < n.Before) }

// Fields implements field.Lister.
func (n *Names) Fields(c *codec.Codec) {
	field.String(c, 1, &n.From)
	field.String(c, 2, &n.Before)
	field.Uint(c, 3, &n.Last)
	field.Uint(c, 4, &n.Bytes)
	c.Require(len(n.From) <= kv.MaxKey+1 && len(n.Before) <= kv.MaxKey)
}
