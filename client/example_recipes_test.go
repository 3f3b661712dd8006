package client_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/kv"
)

// In these examples, must and check end the program on an error.

func Example_transfer() {
	ctx, c := context.Background(), must(client.Open(peerDir))
	defer c.Close()
	must(c.Put(ctx, "shelf/1", []byte("parcel")))

	// The function runs again if what it has read changes before its writes are made.
	err := kv.Update(ctx, c, func(tx *kv.Tx) error {
		parcel, err := tx.Get("shelf/1")
		if err != nil {
			return err
		}
		tx.Remove("shelf/1")
		tx.Put("shelf/2", parcel)
		return nil
	})
	for item, err := range c.Range(ctx, kv.Range{Prefix: "shelf/", Values: true}) {
		fmt.Println(item.Key, string(item.Value), err)
	}
	fmt.Println(err)
	// Output:
	// shelf/2 parcel <nil>
	// <nil>
}

func Example_config() {
	ctx, c := context.Background(), must(client.Open(peerDir))
	defer c.Close()
	must(c.Put(ctx, "settings/colour", []byte("blue")))

	config := map[string]string{}
	for e, err := range c.WatchWith(ctx, "settings/", kv.WatchOptions{Prefix: true, Initial: true}) {
		if err != nil {
			log.Panic(err)
		}
		switch e.Kind {
		case kv.Present, kv.Written:
			config[e.Key] = string(e.Value)
		case kv.Removed, kv.Expired:
			delete(config, e.Key)
		case kv.Gap:
			clear(config) // The keys come again.
		case kv.Watching:
			fmt.Println("loaded:", config)
			check(c.Remove(ctx, "settings/colour")) // Somebody makes a change.
		}
		if e.Kind == kv.Removed {
			break
		}
	}
	fmt.Println("now:", config)
	// Output:
	// loaded: map[settings/colour:blue]
	// now: map[]
}

func Example_serviceDiscovery() {
	ctx, c := context.Background(), must(client.Open(peerDir))
	defer c.Close()

	// The key goes at Revoke, or 10 s after this program has died.
	lease := must(c.HoldLease(ctx, 10*time.Second))
	defer lease.Revoke()
	must(c.Do(ctx, kv.Op{Kind: kv.Put, Key: "services/web/1", Value: []byte("192.0.2.1:80"), Lease: lease.Name()}))

	for instance, err := range c.Range(ctx, kv.Range{Prefix: "services/web/", Values: true}) {
		fmt.Println(string(instance.Value), err)
	}
	// Output: 192.0.2.1:80 <nil>
}

func Example_leader() {
	ctx, c := context.Background(), must(client.Open(peerDir))
	defer c.Close()

	// This returns once the program leads. Do the leader's work under lock.Context().
	lock := must(c.Lock(ctx, "scheduler", kv.LockOptions{Note: "192.0.2.1:80"}))
	defer lock.Unlock()

	fmt.Println(must(c.Locks().ReadLock(ctx, "scheduler")).Note)
	// Output: 192.0.2.1:80
}
