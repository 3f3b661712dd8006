package redis

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kringle/kringle/kv"
)

func serveAll(t testing.TB, peers int) (servers []*Server) {
	for _, peer := range newRing(t, peers) {
		servers = append(servers, serve(t, Config{Store: peer}))
	}
	return servers
}

func TestWatchSeesOtherPeersWrites(t *testing.T) {
	servers := serveAll(t, 2)
	p, other := servers[0].member(t), servers[1].member(t)
	for _, c := range []struct {
		meanwhile []string
		want      string
	}{
		{[]string{"SET unwatched 1", "GET k"}, "*[:1]"},
		{[]string{"SET k 1", "DEL k"}, "*nil"},
		{[]string{"SET k 1"}, "*nil"},
		{[]string{"SET k 1"}, "*nil"},
		{[]string{"EXPIRE k 1000"}, "*nil"},
		{[]string{"SET k 2 NX"}, "*[:2]"},
		{[]string{"DEL k"}, "*nil"},
	} {
		p.expect("WATCH k l", "+OK")
		for _, command := range c.meanwhile {
			other.do(strings.Fields(command)...)
		}
		p.send("MULTI", "INCR n", "EXEC")
		p.replies("+OK", "+QUEUED", c.want)
	}
}

func TestTransactionIsAllOrNothing(t *testing.T) {
	p := serve(t, Config{}).member(t)
	p.send("MULTI", "SET a 1", "KEYS *", "EXEC", "MULTI", "SET a 1", "LPUSH q 1", "EXEC")
	p.replies("+OK", "+QUEUED", "-ERR KEYS cannot be part...", "-EXECABORT...", "+OK", "+QUEUED", "-ERR LPUSH is not...", "-EXECABORT...")
	large := strings.Repeat("v", kv.MaxInline+1)
	p.raw(encode("MSET", "a", "1", "b", large) + encode("EXISTS", "a", "b"))
	p.replies("-ERR too large...", ":0")

	// A large value can be written by itself, and then be read or touched beside others.
	p.raw(encode("SET", "a", "1") + encode("SET", "b", large) + encode("SET", "c", "3"))
	p.send("MULTI", "EXPIRE b 1000", "INCR a", "STRLEN b", "EXEC", "MGET a b c", "DEL a b c")
	p.replies("+OK", "+OK", "+OK", "+OK", "+QUEUED", "+QUEUED", "+QUEUED", fmt.Sprintf("*[:1 :2 :%d]", len(large)), "*[$2 $"+large+" $3]", ":3")
}

func TestMoreKeysThanATransactionHolds(t *testing.T) {
	p, keys := serve(t, Config{}).member(t), []string{"DEL"}
	for i := range maxKeys + 1 {
		keys = append(keys, strconv.Itoa(i))
	}
	p.expect(fmt.Sprint("MSET 0 v ", maxKeys, " v"), "+OK")
	if got := p.do(keys...); got != ":2" {
		t.Errorf("DEL answers %q", got)
	}
}

// numbers returns those in a reply, with 0 for nil.
func numbers(reply string) (list []int) {
	for word := range strings.FieldsSeq(strings.Trim(reply, "*[]")) {
		n, _ := strconv.Atoi(word[1:])
		list = append(list, n)
	}
	return list
}

// slowKey delays the operations on one key, so that any which ran beside them would overtake them.
type slowKey struct {
	Peer
	key string
}

func (s slowKey) Submit(op kv.Op, done func(kv.Result, error)) {
	if op.Key == s.key {
		time.AfterFunc(20*time.Millisecond, func() { s.Peer.Submit(op, done) })
	} else {
		s.Peer.Submit(op, done)
	}
}

func TestPipelinedCommandsTakeEffectInOrder(t *testing.T) {
	const keys, rounds = 6, 20
	var servers []*Server
	for _, peer := range newRing(t, 3) {
		servers = append(servers, serve(t, Config{Store: slowKey{peer, "0"}}))
	}
	var written atomic.Bool
	var readers sync.WaitGroup
	for _, server := range servers {
		p := server.member(t)
		readers.Go(func() {
			for !written.Load() {
				// Each key is written after the one before, and is read before it.
				var gets []string
				for k := keys - 1; k >= 0; k-- {
					gets = append(gets, fmt.Sprint("GET ", k))
				}
				p.send(gets...)
				var seen []int
				for range gets {
					seen = append(seen, numbers(p.receive())...)
				}
				if !slices.IsSorted(seen) {
					t.Errorf("from the last key to the first, a reader sees %v", seen)
					return
				}
			}
		})
	}
	writer := servers[0].member(t)
	for round := 1; round <= rounds; round++ {
		var sets []string
		for k := range keys {
			sets = append(sets, fmt.Sprint("SET ", k, " ", round))
		}
		writer.send(sets...)
		writer.replies(slices.Repeat([]string{"+OK"}, keys)...)
	}
	written.Store(true)
	readers.Wait()
}

func TestPipelinesThatCommitTogetherKeepTheirOwnOutcomes(t *testing.T) {
	servers := serveAll(t, 2)
	server, large := servers[0], strings.Repeat("v", kv.MaxInline+1)
	server.member(t).do("SET", "large", large)
	var group sync.WaitGroup
	for i := range 8 {
		p, own := servers[i%2].member(t), fmt.Sprint("own", i)
		group.Go(func() {
			for n := 1; n <= 10; n++ {
				p.send("INCR "+own, "INCR shared", "INCRBY "+own+" x", "GET "+own)
				p.replies(fmt.Sprint(":", n), ":...", "-ERR value is not...", fmt.Sprint("$", n))
				// No transaction can read this value, which must not fail the others.
				key, value := own, strconv.Itoa(n)
				if i == 0 {
					key, value = "large", large
				}
				p.send("GET absent", "GET "+key, "EXISTS "+own, "GET "+own)
				p.replies("nil", "$"+value, ":1", fmt.Sprint("$", n))
			}
		})
	}
	group.Wait()
	server.member(t).expect("GET shared", "$80")
}

// Scripts, of which some declare no key, compete with plain INCRs, which never lose.
func TestHotKeyCountsEachCallOnce(t *testing.T) {
	const callers, each = 24, 30
	servers := serveAll(t, 3)
	forms := []string{"EVAL return(redis.call('incr',KEYS[1])) 1 n", "EVAL return(redis.call('incr','n')) 0", "INCR n", "INCRBYFLOAT n 1"}
	counts := make([][]int, callers)
	var group sync.WaitGroup
	for i := range callers {
		p := servers[i%3].member(t)
		group.Go(func() {
			for range each {
				counts[i] = append(counts[i], numbers(p.do(strings.Fields(forms[i%4])...))...)
			}
		})
	}
	group.Wait()
	all := slices.Sorted(slices.Values(slices.Concat(counts...)))
	if len(slices.Compact(all)) != callers*each || all[0] != 1 || all[len(all)-1] != callers*each {
		t.Errorf("the callers got %v", counts)
	}
}

// A script that takes longer than a round trip would never win by chance.
func TestSlowScriptIsNotStarved(t *testing.T) {
	server := serve(t, Config{})
	var done atomic.Bool
	var rivals sync.WaitGroup
	for range 4 {
		p := server.member(t)
		rivals.Go(func() {
			for !done.Load() {
				p.expect("INCR n", ":...")
			}
		})
	}
	got := server.member(t).do("EVAL", "local n = redis.call('incr', 'n') for i = 1, 1e6 do end return redis.call('set', 'copy', n)", "0")
	done.Store(true)
	rivals.Wait()
	if got != "+OK" {
		t.Errorf("the script answers %q", got)
	}
}
