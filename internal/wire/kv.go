package wire

import (
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/kv"
)

// CodeOp codes the fields that every operation has. Logs and released clients rely on
// this order, so a new field gets a tag in Op instead.
func CodeOp(c *codec.Codec, op *kv.Op) {
	codec.Uint(c, &op.Kind)
	c.String(&op.Key)
	c.Bytes(&op.Value)
	codec.Uint(c, &op.If)
	codec.Uint(c, &op.Version)
	codec.Int(c, &op.TTL)
	codec.Int(c, &op.Delta)
	c.Flags(&op.KeepTTL, &op.Stale)
}

// CodeResult is CodeOp for results.
func CodeResult(c *codec.Codec, r *kv.Result) {
	c.Bytes(&r.Value)
	codec.Uint(c, &r.Version)
	codec.Int(c, &r.Size)
	codec.Int(c, &r.TTL)
	codec.Int(c, &r.Number)
	c.Flags(&r.Existed)
}
