package wire

import "github.com/kringle/kringle/internal/codec"

func init() { register[Volunteer](95) }

// Volunteer tells an arc's voters of a peer that should hold it, and that they may not see.
type Volunteer struct{ Arc Arc }

// Code implements codec.Coder.
func (m *Volunteer) Code(c *codec.Codec) { m.Arc.Code(c) }
