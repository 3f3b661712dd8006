// Uses Go's Redis libraries as their manuals say. See libraries_test.go for the arguments.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/alexedwards/scs/goredisstore"
	"github.com/alexedwards/scs/v2"
	"github.com/go-redis/cache/v9"
	"github.com/go-redis/redis_rate/v10"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
)

var (
	ctx      = context.Background()
	password = os.Args[1]
	peers    []*redis.Client
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func sure[T any](v T, err error) T {
	check(err)
	return v
}

func equal(got, want any) {
	if !reflect.DeepEqual(got, want) {
		panic(fmt.Sprintf("got %#v, want %#v", got, want))
	}
}

// together runs f so many times at each of two callers of each peer.
func together(times int, f func(db *redis.Client)) {
	var group sync.WaitGroup
	for _, db := range append(peers, peers...) {
		group.Go(func() {
			for range times {
				f(db)
			}
		})
	}
	group.Wait()
}

func addresses(ports string) []string {
	return strings.Split("127.0.0.1:"+strings.ReplaceAll(ports, ",", ",127.0.0.1:"), ",")
}

func main() {
	for i, address := range addresses(os.Args[2]) {
		peers = append(peers, redis.NewClient(&redis.Options{Addr: address, Password: password, Protocol: 2 + i%2, ReadTimeout: time.Minute}))
	}
	for _, f := range []func(){transactions, caches, sessions, locks, rateLimits, channels, failover} {
		f()
	}
	fmt.Println("done")
}

func transactions() {
	together(5, func(db *redis.Client) {
		err := error(redis.TxFailedErr)
		for errors.Is(err, redis.TxFailedErr) {
			err = db.Watch(ctx, func(tx *redis.Tx) error {
				n, _ := tx.Get(ctx, "watched").Int()
				_, err := tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Set(ctx, "watched", n+1, 0).Err() })
				return err
			}, "watched")
		}
		check(err)
	})
	equal(sure(peers[0].Get(ctx, "watched").Int()), 30)
}

func caches() {
	here, there := cache.New(&cache.Options{Redis: peers[0]}), cache.New(&cache.Options{Redis: peers[1]})
	check(here.Set(&cache.Item{Key: "item", Value: []int{1, 2}, TTL: time.Hour}))
	var got []int
	check(there.Get(ctx, "item", &got))
	equal(got, []int{1, 2})
	check(there.Delete(ctx, "item"))
	equal(here.Get(ctx, "item", &got), cache.ErrCacheMiss)
}

func sessions() {
	here, there := scs.New(), scs.New()
	here.Store, there.Store = goredisstore.New(peers[0]), goredisstore.New(peers[1])
	session := sure(here.Load(ctx, ""))
	here.Put(session, "user", "ada")
	token, _, err := here.Commit(session)
	check(err)
	var users []string
	check(there.Iterate(ctx, func(session context.Context) error {
		users = append(users, there.GetString(session, "user"))
		return nil
	}))
	equal(users, []string{"ada"})
	check(there.Destroy(sure(there.Load(ctx, token))))
	equal(here.GetString(sure(here.Load(ctx, token)), "user"), "")
}

func locks() {
	together(4, func(db *redis.Client) {
		mutex := redsync.New(goredis.NewPool(db)).NewMutex("mutex",
			redsync.WithExpiry(10*time.Minute), redsync.WithTries(10_000), redsync.WithRetryDelay(10*time.Millisecond))
		check(mutex.Lock())
		n, _ := db.Get(ctx, "guarded").Int()
		equal(sure(mutex.Extend()), true)
		check(db.Set(ctx, "guarded", n+1, 0).Err())
		equal(sure(mutex.Unlock()), true)
	})
	equal(sure(peers[0].Get(ctx, "guarded").Int()), 24)
}

func rateLimits() {
	var allowed atomic.Int64
	together(10, func(db *redis.Client) {
		limit := redis_rate.Limit{Rate: 1, Period: time.Hour, Burst: 25}
		allowed.Add(int64(sure(redis_rate.NewLimiter(db).Allow(ctx, "user", limit)).Allowed))
	})
	equal(allowed.Load(), int64(25))
}

func channels() {
	named, patterned := peers[0].Subscribe(ctx, "news"), peers[1].PSubscribe(ctx, "n*")
	sure(named.Receive(ctx))
	sure(patterned.Receive(ctx))
	check(peers[2].Publish(ctx, "news", "hello").Err())
	for _, subscription := range []*redis.PubSub{named, patterned} {
		message := <-subscription.Channel()
		equal(message.Channel+" "+message.Payload, "news hello")
		check(subscription.Close())
	}
}

func failover() {
	db := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: "kringle", SentinelAddrs: addresses(os.Args[3]), Password: password, ReadTimeout: time.Minute,
	})
	var port string
	db.AddHook(dialHook{&port})
	check(db.Set(ctx, "kept", "1", 0).Err())
	fmt.Println("kill", port)
	sure(bufio.NewReader(os.Stdin).ReadString('\n'))
	equal(sure(db.Incr(ctx, "kept").Result()), int64(2))
}

// dialHook notes the port of the latest connection.
type dialHook struct{ port *string }

func (h dialHook) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := next(ctx, network, address)
		if err == nil {
			_, *h.port, err = net.SplitHostPort(socket.RemoteAddr().String())
		}
		return socket, err
	}
}

func (dialHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (dialHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}
