package client

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/server/api"
)

// instant is a store that takes no time, which leaves the protocol's own cost.
type instant struct {
	kv.Database
	value []byte
}

func (s instant) Submit(op kv.Op, done func(kv.Result, error)) {
	r := kv.Result{Version: 1}
	if op.Kind == kv.Get {
		r.Value = s.value
	}
	done(r, nil)
}

func BenchmarkProtocol(b *testing.B) {
	for _, size := range []int{128, kv.MaxInline} {
		token, value := strings.Repeat("t", 26), make([]byte, size)
		server, _ := api.New(api.Config{Store: instant{value: value}, Token: token})
		ln, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			b.Fatal(err)
		}
		go func() { _ = server.Serve(ln) }()
		defer server.Shutdown(b.Context())
		for _, scheme := range []string{"http", "https"} {
			c, _ := New(scheme+"://"+ln.Addr().String(), token)
			defer c.Close()
			for _, callers := range []int{1, 64} {
				name := fmt.Sprintf("%d/%s/callers=%d", size, scheme, callers)
				b.Run("put/"+name, func(b *testing.B) { repeat(b, c, callers, size, kv.Op{Kind: kv.Put, Key: "key", Value: value}) })
				b.Run("get/"+name, func(b *testing.B) { repeat(b, c, callers, size, kv.Op{Kind: kv.Get, Key: "key"}) })
			}
		}
	}
}

func repeat(b *testing.B, c *Client, callers, size int, op kv.Op) {
	b.ReportAllocs()
	b.SetBytes(int64(size))
	var all sync.WaitGroup
	for i := range callers {
		all.Go(func() {
			for n := i; n < b.N; n += callers {
				if _, err := c.Do(b.Context(), op); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
}
