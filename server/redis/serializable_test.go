//go:build unix

package redis

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

// Each transaction reads three keys, and may append its name to two of them. So the keys end
// as logs of their writers, and each value that was read is a start of such a log.
const nameLength = 6

type appending struct {
	name       string
	keys       []string
	writes     bool
	start, end time.Time
	// saw has the values before its writes, if it has succeeded.
	saw []any
	err error
}

var appendScript = goredis.NewScript(`local keys = {KEYS[1], KEYS[2], ARGV[2]}
	local saw = redis.call('mget', unpack(keys))
	for i = 1, 2 do redis.call('set', keys[i], (saw[i] or '') .. ARGV[1]) end
	return saw`)

func (a *appending) run(ctx context.Context, db *goredis.Client) {
	var get *goredis.SliceCmd
	appendAll := func(p goredis.Pipeliner) error {
		get = p.MGet(ctx, a.keys...)
		p.Append(ctx, a.keys[0], a.name)
		p.Append(ctx, a.keys[1], a.name)
		return nil
	}
	a.writes, a.start = true, time.Now()
	switch rand.IntN(5) {
	case 0:
		a.saw, a.err = appendScript.Run(ctx, db, a.keys[:2], a.name, a.keys[2]).Slice()
	case 1:
		_, a.err = db.TxPipelined(ctx, appendAll)
		a.saw = get.Val()
	case 2:
		a.err = db.Watch(ctx, func(tx *goredis.Tx) (err error) {
			if a.saw, err = tx.MGet(ctx, a.keys...).Result(); err == nil {
				_, err = tx.TxPipelined(ctx, func(p goredis.Pipeliner) error {
					return p.MSet(ctx, a.keys[0], textOf(a.saw[0])+a.name, a.keys[1], textOf(a.saw[1])+a.name).Err()
				})
			}
			return err
		}, a.keys...)
	case 3:
		// A pipeline is one transaction too. The last command makes it long enough to join others.
		_, a.err = db.Pipelined(ctx, func(p goredis.Pipeliner) error { return cmp.Or(appendAll(p), p.Get(ctx, a.keys[0]).Err()) })
		a.saw = get.Val()
	default:
		a.writes = false
		a.saw, a.err = db.MGet(ctx, a.keys...).Result()
	}
	a.end = time.Now()
}

func textOf(value any) string {
	s, _ := value.(string)
	return s
}

// checkHistory looks for an order of the transactions that agrees with the logs, with what
// each has read, and with real time.
func checkHistory(history []*appending, logs map[string]string) error {
	after, byName, found := map[any][]any{}, map[string]*appending{}, map[*appending]int{}
	for _, a := range history {
		byName[a.name] = a
	}
	writers := map[string][]*appending{}
	for key, log := range logs {
		for name := range slices.Chunk([]byte(log), nameLength) {
			a := byName[string(name)]
			if n := len(writers[key]); n > 0 {
				after[writers[key][n-1]] = append(after[writers[key][n-1]], a)
			}
			writers[key] = append(writers[key], a)
			found[a]++
		}
	}
	done := slices.DeleteFunc(slices.Clone(history), func(a *appending) bool { return a.err != nil })
	slices.SortFunc(done, func(a, b *appending) int { return a.end.Compare(b.end) })
	for _, a := range history {
		refused := a.err != nil && (a.err.Error() == goredis.TxFailedErr.Error() || strings.HasPrefix(a.err.Error(), "NOTDONE"))
		if n := found[a]; n != 0 && (n != 2 || refused) || n == 0 && a.writes && a.err == nil {
			return fmt.Errorf("%s ended with %s, and is in the logs %d times", a.name, fmt.Sprint(a.err), n)
		}
		// The number i stands for the moment at which done[i] ended.
		if i := sort.Search(len(done), func(i int) bool { return !done[i].end.Before(a.start) }); i > 0 {
			after[i-1] = append(after[i-1], a)
		}
	}
	for i, a := range done {
		after[a], after[i] = append(after[a], i), append(after[i], i+1)
		for k, key := range a.keys {
			saw, log := textOf(a.saw[k]), writers[key]
			n := len(saw) / nameLength
			if !strings.HasPrefix(logs[key], saw) {
				return fmt.Errorf("%s read a value of %s that was lost", a.name, key)
			}
			if n > 0 {
				after[log[n-1]] = append(after[log[n-1]], a)
			}
			if n < len(log) && log[n] != a {
				after[a] = append(after[a], log[n])
			}
		}
	}
	if hasCycle(after) {
		return fmt.Errorf("no order explains the %d transactions", len(history))
	}
	return nil
}

func hasCycle(after map[any][]any) bool {
	onPath, cleared := map[any]bool{}, map[any]bool{}
	var visit func(node any) bool
	visit = func(node any) bool {
		if cleared[node] || onPath[node] {
			return !cleared[node]
		}
		onPath[node] = true
		cleared[node] = !slices.ContainsFunc(after[node], visit)
		return !cleared[node]
	}
	for node := range after {
		if visit(node) {
			return true
		}
	}
	return false
}

func TestStrictlySerializableWhilePeersAreKilled(t *testing.T) {
	const callers, keys, kills, between = 12, 6, 4, 150
	r, ctx := startProcesses(t), t.Context()
	logging.Disable() // It would report each dial of a dead peer.
	var clients [3]atomic.Pointer[goredis.Client]
	connect := func(peer int) {
		db := goredis.NewClient(&goredis.Options{Addr: redisAddress(t, r, peer).String(), Password: r.Token, MaxRetries: -1, ReadTimeout: patience})
		t.Cleanup(func() { db.Close() })
		clients[peer-1].Store(db)
	}
	for peer := range 3 {
		connect(peer + 1)
	}
	var names, succeeded atomic.Int64
	var stop atomic.Bool
	var group sync.WaitGroup
	defer group.Wait()
	defer stop.Store(true)
	histories := make([][]*appending, callers)
	for caller := range callers {
		group.Go(func() {
			for !stop.Load() {
				a := &appending{name: fmt.Sprintf("%0*d", nameLength, names.Add(1))}
				for _, k := range rand.Perm(keys)[:3] {
					a.keys = append(a.keys, fmt.Sprint(k))
				}
				a.run(ctx, clients[caller%3].Load())
				histories[caller] = append(histories[caller], a)
				if a.err == nil {
					succeeded.Add(1)
				} else {
					time.Sleep(10 * time.Millisecond)
				}
			}
		})
	}
	progress := func() {
		goal := succeeded.Load() + between
		eventually(t, "transactions succeed", func() bool { return succeeded.Load() >= goal })
	}
	for kill := range kills {
		peer := 1 + kill%3
		progress()
		noError(t, r.Kill(peer))
		progress()
		noError(t, r.Start(ctx, peer))
		connect(peer)
	}
	stop.Store(true)
	group.Wait()

	// A write to all keys waits for any transaction of a dead peer, and ends the history.
	logs, ends := map[string]string{}, map[string]*goredis.StringCmd{}
	_, err := clients[0].Load().TxPipelined(ctx, func(p goredis.Pipeliner) error {
		for k := range keys {
			ends[fmt.Sprint(k)] = p.GetDel(ctx, fmt.Sprint(k))
		}
		return nil
	})
	noError(t, err)
	for key, end := range ends {
		logs[key] = end.Val()
	}
	t.Logf("%d of %d transactions succeeded", succeeded.Load(), names.Load())
	noError(t, checkHistory(slices.Concat(histories...), logs))
}
