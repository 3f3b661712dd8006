package dht_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/kv"
)

// Two peers form a ring, and share its keys. On separate machines, leave Listen out.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "ring")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	start := func(name, ticket string) *dht.Node {
		n, err := dht.Start(ctx, dht.Config{Dir: filepath.Join(dir, name), Listen: []string{"127.0.0.1:0"}, Join: ticket})
		if err == nil {
			err = n.WaitReady(ctx)
		}
		if err != nil {
			log.Fatal(err)
		}
		return n
	}

	first := start("first", "")
	defer first.Close()
	ticket, err := first.Invite(ctx, dht.Invitation{})
	if err != nil {
		log.Fatal(err)
	}
	second := start("second", ticket)
	defer second.Close()

	if _, err := first.Put(ctx, "greeting", []byte("hello")); err != nil {
		log.Fatal(err)
	}
	value, err := second.Get(ctx, "greeting")
	fmt.Println(string(value), err)
	_, err = second.Get(ctx, "farewell")
	fmt.Println(errors.Is(err, kv.ErrNotFound))
	// Output:
	// hello <nil>
	// true
}
