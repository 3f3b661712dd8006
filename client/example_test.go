package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"
	"sync"
	"time"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/kv"
)

func Example() {
	ctx := context.Background()
	c, err := client.Open(peerDir) // the --data of a running "peer up"
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	if _, err := c.Put(ctx, "greeting", []byte("hello")); err != nil {
		log.Fatal(err)
	}
	value, err := c.Get(ctx, "greeting")
	fmt.Println(string(value), err)

	_, err = c.Get(ctx, "farewell")
	fmt.Println(errors.Is(err, kv.ErrNotFound))
	// Output:
	// hello <nil>
	// true
}

// A program on another machine needs only the peer's address and its token.
func ExampleNew() {
	c, err := client.New(peerEndpoint, peerToken)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	status, err := c.Status(context.Background())
	fmt.Println(status.Ready, err)
	// Output: true <nil>
}

// A write with a condition happens only if nobody else got there first.
func ExampleClient_Do() {
	ctx := context.Background()
	c, _ := client.Open(peerDir)
	defer c.Close()

	for _, name := range []string{"runner-1", "runner-2"} {
		_, err := c.Do(ctx, kv.Op{Kind: kv.Put, Key: "job/7", Value: []byte(name), If: kv.IfAbsent, TTL: time.Hour})
		switch {
		case err == nil:
			fmt.Println(name, "has the job")
		case errors.Is(err, kv.ErrCondition):
			fmt.Println(name, "is too late")
		case errors.Is(err, kv.ErrUnknown):
			fmt.Println(name, "must read the key to find out")
		default:
			fmt.Println(name, "may try again:", err)
		}
	}
	// Output:
	// runner-1 has the job
	// runner-2 is too late
}

// One goroutine can keep many calls in flight.
func ExampleClient_Submit() {
	c, _ := client.Open(peerDir)
	defer c.Close()

	var all sync.WaitGroup
	for range 100 {
		all.Add(1)
		c.Submit(kv.Op{Kind: kv.Add, Key: "visits", Delta: 1}, func(_ kv.Result, err error) {
			if err != nil {
				log.Print(err)
			}
			all.Done()
		})
	}
	all.Wait()
	value, err := c.Get(context.Background(), "visits")
	fmt.Println(string(value), err)
	// Output: 100 <nil>
}

// Values of up to 16 GiB are streamed, and can be read from any offset.
func ExampleClient_Open() {
	ctx := context.Background()
	c, _ := client.Open(peerDir)
	defer c.Close()

	input := strings.NewReader(strings.Repeat("-", 3<<20) + "the end")
	if _, err := c.Write(ctx, kv.Op{Key: "film"}, input, kv.UnknownSize); err != nil {
		log.Fatal(err)
	}
	v, err := c.Open(ctx, kv.Op{Key: "film"})
	if err != nil {
		log.Fatal(err)
	}
	defer v.Close()
	if _, err := v.Seek(-7, io.SeekEnd); err != nil {
		log.Fatal(err)
	}
	end, err := io.ReadAll(v)
	fmt.Println(v.Size, string(end), err)
	// Output: 3145735 the end <nil>
}

func ExampleClient_Watch() {
	ctx := context.Background()
	c, _ := client.Open(peerDir)
	defer c.Close()

	for e, err := range c.Watch(ctx, "config/", true) {
		if err != nil {
			log.Fatal(err)
		}
		if e.Kind == kv.Written {
			fmt.Println(e.Key, "is now", string(e.Value))
			break
		}
		// Watching or Gap: each write from here on is reported.
		if _, err := c.Put(ctx, "config/colour", []byte("blue")); err != nil {
			log.Fatal(err)
		}
	}
	// Output: config/colour is now blue
}
