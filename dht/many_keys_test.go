package dht_test

import (
	"bytes"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet"
)

// These keys are enough for the store to make bundles, which the simulator's does not.
func TestManyKeysSurviveAnImportAJoinRemovesAndACrash(t *testing.T) {
	t.Parallel()
	ctx, want := bounded(t), map[string]string{}
	source := testnet.ForTest(t, 1, dht.Config{}).Node(0)
	for group := range 14 {
		var txn kv.Txn
		for i := range 1000 {
			key := fmt.Sprintf("%d/%d", group, i)
			want[key] = key + strings.Repeat("v", 2*i)
			txn.Then = append(txn.Then, kv.Op{Kind: kv.Put, Key: key, Value: []byte(want[key])})
		}
		sure(source.Transact(ctx, txn))
	}
	var file bytes.Buffer
	sure(source.Export(ctx, &file))

	r := testnet.ForTest(t, 1, dht.Config{})
	sure(r.Node(0).Import(ctx, &file, kv.ImportOptions{}))
	joined := sure(r.Add(ctx, dht.Member))
	noError(t, r.Settle(ctx))
	noError(t, r.Node(0).Leave(ctx))
	if len(sure(filepath.Glob(filepath.Join(r.Dir(1), "state", "large", "*-800000??")))) == 0 {
		t.Fatal("the peer that joined has no bundles")
	}
	sure(joined.RemovePrefix(ctx, "3/", kv.RemoveOptions{}))
	maps.DeleteFunc(want, func(key, _ string) bool { return strings.HasPrefix(key, "3/") })
	want["5/5"] = "changed"
	sure(joined.Put(ctx, "5/5", []byte(want["5/5"])))
	r.Kill(1)

	restarted, got := sure(r.Restart(ctx, 1)), map[string]string{}
	for item, err := range restarted.Range(ctx, kv.Range{Values: true}) {
		noError(t, err)
		got[item.Key] = string(item.Value)
	}
	if !maps.Equal(got, want) {
		t.Fatalf("it has %d keys, want %d, or their values differ", len(got), len(want))
	}
}
