package dht_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet"
)

func TestLargeValuesComeBackWithTheLostPeer(t *testing.T) {
	t.Parallel()
	ctx, r := bounded(t), testnet.ForTest(t, 3, dht.Config{Replicas: 1, ReplaceAfter: time.Hour})
	n, lost := r.Node(0), r.Node(2).ID()
	value := bytes.Repeat([]byte("0123456789abcdef"), 4*kv.MaxInline/16)
	// Chunks fall by chance, so this goes on until the lost peer has some of a
	// value whose key is elsewhere, and the others some of a value whose key it has.
	var keys []string
	held := func() (bytes int64) { return sure(r.Node(2).Status(ctx)).Counts.Bytes }
	for hasKey, hasChunk := false, false; !hasKey || !hasChunk; {
		key, before := fmt.Sprint("large-", len(keys)), held()
		keys = append(keys, key)
		sure(n.Put(ctx, key, value))
		own, share := slices.Contains(sure(n.Locate(ctx, key)).Replicas, lost), held()-before
		hasKey = hasKey || own && share < 3*kv.MaxInline
		hasChunk = hasChunk || !own && share > kv.MaxInline/2
	}
	r.Kill(2)
	var plan []dht.Outage
	waitUntil(t, "there is a plan", func() bool { plan, _ = n.PlanRecovery(ctx); return len(plan) > 0 })
	sure(n.Recover(ctx, plan))

	damaged := 0
	for e, err := range n.Damaged(ctx) {
		noError(t, err)
		_, err = n.Get(ctx, e.Key)
		wantKind(t, err, kv.ErrUnavailable)
		damaged++
	}
	_, err := n.Export(ctx, io.Discard)
	wantKind(t, err, kv.ErrUnavailable)
	// Stranded also sweeps.
	skipped, stranded := sure(n.ExportIntact(ctx, io.Discard)).Skipped, sure(n.Stranded(ctx, false))
	if damaged == 0 || skipped != int64(damaged) || stranded == 0 {
		t.Fatalf("%d values are damaged, %d were skipped, and %d bytes are stranded", damaged, skipped, stranded)
	}

	sure(r.Restart(ctx, 2))
	waitUntil(t, "every value is whole", func() bool {
		for _, path := range sure(filepath.Glob(filepath.Join(r.Dir(2), "set-aside", "*.kringle"))) {
			if _, err := n.Import(ctx, bytes.NewReader(sure(os.ReadFile(path))), kv.ImportOptions{}); errors.Is(err, kv.ErrInvalid) {
				t.Fatal(err)
			}
		}
		return !slices.ContainsFunc(keys, func(key string) bool {
			got, _ := n.Get(ctx, key)
			return !bytes.Equal(got, value)
		})
	})
}
