package wire

import (
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
)

func init() { register[Epochs](13) }

// Limits that keep the epochs of a ring within a hello.
const (
	MaxRoster = 4096
	MaxEpochs = 512
	MaxHeads  = 8
)

// Epoch is a new key of the ring, made when a member is evicted.
type Epoch struct {
	Key PublicKey
	// Roster holds a digest for each peer that remains, in order.
	Roster []guid.ID
	// Past has the signature of each key that this one replaces, the first key of the ring too.
	Past []Endorsement
	// Own is Key's signature, and Author that of the member who made the epoch.
	Own    Signature
	Author Endorsement
}

// Code implements codec.Coder.
func (m *Epoch) Code(c *codec.Codec) {
	codeArray(c, m.Key[:])
	codec.Slice(c, &m.Roster, MaxRoster, (*codec.Codec).ID)
	codec.List(c, &m.Past, MaxEpochs)
	codeArray(c, m.Own[:])
	m.Author.Code(c)
}

// Endorsement is a signature with its key.
type Endorsement struct {
	Key       PublicKey
	Signature Signature
}

// Code implements codec.Coder.
func (m *Endorsement) Code(c *codec.Codec) {
	codeArray(c, m.Key[:])
	codeArray(c, m.Signature[:])
}

// Epochs adds to what the receiver knows of the ring's keys.
type Epochs struct {
	// Heads are the epochs that no other replaces. There are two only after two
	// members have evicted at the same time.
	Heads []Epoch
	// Secrets are the seeds of all epochs' keys. Only members that remain get them.
	Secrets [][]byte
	// Pass is an epoch's signature for a peer that it has admitted.
	Pass []byte
}

// Code implements codec.Coder.
func (m *Epochs) Code(c *codec.Codec) {
	codec.List(c, &m.Heads, MaxHeads)
	codec.Slice(c, &m.Secrets, MaxEpochs+MaxHeads, (*codec.Codec).Bytes)
	c.Bytes(&m.Pass)
}
