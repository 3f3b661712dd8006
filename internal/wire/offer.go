package wire

import (
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
)

// MaxOffer bounds the GUIDs that a joiner offers.
const MaxOffer = 256

func init() {
	register[Offer](10)
	register[Reserve](26)
	register[Bid](29)
}

// Offer lists the GUIDs whose keys a joining member has drawn. The admitting member
// answers with an Offer of the one that it has chosen.
type Offer struct{ GUIDs []guid.ID }

// Code implements codec.Coder.
func (m *Offer) Code(c *codec.Codec) { codec.Slice(c, &m.GUIDs, MaxOffer, (*codec.Codec).ID) }

// Bid is the payload of a RouteRate that also reserves its key for a joiner, if the key is
// rated at least that high.
type Bid struct{ Least uint64 }

// Code implements codec.Coder.
func (m *Bid) Code(c *codec.Codec) { codec.Uint(c, &m.Least) }

// Reserve says that a peer is about to join.
type Reserve struct{ Joiner guid.ID }

// Code implements codec.Coder.
func (m *Reserve) Code(c *codec.Codec) { c.ID(&m.Joiner) }
