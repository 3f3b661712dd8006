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
type instant struct{ kv.Database }

func (instant) Submit(_ kv.Op, done func(kv.Result, error)) { done(kv.Result{Version: 1}, nil) }

func BenchmarkProtocol(b *testing.B) {
	token, value := strings.Repeat("t", 26), make([]byte, 128)
	server, _ := api.New(api.Config{Store: instant{}, Token: token})
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	go func() { _ = server.Serve(ln) }()
	defer server.Shutdown(b.Context())
	for _, scheme := range []string{"http", "https"} {
		for _, callers := range []int{1, 64} {
			b.Run(fmt.Sprintf("%s/callers=%d", scheme, callers), func(b *testing.B) {
				c, _ := New(scheme+"://"+ln.Addr().String(), token)
				defer c.Close()
				b.ReportAllocs()
				var all sync.WaitGroup
				for i := range callers {
					all.Go(func() {
						for n := i; n < b.N; n += callers {
							if _, err := c.Put(b.Context(), "key", value); err != nil {
								b.Error(err)
								return
							}
						}
					})
				}
				all.Wait()
			})
		}
	}
}
