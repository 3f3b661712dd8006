package tokens

import (
	"context"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

// Token returns what the token allows.
func (g *Grant) Token() ring.Token { return g.token }

// Channel returns the ring's name for a channel of this token.
func (g *Grant) Channel(name string, publishes bool) (string, error) {
	return g.resolve(name, publishes)
}

// Hold implements kv.Holder. A read-only token holds up no writer.
func (g *Grant) Hold(ctx context.Context, keys []string, decide func() kv.Txn) (kv.TxnResult, error) {
	holder, ok := g.peer.(kv.Holder)
	if !ok || g.token.ReadOnly {
		return g.Transact(ctx, decide())
	}
	var refusal error
	held := make([]string, len(keys))
	for i, key := range keys {
		held[i], refusal = g.resolve(key, true)
		if refusal != nil {
			return kv.TxnResult{}, refusal
		}
	}
	result, err := holder.Hold(ctx, held, func() (txn kv.Txn) {
		txn, refusal = g.confineTxn(decide())
		return txn
	})
	if refusal != nil {
		return kv.TxnResult{}, refusal
	}
	return result, g.explain(err)
}
