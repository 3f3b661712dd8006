package dht_test

import (
	"bytes"
	"testing"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet"
)

func TestReadOnlyGuestExportsAQuietRing(t *testing.T) {
	t.Parallel()
	ctx, r := bounded(t), testnet.ForTest(t, 1, dht.Config{})
	guest := sure(r.Add(ctx, dht.ReadOnly))
	sure(r.Node(0).Put(ctx, "large", make([]byte, 2*kv.MaxInline)))
	for _, o := range []kv.ExportOptions{{}, {KeyByKey: true}} {
		if totals := sure(guest.ExportWith(ctx, new(bytes.Buffer), o)); totals != (kv.Totals{Keys: 1, Bytes: 2 * kv.MaxInline}) {
			t.Errorf("with %+v it exported %+v", o, totals)
		}
	}
}
